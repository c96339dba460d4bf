#pragma once

#include <missmeter/detail/base/os/far_memory.hpp>
#include <missmeter/detail/base/os/memory_calls.hpp>
#include <missmeter/detail/model/core.hpp>
#include <missmeter/detail/model/front_end.hpp>

// The model of one thread's caches and TLBs, which turns batches of accesses into totals.
namespace missmeter::detail::sim {

// Finds the L1 misses that a next-line or a stride prefetcher would have foreseen. These prefetchers are
// ideal: they are never late, and a wrong guess of theirs evicts nothing.
class stream_detector {
  public:
    // Call this for every miss, in order.
    MISSMETER_DETAIL_HOT bool foresees(word site, word address, std::uint32_t line) noexcept {
        const bool next_line = missed_recently(line - 1) || missed_recently(line + 1);
        slot_of(line) = {line, ++misses_};

        stride& of_site = stride_of(site);
        const word step = address - of_site.address;
        const bool same_stride = step == of_site.step && step + longest_stride <= 2 * longest_stride;
        of_site = {site, address, step};
        return next_line || same_stride;
    }

  private:
    // A real prefetcher stays within a page, so it gains little on longer strides. This is Intel's limit.
    static constexpr word longest_stride = 2048;
    static constexpr std::uint32_t streams = 32;  // that can be followed at once
    static constexpr word most_sites = 512;

    struct miss {
        std::uint32_t line;
        std::uint32_t number;
    };
    struct stride {
        word site;
        word address;
        word step;
    };

    MISSMETER_DETAIL_HOT miss& slot_of(std::uint32_t line) noexcept {
        return recent_[line * short_golden_ratio >> 22U];
    }
    MISSMETER_DETAIL_HOT bool missed_recently(std::uint32_t line) noexcept {
        return slot_of(line).line == line && misses_ - slot_of(line).number < streams;
    }

    // Sites never evict each other, or the counts would depend on where the code was loaded.
    MISSMETER_DETAIL_HOT stride& stride_of(word site) noexcept {
        const word first = site * golden_ratio >> 32U;
        for (word at = first;; ++at) {
            stride& slot = strides_[at % std::size(strides_)];
            if (slot.site == site || (slot.site == 0 && sites_++ != most_sites)) return slot;
            if (slot.site == 0) break;
        }
        std::memset(strides_, 0, sizeof strides_);
        sites_ = 1;
        return strides_[first % std::size(strides_)];
    }

    std::uint32_t misses_ = 0;
    word sites_ = 0;
    miss recent_[1024] = {};
    stride strides_[2 * most_sites] = {};
};

MISSMETER_DETAIL_BEGIN_COLD

// What a plan asks of a model: the levels that it has, and the passes that it makes over a batch.
struct model_setup {
    explicit model_setup(const model_plan& plan) noexcept
        : shape(plan.shape),
          all_threads(plan.all_threads),
          counts_accesses(plan.counts(issued, issued)),
          counts_write_backs(plan.counts(dirtied, dirtied)),
          counts_code(plan.counts(executed, past_itlb)),
          counts_code_misses(plan.counts(past_l1i, past_itlb)),
          is_timed(plan.counts(elapsed, mispredicted)) {
        for (const selection& each : std::span(plan.selections, plan.events)) {
            splits_prefetches |= each.stage < executed && each.agents[by_load] != each.agents[by_prefetch];
            stage& last = each.stage <= past_llc ? last_cache : last_tlb;
            if (each.stage <= past_tlbs && each.stage > last) last = each.stage;
        }
        if (is_timed || counts_write_backs) last_cache = past_llc;
        if (is_timed) last_tlb = past_tlbs;

        levels[past_l1d] = in_lines(shape.l1d);
        levels[past_l2] = in_lines(shape.l2);
        levels[past_llc] = in_lines(shape.llc);
        if (plan.counts(past_l1i, past_l1i)) levels[past_l1i] = in_lines(shape.l1i);
        // The first TLB also translates addresses, so there always is one. That of code is like the last.
        const bool has_first = shape.l1_dtlb.entries != 0, has_second = shape.l2_tlb.entries != 0;
        levels[past_l1_dtlb] = has_first ? shape.l1_dtlb : has_second ? shape.l2_tlb : cache_model{}.l1_dtlb;
        if (has_first) levels[past_tlbs] = shape.l2_tlb;
        if (plan.counts(past_itlb, past_itlb)) levels[past_itlb] = has_second ? shape.l2_tlb : shape.l1_dtlb;
        filters = line_shift == 6 && repeat_filter::suits(levels[past_l1d]) &&
                  repeat_filter::suits(levels[past_l1_dtlb]);

        for (unsigned i = 0; i != std::size(levels); ++i) {
            const word size = i == past_l1_dtlb ? levels[i].entries * sizeof(front_end::way)
                                                : lru_sets(levels[i]).storage_size();
            offsets[i] = std::exchange(storage_size, (storage_size + size + 63) / 64 * 64);
        }
    }
    tlb_level in_lines(const cache_level& level) const noexcept {
        return {static_cast<std::uint32_t>(level.size.value >> line_shift), level.ways};
    }

