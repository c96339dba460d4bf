#pragma once

#include <missmeter/options.hpp>
#include <missmeter/detail/model/block_summary.hpp>
#include <missmeter/detail/model/branch_predictor.hpp>
#include <missmeter/detail/model/lru_sets.hpp>
#include <missmeter/detail/model/memory_timing.hpp>

namespace missmeter::detail::sim {

// Estimates cycles. Blocks are dispatched in order, within a window and behind a branch predictor, and each
// of their steps starts when its inputs are ready. It is told what the caches did, and changes nothing there.
//
// Everything is timed twice: as it is, and as if every access hit the L1 and the TLB. Stall cycles are the
// lead of the second run over the first. Each access that took longer than a hit is charged with what the
// lead has grown by, so the charges add up to the total.
class alignas(64) core {
  public:
    static constexpr unsigned most_fetches = 1024;  // in a part

    // Each run is of what `part` then holds.
    core(const cache_model& shape, line_accesses& part, totals& counted) noexcept
        : part_(part),
          counted_(counted),
          shape_(shape.core),
          slow_outcomes_(outcome::eviction | outcome::l1d_miss | outcome::l2_miss | outcome::llc_miss |
                         (has_tlb(shape) ? outcome::l1_dtlb_miss | outcome::dtlb_miss : 0)),
          memory_(shape) {
        for (ticks i = 0; i < ticks{table_entries}; ++i) {
            delays_[i] = both(i * ticks_per_cycle);
            issue_times_[i] = both((i * ticks_per_cycle + shape_.width / 2) / shape_.width);
        }
    }

    void empty() noexcept {
        predictor_.forget();
        forget_times();
        branch_ = {};
    }

    // Lets all instructions retire, so that none of a region's work overlaps what came before it.
    void drain() noexcept {
        now_.dispatched = now_.retired = both(now_.cycles * ticks_per_cycle);
        now_.lead = 0;
        branch_ = {};
    }

    // With `observed`, this sets the timings of the part.
    void run(bool observed) noexcept {
        observed_ = observed;
        predict();
        find_slow_pieces();
#ifdef __x86_64__
        if (has_avx2()) return run_with_avx2();
#endif
        run_plainly();
    }

  private:
    // One operation serves all lanes. The third is the number of the latest slow load that a value depends
    // on, which taking the maximum passes on like a time.
    using times [[gnu::vector_size(table_entry_size)]] = ticks;
    enum lane : std::uint8_t { real, ideal, origin };

    static constexpr unsigned window_step = 16;  // the window moves on by so many instructions
    static constexpr ticks latest_time = 1 << 28;
    static constexpr table_offset predicted = 0xffff, skipped = 0xfffe;
    // Beside an outcome: the next piece is of the same access.
    static constexpr std::uint8_t continues = 0x80;

    // How a block was entered.
    struct block_entry {
        table_offset mispredicted;  // the condition of the branch that led to it, `predicted` or `skipped`
        std::uint16_t number;       // the predictor's
    };

    MISSMETER_DETAIL_HOT static times both(ticks time) noexcept { return times{time, time}; }
    MISSMETER_DETAIL_HOT static times later(times a, times b) noexcept { return a > b ? a : b; }
    MISSMETER_DETAIL_HOT static times without_origin(times all) noexcept { return all & both(-1); }
    MISSMETER_DETAIL_HOT static times& entry(times* table, table_offset offset) noexcept {
        return *reinterpret_cast<times*>(reinterpret_cast<char*>(table) + offset);
    }

