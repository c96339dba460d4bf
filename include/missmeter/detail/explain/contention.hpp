#pragma once

// Finds the cache lines that threads contend for. It goes by how often each thread used each byte, and never
// by the order of their accesses, so scheduling makes no difference.
#include <missmeter/detail/explain/classifier.hpp>

namespace missmeter::detail::on_model {

// A copy that outlives the model's arena.
inline region_profile::site copy_of(const sim::site& logged) {
    return {
        {logged.stack.begin(), logged.stack.end()}, logged.buffer(), logged.figures, logged.is_in_runtime()};
}

// The bytes of each cache line that each instruction of one thread read or wrote, while other threads lived.
class line_uses {
  public:
    struct use {
        word line;  // its real address
        word code;
        word origin;          // see data_uses::origin_of
        use* next;            // of the same line
        const sim::site* by;  // of the first access, for its callers
        sim::phase phase;
        bool writes;
        word bytes = 0;
        word accesses = 0;
    };

    line_uses(arena& memory, site_table& all, const data_uses& data, word line_size) noexcept
        : lines(memory), memory_(memory), sites_(all), data_(data), line_size_(line_size) {}

    MISSMETER_DETAIL_OPTIMISED void see(const sim::line_accesses& seen) noexcept {
        const auto grain_shift = static_cast<word>(std::countr_zero(bytes_per_bit(line_size_)));
        for (word at = 0; at != seen.count && seen.batch.phase != 0; ++at) {
            const sim::packed_access access = seen.accesses[at];
            if (!uses_bytes(access)) continue;
            use* const found = find(seen, at);
            if (found == nullptr) return;
            found->bytes |= sim::bytes_of(access, line_size_, grain_shift);
            ++found->accesses;
        }
    }
    void forget() noexcept {
        lines.for_each([](word /*number*/, use*& first) { first = nullptr; });
    }

    sparse_table<use*> lines;

  private:
    // Returns null once memory has run out.
    MISSMETER_DETAIL_HOT use* find(const sim::line_accesses& seen, word at) noexcept {
        use** const first = lines.find(seen.lines[at]);
        if (first == nullptr) return nullptr;
        const word code = seen.batch.sites[seen.wholes[at]];
        const bool writes = (seen.accesses[at] & sim::store_bit) != 0;
        const sim::phase phase = seen.batch.phase;
        for (use** link = first; *link != nullptr && (*link)->phase == phase; link = &(*link)->next) {
            use* const found = *link;
            if (found->code != code || found->writes != writes) continue;
            // A line of the stack has many uses, so the latest goes first.
            *link = found->next;
            found->next = *first;
            return *first = found;
        }
        const word line = seen.accesses[at] >> sim::address_shift & -line_size_;
        const sim::site* const site = sites_.find(seen.batch, seen.wholes[at], data_.owner_of(seen, at));
        use* const added = memory_.take<use>(1);
        if (added == nullptr) return nullptr;
        *added = {line, code, data_.origin_of(seen, at), *first, site, phase, writes};
        return *first = added;
    }

    arena& memory_;
    site_table& sites_;
    const data_uses& data_;
    word line_size_;
};

class contention_finder {
  public:
    // This looks at the threads of the reading.
    contention_finder(const std::map<os::task_id, line_uses*>& by_id, const reading& totals)
        : line_size_(data_of(totals).from.model.line_size.value) {
        for (std::size_t thread = 0; thread < totals.threads(); ++thread) {
            const reading part = totals.thread(thread);
            const auto found = by_id.find(data_of(part).from.thread);
            if (found == by_id.end()) continue;
            found->second->lines.for_each([&](word /*number*/, const line_uses::use* each) {
                for (; each != nullptr; each = each->next)
                    uses_.push_back({*each, record_of(each->phase).round, thread});
            });
        }
        std::sort(uses_.begin(), uses_.end(), [](const use& a, const use& b) {
            return std::tie(a.line, a.round, a.thread, b.writes, a.bytes, a.code) <
                   std::tie(b.line, b.round, b.thread, a.writes, b.bytes, b.code);
        });
        for (use_list rest = uses_; !rest.empty();) {
            const use_list line = take_alike(rest, false);
            if (line.front().thread != line.back().thread) examine(line);
        }
    }