    cache_model shape;
    word line_shift = static_cast<word>(std::countr_zero(shape.line_size.value));
    word page_shift = static_cast<word>(std::countr_zero(shape.page_size.value));
    tlb_level levels[past_itlb + 1] = {};  // by the stage that a miss leads to
    word offsets[past_itlb + 1] = {};      // in the storage of all levels
    word storage_size = 0;
    stage last_cache = past_l1d, last_tlb = issued;  // that must be looked up
    bool all_threads;
    bool counts_accesses;  // without this, those totals only show work
    bool counts_write_backs, counts_code, counts_code_misses, is_timed;
    bool filters = false;
    bool splits_prefetches = false;  // without this, they may count as loads
};

MISSMETER_DETAIL_END_COLD

// A level is looked up only when the one before it missed, and a miss fills every level that it passed. No
// level evicts from another, so each can take a whole batch in turn. Only the levels that the plan needs are
// looked up. Code has an L1I and a TLB of its own, so asking for its events moves no other count.
class alignas(64) model {
  public:
    // Returns null if there is no memory. The model's mapping goes on with its levels, its core, and a bit
    // for each page and line. Of the bits, only the part that stands for memory in use is ever touched.
    MISSMETER_DETAIL_COLD static model* make(const model_plan& plan, const address_layout& marks) noexcept {
        const model_setup setup(plan);
        const word in_use = sizeof(model) + setup.storage_size + (setup.is_timed ? sizeof(core) : 0);
        const word bits_at = (in_use / touched_pages::page + 1) * touched_pages::page;
        const word size = bits_at + touched_pages::storage_size + (setup.counts_write_backs ? 1U << 29U : 0);
        char* const memory = static_cast<char*>(os::map_far(size));
        if (memory == nullptr) return nullptr;
        os::make_resident(memory, in_use);
        return ::new (memory) model(setup, marks, {memory, size}, reinterpret_cast<word*>(memory + bits_at));
    }
    void destroy() noexcept { os::unmap(this, mapping_.size()); }

    MISSMETER_DETAIL_HOT const totals& counted() const noexcept { return totals_; }
    bool overflowed() const noexcept { return front_.overflowed() || code_addresses_.overflowed(); }
    bool covers_all_threads() const noexcept { return setup_.all_threads; }
    // The page faults that the model's own bits for pages have cost the thread.
    word own_faults() const noexcept { return front_.touched.own_faults(); }

    // Call this before the first access.
    void set_apart(const os::address_range& range) noexcept { front_.addresses.set_apart(range); }
    void observe(observer* watcher) noexcept { observer_ = watcher; }
    // Call this where a region begins.
    void drain_core() noexcept {
        if (core_ != nullptr) core_->drain();
    }
    void take_huge_pages(huge_page_finder& finder) noexcept {
        if (setup_.last_tlb != issued) front_.take_huge_pages(finder);
    }