    // This and find_slow_pieces need no times. As loops of their own, they leave registers to the main one.
    MISSMETER_DETAIL_OPTIMISED void predict() noexcept {
        const bool skips_threading = part_.skips_threading;
        const summary_part* const summaries = part_.batch.summaries;
        branch latest = branch_;
        block_entry* entered = entries_;
        for (const fetch *each = part_.batch.fetches, *const end = each + part_.batch.fetch_count;
             each != end; ++each, ++entered) {
            if (__builtin_expect(each->threading && skips_threading, 0)) {
                entered->mispredicted = skipped;
                continue;
            }
            branch_predictor::block& known = predictor_.block_at(each->address, latest.from);
            *entered = {predicted, known.number};
            const bool right = latest.from == nullptr ||
                               (latest.kind == branch_kind::conditional
                                    ? predictor_.predicts_direction(*latest.from, each->address != latest.end)
                                    : predictor_.predicts_target(*latest.from, known));
            if (__builtin_expect(!right, 0)) {
                entered->mispredicted = latest.condition;
                ++counted_.at[mispredicted][by_load];
            }
            const summary_header& header = summaries[each->summary].header;
            latest = {header.branch != branch_kind::none ? &known : nullptr, each->address + each->size,
                      header.condition, header.branch};
        }
        branch_ = latest;
    }

    MISSMETER_DETAIL_OPTIMISED void find_slow_pieces() noexcept {
        using eight_bytes [[gnu::vector_size(8), gnu::aligned(1), gnu::may_alias]] = std::uint8_t;
        using eight_indices [[gnu::vector_size(16), gnu::aligned(2), gnu::may_alias]] = std::uint16_t;
        const line_accesses& seen = part_;
        const auto slow_outcomes = static_cast<std::uint8_t>(slow_outcomes_);
        for (unsigned at = 0, count = seen.count; at < count; at += 8) {
            const auto same = *reinterpret_cast<const eight_indices*>(seen.wholes + at) ==
                              *reinterpret_cast<const eight_indices*>(seen.wholes + at + 1);
            *reinterpret_cast<eight_bytes*>(slow_ + at) =
                (*reinterpret_cast<const eight_bytes*>(seen.outcomes + at) & slow_outcomes) |
                (__builtin_convertvector(same, eight_bytes) & continues);
        }
        if (seen.count != 0) slow_[seen.count - 1] %= continues;
    }

    // What changes at every step. It is a local variable, so that it can stay in registers.
    struct progress {
        times dispatched;
        times retired;
        word instructions;
        word piece;
        std::int64_t access;  // its place in the batch that the fetches refer to
    };

#ifdef __x86_64__
    MISSMETER_DETAIL_AVX2 void run_with_avx2() noexcept { run_blocks(); }
#endif
    MISSMETER_DETAIL_OPTIMISED void run_plainly() noexcept { run_blocks(); }

    MISSMETER_DETAIL_HOT void run_blocks() noexcept {
        progress at{now_.dispatched, now_.retired, now_.instructions, 0, part_.first};
        const fetch* const fetches = part_.batch.fetches;
        const word count = part_.batch.fetch_count;
        const auto start_of = [&](word block) __attribute__((always_inline)) {
            return block != count ? fetches[block].accesses_before : part_.first + part_.batch.count;
        };
        std::int64_t end = start_of(0);
        for (word block = 0;; ++block) {
            while (__builtin_expect(at.access < end, 0)) run_loose_access(at);
            if (block == count) break;
            end = start_of(block + 1);
            run_block(fetches[block], entries_[block], end, at);
            if (__builtin_expect(observed_, 0))
                block_timings_[block] = {count_cycles(at.retired) - std::exchange(block_stalls_, 0),
                                         entries_[block].mispredicted < skipped};
        }
        // An observer gets the cycles of loose accesses with the next block.
        if (!observed_) count_cycles(at.retired);
        part_.block_timings = block_timings_;
        part_.slow = {slow_accesses_, std::exchange(described_, 0)};
        now_.dispatched = at.dispatched;
        now_.retired = at.retired;
        now_.instructions = at.instructions;
    }

