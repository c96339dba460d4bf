#pragma once

#include <missmeter/detail/base/os/far_memory.hpp>
#include <missmeter/detail/base/os/memory_calls.hpp>
#include <missmeter/detail/model/access.hpp>
#include <missmeter/detail/model/core.hpp>
#include <missmeter/detail/model/fetch_model.hpp>
#include <missmeter/detail/model/front_end.hpp>
#include <missmeter/detail/model/lru_sets.hpp>
#include <missmeter/detail/model/totals.hpp>

#include <atomic>

// The model of one thread's caches and TLBs, which turns batches of accesses into totals.
namespace missmeter::detail::sim {

// Finds the L1 misses that a next-line or a stride prefetcher would have foreseen. These prefetchers are
// ideal: they are never late, and a wrong guess of theirs evicts nothing.
class stream_detector {
  public:
    void forget() noexcept {
        std::memset(recent_, 0, sizeof recent_);
        forget_strides();
    }

    // Call this for every miss, in order.
    MISSMETER_DETAIL_HOT bool foresees(word site, word address, std::uint32_t line) noexcept {
        const bool next_line = missed_recently(line - 1) || missed_recently(line + 1);
        recent_[slot_of(line)] = {line, ++misses_};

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

    MISSMETER_DETAIL_HOT static std::uint32_t slot_of(std::uint32_t line) noexcept {
        return line * 0x9e3779b1U >> 22U;
    }
    MISSMETER_DETAIL_HOT bool missed_recently(std::uint32_t line) const noexcept {
        const miss& latest = recent_[slot_of(line)];
        return latest.line == line && misses_ - latest.number < streams;
    }

    // Sites never evict each other, or the counts would depend on where the code was loaded.
    MISSMETER_DETAIL_HOT stride& stride_of(word site) noexcept {
        for (word at = site * 0x9e3779b97f4a7c15U >> 32U;; ++at) {
            stride& slot = strides_[at % (2 * most_sites)];
            if (slot.site == site) return slot;
            if (slot.site == 0) return add(slot, site);
        }
    }
    MISSMETER_DETAIL_OPTIMISED stride& add(stride& slot, word site) noexcept {
        if (sites_++ != most_sites) return slot;
        forget_strides();
        ++sites_;
        return strides_[(site * 0x9e3779b97f4a7c15U >> 32U) % (2 * most_sites)];
    }
    void forget_strides() noexcept {
        std::memset(strides_, 0, sizeof strides_);
        sites_ = 0;
    }

    std::uint32_t misses_ = 0;
    word sites_ = 0;
    miss recent_[1024] = {};
    stride strides_[2 * most_sites] = {};
};

// A level is looked up only when the one before it missed, and a miss fills
// every level that it passed. No level evicts from another, so each can take a whole batch in turn.
class model {
  public:
    // Bits for each page and each line. Only the part that stands for memory in use is ever touched.
    static constexpr std::size_t bits_size(bool write_backs) noexcept {
        return touched_pages::storage_size + (write_backs ? std::size_t{1} << 29U : 0);
    }
    static std::size_t storage_size(const cache_model& shape) noexcept {
        const level_shapes levels = levels_of(shape);
        std::size_t size = first_tlb::storage_size(levels.at[past_l1_dtlb]);
        for (const stage each : own_stages) size += lru_sets::storage_size(levels.at[each]);
        return size;
    }

    // The storage is aligned to a line, and the bits to a page. Both are zeroed.
    model(const cache_model& shape, const address_layout& marks, char* storage, word* bits,
          bool write_backs) noexcept
        : storage_(storage),
          storage_size_(storage_size(shape)),
          dirty_bits_(write_backs ? bits + touched_pages::storage_words : nullptr),
          line_shift_(static_cast<word>(std::countr_zero(shape.line_size.value))),
          inner_caches_(inner_caches(shape)),
          prefetchers_(shape.prefetch),
          filters_(shape.line_size.value == 64 && repeat_filter::suits(levels_of(shape).at[past_l1d]) &&
                   repeat_filter::suits(levels_of(shape).at[past_l1_dtlb])),
          front_(shape, lru_sets::set_bits(levels_of(shape).at[past_l1d]), levels_of(shape).at[past_l1_dtlb],
                 storage, bits, marks) {
        char* end = storage + storage_size_;
        for (const stage each : own_stages) {
            const tlb_level level = levels_of(shape).at[each];
            end -= lru_sets::storage_size(level);
            levels_[each] = lru_sets(end, level);
        }
    }