    // What each batch must come with.
    recording needs() const noexcept {
        if (observer_ != nullptr && observer_->wants_calls_only()) return {.sites = true, .calls_only = true};
        return {.sites = finds_streams() || covers_all_threads(),
                .fetches = setup_.counts_code || core_ != nullptr,
                .threading = covers_all_threads(),
                .summaries = core_ != nullptr};
    }

    // Follows what a system call did to some real addresses.
    MISSMETER_DETAIL_OPTIMISED void apply(os::memory_effect effect, const os::address_range& real) noexcept {
        using enum os::memory_effect;
        if (effect == copied) return copy(real);
        if (effect == made_huge || effect == made_small) return;
        const bool lines = effect != reprotected, pages = effect != overwritten;
        code_addresses_.for_each_part(real, [&](const os::address_range& part, word /*shift*/) {
            if (lines) levels_[past_l1i].forget(number_range::of(part, setup_.line_shift));
            if (pages) levels_[past_itlb].forget(number_range::of(part, setup_.page_shift));
        });
        front_.addresses.for_each_part(real, [&](const os::address_range& part, word shift) {
            front_.touched.for_each_run(part, lines && pages, [&](const os::address_range& run) {
                if (lines) forget_lines(number_range::of(run, setup_.line_shift));
                if (pages)
                    front_.forget_pages(run, shift, [this](number_range stale) { forget_pages(stale); });
            });
        });
    }

    // Empties every level. The dirty bits can stay, as the next access to a line misses and clears its bit.
    MISSMETER_DETAIL_OPTIMISED void empty() noexcept {
        if (!std::exchange(used_, false)) return;
        std::memset(storage_, 0, setup_.storage_size);
        front_.forget_latest_lines();
        front_.addresses.forget();
        code_addresses_.forget();
        ::new (&streams_) stream_detector;
        std::fill_n(combining_, std::size(combining_), 0);
        if (core_ != nullptr) core_->empty();
    }

    MISSMETER_DETAIL_OPTIMISED void run(const access_batch& batch) noexcept {
        if (observer_ != nullptr && !observer_->preview(batch)) return;
        used_ = used_ || batch.count + batch.fetch_count != 0;
        if (setup_.counts_code) run_fetches(batch);
        const bool needs_blocks = times(batch) || (setup_.counts_code && observer_ != nullptr);
        std::span<const fetch> blocks(batch.fetches, needs_blocks ? batch.fetch_count : 0);
        const bool skips = covers_all_threads() && batch.sites != nullptr;
        unsigned first = 0;
        do {
            unsigned end = skips ? first : batch.count;
            while (end != batch.count && (batch.sites[end] & in_threading) == 0) ++end;
            run_accesses(batch, first, end, blocks);
            for (first = end; first != batch.count && (batch.sites[first] & in_threading) != 0;) ++first;
        } while (first != batch.count || !blocks.empty());
    }

  private:
    model(const model_setup& setup, const address_layout& marks, std::span<char> mapping, word* bits) noexcept
        : setup_(setup),
          mapping_(mapping),
          dirty_bits_(bits + touched_pages::storage_words),
          front_(setup.shape, lru_sets(setup.levels[past_l1d]).set_bits(), setup.levels[past_l1_dtlb],
                 storage_ + setup.offsets[past_l1_dtlb], bits, marks),
          code_addresses_(setup.shape, marks) {
        part_.skips_threading = setup.all_threads;
        for (const stage each : {past_l1d, past_l2, past_llc, past_tlbs, past_l1i, past_itlb})
            levels_[each] = lru_sets(setup.levels[each], storage_ + setup.offsets[each]);
        if (setup.is_timed) core_ = ::new (storage_ + setup.storage_size) core(setup.shape, part_, totals_);
    }

    MISSMETER_DETAIL_HOT bool times(const access_batch& batch) const noexcept {
        return core_ != nullptr && batch.summaries != nullptr;
    }
    MISSMETER_DETAIL_HOT bool finds_streams() const noexcept {
        return observer_ != nullptr || (setup_.shape.prefetch && setup_.splits_prefetches);
    }

