#pragma once

#include <missmeter/detail/os/address_range.hpp>
#include <missmeter/detail/sim/access.hpp>

#include <cstdint>

namespace missmeter::detail::sim::trace {

enum class child : std::uint8_t { none, thread, process };

struct system_call {
    word number;
    word arguments[6];
    long result;                 // 0 before the call
    os::address_range remapped;  // what it may have unmapped, replaced or protected
    child starts;
    bool made_thread;
    bool in_threading;  // it is the work of a function that starts, wakes or waits for threads
};

// Where the tracer reports. All but `take` may be null, and the last four need recording::threading. Every
// earlier access has been taken before a system call is reported.
struct sink {
    void (*take)(void* context, const access_batch& batch) = nullptr;
    void* context = nullptr;
    void (*calls_system)(void* context, const system_call& call) = nullptr;
    void (*called_system)(void* context, const system_call& call) = nullptr;
    // A signal handler is about to run natively, or has returned. This is called on the handler's stack.
    void (*runs_handler)(void* context, bool running) = nullptr;
    void (*stops)(void* context) = nullptr;
    // It may replace the last two arguments of pthread_create.
    void (*starts_thread)(void* context, word attributes, word& routine, word& argument) = nullptr;
    // The program is about to join or detach this pthread_t.
    void (*releases_thread)(void* context, word thread, bool joins) = nullptr;
};

}  // namespace missmeter::detail::sim::trace