    MISSMETER_DETAIL_HOT const totals& counted() const noexcept { return totals_; }
    MISSMETER_DETAIL_HOT bool overflowed() const noexcept {
        return front_.overflowed() || (fetches_ != nullptr && fetches_->overflowed());
    }

    // Call these before the first access. By default, only the first cache and TLB are looked up.
    void skip_threading() noexcept { skips_threading_ = true; }
    void set_apart(const os::address_range& range) noexcept { front_.tlb().addresses().set_apart(range); }
    void count_fetches_in(fetch_model& fetches) noexcept { fetches_ = &fetches; }
    void count_cycles_in(core& timed) noexcept {
        core_ = &timed;
        run_up_to(past_llc);
        run_up_to(past_tlbs);
    }
    void count(const selection& wanted) noexcept {
        if (wanted.stage >= executed || wanted == selection{}) return;
        run_up_to(wanted.stage);
        splits_prefetches_ = splits_prefetches_ || wanted.agents[by_load] != wanted.agents[by_prefetch];
    }
    void run_up_to(stage wanted) noexcept {
        counts_accesses_ = counts_accesses_ || wanted == issued;
        if (wanted == dirtied) wanted = past_llc;
        stage& last = wanted <= past_llc ? last_cache_ : last_tlb_;
        if (last < wanted) last = wanted;
    }

    void observe(const observer& watcher) noexcept {
        observer_ = watcher;
        if (fetches_ != nullptr) fetches_->observe(watcher);
    }
    // What each batch must come with.
    recording needs() const noexcept {
        if (observer_.preview != nullptr && observer_.see == nullptr)
            return {.sites = true, .calls_only = true};
        return {.sites = finds_streams() || skips_threading_,
                .fetches = fetches_ != nullptr || core_ != nullptr,
                .threading = skips_threading_,
                .summaries = core_ != nullptr};
    }
    // Call this where a region begins.
    void drain_core() noexcept {
        if (core_ != nullptr) core_->drain();
    }

    bool covers_all_threads() const noexcept { return skips_threading_; }
    // The page faults that the model's own bits for pages have cost the thread.
    word own_faults() noexcept { return front_.tlb().touched().own_faults(); }
    // This costs little unless the finder's version has changed.
    void take_huge_pages(huge_page_finder& finder) noexcept {
        if (last_tlb_ != issued) front_.tlb().take_huge_pages(finder);
    }

    // Follows what a system call did to some real addresses.
    void apply(os::memory_effect effect, const os::address_range& range) noexcept {
        using enum os::memory_effect;
        if (effect == copied) return copy(range);
        if (effect != made_huge && effect != made_small)
            forget(range, effect != reprotected, effect != overwritten);
    }

    // Empties every level. The dirty bits can stay, as the next access to a line misses and clears its bit.
    void empty() noexcept {
        if (!std::exchange(used_, false)) return;
        std::memset(storage_, 0, storage_size_);
        front_.forget();
        streams_.forget();
        std::fill_n(combining_, combining_lines, 0);
        if (fetches_ != nullptr) fetches_->empty();
        if (core_ != nullptr) core_->empty();
    }

    MISSMETER_DETAIL_OPTIMISED void run(const access_batch& batch) noexcept {
        if (observer_.preview != nullptr && !observer_.preview(observer_.context, batch)) return;
        used_ = used_ || batch.count + batch.fetch_count != 0;
        if (fetches_ != nullptr) fetches_->run(batch, skips_threading_, totals_);
        std::span<const fetch> untimed(batch.fetches, times(batch) ? batch.fetch_count : 0);
        if (!skips_threading_ || batch.sites == nullptr) return run_accesses(batch, 0, batch.count, untimed);
        const auto skipped = [](word site) { return (site & in_threading) != 0; };
        const word *first = batch.sites, *const end = first + batch.count;
        do {
            const word* const last = std::find_if(first, end, skipped);
            run_accesses(batch, static_cast<unsigned>(first - batch.sites),
                         static_cast<unsigned>(last - batch.sites), untimed);
            first = std::find_if_not(last, end, skipped);
        } while (first != end || !untimed.empty());
    }

  private:
    MISSMETER_DETAIL_HOT bool times(const access_batch& batch) const noexcept {
        return core_ != nullptr && batch.summaries != nullptr;
    }

