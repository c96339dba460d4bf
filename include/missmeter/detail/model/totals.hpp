#pragma once

#include <missmeter/event.hpp>
#include <missmeter/options.hpp>
#include <missmeter/reading.hpp>
#include <missmeter/detail/base/cause.hpp>
#include <missmeter/detail/base/numbers.hpp>
#include <missmeter/detail/base/os/proc.hpp>
#include <missmeter/detail/model/access.hpp>

#include <bit>
#include <cstdio>

// Why the model has no number, or only part of one.
namespace missmeter::detail::reasons {

inline constexpr reason not_modelled{"not_modelled", "the cache model does not have this event",
                                     "Link missmeter::missmeter to count it on the machine itself."};
inline constexpr reason kernel_not_modelled{"kernel_not_modelled", "the cache model sees user mode only",
                                            "Count user mode, or link missmeter::missmeter."};
inline constexpr reason target_not_modelled{
    "target_not_modelled", "the cache model sees this process's threads only",
    "Use mm::this_thread or mm::all_threads, or link missmeter::missmeter."};
inline constexpr reason level_not_modelled{"level_not_modelled", "this cache model has no {}",
                                           "Give the .model option that level."};
inline constexpr reason impossible_model{"impossible_model", "the cache model is impossible: {} {}",
                                         "Correct the .model option."};
inline constexpr reason too_scattered{
    "too_scattered", "the accesses were spread over more GiBs or huge mappings than the model can number",
    "Keep to 250 GiBs (with 64-byte lines) and 1,024 such mappings, or open a new group."};

inline constexpr reason tracing_off{"tracing_off", "MISSMETER_NO_TRACING is set", "Unset it."};
inline constexpr reason bad_tracing_switch{"bad_tracing_switch", "MISSMETER_NO_TRACING {}",
                                           "Correct or unset it."};
inline constexpr reason sanitized{"sanitized",
                                  "the program runs under {}, whose own accesses would be counted",
                                  "Count in a build without that sanitizer."};
inline constexpr reason shadow_stack{
    "shadow_stack", "the thread has a shadow stack, which translated code would unbalance",
    "Turn it off for this program, as with GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK."};
inline constexpr reason no_executable_memory{
    "no_executable_memory", "the model was refused executable memory for its translated code",
    "Allow memory that is writable and executable, or an executable mapping of a memfd."};

// After one of these, the thread runs natively until it next calls the library.
inline constexpr reason unknown_instruction{
    "unknown_instruction", "the model cannot follow the instruction {} at {}, and missed what came after it",
    "`objdump -d` names it. Move it out of the region, or build that code for an older CPU."};
inline constexpr reason restartable_sequence{
    "restartable_sequence",
    "the model cannot follow the restartable sequence (rseq) at {}, and missed what came after it",
    "Move it out of the region, or turn off that library's per-CPU caches."};
inline constexpr reason no_code{"no_code", "the region jumped to {}, where the model can read no code",
                                "Move that jump out of the region."};
inline constexpr reason redirected_by_handler{
    "redirected_by_handler",
    "a signal handler changed the registers at {}, and the model missed what came after it",
    "Block that signal during the region."};
inline constexpr reason too_many_handlers{"too_many_handlers",
                                          "the program has had more than 64 different signal handlers",
                                          "Measure in a process that installs fewer."};
inline constexpr reason asynchronous_cancellation{
    "asynchronous_cancellation", "the model cannot follow a thread that may be cancelled asynchronously",
    "Keep pthread_setcanceltype out of the region, and the type deferred."};
inline constexpr reason cancelled{"cancelled", "a thread was cancelled, and the model missed its clean-up",
                                  "Let the thread return from its function instead."};
inline constexpr reason unfollowed_call{
    "unfollowed_call", "the model cannot follow system call {} at {}, and missed what came after it",
    "Move it out of the region."};
inline constexpr reason left_by_handler{
    "left_by_handler", "a signal handler jumped out of the code that the model was following",
    "Let the handler return, or begin the region after the jump."};
inline constexpr reason in_signal_handler{"in_signal_handler", "the model does not follow signal handlers",
                                          "Measure that code outside the handler."};
inline constexpr reason unfollowed_code{"unfollowed_code",
                                        "the model could not follow all of the region's code",
                                        "Run it under mm::measure, which names the place."};
inline constexpr reason thread_ended{"thread_ended", "the group's thread is exiting",
                                     "Measure before the thread's own function returns."};

inline constexpr reason unfollowed_thread{
    "unfollowed_thread", "a thread ran that the model does not follow",
    "Start it, or first use its pool, in the region or the .set_up step of a measurement with "
    "mm::all_threads.\n"
    "  If a library starts its pool before main, load it there with dlopen, or turn the pool off, as\n"
    "  OPENBLAS_NUM_THREADS=1 does."};
inline constexpr reason unresponsive_thread{
    "unresponsive_thread", "a thread did not pass its accesses to the model within 5 seconds",
    "Let each thread wait or end before the region does."};
inline constexpr reason unfollowed_code_of_thread{
    "unfollowed_code", "the model could not follow all of another thread's code",
    "Run that code under mm::measure on the calling thread, which names the place."};
inline constexpr reason shared_beyond_threads{
    "shared_work", "the region shared its work with another process or a signal handler",
    "Do the work in this process's threads."};
inline constexpr reason unlisted_threads{"unlisted_threads", "the process's threads cannot be listed",
                                         "Mount /proc."};

inline constexpr reason shared_work{"shared_work", "the region shared its work with {}", how_to_keep_work};
}  // namespace missmeter::detail::reasons

