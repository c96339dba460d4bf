#pragma once

// Divides what was counted for basic blocks among their instructions. mm::explain and a failed check both use
// this, so that they name the same lines.
#include <missmeter/detail/model/sites.hpp>
#include <missmeter/detail/trace/kernel_interface.hpp>

#include <vector>

namespace missmeter::detail::on_model {
MISSMETER_DETAIL_BEGIN_COLD

// Only the first, if the code has gone or has changed since it ran.
inline std::vector<sim::word> addresses_in(const sim::site& block, std::size_t count) {
    constexpr sim::word most_bytes_decoded = 32;  // for one instruction, even an invalid one
    const sim::word start = block.stack[0], end = start + block.buffer() % (1U << 16U);
    const bool readable = count > 1 && os::is_readable(start) && os::is_readable(end + most_bytes_decoded);
    std::vector<sim::word> addresses;
    sim::word next = start;
    while (readable && next < end)
        addresses.push_back(std::exchange(next, sim::trace::isa::decode_at(next).next()));
    return next == end && addresses.size() == count ? addresses : std::vector{start};
}

// Calls add(const sim::site& block, sim::word address, const site_figures&) for each instruction of all
// threads. The blocks share `total`, by default their sum, in proportion to their busy cycles, and the whole
// parts add up to it. The chosen_column gets instructions or branches, if one of those is chosen.
template <class Add>
void divide_blocks(const sim::miss_log& log, std::optional<sim::word> total, sim::stage chosen,
                   const Add& add) {
    using sim::word;
    const auto busy_cycles_of = [](const sim::site* block) {
        return block->figures.events[cycles_column].count();
    };
    // A negative sum has wrapped.
    const auto weight_of = [](word busy) { return static_cast<std::int64_t>(busy) > 0 ? busy : 0; };
    word sum = 0, weights = 0, taken = 0, given = 0;
    for (const sim::miss_log* thread = &log; thread != nullptr; thread = thread->next_thread) {
        for (const sim::site* const block : thread->blocks.all()) {
            sum += busy_cycles_of(block);
            weights += weight_of(busy_cycles_of(block));
        }
    }
    sum = total.value_or(sum);
    for (const sim::miss_log* thread = &log; thread != nullptr; thread = thread->next_thread) {
        for (const sim::site* const block : thread->blocks.all()) {
            taken += weight_of(busy_cycles_of(block));
            const double share = static_cast<double>(taken) / static_cast<double>(std::max<word>(weights, 1));
            const word due = taken == weights ? sum : static_cast<word>(share * static_cast<double>(sum));
            const word busy = due - std::exchange(given, due);
            const word length = block->buffer() >> 16U & 0xffU, branch_count = block->buffer() >> 24U;
            const word each_run = chosen == sim::executed   ? length
                                  : chosen == sim::branched ? branch_count
                                                            : 0;
            const word counted = each_run * block->figures.events[chosen_column].count();
            // The lines of a large program's cold code would take longer to find than all the others.
            const std::vector<word> addresses =
                addresses_in(*block, counted != 0 || busy > sum / 10'000 ? length : 1);

            // A block's instructions share its figures evenly, but its branch is the last of them.
            for (word i = 0, among = addresses.size(); i != among; ++i) {
                const auto part_of = [=](word whole) { return whole * (i + 1) / among - whole * i / among; };
                const word if_last = i + 1 == among ? counted : 0;
                site_figures figures;
                figures.events[cycles_column] = miss_figures::without_kinds(part_of(busy));
                figures.events[chosen_column] =
                    miss_figures::without_kinds(chosen == sim::branched ? if_last : part_of(counted));
                if (!figures.empty()) add(*block, addresses[i], figures);
            }
        }
    }
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::on_model