    MISSMETER_DETAIL_OPTIMISED void run_fetches(const access_batch& batch) noexcept {
        unsigned evicted = batch.has_evictions ? 0 : batch.count;  // the accesses that the L1I has followed
        word instructions_run = 0, branches_run = 0;
        for (const fetch *block = batch.fetches, *end = block + batch.fetch_count; block != end; ++block) {
            while (evicted < block->accesses_before) evict_code(batch.accesses[evicted++]);
            if (block->threading && covers_all_threads()) continue;
            instructions_run += block->instructions;
            branches_run += block->branches;
            if (!setup_.counts_code_misses) continue;
            const packed_access real = block->address << address_shift;
            const word moved = (real + code_addresses_.span_of(real).shift) >> address_shift;
            look_up_code(past_l1i, setup_.line_shift, *block, moved, batch);
            look_up_code(past_itlb, setup_.page_shift, *block, moved, batch);
        }
        while (evicted < batch.count) evict_code(batch.accesses[evicted++]);
        add(executed, instructions_run, 0);
        add(branched, branches_run, 0);
    }
    // `moved` is the model's address of the block.
    MISSMETER_DETAIL_HOT void look_up_code(stage missed, word shift, const fetch& block, word moved,
                                           const access_batch& batch) noexcept {
        if (levels_[missed].empty()) return;
        for (word at = moved; at < moved + block.size; at = ((at >> shift) + 1) << shift) {
            if (!levels_[missed].misses(static_cast<std::uint32_t>(at >> shift))) continue;
            add(missed, 1, 0);
            if (observer_ != nullptr)
                observer_->see_code_event(missed, block, block.address + (at - moved), batch.calls);
        }
    }
    MISSMETER_DETAIL_OPTIMISED void evict_code(packed_access access) noexcept {
        if (!is(line_operation::flush, access) && !is(line_operation::invalidate_code, access)) return;
        const word address = access >> address_shift;
        code_addresses_.for_each_part({address, address + 1}, [this](const os::address_range& part, word) {
            levels_[past_l1i].evict(static_cast<std::uint32_t>(part.begin >> setup_.line_shift));
        });
    }

    // Runs the accesses from `first` to `end`, and the fetches that begin among them, which leave `blocks`.
    MISSMETER_DETAIL_OPTIMISED void run_accesses(const access_batch& batch, unsigned first, unsigned end,
                                                 std::span<const fetch>& blocks) noexcept {
        word all_bits = 0;
        for (unsigned i = first; setup_.splits_prefetches && i != end; ++i) all_bits |= batch.accesses[i];
        const bool splits =
            setup_.splits_prefetches && (setup_.shape.prefetch || (all_bits & prefetch_bit) != 0);
        const bool finds = finds_streams() && batch.sites != nullptr;
        const bool shown = observer_ != nullptr && (finds || batch.by_kernel);
        const bool detailed = setup_.counts_accesses || setup_.counts_write_backs || finds || splits ||
                              shown || times(batch) || batch.has_evictions;
        for (; first < end || (!blocks.empty() && blocks[0].accesses_before <= end);
             first += part_.batch.count) {
            cut_part(batch, first, end, blocks);
            const std::span accesses(part_.batch.accesses, part_.batch.count);
            front_.take(setup_.filters && !detailed ? repeats_.filter(accesses) : accesses, detailed, part_);
            word store_bits = 0;
            for (word i = 0; setup_.counts_accesses && i != part_.count; ++i)
                store_bits += part_.accesses[i] & store_bit;
            add(issued, part_.count, store_bits / store_bit);
            batch.has_evictions ? descend_and_evict() : descend(past_l1d, setup_.last_cache, front_.lines);
            descend(past_l1_dtlb, setup_.last_tlb, front_.pages);
            if (setup_.counts_write_backs) count_write_backs();
            if (finds) find_streams();
            if (splits) split_prefetches();
            if (times(batch)) core_->run(shown);
            if (shown) observer_->see(part_);
        }
    }