// What a model counts, and which of its totals make up each event.
namespace missmeter::detail::sim {

// The bits of an outcome. A cache that the model leaves out misses whenever it is reached.
namespace outcome {
inline constexpr unsigned eviction = 1U;  // is_eviction holds, so it missed no cache
inline constexpr unsigned l1d_miss = 1U << 1U;
inline constexpr unsigned l2_miss = 1U << 2U;
inline constexpr unsigned llc_miss = 1U << 3U;
inline constexpr unsigned l1_dtlb_miss = 1U << 4U;
inline constexpr unsigned dtlb_miss = 1U << 5U;
inline constexpr unsigned write_back = 1U << 6U;  // only if the group counts memory_writes
inline constexpr unsigned streaming = 1U << 7U;   // an L1 miss that a prefetcher would have foreseen
}  // namespace outcome

// How many of the three caches, from the first, lie before the last one that the model has.
inline unsigned inner_caches(const cache_model& shape) noexcept {
    return shape.llc.size.value != 0 ? 2 : shape.l2.size.value != 0 ? 1 : 0;
}
inline constexpr unsigned all_caches = 3;
// How many caches, from the first, an eviction takes its line out of.
MISSMETER_DETAIL_HOT inline unsigned caches_left_by(packed_access eviction, unsigned inner) noexcept {
    if (is_streaming_store(eviction) || is(line_operation::flush, eviction)) return all_caches;
    return is(line_operation::demote, eviction) ? inner : 0;
}

// Returns a bit for each stage that a prefetch or a line_operation came to, in place of a load.
MISSMETER_DETAIL_HOT inline unsigned prefetched_stages(packed_access access, unsigned result,
                                                       bool prefetchers) noexcept {
    if ((access & (prefetch_bit | store_bit)) == prefetch_bit) return (result & ~outcome::streaming) | 1U;
    const bool hidden = prefetchers && (result & outcome::streaming) != 0 && (access & store_bit) == 0;
    return hidden ? result & (outcome::l1d_miss | outcome::l2_miss | outcome::llc_miss) : 0;
}

// What the core found of an access that missed the L1 or took longer than a hit. Times are in cycles.
struct slow_access {
    // The site of the latest load that waited for memory and then held up this address, or 0.
    word source;
    std::uint32_t stall;     // its part of memory_stall_cycles
    std::uint32_t wait;      // beyond a hit in the L1 and the TLB; also for a line that was on its way
    std::uint16_t walk;      // the TLB's part of `wait`
    std::uint16_t index;     // among the line_accesses
    std::uint8_t in_flight;  // for a miss, the lines that were on their way at the same time, with its own
};

// What the core found of a fetch.
struct block_timing {
    // Its part of mm::cycles, less the stalls of its accesses. A stall may show in a later block's cycles, so
    // this can be negative.
    std::int32_t busy;
    bool mispredicted;  // the branch that led to the block was
};

// A part of a batch, with each access cut to lie in one line, and what the model found of each.
struct line_accesses {
    static constexpr unsigned capacity = 2048;
    static constexpr unsigned slack = 8;  // vectors may read and write so many past the last