    // Runs the accesses from `first` to `end`, and the fetches that begin among them, which leave `untimed`.
    MISSMETER_DETAIL_OPTIMISED void run_accesses(const access_batch& batch, unsigned first, unsigned end,
                                                 std::span<const fetch>& untimed) noexcept {
        const bool finds = finds_streams() && batch.sites != nullptr;
        const bool splits =
            splits_prefetches_ && (prefetchers_ || has_prefetch(batch.part(first, end - first)));
        const bool shown = observer_.see != nullptr && (finds || batch.by_kernel);
        const bool timed = times(batch);
        const bool detailed = counts_accesses_ || dirty_bits_ != nullptr || finds || splits || shown ||
                              timed || batch.has_evictions;
        const auto has_fetches = [&] { return !untimed.empty() && untimed[0].accesses_before <= end; };
        for (unsigned done = first; done < end || has_fetches();) {
            access_batch some = batch.part(done, std::min(end - done, front_.most_at_once()));
            if (timed) core::take_whole_blocks(some, done, end, untimed);
            some.summaries = batch.summaries;
            detailed ? front_.take<true>(some, made_)
                     : front_.take<false>(filters_ ? repeats_.filter(some) : some, made_);
            add(issued, made_.accesses, counts_accesses_ ? made_.stores() : 0);
            batch.has_evictions ? descend_and_evict() : descend(past_l1d, last_cache_, made_.lines);
            descend(past_l1_dtlb, last_tlb_, made_.pages);
            if (dirty_bits_ != nullptr) count_write_backs();
            if (finds) find_streams(some);
            if (splits) split_prefetches();
            line_accesses seen{made_.pieces,
                               made_.wholes,
                               made_.all_lines,
                               made_.all_pages,
                               made_.outcomes,
                               static_cast<unsigned>(made_.accesses),
                               some};
            if (timed) core_->run(seen, done, skips_threading_, shown, totals_);
            if (shown) observer_.see(observer_.context, seen);
            done += some.count;
        }
    }

    // The kernel's accesses count as loads here, so that a later store of the program's still dirties the
    // line.
    MISSMETER_DETAIL_OPTIMISED void copy(const os::address_range& range) noexcept {
        used_ = true;
        const totals before = totals_;
        packed_access lines[512];
        std::span<const fetch> no_fetches;
        for (word line = range.begin >> line_shift_, last = (range.end - 1) >> line_shift_; line <= last;) {
            unsigned count = 0;
            while (count != std::size(lines) && line <= last)
                lines[count++] = pack(line++ << line_shift_, 1, direction::load);
            run_accesses({.accesses = lines, .sites = nullptr, .count = count, .by_kernel = true}, 0, count,
                         no_fetches);
        }
        totals_ = before;
        totals_.at[bytes_copied][by_load] += range.end - range.begin;
    }

    void forget(const os::address_range& real, bool lines, bool pages) noexcept {
        if (fetches_ != nullptr && lines) fetches_->forget_lines(real);
        if (fetches_ != nullptr && pages) fetches_->forget_pages(real);
        first_tlb& tlb = front_.tlb();
        for_each_placed_part(tlb.addresses(), real, [&](const os::address_range& part, word shift) {
            tlb.touched().for_each_run(part, lines && pages, [&](const os::address_range& run) {
                if (lines) forget_lines(number_range::of(run, line_shift_));
                if (pages) tlb.forget(run, shift, [this](number_range stale) { forget_pages(stale); });
            });
        });
    }
    void forget_lines(number_range stale) noexcept {
        for (unsigned level = past_l1d; level <= last_cache_; ++level) levels_[level].forget(stale);
        front_.forget_latest_lines();
        if (observer_.forget_lines != nullptr) observer_.forget_lines(observer_.context, stale);
    }
    void forget_pages(number_range stale) noexcept {
        levels_[past_tlbs].forget(stale);
        if (observer_.forget_pages != nullptr) observer_.forget_pages(observer_.context, stale);
    }

    // The front end holds the first TLB, so its entry in levels_ is empty and passes every lookup on.
    static constexpr stage own_stages[] = {past_l1d, past_l2, past_llc, past_tlbs};