    // The next block's accesses begin at `end`.
    MISSMETER_DETAIL_HOT void run_block(const fetch& block, const block_entry& entered, std::int64_t end,
                                        progress& at) noexcept {
        using enum timing_step::kind;
        if (__builtin_expect(entered.mispredicted != predicted, 0)) {
            if (entered.mispredicted == skipped) return;
            const times resolved =
                later(at.dispatched, without_origin(entry(now_.values, entered.mispredicted)));
            at.dispatched = resolved + both(shape_.branch_miss_penalty * ticks_per_cycle);
        }
        const summary_part* part = part_.batch.summaries + block.summary;
        const summary_header& header = part->header;
        dispatch(block.instructions, later(entry(issue_times_, header.issue), entry(delays_, header.busy)),
                 at);
        for (const summary_part* const last = part + header.steps; part != last;) {
            const timing_step& step = (++part)->step;
            const timing_step::input* const from = step.inputs;
            times start =
                later(entry(now_.values, from[0].value), at.dispatched) + entry(delays_, from[0].delay);
            times done = start;
            if (step.has_more_inputs) {
                start = later(start, entry(now_.values, from[1].value) + entry(delays_, from[1].delay));
                done = later(start, entry(now_.values, from[2].value) + entry(delays_, from[2].delay));
            }
            if (step.does != compute) {
                // An access is missing if its mask has chosen no lane, or if the block has faulted.
                if (step.does == load && __builtin_expect(at.access < end, 1)) {
                    done = run_load(done, {&entered, &step}, at);
                } else if (step.does == store && __builtin_expect(at.access < end, 1)) {
                    done = run_store(start, done, {&entered, &step}, at);
                } else if (step.does == expanded) {
                    done += std::exchange(now_.expansion, times{});
                }
            }
            entry(now_.values, step.result) = done;
            at.retired = later(at.retired, done);
        }
        retire(block.instructions, at);
    }

    // An access of an instruction that makes many, such as a gather or a string copy. It is recorded before
    // the instruction's block, whose `expanded` step then takes as long as the slowest.
    MISSMETER_DETAIL_HOT void run_loose_access(progress& at) noexcept {
        constexpr unsigned instructions = 4;
        dispatch(instructions, both(ticks_per_cycle / 2), at);
        const times done = access(at.dispatched, at.dispatched, use::other, {}, at);
        now_.expansion = later(now_.expansion, without_origin(done - at.dispatched));
        at.retired = later(at.retired, done);
        retire(instructions, at);
    }

    MISSMETER_DETAIL_HOT times& window_at(word instruction) noexcept {
        return now_.window[instruction / window_step % std::size(now_.window)];
    }
    MISSMETER_DETAIL_HOT void dispatch(word instructions, times duration, progress& at) noexcept {
        at.instructions += instructions;
        at.dispatched = later(at.dispatched + duration, window_at(at.instructions - shape_.window));
        at.retired = later(at.retired, at.dispatched);
    }
    MISSMETER_DETAIL_HOT void retire(word instructions, progress& at) noexcept {
        window_at(at.instructions) = without_origin(at.retired);
        for (word back = window_step; __builtin_expect(back < instructions, 0); back += window_step)
            window_at(at.instructions - back) = without_origin(at.retired);
        if (__builtin_expect(at.retired[real] < latest_time, 1)) return;
        // Starting afresh loses the overlap of one window in 16 million cycles.
        const ticks uncounted = cycles_at(at.retired) - now_.cycles;
        forget_times();
        now_.cycles = -uncounted;
        at.dispatched = at.retired = times{};
    }

    enum class use : std::uint8_t { store, forwarded_load, other };
    // Where a step is, which is turned into a number only if its access is slow.
    struct place {
        const block_entry* block;
        const timing_step* step;
    };

    // A load takes its value from the latest store to its address. The slot must not depend on ASLR.
    MISSMETER_DETAIL_HOT word slot_of_store(word piece) const noexcept {
        return ((part_.accesses[piece] >> (address_shift + 2)) + (part_.lines[piece] >> 4U)) % recent_stores;
    }
    MISSMETER_DETAIL_HOT times run_load(times start, place step, progress& at) noexcept {
        const word slot = slot_of_store(at.piece);
        const bool forwarded = now_.stored_at[slot] == part_.accesses[at.piece] >> address_shift;
        const times stored = now_.stored[forwarded ? slot : recent_stores];
        return later(access(start, start + delays_[shape_.l1_latency],
                            forwarded ? use::forwarded_load : use::other, step, at),
                     stored);
    }
    MISSMETER_DETAIL_HOT times run_store(times start, times data, place step, progress& at) noexcept {
        const word slot = slot_of_store(at.piece);
        now_.stored_at[slot] = part_.accesses[at.piece] >> address_shift;
        now_.stored[slot] = data + delays_[shape_.store_forwarding_latency];
        return later(access(start, start, use::store, step, at), data);
    }

