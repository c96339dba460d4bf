#pragma once

// Shares out the core model's cycles: the stalls among the sites that fetched the lines, each under its
// pattern, and the others among the basic blocks that ran.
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
          loads_(memory.take<load>(table_size)),
          strides_(memory.take<stride>(table_size)) {}

    // The classifier must have seen the batch.
    MISSMETER_DETAIL_OPTIMISED void see(const sim::line_accesses& batch) noexcept {
        for (word at = 0; at != batch.count; ++at) {
            const sim::access_timing& timing = batch.timings[at];
            const bool missed = (batch.outcomes[at] & sim::outcome::l1d_miss) != 0;
            if (!missed && timing.wait == 0 && timing.stall == 0) continue;
            const std::uint32_t site = missed ? misses_.verdict_on(at).site : misses_.site_of(batch, at);
            if (site == site_table::none) return;
            fill& latest = fills_[batch.lines[at] % table_size];
            if (missed) {
                latest = fill_of(batch, at);
                std::uint64_t* const figures = misses_.sites()[site].figures.of;
                figures[site_figures::waiting] += timing.wait;
                figures[site_figures::waiting_by_overlap] += word{timing.wait} * timing.in_flight;
            }
            const bool waits_for_line =
                latest.line == batch.lines[at] && (missed || timing.wait > timing.walk);
            const fill cause = waits_for_line ? latest : walk_of(batch, at, site);
            if (timing.stall != 0) charge(holding_up(cause), timing);
            const word code = batch.batch.sites[batch.wholes[at]] & ~sim::site_marks;
            loads_[code % table_size] = {code, site, cause.stalls == site_figures::stream_stalls};
        }
    }

  private:
    static constexpr word table_size = 4096;
    static constexpr word whole_share = 1024;
    static constexpr std::uint32_t longest_burst = 32;  // in lines; a prefetcher has caught up by then
    static constexpr std::uint32_t recent = 32;         // in misses
    static constexpr std::uint32_t crowded_stride = 8;  // its multiples, in lines, use few of a cache's sets

    // The latest miss of a line.
    struct fill {
        std::uint32_t line;
        std::uint32_t number;
        std::uint32_t site;
        std::uint32_t address_from;   // a site, in a chase
        std::uint32_t lines_before;   // that missed in order just before it
        std::uint32_t queued_behind;  // the line that came before it from the same level
        site_figures::index stalls;
        std::uint16_t walk_share;  // of its latency, out of whole_share
    };
    // The latest wait of an instruction.
    struct load {
        word code;
        std::uint32_t site;
        bool streams;
    };

    // Between the latest two misses of a site, in lines.
    struct stride {
        std::uint32_t line;
        std::uint32_t step;
    };

    // The site whose miss held the address up, if any. An index that is read in order makes no chase.
    MISSMETER_DETAIL_HOT std::uint32_t address_from(const sim::access_timing& timing) const noexcept {
        const word code = timing.source & ~sim::site_marks;
        const load& source = loads_[code % table_size];
        return code != 0 && source.code == code && !source.streams ? source.site : site_table::none;
    }

    // The time in a queue is left out, as shorter walks would shorten the queue too.
    MISSMETER_DETAIL_HOT static std::uint16_t walk_share_of(const sim::access_timing& timing,
                                                            word latency) noexcept {
        if (timing.walk == 0) return 0;
        return static_cast<std::uint16_t>(whole_share * timing.walk / (timing.walk + latency));
    }

    MISSMETER_DETAIL_HOT const fill* recent_fill(std::uint32_t line) const noexcept {
        const fill& found = fills_[line % table_size];
        return found.line == line && fills_seen_ - found.number <= recent ? &found : nullptr;
    }

    MISSMETER_DETAIL_HOT fill fill_of(const sim::line_accesses& batch, word at) noexcept {
        const std::uint32_t line = batch.lines[at];
        const auto [number, is_conflict] = misses_.verdict_on(at);
        const unsigned went = batch.outcomes[at];
        const unsigned level = (went & sim::outcome::llc_miss) != 0  ? 2
                               : (went & sim::outcome::l2_miss) != 0 ? 1
                                                                     : 0;
        fill made{line,
                  ++fills_seen_,
                  number,
                  address_from(batch.timings[at]),
                  0,
                  std::exchange(latest_from_[level], line),
                  site_figures::scattered_stalls,
                  walk_share_of(batch.timings[at], latencies_[level])};

        stride& of_site = strides_[number % table_size];
        const std::uint32_t step = line - of_site.line;
        // A stride that is no multiple of a line varies by one.
        const bool keeps_stride = step - std::exchange(of_site, {line, step}).step + 1 <= 2;
        const bool foreseen = (went & sim::outcome::streaming) != 0;
        const fill* neighbour = foreseen ? recent_fill(line - 1) : nullptr;
        if (foreseen && neighbour == nullptr) neighbour = recent_fill(line + 1);
        if (neighbour != nullptr)
            made.lines_before = std::min(neighbour->lines_before + 1, longest_burst);
        else if (foreseen || keeps_stride)
            made.lines_before = longest_burst;
        if (made.lines_before == 1) ++misses_.sites()[neighbour->site].figures.of[site_figures::bursts_begun];

        // A cache that is nearly big enough has conflict misses from random accesses too, which no padding
        // removes.
        if (is_conflict && step % crowded_stride == 0)
            made.stalls = site_figures::conflict_stalls;
        else if (made.lines_before == longest_burst)
            made.stalls = site_figures::stream_stalls;
        else if ((batch.accesses[at] & sim::prefetch_bit) != 0)
            made.stalls = site_figures::late_prefetch_stalls;
        else if (made.address_from != site_table::none)
            made.stalls = site_figures::chase_stalls;
        else if (foreseen)
            made.stalls = site_figures::burst_stalls;
        return made;
    }

    // For an access that waited only for its page.
    MISSMETER_DETAIL_HOT fill walk_of(const sim::line_accesses& batch, word at,
                                      std::uint32_t site) const noexcept {
        const std::uint32_t source = address_from(batch.timings[at]);
        const bool chases = source != site_table::none;
        return {0,
                0,
                site,
                source,
                0,
                0,
                chases ? site_figures::chase_stalls : site_figures::scattered_stalls,
                walk_share_of(batch.timings[at], 0)};
    }

    // A stream waits for bandwidth, which other sites may have taken. Charging the miss that it is queued
    // behind shares its stalls out by their traffic.
    MISSMETER_DETAIL_HOT const fill& holding_up(const fill& waited_for) const noexcept {
        const fill* const before = waited_for.stalls == site_figures::stream_stalls
                                       ? recent_fill(waited_for.queued_behind)
                                       : nullptr;
        return before != nullptr ? *before : waited_for;
    }

    MISSMETER_DETAIL_HOT void charge(const fill& cause, const sim::access_timing& timing) noexcept {
        sim::site& site = misses_.sites()[cause.site];
        std::uint64_t* const figures = site.figures.of;
        site.add(stalls_column, timing.stall);
        site.add(cycles_column, timing.stall);
        figures[cause.stalls] += timing.stall;
        // Most stalls are a few cycles long, so what is rounded off is carried over to the next.
        const word walked = word{timing.stall} * cause.walk_share + carried_;
        figures[site_figures::page_walk_stalls] += walked / whole_share;
        carried_ = walked % whole_share;
        if (cause.stalls != site_figures::chase_stalls) return;
        // Boyer and Moore's vote finds a majority in one pass.
        if (site.address_from == cause.address_from) {
            site.lead_in_vote += timing.stall;
        } else if (site.lead_in_vote >= timing.stall) {
            site.lead_in_vote -= timing.stall;
        } else {
            site.lead_in_vote = timing.stall - site.lead_in_vote;
            site.address_from = cause.address_from;
        }
    }

    classifier& misses_;
    word latencies_[3];
    fill* fills_;
    load* loads_;
    stride* strides_;
    std::uint32_t latest_from_[3] = {};  // the line that last came from the L2, the LLC and memory
    std::uint32_t fills_seen_ = 0;
    word carried_ = 0;
};

