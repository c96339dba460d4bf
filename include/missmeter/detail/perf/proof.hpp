#pragma once

#include <missmeter/detail/perf/kernel_group.hpp>

#include <atomic>
#include <bit>

// Which hardware events count in this process. One that a hypervisor filters, or that a core lacks, opens and
// runs like any other and stays at 0.
namespace missmeter::detail::perf {
MISSMETER_DETAIL_BEGIN_COLD

// Threads may race, so a finding replaces only an earlier one in its list.
template <class Finding>
void raise_to(std::atomic<Finding>& held, Finding found) noexcept {
    Finding seen = held;
    while (seen < found && !held.compare_exchange_weak(seen, found)) continue;
}

enum class counter_health : std::uint8_t { untested, unknown, alive, dead };

// An x86 hypervisor may offer all of the CPU's counters although the host's watchdog has one. The guest's
// last counter then opens and runs like the others, and stays at 0.
namespace last_counter {

MISSMETER_DETAIL_SHARED inline constinit std::atomic<counter_health> known = counter_health::untested;

inline void note(counter_health found) noexcept { raise_to(known, found); }

// Counts instructions on every counter that is free. Other users have the lowest ones, so the largest group
// that runs at once reaches the last.
inline counter_health test(const machine& host) noexcept {
    const core_type& core = host.core_types[0];
    for (std::size_t general = room_on(core, host.nmi_watchdog).most_general; general >= 2; --general) {
        const std::size_t last = core.counters.fixed != 0 ? general : general - 1;
        kernel_group trial({}, os::owner::calling_thread());
        int error = 0;
        while (error == 0 && trial.members().size() <= last)
            error = trial.add({pmu_type::hardware, privilege::user, perf_instructions});
        if (error == EINVAL) continue;
        if (error != 0) break;

        trial.start();
        kernel_snapshot before;
        kernel_snapshot after;
        trial.read_totals(before);
        if (!trial.ran_since(before, after).complete()) continue;
        if (sum_between(before, after, single_bit(last)) != 0) return counter_health::alive;
        if (sum_between(before, after, single_bit(last - 1)) != 0) return counter_health::dead;
        break;
    }
    return counter_health::unknown;
}

// The first call in a process tries the counter out. It must come before the process's own groups run.
inline counter_health health(const machine& host) noexcept {
    if (os::is_arm || host.mixed_cores) return counter_health::alive;
    if (known == counter_health::untested) note(test(host));
    return known;
}

}  // namespace last_counter

MISSMETER_DETAIL_END_COLD

enum class event_health : std::uint8_t {
    untested,
    idle,   // it stayed at 0 in the probe, which need not raise it
    dead,   // it stayed at 0 in the probe, which must raise it
    alive,  // it has counted, or it is a part that its sum has been shown not to need
};

namespace proof {

// Of one counter, or of one sum.
struct record {
    std::atomic<std::uint64_t> key = 0;
    std::atomic<event_health> health = event_health::untested;
    sum_evidence sum;
};

inline constexpr std::size_t capacity = 512;
MISSMETER_DETAIL_SHARED inline constinit record records[capacity] = {};
// It rises after each finding, so that what was worked out from the records need not be worked out again.
MISSMETER_DETAIL_SHARED inline constinit std::atomic<std::uint64_t> findings = 0;

// Never 0. The privilege mode is left out: an event that counts in one mode is alive. A sum's key is made by
// passing each part's key to the next.
inline std::uint64_t key_of(const counter_spec& counter, std::uint64_t key = 0) noexcept {
    const std::uint64_t parts[] = {static_cast<std::uint64_t>(counter.type), counter.config, counter.config1};
    for (const std::uint64_t part : parts) {
        key = (key + part + 1) * 0x9e3779b97f4a7c15U;
        key ^= key >> 32U;
    }
    return key | single_bit(63);
}

// Null if there is none, or no room for one. A full table only forgets proof.
[[gnu::noinline]] inline record* record_of(std::uint64_t key, bool create) noexcept {
    for (std::size_t step = 0; step < capacity; ++step) {
        record& each = records[(key + step) % capacity];
        std::uint64_t held = each.key.load();
        if (held == 0 && !create) break;
        if ((held == 0 && each.key.compare_exchange_strong(held, key)) || held == key) return &each;
    }
    return nullptr;
}

inline event_health health_of(const counter_spec& counter) noexcept {
    const record* const known = record_of(key_of(counter), false);
    return known != nullptr ? known->health.load() : event_health::untested;
}

// The least that is known of any of these members.
[[gnu::noinline]] inline event_health worst_of(const counter_list& members, unsigned chosen) noexcept {
    event_health worst = event_health::alive;
    for (; chosen != 0; chosen &= chosen - 1)
        worst = std::min(worst, health_of(members[static_cast<std::size_t>(std::countr_zero(chosen))]));
    return worst;
}

[[gnu::noinline]] inline void note(const counter_spec& counter, event_health found) noexcept {
    if (record* const known = record_of(key_of(counter), true)) raise_to(known->health, found);
    findings.fetch_add(1);
}

// Notes the members that have counted since their set opened.
inline void note_counts(kernel_group& set, const kernel_snapshot& now) noexcept {
    const std::uint64_t silent = (single_bit(set.members().size()) - 1) & ~std::uint64_t{set.counted.load()};
    for (std::uint64_t rest = now.failed() ? 0 : silent; rest != 0; rest &= rest - 1) {
        const auto i = static_cast<std::size_t>(std::countr_zero(rest));
        if (now.totals.values[i] == 0) continue;
        if (has_bit(set.on_doubted_counter, i)) last_counter::note(counter_health::alive);
        set.counted.fetch_or(1U << i);
        note(set.members()[i], event_health::alive);
    }
}

}  // namespace proof

MISSMETER_DETAIL_BEGIN_COLD

// Memory to miss in; null if there is none. A few huge pages would leave the TLBs as they were.
inline volatile unsigned char* map_small_pages(std::size_t size) noexcept {
    void* const memory = os::map_memory(size);
    if (memory != nullptr) os::keep_pages_small(memory, size);
    return static_cast<unsigned char*>(memory);
}

// Finds the dead members of one core type's group, by loads and stores that miss every cache and TLB. A
// process runs it once for each counter.
class probe {
  public:
    probe(const plan& agreed, std::size_t core_index) noexcept
        : counts_(counts_of(agreed.blank)), planned_(agreed.groups[core_index]), core_index_(core_index) {}