    // Takes the next access. Returns when it is done, which is `hit` unless it has to wait.
    MISSMETER_DETAIL_HOT times access(times start, times hit, use made, place step, progress& at) noexcept {
        const word piece = at.piece++;
        ++at.access;
        if (__builtin_expect(slow_[piece] == 0, 1)) {
            const memory_timing::recent_line& recent = memory_.slot_of(part_.lines[piece]);
            if (!recent.concerns(part_.lines[piece], hit[real], made == use::store) ||
                made == use::forwarded_load)
                return hit;
            if (is_charged_for(recent, part_.accesses[piece]) && !observed_)
                return later(hit, times{recent.arrives});
        }
        const times retired = later(at.retired, hit);
        times done = hit;
        for (--at.piece;;) {
            done = later(done, wait(at.piece, start, retired, at.dispatched[real], hit[real], step));
            if (__builtin_expect((slow_[at.piece++] & continues) == 0, 1)) return done;
        }
    }
    // Whether this is a load of a line that another load is waiting for, and has been charged for.
    MISSMETER_DETAIL_HOT static bool is_charged_for(const memory_timing::recent_line& recent,
                                                    packed_access access) noexcept {
        return recent.by_load && is_load(access);
    }

    // Returns when a piece is done, and its origin. `retired` is as it would be after a hit.
    MISSMETER_DETAIL_OPTIMISED times wait(word piece, times start, times retired, ticks dispatched, ticks hit,
                                          place step) noexcept {
        const unsigned site =
            step.block != nullptr ? step.block->number * 37U + step.step->result / table_entry_size : 0;
        const memory_timing::request asked{part_.accesses[piece],
                                           part_.lines[piece],
                                           slow_[piece] % unsigned{continues},
                                           site,
                                           dispatched,
                                           start[real]};
        const memory_timing::recent_line& recent = memory_.slot_of(asked.line);
        if (asked.went == 0 && !recent.concerns(asked.line, hit, (asked.access & store_bit) != 0))
            return times{};
        const bool charges = asked.went != 0 || !is_charged_for(recent, asked.access);
        const memory_timing::reply reply = memory_.serve(asked);
        // Nothing waits for the line of a store or a prefetch.
        const ticks done = is_load(asked.access) ? reply.done : reply.accepted;

        const ticks lead = (std::max(retired[real], done) - retired[ideal]) / ticks_per_cycle;
        const ticks stall = charges ? std::max(lead - now_.lead, 0) : 0;
        now_.lead += stall;
        counted_.at[stalled][by_load] += static_cast<word>(stall);
        if (!observed_) return times{done};
        const ticks number = describe(piece, asked, reply, start[origin], stall);
        return times{done, 0, is_load(asked.access) && done > hit ? number : 0};
    }

