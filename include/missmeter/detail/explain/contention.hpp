#pragma once

// Finds the cache lines that threads contend for. It goes by how often each thread used each byte, and never
// by the order of their accesses, so scheduling makes no difference.
#include <missmeter/explain.hpp>
#include <missmeter/detail/explain/classifier.hpp>

#include <bit>
#include <functional>
#include <map>
#include <tuple>
#include <vector>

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
        word bytes;
        word accesses;
        use* next;           // of the same line
        std::uint32_t site;  // of the first access, for its callers
        std::uint32_t phase;
        bool writes;
        word origin;  // see data_uses::origin_of
    };

    line_uses(arena& memory, site_table& sites, const data_uses& data, word line_size) noexcept
        : memory_(memory),
          sites_(sites),
          data_(data),
          lines_(memory),
          line_size_(line_size),
          grain_shift_(static_cast<word>(std::countr_zero(bytes_per_bit(line_size)))) {}

    MISSMETER_DETAIL_OPTIMISED void see(const sim::line_accesses& seen) noexcept {
        for (word at = 0; at != seen.count && seen.batch.phase != 0; ++at) {
            const sim::packed_access access = seen.accesses[at];
            if ((access & sim::prefetch_bit) != 0 && !sim::is_streaming_store(access)) continue;
            use* const found = find(seen, at);
            if (found == nullptr) return;
            const word first = access >> sim::address_shift & (line_size_ - 1);
            found->bytes |=
                bits_from(first >> grain_shift_, (first + (access & sim::size_bits)) >> grain_shift_);
            ++found->accesses;
        }
    }

    // Calls visit(const use&) for each.
    template <class Visit>
    void for_each(Visit visit) noexcept {
        lines_.for_each([&](word /*number*/, const use* each) {
            for (; each != nullptr; each = each->next) visit(*each);
        });
    }
    void forget() noexcept {
        lines_.for_each([](word /*number*/, use*& first) { first = nullptr; });
    }

  private:
    // Returns null once memory has run out.
    MISSMETER_DETAIL_HOT use* find(const sim::line_accesses& seen, word at) noexcept {
        use** const first = lines_.find(seen.lines[at]);
        if (first == nullptr) return nullptr;
        const word code = seen.batch.sites[seen.wholes[at]];
        const bool writes = (seen.accesses[at] & sim::store_bit) != 0;
        for (use** link = first; *link != nullptr && (*link)->phase == seen.batch.phase;
             link = &(*link)->next) {
            use* const found = *link;
            if (found->code != code || found->writes != writes) continue;
            // A line of the stack has many uses, so the latest goes first.
            *link = found->next;
            found->next = *first;
            return *first = found;
        }
        const word address = seen.accesses[at] >> sim::address_shift;
        const std::uint32_t site = sites_.find(seen.batch, seen.wholes[at], data_.owner_of(seen, at));
        use* const added = memory_.take<use>(1);
        if (added == nullptr) return nullptr;
        *added = {address / line_size_ * line_size_, code, 0, 0, *first, site, seen.batch.phase, writes,
                  data_.origin_of(seen, at)};
        return *first = added;
    }

    arena& memory_;
    site_table& sites_;
    const data_uses& data_;
    sparse_table<use*> lines_;
    word line_size_;
    word grain_shift_;
};

struct thread_use {
    std::size_t thread;
    const line_uses::use* used;
    const sim::site* by;

    auto line() const noexcept { return std::pair(used->line, used->phase); }
};

class contention_finder {
  public:
    static std::vector<contention> among(std::vector<thread_use> uses, word line_size) {
        std::sort(uses.begin(), uses.end(), [](const thread_use& a, const thread_use& b) {
            return std::tuple(a.line(), a.thread, !a.used->writes, a.used->bytes, a.used->code) <
                   std::tuple(b.line(), b.thread, !b.used->writes, b.used->bytes, b.used->code);
        });
        contention_finder finder(uses, line_size);
        for (auto first = uses.begin(); first != uses.end();) {
            const auto last = std::find_if(
                first, uses.end(), [&](const thread_use& each) { return each.line() != first->line(); });
            if (first->thread != (last - 1)->thread) finder.examine({&*first, &*first + (last - first)});
            first = last;
        }
        return finder.results();
    }

  private:
    contention_finder(std::span<const thread_use> sorted, word line_size) noexcept
        : uses_(sorted), line_size_(line_size) {}

    // Fewer than this cost nothing that can be measured.
    static constexpr word least_transfers = 1000;

    // One thread's writes of a line, or its reads. An unrolled loop makes them with many instructions.
    struct side {
        std::span<const thread_use> uses;

        word accesses_within(word bytes) const noexcept {
            word sum = 0;
            for (const thread_use& each : uses)
                sum += (each.used->bytes & bytes) != 0 ? each.used->accesses : 0;
            return sum;
        }
        // How many of its accesses can each be paired with one of the other's to the same bytes.
        word accesses_shared_with(const side& other) const noexcept {
            word sum = 0;
            for (const thread_use& each : uses)
                sum += std::min(each.used->accesses, other.accesses_within(each.used->bytes));
            return sum;
        }
        const thread_use* busiest() const noexcept {
            return &*std::max_element(uses.begin(), uses.end(), [](const thread_use& a, const thread_use& b) {
                return a.used->accesses < b.used->accesses;
            });
        }
    };

