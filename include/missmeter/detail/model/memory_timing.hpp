#pragma once

#include <missmeter/options.hpp>
#include <missmeter/detail/model/access.hpp>
#include <missmeter/detail/model/totals.hpp>

#include <bit>

// When the lines that the caches missed arrive, given latencies, bandwidths, fill buffers and prefetchers.
namespace missmeter::detail::sim {

// Times are counted in fractions of a cycle. The core sets them back to 0 before they can overflow.
using ticks = std::int32_t;
inline constexpr ticks ticks_per_cycle = 16;

// Holds what has been asked for recently. It never changes what the caches hold, so a wrong guess of a
// prefetcher costs nothing.
class memory_timing {
  public:
    struct request {
        packed_access access;
        std::uint32_t line;
        unsigned went;  // its outcome
        unsigned site;  // a small number for its instruction
        ticks dispatched;
        ticks start;  // when its address is known
    };
    struct reply {
        ticks accepted;  // when a store has a place in the queue, or a prefetch is on its way
        ticks done;
        ticks walk;
    };
    struct recent_line {
        std::uint32_t line;
        ticks arrives;
        std::uint32_t miss;  // counts up
        std::uint16_t run;   // how many misses before it were of its stream
        bool by_load;
        bool dirty;

        // Whether an access that hits the L1, and would be done at `hit`, must still be served.
        MISSMETER_DETAIL_HOT bool concerns(std::uint32_t wanted, ticks hit, bool stores) const noexcept {
            if (stores && line == wanted && !dirty) return true;
            return __builtin_expect(arrives > hit, 0) && line == wanted;
        }
    };

    explicit memory_timing(const cache_model& shape) noexcept
        : core_(shape.core),
          longest_stride_(static_cast<std::uint32_t>(
              std::min<word>(core_.longest_stride.value / shape.line_size.value, 1 << 30))),
          set_bits_(
              std::min<word>(std::bit_floor(shape.l1d.size.value / shape.line_size.value / shape.l1d.ways),
                             most_sets) -
              1),
          levels_{level_of(core_.l2_latency, core_.l2_bytes_per_cycle, shape.line_size),
                  level_of(core_.llc_latency, core_.llc_bytes_per_cycle, shape.line_size),
                  level_of(core_.memory_latency, core_.memory_bytes_per_cycle, shape.line_size)} {}

    void forget() noexcept { now_ = {}; }

    // The result may be of another line.
    MISSMETER_DETAIL_HOT recent_line& slot_of(std::uint32_t line) noexcept {
        return now_.lines[line * short_golden_ratio >> 22U];
    }

    MISSMETER_DETAIL_HOT reply serve(const request& asked) noexcept {
        reply made{asked.dispatched, asked.start + core_.l1_latency * ticks_per_cycle, 0};
        if ((asked.went & outcome::l1_dtlb_miss) != 0) {
            const bool walks = (asked.went & outcome::dtlb_miss) != 0;
            made.walk = (core_.l2_tlb_latency + (walks ? core_.page_walk_latency : 0)) * ticks_per_cycle;
        }
        if ((asked.went & outcome::l1d_miss) != 0) {
            fill(asked, made);
        } else if ((asked.went & outcome::eviction) == 0) {
            made.done += made.walk;
            const recent_line& recent = slot_of(asked.line);
            if (recent.line == asked.line) made.done = std::max(made.done, recent.arrives);
        } else if (is_streaming_store(asked.access)) {
            const auto size = static_cast<ticks>(asked.access & size_bits) + 1;
            made.done = occupy(now_.buses[memory], asked.dispatched,
                               size * ticks_per_cycle / core_.memory_bytes_per_cycle);
        }
        if ((asked.access & store_bit) != 0) {
            // The line's write-back is paid for now, as the model does not say when that happens.
            recent_line& recent = slot_of(asked.line);
            if (recent.line == asked.line && !std::exchange(recent.dirty, true))
                made.done =
                    std::max(made.done, occupy(now_.write_backs[asked.line & set_bits_], asked.dispatched,
                                               core_.write_back_latency * ticks_per_cycle));
            // Stores leave the queue in order.
            made.accepted = now_.stores.oldest(core_.store_queue);
            now_.stores.push(std::max(made.done, now_.stores.oldest(1)));
        }
        return made;
    }

  private:
    static constexpr word most_sets = 256;

    enum source : std::uint8_t { l2, llc, memory, source_count };
    struct level {
        ticks latency;
        ticks per_line;
        ticks in_set;  // how long a line keeps its set of the L1 busy. One from memory waits further out
    };
    level level_of(ticks latency, word bytes_per_cycle, bytes line) const noexcept {
        return {latency * ticks_per_cycle, static_cast<ticks>(line.value * ticks_per_cycle / bytes_per_cycle),
                std::min<ticks>(latency, core_.llc_latency) * ticks_per_cycle / core_.fills_per_set};
    }

