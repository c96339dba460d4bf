#pragma once

#include <missmeter/reading.hpp>
#include <missmeter/detail/base/os/perf_event.hpp>
#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/events/cpu_table.hpp>
#include <missmeter/detail/events/plan.hpp>
#include <missmeter/detail/perf/kernel_group.hpp>

#include <atomic>
#include <bit>

// Which hardware events count in this process. One that a hypervisor filters, or that a core lacks, opens and
// runs like any other and stays at 0.
namespace missmeter::detail::perf {

// A finding replaces only an earlier one in this list.
enum class event_health : std::uint8_t {
    untested,
    idle,   // it stayed at 0 in the probe, which need not raise it
    dead,   // it stayed at 0 in the probe, which must raise it
    alive,  // it has counted, or it is a part that its sum has been shown not to need
};

template <class Finding>
void raise_to(std::atomic<Finding>& held, Finding found) noexcept {
    for (Finding seen = held; seen < found && !held.compare_exchange_weak(seen, found);) {
    }
}

template <class Visit>
void for_each_member(member_set members, Visit visit) noexcept {
    for (unsigned rest = members; rest != 0; rest &= rest - 1)
        visit(static_cast<std::size_t>(std::countr_zero(rest)));
}

namespace proof {

// Of one counter, or of one sum.
struct record {
    std::atomic<std::uint64_t> key = 0;
    std::atomic<event_health> health = event_health::untested;
    sum_evidence sum;
};

inline constexpr std::size_t capacity = 512;
MISSMETER_DETAIL_SHARED inline constinit record records[capacity] = {};

// Never 0. The privilege mode is left out: an event that counts in one mode is alive. A sum's key is made by
// passing each part's key to the next.
constexpr std::uint64_t key_of(const counter_spec& counter, std::uint64_t key = 0) noexcept {
    for (const std::uint64_t part :
         {static_cast<std::uint64_t>(counter.type), counter.config, counter.config1}) {
        key = (key + part + 1) * 0x9e3779b97f4a7c15U;
        key ^= key >> 32U;
    }
    return key | std::uint64_t{1} << 63U;
}

// Null if there is none, or no room for one. A full table only forgets proof.
[[gnu::noinline]] inline record* record_of(std::uint64_t key, bool create) noexcept {
    for (std::size_t step = 0; step < capacity; ++step) {
        record& each = records[(key + step) % capacity];
        std::uint64_t held = each.key;
        if (held == 0 && !create) break;
        if ((held == 0 && each.key.compare_exchange_strong(held, key)) || held == key) return &each;
    }
    return nullptr;
}

inline event_health health_of(const counter_spec& counter) noexcept {
    const record* const known = record_of(key_of(counter), false);
    return known != nullptr ? known->health.load() : event_health::untested;
}

inline void note(const counter_spec& counter, event_health found) noexcept {
    if (record* const known = record_of(key_of(counter), true)) raise_to(known->health, found);
}

// Notes the members that have counted since their set opened.
inline void note_counts(const counter_list& members, const kernel_snapshot& now) noexcept {
    for (std::size_t i = 0; now.lost != kernel_snapshot::failed && i < members.size(); ++i) {
        if (now.totals.values[i] != 0) note(members[i], event_health::alive);
    }
}

// The least and the most that is known of any of these members.
struct health_range {
    event_health worst = event_health::alive;
    event_health best = event_health::untested;

    health_range(const counter_list& members, member_set chosen) noexcept {
        for_each_member(chosen, [&](std::size_t i) {
            const event_health health = health_of(members[i]);
            worst = std::min(worst, health);
            best = std::max(best, health);
        });
    }
    bool all_alive() const noexcept { return worst == event_health::alive; }
    bool only_some_alive() const noexcept { return !all_alive() && best == event_health::alive; }
};

}  // namespace proof

inline bool is_one_of(meaning what, std::initializer_list<meaning> choices) noexcept {
    return std::find(choices.begin(), choices.end(), what) != choices.end();
}

// Finds the dead members of one core type's group, by loads and stores that miss every cache and TLB. A
// process runs it once for each counter.
class probe {
  public:
    MISSMETER_DETAIL_COLD probe(const request& what, const plan& agreed, std::size_t core_index,
                                const cpu_table& table) noexcept
        : request_(what), plan_(agreed), core_index_(core_index), table_(table) {}

    MISSMETER_DETAIL_COLD bool is_needed() const noexcept {
        bool needed = false;
        for (std::size_t e = 0; e < plan_.events.size(); ++e) {
            needed =
                needed || ((must_count(e) || std::popcount(members_of(e)) > 1) &&
                           proof::health_range(planned(), members_of(e)).worst == event_health::untested);
        }
        return needed;
    }

    // `set` counts the calling thread, and has the planned members. Most counters need only the small buffer.
    // The large one exceeds the first TLB and L2, as the events for hits beyond those need.
    MISSMETER_DETAIL_COLD void run(const kernel_group& set) noexcept {
        if (is_needed() && set.is_running() && provoke(set, kib(256)) && is_needed() &&
            provoke(set, mib(4))) {
            for (std::size_t e = 0; e < plan_.events.size(); ++e) judge(e, set);
        }
    }