    access_batch batch{};  // it has the fetches that begin among its accesses, and may have no access
    unsigned first = 0;    // its place in the whole batch, to which the fetches refer
    unsigned count = 0;
    bool skips_threading = false;  // the fetches that are marked so count for nothing
    // These two are set if the model counts cycles.
    std::span<const slow_access> slow{};
    const block_timing* block_timings = nullptr;  // beside the fetches

    packed_access accesses[capacity];        // at their real addresses
    std::uint16_t wholes[capacity + slack];  // where each was in `batch`, which has its site and its stack
    std::uint32_t lines[capacity];  // the model's line numbers; modulo the number of sets, they give the set
    std::uint32_t pages[capacity];  // the model's page numbers
    std::uint8_t outcomes[capacity];

    // Calls visit(word index) for each outcome that has one of these bits, which leave out the highest.
    template <class Visit>
    MISSMETER_DETAIL_HOT void for_each_with(unsigned bits, Visit visit, bool all = false) const noexcept {
        constexpr word ones = 0x0101010101010101, low_bits = 0x7f * ones;
        for (word start = 0, end = count; start < end; start += 8) {
            word eight = 0;
            __builtin_memcpy(&eight, outcomes + start, sizeof eight);
            eight = all ? ~low_bits : ((eight & bits * ones) + low_bits) & ~low_bits;
            for (; eight != 0; eight &= eight - 1) {
                const word at = start + static_cast<word>(__builtin_ctzll(eight)) / 8;
                if (at < end) visit(at);
            }
        }
    }
};

// How far an access went. Those from past_l1d to dirtied have the bit 1 << stage in an outcome. The next
// four are for instructions, and the three after them are the core's estimates. These count as loads.
enum stage : std::uint8_t {
    issued,
    past_l1d,
    past_l2,
    past_llc,
    past_l1_dtlb,
    past_tlbs,
    dirtied,
    executed,
    branched,
    past_l1i,
    past_itlb,
    elapsed,
    stalled,
    mispredicted,
    bytes_copied,  // by the kernel; no event has this
    stage_count
};

// Receives every access of one thread in a measured region, in order. Its own accesses are not modelled.
class observer {
  public:
    virtual ~observer() = default;

    // Makes the observer of another thread of the group, or returns null. The process's lock is held.
    virtual observer* for_thread(os::task_id /*thread*/) noexcept { return nullptr; }
    // While this is true, preview must return false, and is sure to get only the allocator events.
    virtual bool wants_calls_only() const noexcept { return false; }

    // Gets each whole batch before its parts are seen. False makes the model skip it.
    virtual bool preview(const access_batch& /*whole*/) noexcept { return true; }
    virtual void see(const line_accesses& part) noexcept = 0;
    // Gets each miss of the L1I or the instruction TLB, with an address in the block.
    virtual void see_code_event(stage, const fetch&, word /*address*/, const call_node*) noexcept {}
    // These get the numbers that now stand for other memory, as lru_sets::forget does.
    virtual void forget_lines(number_range /*stale*/) noexcept {}
    virtual void forget_pages(number_range /*stale*/) noexcept {}
};

enum agent : std::uint8_t { by_load, by_store, by_prefetch, agent_count };

// A model's running counts of what came to each stage.
struct totals {
    std::uint64_t at[stage_count][agent_count];

    friend bool operator==(const totals&, const totals&) = default;
    totals& operator+=(const totals& more) noexcept {
        for (unsigned i = 0; i < stage_count; ++i) {
            for (unsigned j = 0; j < agent_count; ++j) at[i][j] += more.at[i][j];
        }
        return *this;
    }
};

// Which of the totals make up an event in one geometry. The default one selects nothing.
struct selection {
    sim::stage stage = issued;
    bool agents[agent_count] = {};
    friend bool operator==(const selection&, const selection&) = default;

    std::uint64_t of(const totals& counted) const noexcept {
        std::uint64_t sum = 0;
        for (unsigned each = 0; each < agent_count; ++each) sum += agents[each] ? counted.at[stage][each] : 0;
        return sum;
    }
};

// What a group wants of a model.
struct model_plan {
    cache_model shape;
    bool all_threads = false;
    std::size_t events = 0;
    selection selections[max_events];

