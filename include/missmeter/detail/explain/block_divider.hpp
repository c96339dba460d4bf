#pragma once

// Divides what was counted for basic blocks among their instructions. mm::explain and a failed check both use
// this, so that they name the same lines.
#include <missmeter/detail/model/sites.hpp>

#include <missmeter/detail/base/os/proc.hpp>
#include <missmeter/detail/trace/kernel_interface.hpp>

#include <vector>

namespace missmeter::detail::on_model {

// Have it expect the blocks of all threads, and then divide each thread's.
class block_divider {
  public:
    // The blocks share `busy_total` in proportion to their own busy cycles, and the whole parts add up to it.
    // Their chosen_column counts only if `chosen` is sim::executed or sim::branched.
    block_divider(std::uint64_t busy_total, sim::stage chosen) noexcept
        : total_(busy_total), chosen_(chosen) {}

    void expect(sim::site_table& blocks) noexcept {
        for (const sim::site& each : blocks.all()) expected_ += busy_cycles_of(each);
    }

    // Calls add(const sim::site& block, sim::word address, const site_figures&) for each instruction.
    template <class Add>
    void divide(sim::site_table& blocks, const Add& add) {
        const bool has_chosen = chosen_ == sim::executed || chosen_ == sim::branched;
        for (const sim::site& block : blocks.all()) {
            const std::uint64_t busy = take(busy_cycles_of(block));
            const std::uint64_t chosen = has_chosen ? block.figures.events[chosen_column].count() : 0;
            // The lines of a large program's cold code would take longer to find than all the others.
            const bool matters = chosen != 0 || busy > total_ / 10'000;
            const std::vector<sim::word> addresses =
                matters ? addresses_in(block) : std::vector{block.stack[0]};
            for (std::size_t i = 0; i != addresses.size(); ++i) {
                const site_figures figures = part_for(i, addresses.size(), busy, chosen);
                if (!figures.empty()) add(block, addresses[i], figures);
            }
        }
    }

  private:
    // A negative sum has wrapped.
    static std::uint64_t busy_cycles_of(const sim::site& block) noexcept {
        const std::uint64_t sum = block.figures.events[cycles_column].count();
        return static_cast<std::int64_t>(sum) > 0 ? sum : 0;
    }

    std::uint64_t take(std::uint64_t weight) noexcept {
        taken_ += weight;
        const double share =
            static_cast<double>(taken_) / static_cast<double>(std::max<std::uint64_t>(expected_, 1));
        const std::uint64_t due =
            taken_ == expected_ ? total_ : static_cast<std::uint64_t>(share * static_cast<double>(total_));
        return due - std::exchange(given_, due);
    }

    // Only the first, if the code has gone or has changed since it ran.
    static std::vector<sim::word> addresses_in(const sim::site& block) {
        constexpr sim::word most_bytes_decoded = 32;  // for one instruction, even an invalid one
        const sim::word start = block.stack[0], end = start + block.buffer() % (1U << 16U);
        if (!os::is_readable(start) || !os::is_readable(end + most_bytes_decoded)) return {start};
        std::vector<sim::word> addresses(block.buffer() >> 16U);
        sim::word next = start;
        for (sim::word& each : addresses) {
            if (next >= end) return {start};
            each = std::exchange(next, sim::trace::isa::decode_at(next).next());
        }
        return next == end ? addresses : std::vector{start};
    }

    // A block's instructions share its figures evenly, but its branch is the last of them.
    site_figures part_for(std::size_t index, std::size_t among, std::uint64_t busy,
                          std::uint64_t chosen) const noexcept {
        const auto part_of = [&](std::uint64_t whole) {
            return whole * (index + 1) / among - whole * index / among;
        };
        const std::uint64_t if_last = index + 1 == among ? chosen : 0;
        site_figures figures;
        figures.events[cycles_column] = miss_figures::without_kinds(part_of(busy));
        figures.events[chosen_column] =
            miss_figures::without_kinds(chosen_ == sim::branched ? if_last : part_of(chosen));
        return figures;
    }

    std::uint64_t total_;
    sim::stage chosen_;
    std::uint64_t expected_ = 0;
    std::uint64_t taken_ = 0;
    std::uint64_t given_ = 0;
};

}  // namespace missmeter::detail::on_model