    // Tells the observer of a slow access, and returns its number.
    MISSMETER_DETAIL_HOT ticks describe(word piece, const memory_timing::request& asked,
                                        const memory_timing::reply& reply, ticks source,
                                        ticks stall) noexcept {
        const bool missed = (asked.went & outcome::l1d_miss) != 0;
        const ticks waited = std::max(reply.done - asked.start - shape_.l1_latency * ticks_per_cycle, 0);
        const ticks number = ++now_.slow_count;
        const bool has_source = source != 0 && number - source < remembered && asked.start > asked.dispatched;
        slow_accesses_[described_] = {
            has_source ? now_.slow_sites[source & (remembered - 1)] : 0,
            static_cast<std::uint32_t>(stall),
            static_cast<std::uint32_t>(waited) / ticks_per_cycle,
            static_cast<std::uint16_t>(std::min(reply.walk, waited) / ticks_per_cycle),
            static_cast<std::uint16_t>(piece),
            missed ? count_in_flight(asked, reply.done) : std::uint8_t{0}};
        described_ += missed || waited >= ticks_per_cycle || stall != 0 ? 1 : 0;
        now_.slow_sites[number & (remembered - 1)] = part_.batch.sites[part_.wholes[piece]];
        block_stalls_ += stall;
        return number;
    }
    // A miss counts itself, and takes the place of the oldest of the latest ones.
    MISSMETER_DETAIL_HOT std::uint8_t count_in_flight(const memory_timing::request& miss,
                                                      ticks done) noexcept {
        const memory_timing::recent_line& own = memory_.slot_of(miss.line);
        const word vector = own.miss / 4 % std::size(now_.miss_starts), slot = own.miss % 4;
        const times is_own = times{0, 1, 2, 3} == static_cast<ticks>(slot);
        now_.miss_arrivals[vector] &= ~is_own;
        times count{1};
        for (unsigned i = 0; i != std::size(now_.miss_starts); ++i)
            count -= (now_.miss_arrivals[i] > miss.start) & (now_.miss_starts[i] < done);
        now_.miss_arrivals[vector] |= is_own & own.arrives;
        now_.miss_starts[vector] = (now_.miss_starts[vector] & ~is_own) | (is_own & miss.start);
        return static_cast<std::uint8_t>(count[0] + count[1] + count[2] + count[3]);
    }

    MISSMETER_DETAIL_HOT static ticks cycles_at(times retired) noexcept {
        return (retired[real] + ticks_per_cycle - 1) / ticks_per_cycle;
    }
    // Returns the cycles since the last call.
    MISSMETER_DETAIL_HOT ticks count_cycles(times retired) noexcept {
        const ticks cycles = cycles_at(retired);
        const ticks more = cycles - std::exchange(now_.cycles, cycles);
        counted_.at[elapsed][by_load] += static_cast<word>(more);
        return more;
    }

    MISSMETER_DETAIL_OPTIMISED void forget_times() noexcept {
        std::memset(&now_, 0, sizeof now_);
        memory_.forget();
    }

    static constexpr word recent_stores = 256;
    static constexpr ticks remembered = 1024;  // slow accesses
    // The branch that ends the latest block. Where it went is known when the next one comes.
    struct branch {
        branch_predictor::block* from;  // null if there is nothing to predict
        word end;
        table_offset condition;
        branch_kind kind;
    };

    line_accesses& part_;
    totals& counted_;
    core_model shape_;
    unsigned slow_outcomes_;
    branch branch_{};
    ticks block_stalls_ = 0;  // since an observer was last given a block's timing
    struct {
        times dispatched;
        times retired;
        times expansion;  // how long the slowest of the latest loose accesses took
        word instructions;
        ticks cycles;  // that have been counted
        ticks lead;    // in cycles that have been charged
        times values[table_entries];
        times window[2 * largest_window / window_step];  // when instructions retired
        word stored_at[recent_stores];
        times stored[recent_stores + 1];  // when a load can have the data; the last stays 0
        // The rest is for observers.
        ticks slow_count;
        word slow_sites[remembered];
        times miss_starts[8];  // of the latest 32 misses, in lanes
        times miss_arrivals[8];
    } now_{};
    times delays_[table_entries];
    times issue_times_[table_entries];
    memory_timing memory_;
    branch_predictor predictor_;

    // These are for one call of run.
    bool observed_ = false;
    word described_ = 0;
    block_entry entries_[most_fetches];
    std::uint8_t slow_[line_accesses::capacity];  // the outcomes that take time, and `continues`
    slow_access slow_accesses_[line_accesses::capacity];
    block_timing block_timings_[most_fetches];
};

}  // namespace missmeter::detail::sim