  private:
    static constexpr std::size_t line = 64;
    static constexpr std::size_t page = 4096;

    const counter_list& planned() const noexcept { return plan_.core_groups[core_index_]; }
    member_set members_of(std::size_t e) const noexcept { return plan_.events[e].core_members[core_index_]; }
    MISSMETER_DETAIL_COLD bool means_one_of(std::size_t e,
                                            std::initializer_list<meaning> choices) const noexcept {
        const event& asked = request_.events[e];
        return data_of(asked).kind == event_kind::portable && is_one_of(meaning_of(asked), choices);
    }

    // Of the two streams, how many an event must see in full. The second finds its lines in the LLC.
    MISSMETER_DETAIL_COLD std::size_t streams_seen_by(std::size_t e) const noexcept {
        using enum meaning;
        if (means_one_of(e, {l1d_misses, l1d_load_misses, l2_misses, l2_load_misses, llc_references}))
            return 2;
        return means_one_of(e, {llc_misses, llc_load_misses, memory_reads}) ? 1 : 0;
    }
    MISSMETER_DETAIL_COLD bool must_count(std::size_t e) const noexcept {
        using enum meaning;
        return plan_.events[e].mode != privilege::kernel &&
               (streams_seen_by(e) != 0 ||
                means_one_of(e, {dtlb_misses, dtlb_load_misses, dtlb_store_misses, l1_dtlb_misses}));
    }

    // Loads from the even pages and stores to the odd ones, so that both have misses of their own.
    MISSMETER_DETAIL_COLD static void stream(volatile unsigned char* memory, std::size_t size) noexcept {
        for (std::size_t at = 0; at < size; at += line) {
            if (at / page % 2 != 0) {
                memory[at] = 1;
            } else {
                [[maybe_unused]] const unsigned char loaded = memory[at];
            }
        }
    }

    // False if the set did not count throughout, and so its zeros say nothing.
    MISSMETER_DETAIL_COLD bool provoke(const kernel_group& set, bytes buffer) noexcept {
        const std::size_t size = buffer.value;
        void* const mapped = os::map_memory(size);
        if (mapped == nullptr) return false;
        os::keep_pages_small(mapped, size);
        auto* const memory = static_cast<volatile unsigned char*>(mapped);
        kernel_snapshot first;
        set.read_totals(first);
        // The first access to a page walks the page tables. Only a store gives the page a frame of its own.
        [[maybe_unused]] const unsigned char loaded = memory[size / 2];
        for (std::size_t at = 0; at < size; at += page) memory[at] = 1;
        os::flush_from_caches(memory, size);

        set.read_totals(before_streams_);
        stream(memory, size);
        stream(memory, size);
        set.read_totals(after_streams_);
        os::unmap(mapped, size);
        lines_ = size / line;
        proof::note_counts(set.members(), after_streams_);
        // No CPU is faster than this, so the clock of a PMU that says so is not to be trusted.
        constexpr nanoseconds shortest = 1000;
        const coverage ran = coverage_between(first, after_streams_);
        return ran.state == count_state::complete && ran.whole >= shortest &&
               before_streams_.lost != kernel_snapshot::failed;
    }

    MISSMETER_DETAIL_COLD void judge(std::size_t e, const kernel_group& set) const noexcept {
        if (!must_count(e) && std::popcount(members_of(e)) < 2) return;
        std::uint64_t seen = 0;
        for_each_member(members_of(e), [&](std::size_t i) {
            const std::size_t at = set.members().index_of(planned()[i]);
            seen += after_streams_.totals.values[at] - before_streams_.totals.values[at];
        });
        const definition* const defined = plan_.events[e].defined[core_index_];
        const bool sees_stores = defined != nullptr && has(defined->includes, traits::stores);
        const std::uint64_t due = streams_seen_by(e) * lines_ / (sees_stores ? 1 : 2);
        const bool saw_it_all = due != 0 && seen >= due - due / 6;

        for_each_member(members_of(e), [&](std::size_t i) {
            const counter_spec& counter = planned()[i];
            const row* const known =
                table_.encoded_as(as_programmed(table_.matches.vendor, {counter.config, counter.config1}));
            const bool doubted =
                (unsigned{set.on_doubted_counter} >> set.members().index_of(counter) & 1U) != 0;
            event_health found = event_health::dead;
            if (!must_count(e) || counter.mode == privilege::kernel || doubted) {
                found = event_health::idle;
            } else if (saw_it_all && known != nullptr && stimulus_of(known->defined) != stimulus::loops) {
                found = event_health::alive;  // a prefetcher that is off leaves its lines to the other parts
            }
            proof::note(counter, found);
        });
    }

    const request& request_;
    const plan& plan_;
    std::size_t core_index_;
    const cpu_table& table_;
    kernel_snapshot before_streams_;
    kernel_snapshot after_streams_;
    std::size_t lines_ = 0;
};

}  // namespace missmeter::detail::perf
