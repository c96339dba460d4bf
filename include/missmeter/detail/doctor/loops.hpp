#pragma once

#include <missmeter/options.hpp>
#include <missmeter/detail/base/cause.hpp>
#include <missmeter/detail/base/os/proc.hpp>
#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/events/cpu_table.hpp>

// The self-test's loops, which have a known number of misses. All are the same code, over different memory.
namespace missmeter::detail {

// Why the self-test fails an event, or cannot judge it.
namespace reasons {

// The ways of counting too little. Their fix depends on whether there is a hypervisor to suspect.
struct shortfalls {
    constexpr explicit shortfalls(const char* fix) noexcept
        : dead_counter{"dead_counter", "it opens and runs, but stays at 0 in loops that must make it count",
                       fix},
          dead_part{"counts_too_few", "it counts too few, as its part {} stays at 0", fix},
          too_few{"counts_too_few", "it counts fewer than must have happened", fix} {}

    reason dead_counter;
    reason dead_part;
    reason too_few;
};
inline constexpr shortfalls on_bare_metal{
    "Do not rely on it here: the core may lack it. Check MISSMETER_CPU, and report the output of --self-test "
    "--json."};
inline constexpr shortfalls in_a_guest{
    "Do not rely on it here: the hypervisor may filter it. Run on bare metal, or link missmeter::simulated."};

inline constexpr reason counts_too_many{
    "counts_too_many", "it counts more than can have happened",
    "Run the self-test again on an idle machine. If it still fails, do not rely on this event: check "
    "MISSMETER_CPU and report the output of --self-test --json."};
inline constexpr reason no_known_answer{"no_known_answer", "no loop has a known answer for it",
                                        "Check it against a loop of your own."};
inline constexpr reason too_little_memory{
    "too_little_memory", "the self-test needs {} MiB for this, and can take only {} MiB",
    "Free some memory, or raise the process's or the container's limit."};
inline constexpr reason caches_unlisted{"caches_unlisted", "the sizes of L1D and L2 are not both known",
                                        "Mount /sys; on Arm, the firmware must describe the caches."};
inline constexpr reason small_l2{"small_l2", "no working set both overflows L1D and sits safely in L2",
                                 "The other loops still test these events."};
inline constexpr reason cannot_pin{"cannot_pin", "the thread cannot be pinned to CPU {}",
                                   "Allow sched_setaffinity, or start the program under taskset."};

}  // namespace reasons

namespace doctor {

// How much the caches and TLBs can hold, which decides the size of each loop and its bounds.
struct capacities {
    bytes l1{};  // 0 if it is not known, as is l2
    bytes l2{};
    bytes all_caches{};
    bytes tlb_reach{};
    bytes line{64};
    bytes page = kib(4);
    bytes memory{};  // the working set of the loops that must miss
};

inline constexpr bytes most_memory = mib(1024);

constexpr capacities capacities_of(const cache_model& model) noexcept {
    const bytes caches{model.l1d.size.value + model.l2.size.value + model.llc.size.value};
    const bytes reach{(std::uint64_t{model.l1_dtlb.entries} + model.l2_tlb.entries) * model.page_size.value};
    const bytes memory{std::clamp(8 * std::max(caches.value, reach.value), mib(1).value, most_memory.value)};
    return {model.l1d.size, model.l2.size, caches, reach, model.line_size, model.page_size, memory};
}

enum class test_loop : std::uint8_t {
    in_l1,
    in_l2,
    beyond_llc,
    page_stride,
    loads_only,
    stores_only,
    stream
};

inline constexpr test_loop all_loops[] = {
    test_loop::in_l1,      test_loop::in_l2,       test_loop::beyond_llc, test_loop::page_stride,
    test_loop::loads_only, test_loop::stores_only, test_loop::stream};

constexpr const char* name_of(test_loop which) noexcept {
    constexpr const char* names[] = {"in_l1",      "in_l2",       "beyond_llc", "page_stride",
                                     "loads_only", "stores_only", "stream"};
    return names[static_cast<std::size_t>(which)];
}

// This is enough to drown the misses of reading the counters, and of a context switch.
inline constexpr std::uint64_t accesses_per_run = 200'000;

// Accesses of 8 bytes to some of `places` addresses, which lie `stride` apart.
struct access_pattern {
    bytes stride{};
    std::uint64_t places = 0;  // below 2^32
    // Otherwise each place is drawn at random, which no prefetcher can foresee.
    bool in_order = false;
    bool stores = false;