    // Each write can take the line from another thread, but only if that has used it since the last.
    struct clash {
        word transfers = 0;
        const thread_use* writer = nullptr;
        const thread_use* other = nullptr;

        void raise_to(word number, const side& writes, const side& others) noexcept {
            if (number > transfers) *this = {number, writes.busiest(), others.busiest()};
        }
    };
    struct found_lines {
        contention sum{};
        word worst = 0;
    };

    static std::vector<side> sides_of(std::span<const thread_use> line) {
        std::vector<side> sides;
        for (std::size_t first = 0, end = 1; first != line.size(); ++end) {
            if (end != line.size() && line[end].thread == line[first].thread &&
                line[end].used->writes == line[first].used->writes)
                continue;
            sides.push_back({line.subspan(first, end - first)});
            first = end;
        }
        return sides;
    }

    void examine(std::span<const thread_use> line) {
        // For each pair of threads: their worst clash over the same bytes, and over any.
        std::map<std::pair<std::size_t, std::size_t>, std::pair<clash, clash>> pairs;
        const std::vector<side> sides = sides_of(line);
        for (const side& writes : sides) {
            for (const side& others : sides) {
                const thread_use &writer = writes.uses[0], &other = others.uses[0];
                if (!writer.used->writes || other.thread == writer.thread) continue;
                auto& [same, any] = pairs[std::minmax(writer.thread, other.thread)];
                same.raise_to(
                    std::min(writes.accesses_shared_with(others), others.accesses_shared_with(writes)),
                    writes, others);
                any.raise_to(std::min(writes.accesses_within(~word{0}), others.accesses_within(~word{0})),
                             writes, others);
            }
        }
        clash worst[2];
        for (const auto& [threads, both] : pairs) {
            // Padding would not help if the threads also share bytes, more than now and then.
            const bool is_false = both.second.transfers > 4 * both.first.transfers;
            const clash& found = is_false ? both.second : both.first;
            if (found.transfers > worst[is_false ? 1 : 0].transfers) worst[is_false ? 1 : 0] = found;
        }
        for (const bool is_false : {false, true}) {
            const clash& found = worst[is_false ? 1 : 0];
            if (found.transfers != 0 && !is_where_slices_meet(*found.writer, *found.other))
                add(line, found, is_false);
        }
    }

    // Two threads that each sweep a long slice of an array spend too little time at its ends to contend.
    bool is_where_slices_meet(const thread_use& a, const thread_use& b) const {
        const auto has_slice = [this](const thread_use& owner, const thread_use& other, word step) {
            constexpr word least_lines = 32;
            const word here = accesses_to(owner.used->line, owner);
            for (word i = 1; i <= least_lines; ++i) {
                const word line = owner.used->line + i * step;
                const word own = accesses_to(line, owner);
                if (4 * own < here || own <= accesses_to(line, other)) return false;
            }
            return true;
        };
        return (has_slice(a, b, -line_size_) && has_slice(b, a, line_size_)) ||
               (has_slice(a, b, line_size_) && has_slice(b, a, -line_size_));
    }

    // By the thread of `by`, in its phase.
    word accesses_to(word line, const thread_use& by) const {
        const auto key = [](const thread_use& each) { return std::pair(each.line(), each.thread); };
        const auto wanted = std::pair(std::pair(line, by.used->phase), by.thread);
        auto each = std::partition_point(uses_.begin(), uses_.end(),
                                         [&](const thread_use& other) { return key(other) < wanted; });
        word sum = 0;
        for (; each != uses_.end() && key(*each) == wanted; ++each) sum += each->used->accesses;
        return sum;
    }

    void add(std::span<const thread_use> line, const clash& worst, bool is_false) {
        const auto [low, high] = std::minmax(worst.writer->used->code, worst.other->used->code);
        found_lines& found = found_[{is_false, low, high}];
        found.sum.is_false = is_false;
        found.sum.transfers += worst.transfers;
        ++found.sum.lines;
        if (worst.transfers <= found.worst) return;
        found.worst = worst.transfers;
        found.sum.worst_line = line.front().used->line;
        found.sum.uses.clear();
        for (const thread_use& each : line) {
            // This leaves out the likes of a first store, and of a last load of the result.
            if (16 * each.used->accesses >=
                std::min(worst.writer->used->accesses, worst.other->used->accesses))
                found.sum.uses.push_back({each.thread, each.used->writes, each.used->bytes,
                                          each.used->accesses, copy_of(*each.by), each.used->origin});
        }
    }

    std::vector<contention> results() {
        std::multimap<word, contention*, std::greater<>> worst_first;
        for (auto& [instructions, found] : found_) {
            // Data that is handed over once, as from a producer to a consumer, is not contended for.
            const bool repeated = found.sum.is_false ? found.worst > 1 : found.worst >= least_transfers / 10;
            if (found.sum.transfers >= least_transfers && repeated)
                worst_first.emplace(found.sum.transfers, &found.sum);
        }
        std::vector<contention> all;
        all.reserve(worst_first.size());
        for (const auto& each : worst_first) all.push_back(std::move(*each.second));
        return all;
    }

    std::span<const thread_use> uses_;
    word line_size_;
    std::map<std::tuple<bool, word, word>, found_lines> found_;
};

}  // namespace missmeter::detail::on_model