    bool is_needed() const noexcept {
        unsigned members = 0;
        for (std::size_t e = 0; e < counts_.size(); ++e) members |= is_judged(e) ? planned_.of_event[e] : 0U;
        return proof::worst_of(planned_.members, members) == event_health::untested;
    }

    // `set` counts the calling thread, and has the planned members. Most counters need only the small buffer.
    // The large one exceeds the first TLB and L2, as the events for hits beyond those need.
    void run(kernel_group& set, const cpu_table& table) noexcept {
        if (!is_needed() || !set.is_running() || !provoke(set, kib(256).value)) return;
        if (!is_needed() || !provoke(set, large_buffer)) return;
        for (std::size_t e = 0; e < counts_.size(); ++e) {
            if (is_judged(e)) judge(e, set, table);
        }
    }

  private:
    static constexpr std::size_t line = 64;
    static constexpr std::size_t page = 4096;
    static constexpr std::size_t large_buffer = mib(4).value;

    // Of the two streams, how many an event must see in full. The second finds its lines in the LLC.
    std::size_t streams_seen_by(std::size_t e) const noexcept {
        using enum meaning;
        const event& asked = counts_[e].counted;
        if (means_one_of(asked, {l1d_misses, l1d_load_misses, l2_misses, l2_load_misses, llc_references}))
            return 2;
        return means_one_of(asked, {llc_misses, llc_load_misses, memory_reads}) ? 1 : 0;
    }
    bool must_count(std::size_t e) const noexcept {
        using enum meaning;
        const bool of_tlb = means_one_of(counts_[e].counted,
                                         {dtlb_misses, dtlb_load_misses, dtlb_store_misses, l1_dtlb_misses});
        return counts_[e].mode != privilege::kernel && (of_tlb || streams_seen_by(e) != 0);
    }
    bool is_judged(std::size_t e) const noexcept {
        return must_count(e) || std::popcount(planned_.of_event[e]) > 1;
    }

    // False if the set did not count throughout, and so its zeros say nothing.
    bool provoke(kernel_group& set, std::size_t size) noexcept {
        volatile unsigned char* const memory = map_small_pages(size);
        if (memory == nullptr) return false;
        kernel_snapshot first;
        set.read_totals(first);
        // The first access to a page walks the page tables. Only a store gives the page a frame of its own.
        [[maybe_unused]] unsigned char loaded = memory[size / 2];
        for (std::size_t at = 0; at < size; at += page) memory[at] = 1;
        os::flush_from_caches(memory, size);

        // A stream loads from the even pages and stores to the odd ones, so both have misses of their own.
        set.read_totals(before_streams_);
        for (int stream = 0; stream < 2; ++stream) {
            for (std::size_t at = 0; at < size; at += line) {
                if (at / page % 2 == 0) loaded = memory[at];
                if (at / page % 2 != 0) memory[at] = 1;
            }
        }
        const coverage ran = set.ran_since(first, after_streams_);
        os::unmap(memory, size);
        proof::note_counts(set, after_streams_);
        // No CPU is faster than this, so the clock of a PMU that says so is not to be trusted.
        constexpr nanoseconds shortest = 1000;
        return ran.complete() && ran.whole >= shortest && !before_streams_.failed();
    }

    void judge(std::size_t e, const kernel_group& set, const cpu_table& table) const noexcept {
        const member_set members = planned_.members_in(set.members(), e);
        const definition* const defined = counts_[e].shares[core_index_].defined;
        const bool sees_stores = defined != nullptr && has(defined->includes, traits::stores);
        const std::uint64_t due = streams_seen_by(e) * large_buffer / line / (sees_stores ? 1 : 2);
        const bool saw_it_all =
            due != 0 && sum_between(before_streams_, after_streams_, members) >= due - due / 6;

        for (std::size_t i = 0; i < set.members().size(); ++i) {
            if (!has_bit(members, i)) continue;
            const counter_spec& counter = set.members()[i];
            const row* const known =
                table.encoded_as(as_programmed(table.matches.vendor, {counter.config, counter.config1}));
            event_health found = event_health::dead;
            if (!must_count(e) || counter.mode == privilege::kernel || has_bit(set.on_doubted_counter, i)) {
                found = event_health::idle;
            } else if (saw_it_all && known != nullptr && stimulus_of(known->defined) != stimulus::loops) {
                found = event_health::alive;  // a prefetcher that is off leaves its lines to the other parts
            }
            proof::note(counter, found);
        }
    }

    std::span<const count_data> counts_;
    const planned_group& planned_;
    std::size_t core_index_;
    kernel_snapshot before_streams_;
    kernel_snapshot after_streams_;
};

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::perf