    constexpr bytes span() const noexcept { return {stride.value * places}; }
};

constexpr access_pattern pattern_of(test_loop which, const capacities& room) noexcept {
    const auto spread = [](std::uint64_t span, std::uint64_t stride) {
        return access_pattern{{stride}, std::max<std::uint64_t>(span / stride, 1)};
    };
    const std::uint64_t line = std::max<std::uint64_t>(room.line.value, sizeof(std::uint64_t));
    // The set is small, so that the core's other thread cannot evict it.
    if (which == test_loop::in_l1) return spread(room.l1.value != 0 ? room.l1.value / 4 : kib(4).value, line);
    // The set is sized from L1, because guests are often told of a larger L2 than they have.
    if (which == test_loop::in_l2) return spread(3 * room.l1.value, line);
    // The extra line spreads the accesses over the caches' sets.
    if (which == test_loop::page_stride) return spread(room.memory.value, room.page.value + line);
    // The stream overflows L2, even in a guest that is told of a smaller one, and mostly stays in the LLC.
    const std::uint64_t past_l2 = std::min(std::max(4 * room.l2.value, mib(4).value), room.memory.value);
    access_pattern lines = spread(which == test_loop::stream ? past_l2 : room.memory.value, line);
    lines.in_order = which == test_loop::loads_only || which == test_loop::stream;
    lines.stores = which == test_loop::stores_only;
    return lines;
}

// A working set must be twice the capacity under test, or too few of its accesses are sure to miss.
inline cause unless_overflowed(bytes held, const capacities& room) noexcept {
    if (room.memory.value >= 2 * held.value) return {};
    const auto in_mib = [](std::uint64_t size) { return static_cast<long long>(size / mib(1).value); };
    return cause(reasons::too_little_memory).with(in_mib(2 * held.value)).with(in_mib(room.memory.value));
}

// Returns a cause if the test loop would not do what its name says.
inline cause obstacle_to(test_loop which, const capacities& room) noexcept {
    const bytes span = pattern_of(which, room).span();
    if (span.value > room.memory.value) return unless_overflowed(span, room);
    if (which == test_loop::in_l1) return {};
    if (which == test_loop::in_l2) {
        if (room.l1.value == 0 || room.l2.value == 0) return reasons::caches_unlisted;
        return 2 * span.value > room.l2.value ? reasons::small_l2 : cause{};
    }
    if (which == test_loop::stream) return unless_overflowed(room.l2, room);
    return unless_overflowed(which == test_loop::page_stride ? room.tlb_reach : room.all_caches, room);
}

#if MISSMETER_DETAIL_LINUX

// A guest may be told of smaller caches than it has, so the tests that must miss use the most memory allowed.
inline capacities capacities_of(int cpu, const cpu_table& table) {
    capacities found{.page = {os::page_size()}, .memory = most_memory};
    const std::string caches = "/sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/cache/";
    os::for_each_entry(caches.c_str(), [&](const char* index) {
        if (os::small_file({caches.c_str(), index, "/type"}).text().starts_with("Instruction")) return;
        const long long level = os::small_file({caches.c_str(), index, "/level"}).number_or(0);
        const long long listed = os::small_file({caches.c_str(), index, "/size"}).number_or(0);
        const bytes size = kib(static_cast<std::uint64_t>(std::max(listed, 0LL)));
        if (level == 1) found.l1 = size;
        if (level == 2) found.l2 = size;
        found.all_caches.value += size.value;
    });
    // Lion Cove's L1 events count misses of its 192 KiB level, which sysfs leaves out.
    if (table.named("L1D.L0_REPLACEMENT") != nullptr) found.l1 = kib(192);
    // sysfs does not always list a system cache, so assume a large one.
    found.all_caches.value = std::max(found.all_caches.value, mib(32).value);
    // Nothing lists the TLBs. The largest have 4,096 entries, and some merge eight small pages into one.
    found.tlb_reach = {4096 * std::max(found.page.value, kib(32).value)};
    return found;
}

inline bytes memory_to_spare() { return {std::min(most_memory.value, os::memory_to_spare())}; }

// Sanitizers are turned off in the test loops, since their own accesses would be counted.
#define MISSMETER_DETAIL_UNSANITIZED __attribute__((noinline, no_sanitize("address", "thread", "undefined")))

inline namespace MISSMETER_DETAIL_BUILD {

// The memory that the test loops run on.
class arena {
  public:
    // Takes less than `wanted` if that is all there is, or nothing.
    explicit arena(bytes wanted) {
        for (std::uint64_t size = std::min(wanted.value, memory_to_spare().value); size >= mib(1).value;
             size /= 2) {
            memory_ = static_cast<unsigned char*>(os::map_memory(size));
            if (memory_ == nullptr) continue;
            size_ = size;
            os::keep_pages_small(memory_, size_);
            break;
        }
    }
    arena(const arena&) = delete;
    arena& operator=(const arena&) = delete;
    ~arena() {
        if (memory_ != nullptr) os::unmap(memory_, size_);
    }

    bytes size() const noexcept { return {size_}; }

    // Writes a distinct value to each page. Unwritten pages share the zero page, and KSM may merge equal
    // ones.
    MISSMETER_DETAIL_UNSANITIZED void populate() noexcept {
        for (std::uint64_t at = 0; at + sizeof at <= size_; at += kib(4).value)
            *reinterpret_cast<volatile std::uint64_t*>(memory_ + at) = at + 1;
    }

    // Goes on from where the last run stopped, so that no cache has seen this sequence before.
    void run(test_loop which, const capacities& room) noexcept {
        const access_pattern pattern = pattern_of(which, room);
        constexpr std::uint64_t knuth_multiplier = 6364136223846793005U;
        const std::uint64_t multiplier = pattern.in_order ? 1 : knuth_multiplier;
        const std::uint64_t increment = pattern.in_order ? UINT64_MAX / pattern.places : 1;
        const auto loop = pattern.stores ? access<true> : access<false>;
        state_ = loop(memory_, pattern.stride.value, pattern.places, state_, multiplier, increment);
    }

  private:
    // The addresses are computed in registers: a table of them, or a chain of pointers, could be prefetched.
    template <bool Stores>
    MISSMETER_DETAIL_UNSANITIZED static std::uint64_t access(unsigned char* memory, std::uint64_t stride,
                                                             std::uint64_t places, std::uint64_t state,
                                                             std::uint64_t multiplier,
                                                             std::uint64_t increment) noexcept {
        for (std::uint64_t left = accesses_per_run; left != 0; --left) {
            state = state * multiplier + increment;
            const std::uint64_t place = (state >> 32U) * places >> 32U;
            auto* const word = reinterpret_cast<volatile std::uint64_t*>(memory + place * stride);
            if constexpr (Stores) {
                *word = state;
            } else {
                [[maybe_unused]] const std::uint64_t loaded = *word;
            }
        }
        return state;
    }

    unsigned char* memory_ = nullptr;
    std::uint64_t size_ = 0;
    std::uint64_t state_ = 1;
};

}  // namespace MISSMETER_DETAIL_BUILD

#endif

}  // namespace doctor
}  // namespace missmeter::detail
