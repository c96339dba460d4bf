#pragma once

#include <missmeter/reading.hpp>
#include <missmeter/detail/doctor/loops.hpp>
#include <missmeter/detail/events/machine.hpp>
#include <missmeter/detail/events/plan.hpp>

// What each event must count in each loop on any CPU, whatever its prefetchers and replacement policy, and
// the verdict on what it did count. docs/doctor.md has the bounds as a table.
namespace missmeter::detail::doctor {
MISSMETER_DETAIL_BEGIN_COLD

// The allowed range of events per access.
struct bounds {
    double least = 0;
    double most = 0;
};

enum class subject : std::uint8_t {
    untested,
    l1_fills,
    l2_fills,
    llc_fills,
    llc_requests,
    write_backs,
    walks,
    l1_tlb_fills,
    accesses,
    instructions,
    cycles
};

constexpr subject subject_of(const event& e) noexcept {
    if (data_of(e).kind != event_kind::portable || data_of(e).mode == privilege::kernel)
        return subject::untested;
    const auto is_one_of = [what = meaning_of(e)](auto... meanings) { return ((what == meanings) || ...); };
    if (is_one_of(meaning::l1d_misses, meaning::l1d_load_misses)) return subject::l1_fills;
    if (is_one_of(meaning::l2_misses, meaning::l2_load_misses)) return subject::l2_fills;
    if (is_one_of(meaning::llc_misses, meaning::llc_load_misses, meaning::memory_reads))
        return subject::llc_fills;
    if (is_one_of(meaning::llc_references)) return subject::llc_requests;
    if (is_one_of(meaning::memory_writes)) return subject::write_backs;
    if (is_one_of(meaning::dtlb_misses, meaning::dtlb_load_misses, meaning::dtlb_store_misses))
        return subject::walks;
    if (is_one_of(meaning::l1_dtlb_misses)) return subject::l1_tlb_fills;
    if (is_one_of(meaning::l1d_loads, meaning::l1d_stores)) return subject::accesses;
    if (is_one_of(meaning::instructions)) return subject::instructions;
    return is_one_of(meaning::cycles) ? subject::cycles : subject::untested;
}

// What an event must count in one loop.
struct expectation {
    traits includes;
    test_loop loop;
    capacities room;
    bool optimised;                // otherwise the loop's variables are accesses too
    bool adds_prefetches = false;  // the event is a sum that has a counter for a prefetcher

    // Returns no bounds where real CPUs differ too much for any to hold.
    constexpr std::optional<bounds> of(subject watched) const noexcept {
        switch (watched) {
            case subject::l1_fills:
            case subject::l2_fills:
            case subject::llc_fills:
            case subject::llc_requests:
            case subject::write_backs: return of_cache(watched);
            case subject::walks:
            case subject::l1_tlb_fills: return of_tlb(watched);
            case subject::accesses: return of_accesses();
            // The loop has about ten instructions, and each turn waits for a multiplication.
            case subject::instructions: return only_in(test_loop::in_l1, {4, optimised ? 20.0 : 100.0});
            case subject::cycles: return only_in(test_loop::in_l1, {1, 200});
            case subject::untested: break;
        }
        return {};
    }

  private:
    // This allows for interrupts and for reading the counters.
    static constexpr bounds none{0, 0.05};
    // Other threads share the L2, and physical pages fall unevenly on its sets.
    static constexpr bounds few{0, 0.25};
    // Prefetchers add neighbouring lines to a miss, and page walks may be restarted.
    static constexpr double with_prefetch = 4;
    // A TLB miss also fetches page-table entries, a guest's and its host's, each with its neighbours.
    static constexpr double with_page_tables = 16;

    constexpr std::optional<bounds> only_in(test_loop which, bounds expected) const noexcept {
        return loop == which ? std::optional{expected} : std::nullopt;
    }

    constexpr bool sees_the_accesses() const noexcept {
        return has(includes, loop == test_loop::stores_only ? traits::stores : traits::loads);
    }