    struct level_shapes {
        tlb_level at[past_tlbs + 1];  // by the stage that a miss leads to
    };
    static level_shapes levels_of(const cache_model& shape) noexcept {
        const auto in_lines = [&shape](const cache_level& level) {
            return tlb_level{static_cast<std::uint32_t>(level.size.value / shape.line_size.value),
                             level.ways};
        };
        // The first TLB also translates addresses, so there always is one.
        const bool has_first = shape.l1_dtlb.entries != 0;
        const tlb_level only = shape.l2_tlb.entries != 0 ? shape.l2_tlb : cache_model{}.l1_dtlb;
        return {{{},
                 in_lines(shape.l1d),
                 in_lines(shape.l2),
                 in_lines(shape.llc),
                 has_first ? shape.l1_dtlb : only,
                 has_first ? shape.l2_tlb : tlb_level{}}};
    }

    MISSMETER_DETAIL_OPTIMISED void descend(unsigned first, unsigned last, lookups& wanted) noexcept {
        for (unsigned reached = first; reached <= last && wanted.count != 0; ++reached) {
            levels_[reached].keep_misses(wanted, work_);
            for (unsigned i = 0, missed = wanted.detailed ? wanted.count : 0; i < missed; ++i)
                made_.outcomes[wanted.origins[i] % lookups::for_store] |=
                    static_cast<std::uint8_t>(1U << reached);
            add(reached, wanted.count, wanted.stores);
        }
    }