    // The most transfers first.
    std::vector<contention> results() const {
        constexpr word least_transfers = 1000;  // fewer cost nothing that can be measured
        std::vector<contention> all;
        for (const auto& [instructions, found] : found_) {
            // Data that is handed over once, as from a producer to a consumer, is not contended for.
            const bool repeated = found.worst >= (found.sum.is_false ? 2 : least_transfers / 10);
            const auto is_worse = [&sum = found.sum](const contention& each) {
                return each.transfers >= sum.transfers;
            };
            if (found.sum.transfers >= least_transfers && repeated)
                all.insert(std::partition_point(all.begin(), all.end(), is_worse), found.sum);
        }
        return all;
    }

  private:
    struct use : line_uses::use {
        std::uint32_t round;
        std::size_t thread;
    };
    using use_list = std::span<const use>;

    // Two threads' uses of a line. Each write can take the line from the other, if that has used it since.
    struct clash {
        word transfers = 0;
        use_list writes{};
        use_list others{};
    };
    struct found_lines {
        contention sum{};
        word worst = 0;
        word latest_line = 0;
    };

    // Removes the first uses, of one line in one round. With `by_side` they are also one thread's writes, or
    // its reads, which an unrolled loop makes with many instructions.
    static use_list take_alike(use_list& rest, bool by_side) noexcept {
        const auto end = std::find_if(rest.begin(), rest.end(), [&first = rest[0], by_side](const use& each) {
            return each.line != first.line || each.round != first.round ||
                   (by_side && (each.thread != first.thread || each.writes != first.writes));
        });
        return {std::exchange(rest, {end, rest.end()}).begin(), end};
    }
    static const use& busiest(use_list uses) noexcept {
        return *std::max_element(uses.begin(), uses.end(),
                                 [](const use& a, const use& b) { return a.accesses < b.accesses; });
    }

    static own_vector<sim::phase_record> all_phases() {
        const os::process_lock locked;
        return {sim::the_process().threads.phases.begin(), sim::the_process().threads.phases.end()};
    }
    const sim::phase_record& record_of(sim::phase phase) const noexcept { return phases_[phase - 1]; }
    const sim::phase_record& thread_of(sim::phase phase) const noexcept {
        return record_of(record_of(phase).first);
    }
    // Whether joins, and then starts, lead from the end of the first phase to the beginning of the second.
    bool precedes(sim::phase first, sim::phase second) const noexcept {
        // Threads may join each other, so the number of steps is limited.
        for (sim::phase a = first, steps = 0; a != 0 && ++steps < 64; a = thread_of(a).joined_in) {
            for (sim::phase b = second; b != 0; b = thread_of(b).started_in) {
                if (record_of(a).first == record_of(b).first) return a < b || (a == b && a != first);
            }
        }
        return false;
    }

    // How many accesses of `ours` can each be paired with one of `theirs` that may have come at that time.
    word paired(use_list ours, use_list theirs, bool same_bytes) const noexcept {
        word sum = 0;
        for (const use& a : ours) {
            word partners = 0;
            for (const use& b : theirs) {
                if (same_bytes && (a.bytes & b.bytes) == 0) continue;
                if (!precedes(a.phase, b.phase) && !precedes(b.phase, a.phase)) partners += b.accesses;
                if (partners >= a.accesses) break;
            }
            sum += std::min(a.accesses, partners);
        }
        return sum;
    }
    void raise(clash& worst, use_list writes, use_list others, bool same_bytes) const noexcept {
        const word transfers =
            std::min(paired(writes, others, same_bytes), paired(others, writes, same_bytes));
        if (transfers > worst.transfers) worst = {transfers, writes, others};
    }

