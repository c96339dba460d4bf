#pragma once

#include <missmeter/api/reading.hpp>
#include <missmeter/detail/text/descriptions.hpp>

#include <algorithm>
#include <cstddef>
#include <string>

namespace missmeter {

MISSMETER_DETAIL_INLINE count reading::operator[](const event& wanted) const noexcept {
    std::size_t index = data_.index_of(wanted);
    if (index == size()) index = data_.index_of(event{synonym_of(detail::data_of(wanted))});
    if (index < size()) return data_.counts[index];
    return count{{.counted = wanted, .simulated = simulated(), .missing = *data_.unlisted}};
}

MISSMETER_DETAIL_INLINE bool reading::complete() const noexcept {
    return data_.lists_all_events() &&
           std::all_of(begin(), end(), [](const count& each) { return each.complete(); });
}

MISSMETER_DETAIL_INLINE reading reading::thread(std::size_t number) const noexcept {
    reading part;
    part.data_.unlisted = &detail::reasons::no_such_thread;
    if (number >= threads()) return part;
    const std::uint64_t* value = data_.split.values + number * (1 + size());
    part = *this;
    part.data_.split = {};
    part.data_.run.faults_known = false;
    part.data_.run.page_faults = part.data_.run.copied_by_kernel = 0;
    part.data_.from.covers = this_thread;
    part.data_.from.thread = static_cast<std::int32_t>(*value);
    for (count& each : part.data_.counts) {
        detail::count_data& counted = detail::data_of(each);
        ++value;
        if (!each.absent()) counted.value = counted.shares[0].value = *value;
        counted.has_floor = false;
    }
    return part;
}

MISSMETER_DETAIL_INLINE std::string reading::source() const { return describe(data_.from); }
MISSMETER_DETAIL_INLINE std::string reading::covers() const { return describe_threads(data_.from); }

}  // namespace missmeter
