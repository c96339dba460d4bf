#pragma once

#include <missmeter/budget.hpp>
#include <missmeter/detail/check/test_run.hpp>

#if MISSMETER_DETAIL_TRACES

#include <tuple>

// Runs each test case in a process of its own, so that no count depends on the other cases.
//
// The process that the user started is the runner. It goes through main and the framework's whole run, but
// forks where the body of a case would begin. The child takes the framework's reporters away, runs the body,
// and has the runner tell them what happened. A child for a later case first passes through the cases
// between, without their bodies. So the framework alone selects, orders and reports.
namespace missmeter::detail::isolation {

enum class role : std::uint8_t { runner, passing_through, running_case };

// Returns false for a run inside another, which is to be left alone.
bool begin_run(const caller_build& program = MISSMETER_DETAIL_CALLER_BUILD);
// Ask when main and the framework have set up, as the first answer stands.
bool forks_cases();
// Call this where the body would begin, each time.
role enter_case();
// The runner's. Returns what went wrong that the framework has not heard of, or nothing.
std::string replay_case(std::string_view name);
// These end a child, the first only if it has run its case. In a whole run, every case ran and passed, and
// no argument starts with one of the options, which would select a part of a case.
void end_case();
void end_run(bool whole, std::initializer_list<std::string_view> options = {});

// Call this before any of the user's code that a case depends on.
void settle_memory() noexcept;

// No framework offers a way to its reporters, so a listener relies on where they are kept.
[[noreturn]] inline void give_up_on_reporters() {
    fail_test_run("this version of the test framework is not known. Set MISSMETER_ONE_PROCESS=1");
    std::exit(1);
}

// A call is the function that makes it, and then its arguments. Each piece has its size before it.
void queue_call(std::initializer_list<std::string_view> pieces) noexcept;
const char* lasting_copy(std::string_view text);
// Sends the calls, so that what they print comes before the case's next output, and outlasts a crash.
void send_calls(bool no_more = false) noexcept;

template <class Value>
std::string_view piece_for(const Value& value) noexcept {
    if constexpr (std::is_convertible_v<Value, std::string_view>) return value;
    return {reinterpret_cast<const char*>(&value), sizeof(Value[1])};
}

template <class Value>
auto take_value(std::string_view& rest) {
    std::size_t size = 0;
    std::memcpy(&size, rest.data(), sizeof size);
    const std::string_view piece =
        std::exchange(rest, rest.substr(sizeof size + size)).substr(sizeof size, size);
    if constexpr (std::is_convertible_v<Value, std::string_view>) {
        return lasting_copy(piece);
    } else {
        static_assert(std::is_trivially_copyable_v<Value>);
        alignas(Value) char bytes[sizeof(Value[1])];
        return *static_cast<Value*>(std::memcpy(bytes, piece.data(), sizeof bytes));
    }
}

// In a child that runs its case, this has the runner call a lambda that captures nothing. Code and literals
// have the same addresses there, and each text arrives as a const char* that is never freed. Nothing is
// allocated, as that would move the case's data.
template <class Lambda, class... Values>
void call_in_runner(Lambda /*called*/, const Values&... values) noexcept {
    void (*const call)(std::string_view&) = []([[maybe_unused]] std::string_view& rest) {
        std::apply(Lambda{}, std::tuple<decltype(take_value<Values>(rest))...>{take_value<Values>(rest)...});
    };
    queue_call({piece_for(call), piece_for(values)...});
}

}  // namespace missmeter::detail::isolation

#if defined(MISSMETER_ISOLATED) && MISSMETER_DETAIL_HEADER_ONLY
#include <missmeter/detail/isolation/isolation_impl.hpp>
#endif

#endif