    // When each of the latest entries of a queue is free again.
    struct queue {
        ticks free_at[most_queue_entries];
        unsigned pushed;

        MISSMETER_DETAIL_HOT ticks oldest(unsigned size) const noexcept {
            return free_at[(pushed - size) % most_queue_entries];
        }
        MISSMETER_DETAIL_HOT void push(ticks time) noexcept { free_at[pushed++ % most_queue_entries] = time; }
    };

    struct stride {
        std::uint32_t line;
        std::uint32_t step;
    };

    // Takes a turn at something that serves one line at a time, and returns when that ends.
    MISSMETER_DETAIL_HOT static ticks occupy(ticks& busy_until, ticks earliest, ticks duration) noexcept {
        return busy_until = std::max(busy_until, earliest) + duration;
    }

    // Returns null unless the line has missed lately.
    MISSMETER_DETAIL_HOT const recent_line* missed(std::uint32_t line) noexcept {
        constexpr std::uint32_t streams = 64;  // that can be followed at once
        const recent_line& found = slot_of(line);
        return found.line == line && now_.misses - found.miss < streams ? &found : nullptr;
    }

    // The miss that comes before this one in its stream, and how far a prefetcher can run ahead of that.
    struct stream {
        const recent_line* previous;
        ticks distance;
    };
    MISSMETER_DETAIL_HOT stream stream_of(const request& asked) noexcept {
        stride& of_site = now_.strides[asked.site % std::size(now_.strides)];
        const stride before = std::exchange(of_site, {asked.line, asked.line - of_site.line});
        if (const recent_line* const below = missed(asked.line - 1)) return {below, core_.stream_distance};
        if (const recent_line* const above = missed(asked.line + 1)) return {above, core_.stream_distance};
        // A stride that is no multiple of a line varies by one.
        const bool steady =
            of_site.step - before.step + 1 <= 2 && of_site.step + longest_stride_ <= 2 * longest_stride_;
        return {steady && of_site.step != 0 ? missed(before.line) : nullptr, core_.stride_distance};
    }

    MISSMETER_DETAIL_HOT void fill(const request& asked, reply& made) noexcept {
        const source from = (asked.went & outcome::llc_miss) != 0  ? memory
                            : (asked.went & outcome::l2_miss) != 0 ? llc
                                                                   : l2;
        const bool stores = (asked.access & store_bit) != 0;
        const ticks hit = made.done, latency = levels_[from].latency + made.walk;
        const bool needs_buffer = !stores && (from != l2 || (asked.went & outcome::dtlb_miss) != 0);
        const ticks buffer = needs_buffer ? now_.fill_buffers.oldest(core_.fill_buffers) : 0;
        ticks arrives = std::max(asked.start, buffer) + latency;

        // A prefetcher that is n lines ahead gets n of them in one latency. It starts close, so it is late
        // for short streams, and for those that are consumed faster than that.
        const stream found = stream_of(asked);
        const ticks run = found.previous != nullptr ? std::min(found.previous->run + 1, 0xffff) : 0;
        const ticks ahead = std::min(2 * (run - 1), found.distance);
        const ticks prefetched =
            ahead > 0 ? std::max(found.previous->arrives, asked.start - latency) + latency / ahead : arrives;
        const bool on_demand = arrives <= prefetched;

        // A scattered store also costs the write-back of a line, which a stream hides.
        const ticks duration = levels_[from].per_line * (stores && from == memory && run == 0 ? 2 : 1);
        const ticks earliest = asked.dispatched - (on_demand ? 0 : latency);
        arrives = std::max({std::min(arrives, prefetched), occupy(now_.buses[from], earliest, duration),
                            occupy(now_.fills[asked.line & set_bits_], earliest, levels_[from].in_set)});
        if (on_demand && needs_buffer) now_.fill_buffers.push(arrives);
        made.accepted = arrives - latency;
        if (!on_demand) made.walk = 0;
        made.done = std::max(hit, arrives);
        slot_of(asked.line) = {
            asked.line, arrives, ++now_.misses, static_cast<std::uint16_t>(run), is_load(asked.access),
            false};
    }

    core_model core_;
    std::uint32_t longest_stride_;  // in lines
    word set_bits_;
    level levels_[source_count];
    struct {
        // These three are busy until then. The last two are by set of the L1.
        ticks buses[source_count];
        ticks fills[most_sets];
        ticks write_backs[most_sets];
        std::uint32_t misses;
        queue fill_buffers;
        queue stores;
        stride strides[256];
        recent_line lines[1024];
    } now_{};
};

}  // namespace missmeter::detail::sim