    MISSMETER_DETAIL_OPTIMISED bool counts(stage first, stage last) const noexcept {
        for (const selection& each : std::span(selections, events)) {
            if (each.stage >= first && each.stage <= last && each != selection{}) return true;
        }
        return false;
    }
};

MISSMETER_DETAIL_BEGIN_COLD

struct modelled_event {
    meaning counts;
    sim::stage stage;
    definition defined;
};

inline constexpr traits any_access = traits::loads | traits::stores | traits::prefetch;

inline constexpr modelled_event modelled_events[] = {
    {meaning::l1d_misses, past_l1d, {"L1D fills", any_access}},
    {meaning::l2_misses, past_l2, {"L2 fills", any_access}},
    {meaning::llc_misses, past_llc, {"last-level fills", any_access}},
    {meaning::dtlb_misses, past_tlbs, {"page walks", any_access}},
    {meaning::l1d_load_misses, past_l1d, {"L1D fills", traits::loads}},
    {meaning::l2_load_misses, past_l2, {"L2 fills", traits::loads}},
    {meaning::llc_load_misses, past_llc, {"last-level fills", traits::loads}},
    {meaning::dtlb_load_misses, past_tlbs, {"page walks", traits::loads}},
    {meaning::dtlb_store_misses, past_tlbs, {"page walks", traits::stores}},
    {meaning::l1_dtlb_misses, past_l1_dtlb, {"L1 TLB fills", any_access}},
    {meaning::l1d_loads, issued, {"accesses", traits::loads, "one for each line touched"}},
    {meaning::l1d_stores, issued, {"accesses", traits::stores, "one for each line touched"}},
    {meaning::llc_references, past_l2, {"last-level lookups", any_access}},
    {meaning::memory_reads, past_llc, {"lines read from memory", any_access}},
    {meaning::memory_writes, dirtied, {"write-backs", traits::stores, "counted when a line becomes dirty"}},
    {meaning::instructions, executed, {"instructions", traits::retired}},
    {meaning::branches, branched, {"jumps, calls and returns", traits::retired}},
    {meaning::l1i_misses, past_l1i, {"L1I fills", traits::code}},
    {meaning::itlb_misses, past_itlb, {"page walks", traits::code}},
    {meaning::cycles, elapsed, {"estimated cycles", traits::none}},
    {meaning::memory_stall_cycles,
     stalled,
     {"estimated stall cycles", traits::none, "those that would go if every access hit the L1 and the TLB"}},
    {meaning::branch_misses, mispredicted, {"estimated mispredictions", traits::retired}},
};

inline const modelled_event* find_modelled(const event& e) noexcept {
    for (const modelled_event& each : modelled_events) {
        if (data_of(e).kind == event_kind::portable && meaning_of(e) == each.counts) return &each;
    }
    return nullptr;
}

inline bool has_tlb(const cache_model& model) noexcept {
    return model.l1_dtlb.entries != 0 || model.l2_tlb.entries != 0;
}

// Names the level that the event needs and the model lacks, or returns null. Its last level serves as LLC.
inline const char* level_missing_for(const modelled_event& counted, const cache_model& model) noexcept {
    if (counted.stage == past_l2 && counted.counts != meaning::llc_references && model.l2.size.value == 0)
        return "L2";
    if (counted.stage == past_l1_dtlb && model.l1_dtlb.entries == 0) return "first-level TLB";
    if (counted.stage == past_l1i && model.l1i.size.value == 0) return "L1I";
    if ((counted.stage == past_tlbs || counted.stage == past_itlb) && !has_tlb(model)) return "TLB";
    return nullptr;
}

inline selection select(const modelled_event& counted, const cache_model& model) noexcept {
    const traits includes = counted.defined.includes;
    selection result{counted.stage,
                     {has(includes, traits::loads) || counted.stage >= executed,
                      has(includes, traits::stores), has(includes, traits::prefetch)}};
    if (counted.counts == meaning::llc_references && model.llc.size.value == 0)
        result.stage = model.l2.size.value != 0 ? past_l1d : issued;
    return result;
}

constexpr bool power_of_two_within(bytes size, bytes least, bytes most) noexcept {
    return size.value >= least.value && size.value <= most.value && std::has_single_bit(size.value);
}

inline constexpr unsigned largest_window = 2048, most_queue_entries = 256;

// The limits keep the core's times within 32 bits.
inline cause fault_in(const core_model& core) noexcept {
    const struct {
        const char* name;
        unsigned value, least, most;
    } fields[] = {{"core.width", core.width, 1, 16},
                  {"core.window", core.window, 32, largest_window},
                  {"core.store_queue", core.store_queue, 1, most_queue_entries},
                  {"core.fill_buffers", core.fill_buffers, 1, most_queue_entries},
                  {"core.l1_latency", core.l1_latency, 1, 255},
                  {"core.l2_latency", core.l2_latency, core.l1_latency, 10'000},
                  {"core.llc_latency", core.llc_latency, core.l1_latency, 10'000},
                  {"core.memory_latency", core.memory_latency, core.l1_latency, 10'000},
                  {"core.l2_tlb_latency", core.l2_tlb_latency, 0, 10'000},
                  {"core.page_walk_latency", core.page_walk_latency, 0, 10'000},
                  {"core.store_forwarding_latency", core.store_forwarding_latency, 0, 255},
                  {"core.l2_bytes_per_cycle", core.l2_bytes_per_cycle, 1, 1024},
                  {"core.llc_bytes_per_cycle", core.llc_bytes_per_cycle, 1, 1024},
                  {"core.memory_bytes_per_cycle", core.memory_bytes_per_cycle, 1, 1024},
                  {"core.fills_per_set", core.fills_per_set, 1, 1024},
                  {"core.write_back_latency", core.write_back_latency, 0, 10'000}};
    for (const auto& field : fields) {
        if (field.value >= field.least && field.value <= field.most) continue;
        char range[40];
        std::snprintf(range, sizeof range, "must be from %u to %u", field.least, field.most);
        return cause(reasons::impossible_model).with(field.name).with(range);
    }
    return {};
}

// Returns an empty result if the model can be built.
inline cause fault_in(const cache_model& model) noexcept {
    const auto fault = [](const char* field, const char* what) {
        return cause(reasons::impossible_model).with(field).with(what);
    };
    if (!power_of_two_within(model.line_size, {8}, kib(4)))
        return fault("line_size", "must be a power of two from 8 to 4096 bytes");
    if (!power_of_two_within(model.page_size, kib(4), mib(1024)))
        return fault("page_size", "must be a power of two from 4 KiB to 1 GiB");
    if (model.l1d.size.value == 0) return fault("l1d", "must have a size");

    const std::uint64_t line = model.line_size.value;
    const struct {
        const char* name;
        std::uint64_t size, unit, ways;
    } levels[] = {{"l1d", model.l1d.size.value, line, model.l1d.ways},
                  {"l1i", model.l1i.size.value, line, model.l1i.ways},
                  {"l2", model.l2.size.value, line, model.l2.ways},
                  {"llc", model.llc.size.value, line, model.llc.ways},
                  {"l1_dtlb", model.l1_dtlb.entries, 1, model.l1_dtlb.ways},
                  {"l2_tlb", model.l2_tlb.entries, 1, model.l2_tlb.ways}};
    for (const auto& level : levels) {
        if (level.size == 0) continue;
        if (level.ways == 0) return fault(level.name, "must have at least 1 way");
        if (level.size % (level.unit * level.ways) != 0) {
            return fault(level.name, level.unit == 1
                                         ? "must have entries that are a multiple of its ways"
                                         : "must have a size that is a multiple of ways * line_size");
        }
        if (level.size / level.unit > 1U << 26U) return fault(level.name, "must have at most 2^26 entries");
    }
    return fault_in(model.core);
}

// Marks a blank count as planned, and returns the totals that make it up. If the model cannot count it, the
// count gets the cause, and nothing is selected.
inline selection plan_count(count_data& blank, const cache_model& shape) noexcept {
    const modelled_event* const counted = find_modelled(blank.counted);
    if (counted == nullptr) {
        blank.set_absent(reasons::not_modelled);
    } else if (blank.mode != privilege::user) {
        blank.set_absent(reasons::kernel_not_modelled);
    } else if (const char* const level = level_missing_for(*counted, shape)) {
        blank.set_absent(cause(reasons::level_not_modelled).with(level));
    } else {
        blank.shares[0] = {"the model", &counted->defined};
        blank.planned = blank.split_known = true;
        return select(*counted, shape);
    }
    return {};
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::sim