// Counts by block and call stack while the region runs, for a block_divider afterwards.
class code_profile {
  public:
    // The events that belong to one address go to `sites`.
    code_profile(arena& memory, site_table& sites, sim::stage chosen, bool skips_threading) noexcept
        : blocks_(memory), sites_(sites), chosen_(chosen), skips_threading_(skips_threading) {}

    MISSMETER_DETAIL_OPTIMISED void see(const sim::line_accesses& seen) noexcept {
        const sim::access_batch& batch = seen.batch;
        for (word i = 0; i != batch.fetch_count; ++i) {
            const sim::fetch& block = batch.fetches[i];
            if (skips_threading_ && block.threading) continue;
            const sim::block_timing& timing = seen.block_timings[i];
            if (chosen_ == sim::mispredicted && timing.mispredicted != 0)
                count_at(timing.mispredicted, previous_, batch.calls);
            previous_ = block;

            const std::uint32_t number = blocks_.find(block, batch.calls);
            if (number == site_table::none) return;
            blocks_[number].add(cycles_column, static_cast<word>(timing.busy));
            if (chosen_ == sim::executed || chosen_ == sim::branched)
                blocks_[number].add(chosen_column,
                                    chosen_ == sim::executed ? block.instructions : block.branches);
        }
    }

    void see_code_miss(const sim::access_batch& batch, const sim::fetch& block, word address,
                       sim::stage missed) noexcept {
        if (missed == chosen_) count_at(address, block, batch.calls);
    }

    void forget() noexcept {
        for (sim::site& each : blocks_.all()) each.figures = {};
    }

    site_table& blocks() noexcept { return blocks_; }

  private:
    void count_at(word address, const sim::fetch& block, const sim::call_node* calls) noexcept {
        const std::uint32_t number = sites_.find(address | (block.in_runtime ? sim::in_runtime : 0),
                                                 block.stack, calls, buffer_map::no_address);
        if (number != site_table::none) sites_[number].add(chosen_column, 1);
    }

    site_table blocks_;
    site_table& sites_;
    sim::stage chosen_;
    bool skips_threading_;
    sim::fetch previous_{};
};

}  // namespace missmeter::detail::on_model