    // A random access hits with a chance of at most held / span. The floor is half of the remaining misses,
    // in case there is an unlisted cache. A retired access counts at most once.
    constexpr std::optional<bounds> missing(bytes held, double most) const noexcept {
        const std::uint64_t span = pattern_of(loop, room).span().value;
        if (2 * held.value > span + room.page.value + room.line.value) return {};
        const double sure = 1 - static_cast<double>(held.value) / static_cast<double>(span);
        return bounds{sure / 2, has(includes, traits::retired) ? 1.25 : most};
    }

    // A speculative event for loads may count the reads of a store's page walk.
    constexpr std::optional<bounds> of_other_kind() const noexcept {
        if (loop == test_loop::stores_only && has(includes, traits::speculative)) return {};
        return none;
    }

    // Every line enters L1D, but a prefetcher may hide each one from a demand event. A single event for an
    // outer level may leave out the prefetcher that does the work. A sum that adds one must see the lines,
    // whether that prefetcher is on or off; its floor is halved again, for the others that it may leave out.
    constexpr std::optional<bounds> of_lines_in_order(subject watched) const noexcept {
        if (watched == subject::l1_fills)
            return bounds{has(includes, traits::prefetch) ? 0.5 : 0, with_prefetch};
        if (!adds_prefetches) return {};
        std::optional<bounds> expected =
            missing(watched == subject::l2_fills ? room.l2 : room.all_caches, with_prefetch);
        if (expected) expected->least /= 2;
        return expected;
    }

    constexpr std::optional<bounds> of_cache(subject watched) const noexcept {
        switch (loop) {
            case test_loop::in_l1: return none;
            case test_loop::in_l2:
                if (watched == subject::l1_fills) return missing(room.l1, with_prefetch);
                // Where the L2 is the last level, every L1 miss is a request to it.
                return watched == subject::llc_requests ? std::nullopt : std::optional{few};
            case test_loop::loads_only:
            case test_loop::stream: return of_lines_in_order(watched);
            case test_loop::beyond_llc:
                // Lines that earlier stores left dirty may leave now.
                return sees_the_accesses() ? missing(room.all_caches, with_page_tables) : std::nullopt;
            case test_loop::stores_only:
                return sees_the_accesses() ? missing(room.all_caches, with_page_tables) : of_other_kind();
            case test_loop::page_stride: break;
        }
        return {};
    }

    constexpr std::optional<bounds> of_tlb(subject watched) const noexcept {
        if (loop == test_loop::in_l1) return none;
        if (loop == test_loop::page_stride || loop == test_loop::stores_only)
            return sees_the_accesses() ? missing(room.tlb_reach, with_prefetch) : few;
        if (watched != subject::walks) return {};
        // In loads_only each line misses the caches, but only each page the TLBs.
        return loop == test_loop::in_l2 ? none : only_in(test_loop::loads_only, few);
    }

    constexpr std::optional<bounds> of_accesses() const noexcept {
        if (loop != test_loop::in_l1 && loop != test_loop::loads_only && loop != test_loop::stores_only)
            return {};
        if (!sees_the_accesses()) return optimised ? of_other_kind() : std::nullopt;
        // An access that misses may be dispatched more than once.
        const bool once = has(includes, traits::retired) || loop == test_loop::in_l1;
        return bounds{0.9, !optimised ? 50 : once ? 1.25 : with_page_tables};
    }
};

// One counter of an event that is a sum. It can be dead while the sum still counts.
struct sum_part {
    event alone;
    stimulus needs = stimulus::loops;
    std::optional<bool> counted{};  // in any loop; nothing if it could not be watched throughout
    cause unseen{};

    std::string_view name() const noexcept { return data_of(alone).vendor_name; }
};

// The hardware events that a kind of core adds up for a definition. Empty if the kernel or the model chooses.
inline std::vector<const row*> rows_behind(const share& core) {
    for (const cpu_table* table : tables::all) {
        if (core.cpu == nullptr || std::string_view(core.cpu) != table->name) continue;
        if (const row* const whole = table->find([&](const row& r) { return &r.defined == core.defined; })) {
            const row_parts parts(*table, *whole);
            return {parts.begin(), parts.end()};
        }
    }
    return {};
}

// Empty unless the count is a sum.
inline std::vector<sum_part> parts_of(const count& counted) {
    std::vector<sum_part> parts;
    for (const row* part : rows_behind(data_of(counted).shares[0]))
        parts.push_back({part->as_event(), stimulus_of(part->defined)});
    if (parts.size() < 2) parts.clear();
    return parts;
}

enum class outcome : std::uint8_t { passed, failed, untested };

constexpr const char* name_of(outcome result) noexcept {
    return result == outcome::passed ? "passed" : result == outcome::failed ? "failed" : "untested";
}

// One event in one loop.
struct check {
    test_loop loop;
    bounds expected;
    std::optional<double> seen{};  // for each access
    cause unseen{};