    // The next part begins at `first`. If more is to come, it ends where a block begins.
    MISSMETER_DETAIL_HOT void cut_part(const access_batch& batch, unsigned first, unsigned end,
                                       std::span<const fetch>& blocks) noexcept {
        unsigned last = std::min(end, first + front_.most_at_once());
        const fetch* const most = blocks.data() + std::min<std::size_t>(blocks.size(), core::most_fetches);
        const auto begins_within = [last](const fetch& each) { return each.accesses_before <= last; };
        auto taken =
            static_cast<unsigned>(std::partition_point(blocks.data(), most, begins_within) - blocks.data());
        // A block alone always fits, but the loose accesses after it may not.
        const bool is_cut = taken == core::most_fetches || last != end;
        if (is_cut && taken != 0 && (taken > 1 || blocks[0].accesses_before > first))
            last = std::max<unsigned>(blocks[--taken].accesses_before, first);

        access_batch& part = part_.batch = batch;
        part.accesses += first;
        part.sites += batch.sites != nullptr ? first : 0;
        part.stacks += batch.sites != nullptr ? first : 0;
        part.count = last - first;
        part.fetches = blocks.data();
        part.fetch_count = taken;
        part_.first = first;
        part_.slow = {};
        part_.block_timings = nullptr;
        blocks = blocks.subspan(taken);
    }

    // The kernel's accesses count as loads here, so that a later store of the program's still dirties the
    // line.
    void copy(const os::address_range& range) noexcept {
        used_ = true;
        const totals before = totals_;
        packed_access lines[512];
        std::span<const fetch> no_blocks;
        for (word line = range.begin >> setup_.line_shift, last = (range.end - 1) >> setup_.line_shift;
             line <= last;) {
            unsigned count = 0;
            while (count != std::size(lines) && line <= last)
                lines[count++] = pack(line++ << setup_.line_shift, 1, direction::load);
            run_accesses({.accesses = lines, .sites = nullptr, .count = count, .by_kernel = true}, 0, count,
                         no_blocks);
        }
        totals_ = before;
        add(bytes_copied, range.end - range.begin, 0);
    }

    void forget_lines(number_range stale) noexcept {
        for (unsigned level = past_l1d; level <= setup_.last_cache; ++level) levels_[level].forget(stale);
        front_.forget_latest_lines();
        if (observer_ != nullptr) observer_->forget_lines(stale);
    }
    void forget_pages(number_range stale) noexcept {
        levels_[past_tlbs].forget(stale);
        if (observer_ != nullptr) observer_->forget_pages(stale);
    }

    MISSMETER_DETAIL_OPTIMISED void descend(unsigned first, unsigned last, lookups& wanted) noexcept {
        for (unsigned reached = first; reached <= last && wanted.count != 0; ++reached) {
            levels_[reached].keep_misses(wanted);
            for (unsigned i = 0, missed = wanted.detailed ? wanted.count : 0; i < missed; ++i)
                part_.outcomes[wanted.origins[i] % lookups::for_store] |=
                    static_cast<std::uint8_t>(1U << reached);
            add(reached, wanted.count, wanted.stores);
        }
    }

    // The lookups before an eviction must be made first, unless its line is neither cached nor among them.
    // That is so for most streaming stores, and the levels then still take long runs of lookups.
    MISSMETER_DETAIL_OPTIMISED void descend_and_evict() noexcept {
        lookups& waiting = front_.lines;
        unsigned waits = 0;
        const auto catch_up = [&] {
            waiting.count = std::exchange(waits, 0);
            waiting.count_stores();
            descend(past_l1d, setup_.last_cache, waiting);
        };
        word looked_up[512] = {};  // a bit for each line's hash
        // A lookup of `latest`, or an eviction of `absent`, changes nothing.
        std::uint32_t latest = 0, absent = 0;
        for (word i = 0, count = part_.count; i != count; ++i) {
            const packed_access access = part_.accesses[i];
            const std::uint32_t line = part_.lines[i], hash = line * short_golden_ratio >> 17U;
            if (!is_eviction(access)) {
                if (std::exchange(latest, line) == line) continue;
                waiting.set(waits++, line, access, i);
                looked_up[hash / 64] |= word{1} << hash % 64;
                absent = 0;
                continue;
            }
            part_.outcomes[i] = outcome::eviction;
            if (line == absent) continue;
            const unsigned left = caches_left_by(access, inner_caches(setup_.shape));
            if (left == all_caches) absent = line;
            if ((looked_up[hash / 64] >> hash % 64 & 1U) == 0 && !levels_[past_l1d].holds(line) &&
                !levels_[past_l2].holds(line) && !levels_[past_llc].holds(line))
                continue;
            if (waits != 0) catch_up();
            for (unsigned level = past_l1d; level <= left; ++level) levels_[level].evict(line);
            latest = 0;
        }
        catch_up();
        front_.forget_latest_lines();
    }

