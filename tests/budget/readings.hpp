#pragma once

#include <missmeter/reading.hpp>
#include <missmeter/detail/base/readings.hpp>

#include <cstdint>

// Readings with chosen numbers, such as no engine would give on demand.
namespace readings {

namespace mm = missmeter;

inline constexpr mm::detail::source on_skylake{.engine = mm::detail::engine_kind::hardware,
                                               .cpus = {"Skylake"}};
inline constexpr mm::detail::source on_model{.engine = mm::detail::engine_kind::simulated};
inline constexpr mm::detail::reason no_pmu{"no_pmu", "this machine has no PMU", "Get one."};

// Has l1d_misses, which the functions below change, and llc_misses.
inline mm::reading of(std::uint64_t l1d, const mm::detail::source& from = on_skylake,
                      std::uint64_t llc = 10) {
    mm::reading result;
    mm::detail::make_blank(result, {mm::l1d_misses, mm::llc_misses}, mm::detail::privilege::user, from);
    auto& counts = mm::detail::data_of(result).counts;
    mm::detail::data_of(counts[0]).set_complete(l1d);
    mm::detail::data_of(counts[1]).set_complete(llc);
    return result;
}

inline mm::detail::count_data& l1d_of(mm::reading& result) {
    return mm::detail::data_of(mm::detail::data_of(result).counts[0]);
}

inline mm::reading marked(std::uint64_t l1d, mm::caveat flag) {
    mm::reading result = of(l1d);
    l1d_of(result).caveats |= flag;
    return result;
}
inline mm::reading narrowed(std::uint64_t l1d) { return marked(l1d, mm::caveat::narrowed); }
inline mm::reading cheaper(std::uint64_t l1d) { return marked(l1d, mm::caveat::cheaper_event); }
inline mm::reading shared(std::uint64_t l1d) {
    static constexpr mm::detail::reason why{"shared_work", "it shared its work with another thread",
                                            "Do not."};
    mm::reading result = of(l1d);
    l1d_of(result).set_shared_work(&why);
    return result;
}
inline mm::reading unproven_zero() { return marked(0, mm::caveat::unproven_zero); }

inline mm::reading partial(std::uint64_t l1d) {
    mm::reading result = of(0);
    l1d_of(result).set_partial(l1d, mm::detail::reasons::no_free_counter);
    return result;
}

inline mm::reading absent() {
    mm::reading result = of(0);
    mm::detail::make_absent(result, no_pmu);
    return result;
}

inline mm::reading repeated(std::uint64_t min, std::uint64_t median, std::uint64_t max) {
    mm::reading result = of(median);
    l1d_of(result).runs = mm::detail::data_of(result).run.runs = 9;
    l1d_of(result).min = min;
    l1d_of(result).max = max;
    return result;
}

}  // namespace readings