    // The lookups before an eviction must be made first, unless its line is neither cached nor among them.
    // That is so for most streaming stores, and the levels then still take long runs of lookups.
    MISSMETER_DETAIL_OPTIMISED void descend_and_evict() noexcept {
        lookups& waiting = made_.lines;
        unsigned waits = 0;
        const auto catch_up = [&] {
            waiting.count = std::exchange(waits, 0);
            waiting.count_stores();
            descend(past_l1d, last_cache_, waiting);
        };
        word looked_up[512] = {};  // a bit for each line's hash
        // A lookup of `latest`, or an eviction of `absent`, changes nothing.
        std::uint32_t latest = 0, absent = 0;
        for (word i = 0, count = made_.accesses; i != count; ++i) {
            const packed_access access = made_.pieces[i];
            const std::uint32_t line = made_.all_lines[i], hash = line * 0x9e3779b1U >> 17U;
            if (!is_eviction(access)) {
                if (std::exchange(latest, line) == line) continue;
                waiting.numbers[waits] = line;
                waiting.origins[waits++] = lookups::origin_of(access, i);
                looked_up[hash / 64] |= word{1} << hash % 64;
                absent = 0;
                continue;
            }
            made_.outcomes[i] = outcome::eviction;
            if (line == absent) continue;
            const unsigned left = caches_left_by(access, inner_caches_);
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

    MISSMETER_DETAIL_HOT bool finds_streams() const noexcept {
        return observer_.see != nullptr || (prefetchers_ && splits_prefetches_);
    }
    MISSMETER_DETAIL_OPTIMISED void find_streams(const access_batch& batch) noexcept {
        for_each_with(
            outcome::l1d_miss, made_.outcomes, made_.accesses, [&](word i) __attribute__((always_inline)) {
                const packed_access access = made_.pieces[i];
                if (streams_.foresees(batch.sites[made_.wholes[i]], access >> address_shift,
                                      made_.all_lines[i]))
                    made_.outcomes[i] |= outcome::streaming;
            });
    }

    MISSMETER_DETAIL_HOT static bool has_prefetch(const access_batch& batch) noexcept {
        word bits = 0;
        for (unsigned i = 0; i != batch.count; ++i) bits |= batch.accesses[i];
        return (bits & prefetch_bit) != 0;
    }
    // The levels have counted each prefetch as a load.
    MISSMETER_DETAIL_OPTIMISED void split_prefetches() noexcept {
        for (unsigned i = 0; i < made_.accesses; ++i) {
            unsigned stages = prefetched_stages(made_.pieces[i], made_.outcomes[i], prefetchers_);
            for (; stages != 0; stages &= stages - 1) {
                --totals_.at[__builtin_ctz(stages)][by_load];
                ++totals_.at[__builtin_ctz(stages)][by_prefetch];
            }
        }
    }

    // A line is written back once for each time that it turns dirty, so that is when it is counted.
    MISSMETER_DETAIL_HOT void count_write_backs() noexcept {
        for (unsigned i = 0; i < made_.accesses; ++i) {
            word& bits = dirty_bits_[made_.all_lines[i] / 64];
            const word bit = word{1} << made_.all_lines[i] % 64;
            if ((made_.outcomes[i] & (outcome::llc_miss | outcome::eviction)) != 0 && starts_clean(i))
                bits &= ~bit;
            if ((made_.pieces[i] & store_bit) == 0 || (bits & bit) != 0) continue;
            bits |= bit;
            made_.outcomes[i] |= outcome::write_back;
            add(dirtied, 1, 1);
        }
    }

    // For an LLC miss or an eviction. Streaming stores to one of a few recent lines are written together.
    MISSMETER_DETAIL_HOT bool starts_clean(unsigned at) noexcept {
        const packed_access access = made_.pieces[at];
        if (is(line_operation::demote, access) || is(line_operation::invalidate_code, access)) return false;
        std::uint32_t* const end = combining_ + combining_lines;
        std::uint32_t* const found = combined_ != 0 ? std::find(combining_, end, made_.all_lines[at]) : end;
        if (!is_streaming_store(access)) {
            if (found != end) *found = 0;
            return true;
        }
        if (found == end) combining_[combined_++ % combining_lines] = made_.all_lines[at];
        return found == end;
    }

    MISSMETER_DETAIL_HOT void add(unsigned reached, word accesses, word stores) noexcept {
        totals_.at[reached][by_load] += accesses - stores;
        totals_.at[reached][by_store] += stores;
    }

    lru_sets levels_[past_tlbs + 1];
    stage last_cache_ = past_l1d;
    stage last_tlb_ = issued;
    bool counts_accesses_ = false;    // without this, the `issued` totals only show that there was work
    bool splits_prefetches_ = false;  // without this, they may count as loads
    bool skips_threading_ = false;
    bool used_ = false;
    totals totals_{};
    observer observer_;
    char* storage_;
    std::size_t storage_size_;
    word* dirty_bits_;  // null if write-backs are not counted
    word line_shift_;
    unsigned inner_caches_;
    static constexpr unsigned combining_lines = 8;
    std::uint32_t combining_[combining_lines] = {};
    word combined_ = 0;
    fetch_model* fetches_ = nullptr;
    core* core_ = nullptr;
    bool prefetchers_;
    bool filters_;
    repeat_filter repeats_;
    front_end front_;
    requests made_{};
    scratch work_{};
    stream_detector streams_;
};

// A model in a mapping of its own. Its group and its thread each hold a reference, as either may end first.
struct shared_model {
    sim::model model;
    std::size_t mapped_size;
    shared_model* next = nullptr;
    std::atomic<int> references = 2;

    // Returns null if there is no memory.
    static shared_model* make(const model_plan& plan, const address_layout& marks) noexcept {
        const auto in_lines = [](std::size_t size) { return (size + 63) / 64 * 64; };
        const bool write_backs = plan.counts(dirtied, dirtied), fetches = plan.counts(executed, past_itlb);
        const std::size_t storage_at = in_lines(sizeof(shared_model));
        const std::size_t fetches_at = storage_at + in_lines(model::storage_size(plan.shape));
        const std::size_t fetch_storage_at = fetches_at + in_lines(sizeof(fetch_model));
        const std::size_t core_at =
            fetches ? fetch_storage_at + in_lines(fetch_model::storage_size(plan.shape)) : fetches_at;
        const bool timed = plan.counts(elapsed, mispredicted);
        const std::size_t in_use = core_at + (timed ? sizeof(core) : 0);
        const std::size_t bits_at = (in_use / touched_pages::page + 1) * touched_pages::page;
        const std::size_t size = bits_at + model::bits_size(write_backs);
        char* const memory = static_cast<char*>(os::map_far(size));
        if (memory == nullptr) return nullptr;
        os::make_resident(memory, in_use);

        auto* const bits = reinterpret_cast<word*>(memory + bits_at);
        auto* const made = ::new (memory)
            shared_model{sim::model(plan.shape, marks, memory + storage_at, bits, write_backs), size};
        if (fetches)
            made->model.count_fetches_in(*::new (memory + fetches_at)
                                             fetch_model(plan.shape, marks, memory + fetch_storage_at));
        if (timed) made->model.count_cycles_in(*::new (memory + core_at) core(plan.shape));
        for (std::size_t i = 0; i < plan.events; ++i) made->model.count(plan.selections[i]);
        if (plan.all_threads) made->model.skip_threading();
        return made;
    }

    bool is_shared() const noexcept { return references.load(std::memory_order_acquire) == 2; }
    void release() noexcept {
        if (references.fetch_sub(1, std::memory_order_acq_rel) == 1) os::unmap(this, mapped_size);
    }
};

}  // namespace missmeter::detail::sim