    void examine(use_list line) {
        std::vector<use_list> sides;
        for (use_list rest = line; !rest.empty();) sides.push_back(take_alike(rest, true));
        // For each pair of threads: their worst clash over the same bytes, and over any.
        std::map<std::pair<std::size_t, std::size_t>, std::pair<clash, clash>> pairs;
        for (const use_list writes : sides) {
            for (const use_list others : sides) {
                if (!writes[0].writes || others[0].thread == writes[0].thread) continue;
                auto& [same, any] = pairs[std::minmax(writes[0].thread, others[0].thread)];
                raise(same, writes, others, true);
                raise(any, writes, others, false);
            }
        }
        for (const bool is_false : {false, true}) {
            std::vector<clash> rest;
            for (const auto& [threads, both] : pairs) {
                // Padding would not help if the threads also share bytes, more than now and then.
                if (is_false != (both.second.transfers > 4 * both.first.transfers)) continue;
                const clash& found = is_false ? both.second : both.first;
                if (found.transfers != 0) rest.push_back(found);
            }
            // The worst stands for all that may have come at its time. The others add to it.
            while (!rest.empty()) {
                clash worst;
                for (const clash& each : rest) worst = each.transfers > worst.transfers ? each : worst;
                add(line, worst, is_false);
                std::erase_if(rest, [&](const clash& each) { return !are_apart(each, worst); });
            }
        }
    }
    // Whether a thread that is only in one clash came wholly before or after one that is only in the other.
    bool are_apart(const clash& a, const clash& b) const noexcept {
        const auto is_in = [](const use& by, const clash& both) {
            return by.thread == both.writes[0].thread || by.thread == both.others[0].thread;
        };
        for (const use* const ours : {&busiest(a.writes), &busiest(a.others)}) {
            for (const use* const theirs : {&busiest(b.writes), &busiest(b.others)}) {
                if (is_in(*ours, b) || is_in(*theirs, a)) continue;
                if (precedes(ours->phase, theirs->phase) || precedes(theirs->phase, ours->phase)) return true;
            }
        }
        return false;
    }

    // By the thread of `by`, in its round.
    word accesses_to(word line, const use& by) const {
        const auto key = [](const use& each) { return std::tie(each.line, each.round, each.thread); };
        const auto wanted = std::tie(std::as_const(line), by.round, by.thread);
        auto each = std::partition_point(uses_.begin(), uses_.end(),
                                         [&](const use& other) { return key(other) < wanted; });
        word sum = 0;
        for (; each != uses_.end() && key(*each) == wanted; ++each) sum += each->accesses;
        return sum;
    }
    bool has_slice(const use& owner, const use& other, word step) const {
        constexpr word least_lines = 32;
        const word here = accesses_to(owner.line, owner);
        for (word i = 1; i <= least_lines; ++i) {
            const word own = accesses_to(owner.line + i * step, owner);
            if (4 * own < here || own <= accesses_to(owner.line + i * step, other)) return false;
        }
        return true;
    }

    void add(use_list line, const clash& worst, bool is_false) {
        const use &writer = busiest(worst.writes), &other = busiest(worst.others);
        // Two threads that each sweep a long slice of an array spend too little time at its ends to contend.
        for (const word step : {line_size_, -line_size_}) {
            if (has_slice(writer, other, step) && has_slice(other, writer, -step)) return;
        }
        found_lines& found = found_[{is_false, std::minmax(writer.code, other.code)}];
        found.sum.is_false = is_false;
        for (const sim::phase_record* const each : {&thread_of(writer.phase), &thread_of(other.phase)})
            found.sum.is_doubtful = found.sum.is_doubtful || (each->has_ended && each->joined_in == 0);
        found.sum.transfers += worst.transfers;
        if (std::exchange(found.latest_line, writer.line) != writer.line) ++found.sum.lines;
        if (worst.transfers <= found.worst) return;
        found.worst = worst.transfers;
        found.sum.worst_line = writer.line;
        found.sum.uses.clear();
        for (const use& each : line) {
            // This leaves out the likes of a first store, and of a last load of the result.
            if (16 * each.accesses >= std::min(writer.accesses, other.accesses))
                found.sum.uses.push_back(
                    {each.thread, each.writes, each.bytes, each.accesses, copy_of(*each.by), each.origin});
        }
    }

    word line_size_;
    own_vector<sim::phase_record> phases_ = all_phases();
    std::vector<use> uses_;
    std::map<std::pair<bool, std::pair<word, word>>, found_lines> found_;  // by kind and instructions
};

}  // namespace missmeter::detail::on_model
