#pragma once

// Shares out the core model's stalls among the sites that fetched the lines, each under its pattern.
#include <missmeter/detail/explain/classifier.hpp>

namespace missmeter::detail::on_model {

// An access that waits for a line on its way is no fault of its own, so its stall goes to the site that
// missed.
class stall_profile {
  public:
    stall_profile(arena& memory, classifier& misses, const core_model& core) noexcept
        : misses_(misses),
          latencies_{core.l2_latency, core.llc_latency, core.memory_latency},
          fills_(memory.take<fill>(table_size)),
          loads_(memory.take<load>(table_size)) {}

    // The classifier must have seen the part.
    MISSMETER_DETAIL_OPTIMISED void see(const sim::line_accesses& part) noexcept {
        for (const sim::slow_access& slow : part.slow) {
            const word at = slow.index;
            const bool missed = (part.outcomes[at] & sim::outcome::l1d_miss) != 0;
            fill& latest = fills_[part.lines[at] % table_size];
            if (missed) latest = fill_of(part, slow);
            const bool waits_for_line = latest.line == part.lines[at] && (missed || slow.wait > slow.walk);
            // An index that is read in order makes no chase, so a stream's site is not needed.
            const bool streams = waits_for_line && latest.stalls == site_figures::stream_stalls;
            sim::site* const by = streams ? nullptr : missed ? latest.by : misses_.site_of(part, at);
            if (by == nullptr && !streams) return;
            if (slow.stall != 0)
                charge(waits_for_line ? holding_up(latest) : cause_of(slow, by, 0), slow.stall);
            const word code = part.batch.sites[part.wholes[at]] & ~sim::site_marks;
            loads_[code % table_size] = {code, by};
        }
    }

  private:
    static constexpr word table_size = 4096;
    static constexpr word whole_share = 1024;
    static constexpr std::uint32_t longest_burst = 32;  // in lines; a prefetcher has caught up by then
    static constexpr std::uint32_t recent = 32;         // in misses
    static constexpr std::uint32_t crowded_stride = 8;  // its multiples, in lines, use few of a cache's sets

    // What an access waited for.
    struct wait_cause {
        sim::site* by;
        const sim::site* address_from;  // the site whose miss held the address up, if any
        site_figures::index stalls;
        std::uint16_t walk_share;  // of its latency, out of whole_share
    };
    // The latest miss of a line.
    struct fill : wait_cause {
        std::uint32_t line;
        std::uint32_t number;
        std::uint32_t queued_behind;  // the line that came before it from the same level
        std::uint32_t lines_before;   // that missed in order just before it
    };
    // The latest wait of an instruction.
    struct load {
        word code;
        const sim::site* by;  // null in a stream
    };

    // The latency is 0 for an access that waited only for its page. The time in a queue is left out of the
    // walk's share, as shorter walks would shorten the queue too.
    MISSMETER_DETAIL_HOT wait_cause cause_of(const sim::slow_access& slow, sim::site* by,
                                             word latency) const noexcept {
        const word code = slow.source & ~sim::site_marks;
        const sim::site* const from =
            loads_[code % table_size].code == code ? loads_[code % table_size].by : nullptr;
        return {
            by, from, from != nullptr ? site_figures::chase_stalls : site_figures::scattered_stalls,
            static_cast<std::uint16_t>(slow.walk == 0 ? 0 : whole_share * slow.walk / (slow.walk + latency))};
    }

    MISSMETER_DETAIL_HOT const fill* recent_fill(std::uint32_t line) const noexcept {
        const fill& found = fills_[line % table_size];
        return found.line == line && fills_seen_ - found.number <= recent ? &found : nullptr;
    }

    MISSMETER_DETAIL_HOT fill fill_of(const sim::line_accesses& part, const sim::slow_access& slow) noexcept {
        const std::uint32_t line = part.lines[slow.index];
        const unsigned went = part.outcomes[slow.index];
        const unsigned level = (went >> sim::past_l2 & 1U) + (went >> sim::past_llc & 1U);
        const auto [by, is_conflict] = misses_.verdict_on(slow.index);
        by->figures.of[site_figures::waiting] += slow.wait;
        by->figures.of[site_figures::waiting_by_overlap] += word{slow.wait} * slow.in_flight;
        fill made{cause_of(slow, by, latencies_[level]), line, ++fills_seen_,
                  std::exchange(latest_from_[level], line), 0};

        const std::uint32_t step = line - std::exchange(by->line, line);
        // A stride that is no multiple of a line varies by one.
        const bool keeps_stride = step - std::exchange(by->step, step) + 1 <= 2;
        const bool foreseen = (went & sim::outcome::streaming) != 0;
        const fill* neighbour = foreseen ? recent_fill(line - 1) : nullptr;
        if (foreseen && neighbour == nullptr) neighbour = recent_fill(line + 1);
        if (neighbour != nullptr)
            made.lines_before = std::min(neighbour->lines_before + 1, longest_burst);
        else if (foreseen || keeps_stride)
            made.lines_before = longest_burst;
        if (made.lines_before == 1) ++neighbour->by->figures.of[site_figures::bursts_begun];

        // A cache that is nearly big enough has conflict misses from random accesses too, which no padding
        // removes.
        if (is_conflict && step % crowded_stride == 0)
            made.stalls = site_figures::conflict_stalls;
        else if (made.lines_before == longest_burst)
            made.stalls = site_figures::stream_stalls;
        else if ((part.accesses[slow.index] & sim::prefetch_bit) != 0)
            made.stalls = site_figures::late_prefetch_stalls;
        else if (foreseen && made.address_from == nullptr)
            made.stalls = site_figures::burst_stalls;
        return made;
    }

    // A stream waits for bandwidth, which other sites may have taken. Charging the miss that it is queued
    // behind shares its stalls out by their traffic.
    MISSMETER_DETAIL_HOT wait_cause holding_up(const fill& waited_for) const noexcept {
        const bool streams = waited_for.stalls == site_figures::stream_stalls;
        const fill* const before = streams ? recent_fill(waited_for.queued_behind) : nullptr;
        return before != nullptr ? *before : waited_for;
    }

    MISSMETER_DETAIL_HOT void charge(const wait_cause& waited_for, word stall) noexcept {
        sim::site& site = *waited_for.by;
        site.add_stall(stall);
        site.figures.of[waited_for.stalls] += stall;
        // Most stalls are a few cycles long, so what is rounded off is carried over to the next.
        const word walked = stall * waited_for.walk_share + carried_;
        site.figures.of[site_figures::page_walk_stalls] += walked / whole_share;
        carried_ = walked % whole_share;
        if (waited_for.stalls != site_figures::chase_stalls) return;
        // Boyer and Moore's vote finds a majority in one pass.
        if (site.address_from == waited_for.address_from) {
            site.lead_in_vote += stall;
        } else if (site.lead_in_vote >= stall) {
            site.lead_in_vote -= stall;
        } else {
            site.lead_in_vote = stall - site.lead_in_vote;
            site.address_from = waited_for.address_from;
        }
    }

    classifier& misses_;
    word latencies_[3];  // these two are of the L2, the LLC and memory
    std::uint32_t latest_from_[3] = {};
    fill* fills_;
    load* loads_;
    std::uint32_t fills_seen_ = 0;
    word carried_ = 0;
};

}  // namespace missmeter::detail::on_model