    MISSMETER_DETAIL_OPTIMISED void find_streams() noexcept {
        const word* const sites = part_.batch.sites;
        part_.for_each_with(
            outcome::l1d_miss, [&](word i) __attribute__((always_inline)) {
                if (streams_.foresees(sites[part_.wholes[i]], part_.accesses[i] >> address_shift,
                                      part_.lines[i]))
                    part_.outcomes[i] |= outcome::streaming;
            });
    }

    // The levels have counted each prefetch as a load.
    MISSMETER_DETAIL_OPTIMISED void split_prefetches() noexcept {
        for (unsigned i = 0; i < part_.count; ++i) {
            unsigned stages = prefetched_stages(part_.accesses[i], part_.outcomes[i], setup_.shape.prefetch);
            for (; stages != 0; stages &= stages - 1) {
                --totals_.at[__builtin_ctz(stages)][by_load];
                ++totals_.at[__builtin_ctz(stages)][by_prefetch];
            }
        }
    }

    // A line is written back once for each time that it turns dirty, so that is when it is counted.
    MISSMETER_DETAIL_OPTIMISED void count_write_backs() noexcept {
        for (unsigned i = 0; i < part_.count; ++i) {
            const packed_access access = part_.accesses[i];
            const std::uint32_t line = part_.lines[i];
            word& bits = dirty_bits_[line / 64];
            const word bit = word{1} << line % 64;
            if ((part_.outcomes[i] & (outcome::llc_miss | outcome::eviction)) != 0 &&
                starts_clean(access, line))
                bits &= ~bit;
            if ((access & store_bit) == 0 || (bits & bit) != 0) continue;
            bits |= bit;
            part_.outcomes[i] |= outcome::write_back;
            add(dirtied, 1, 1);
        }
    }
    // For an LLC miss or an eviction. Streaming stores to one of a few recent lines are written together.
    MISSMETER_DETAIL_HOT bool starts_clean(packed_access access, std::uint32_t line) noexcept {
        if (is(line_operation::demote, access) || is(line_operation::invalidate_code, access)) return false;
        std::uint32_t* const end = std::end(combining_);
        std::uint32_t* const found = combined_ != 0 ? std::find(combining_, end, line) : end;
        if (!is_streaming_store(access)) {
            if (found != end) *found = 0;
            return true;
        }
        if (found == end) combining_[combined_++ % std::size(combining_)] = line;
        return found == end;
    }

    MISSMETER_DETAIL_HOT void add(unsigned reached, word accesses, word stores) noexcept {
        totals_.at[reached][by_load] += accesses - stores;
        totals_.at[reached][by_store] += stores;
    }

    model_setup setup_;
    std::span<char> mapping_;
    char* storage_ = mapping_.data() + sizeof *this;  // of the levels
    word* dirty_bits_;                                // mapped only if write-backs are counted
    core* core_ = nullptr;                            // null unless cycles are
    observer* observer_ = nullptr;
    totals totals_{};
    // By the stage that a miss leads to. The front end holds the first TLB, so that entry passes all on.
    lru_sets levels_[past_itlb + 1];
    bool used_ = false;
    std::uint32_t combining_[8] = {};
    word combined_ = 0;
    repeat_filter repeats_;
    front_end front_;
    line_accesses part_;  // of the batch that is being run
    stream_detector streams_;
    address_map code_addresses_;
};

}  // namespace missmeter::detail::sim
