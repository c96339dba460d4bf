#pragma once

#include <missmeter/keep.hpp>
#include <missmeter/detail/base/cause.hpp>
#include <missmeter/detail/base/numbers.hpp>
#if MISSMETER_DETAIL_TRACES
#include <missmeter/detail/trace/untraced.hpp>
#endif

// What the public classes hold. None of it needs an engine's definition, so that it compiles quickly.
namespace missmeter::detail {

struct tally_store;
struct tally_slot;

// It is unique in the process, and tells a group's snapshots from others'.
enum class group_id : std::uint64_t { none, without_engine, skipped_call };

// Room for an engine's mark of where a region began. Only the part in use is ever written.
struct mark_storage {
    alignas(std::uint64_t) unsigned char bytes[1'000];
};

inline namespace MISSMETER_DETAIL_BUILD {

struct engine;

// These have no initialisers, which would run before `untraced` and so be counted on the model.
struct group_data {
#if MISSMETER_DETAIL_COUNTS
    engine* counters;
    group_id id;
    const reason* why_none;  // why there are no counters
#else
    static constexpr group_id id = group_id::without_engine;
#endif
};

struct snapshot_data {
    group_id group;
    std::conditional_t<MISSMETER_DETAIL_COUNTS, mark_storage, std::uint64_t> mark;
};

struct scope_data {
#ifndef MISSMETER_DISABLE
    const group_data* group;
    tally_store* store;
    tally_slot* slot;  // null if there was no memory for one
    std::uint64_t items;
    snapshot_data start;
#endif
};

void begin_scope(scope_data& call, const group_data& group, tally_store* store, std::uint64_t items) noexcept;
void end_scope(scope_data& call) noexcept;

// While the first lives, the thread's accesses are the library's own, and a model ignores them. Every member
// of an engine needs one. While the second lives, they are the user's again.
#if MISSMETER_DETAIL_TRACES
using sim::traced;
using sim::untraced;
#else
struct untraced {};
struct traced {};
#endif

// A reference to the user's callable, which keeps its work inside the bracket and its result alive.
class region_ref {
  public:
    template <class Region>
    MISSMETER_DETAIL_HOT static region_ref to(Region& region) noexcept {
        const auto address = reinterpret_cast<std::uintptr_t>(__builtin_addressof(region));
        // Once the address has escaped, the bracket's memory barriers cover all that the callable captured.
        if constexpr (MISSMETER_DETAIL_COUNTS) asm volatile("" : : "r"(address) : "memory");
        return {run<Region>, address};
    }

    MISSMETER_DETAIL_HOT void operator()() const { run_(address_); }
    // This takes the same way into the user's code and back, but calls nothing.
    MISSMETER_DETAIL_HOT void rehearse() const { run_(0); }

  private:
    MISSMETER_DETAIL_HOT region_ref(void (*function)(std::uintptr_t), std::uintptr_t address) noexcept
        : run_(function), address_(address) {}

    template <class Region>
    MISSMETER_DETAIL_EDGE static void run(std::uintptr_t address) {
        if (MISSMETER_DETAIL_COUNTS && address == 0) return;
        [[maybe_unused]] const traced program;
        Region& region = *reinterpret_cast<Region*>(address);
        if constexpr (!MISSMETER_DETAIL_COUNTS || std::is_void_v<decltype(region())>) {
            static_cast<void>(region());
        } else {
            keep(region());
        }
    }

    void (*run_)(std::uintptr_t);
    std::uintptr_t address_;
};

}  // namespace MISSMETER_DETAIL_BUILD

// std::function<void()>, without the compile time of <functional>.
class step {
  public:
    step() = default;
    template <class Callable>
    requires(!std::is_same_v<Callable, step> && std::is_invocable_v<Callable&>) step(Callable callable)
        : held_(new holder<Callable>(std::move(callable))) {}
    step(const step& other) : held_(other.held_ != nullptr ? other.held_->clone() : nullptr) {}
    step& operator=(step other) noexcept {
        std::swap(held_, other.held_);
        return *this;
    }
    ~step() { delete held_; }

    explicit operator bool() const noexcept { return held_ != nullptr; }
    // Does nothing when empty.
    void operator()() const {
        if (held_ != nullptr) held_->call();
    }

  private:
    struct erased {
        virtual ~erased() = default;
        virtual void call() = 0;
        virtual erased* clone() const = 0;
    };
    template <class Callable>
    struct holder final : erased {
        explicit holder(Callable from) : callable(std::move(from)) {}
        void call() override { static_cast<void>(callable()); }
        erased* clone() const override { return new holder(callable); }
        Callable callable;
    };

    erased* held_ = nullptr;
};

}  // namespace missmeter::detail