    bool too_low() const noexcept { return seen && *seen < expected.least; }
    bool too_high() const noexcept { return seen && *seen > expected.most; }
    outcome result() const noexcept {
        return !seen ? outcome::untested : too_low() || too_high() ? outcome::failed : outcome::passed;
    }
};

// `counted` is of one run of the loop. Nothing if the event has no bounds there.
inline std::optional<check> check_of(const count& counted, test_loop which, const capacities& room,
                                     bool optimised) {
    const count_data& data = data_of(counted);
    const traits includes =
        data.shares[0].defined != nullptr ? data.shares[0].defined->includes : traits::none;
    const std::vector<sum_part> parts = parts_of(counted);
    // A cheaper sum has given up some of its prefetches.
    const bool adds_prefetches = !data.caveats.has(caveat::cheaper_event) &&
                                 std::any_of(parts.begin(), parts.end(), [](const sum_part& part) {
                                     return part.needs == stimulus::prefetcher;
                                 });
    const auto expected =
        expectation{includes, which, room, optimised, adds_prefetches}.of(subject_of(counted.event()));
    if (!expected) return {};
    // A sum with a silent part is judged as it is, so that the test can name the part.
    if (!counted && !data.missing.is(reasons::silent_part)) return check{which, *expected, {}, data.missing};
    return check{which, *expected, static_cast<double>(data.value) / static_cast<double>(accesses_per_run)};
}

struct event_result {
    event tested;
    std::vector<sum_part> parts{};
    std::vector<check> checks{};
    outcome result = outcome::untested;
    cause why{};  // empty exactly when it passed
};

// The self-test on one kind of core, or on the model.
struct core_result {
    const char* core = "the model";
    std::optional<int> cpu{};
    capacities room{};
    bool in_a_guest = false;
    std::vector<event_result> events{};
};

// A dead counter meets every upper bound, so passing takes a lower one.
inline void conclude(event_result& test, const core_result& core) noexcept {
    bool has_floor = false, alive = false, too_low = false, too_high = false;
    cause gap;
    for (const check& each : test.checks) {
        has_floor = has_floor || (each.seen && each.expected.least > 0);
        alive = alive || (each.seen && *each.seen > 0);
        too_low = too_low || each.too_low();
        too_high = too_high || each.too_high();
        if (!each.seen) gap = each.unseen;
    }
    const reasons::shortfalls& too_little = core.in_a_guest ? reasons::in_a_guest : reasons::on_bare_metal;
    cause failure = too_low ? too_little.too_few : too_high ? reasons::counts_too_many : cause{};
    for (const sum_part& part : test.parts) {
        // A prefetcher that is off leaves its lines to the other parts, and the sum is still right.
        const bool must_count =
            part.needs == stimulus::loops ? has_floor : part.needs == stimulus::prefetcher && too_low;
        if (must_count && !part.counted) gap = part.unseen;
        if (must_count && part.counted == false) failure = cause(too_little.dead_part).with(part.name());
    }
    if (failure && !alive) failure = too_little.dead_counter;
    const subject watched = subject_of(test.tested);
    const bool of_tlb = watched == subject::walks || watched == subject::l1_tlb_fills;
    const cause cramped = obstacle_to(of_tlb ? test_loop::page_stride : test_loop::beyond_llc, core.room);
    const cause unbounded = cramped ? cramped : reasons::no_known_answer;
    test.why = failure ? failure : gap ? gap : has_floor ? cause{} : unbounded;
    test.result = failure ? outcome::failed : test.why ? outcome::untested : outcome::passed;
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::doctor
