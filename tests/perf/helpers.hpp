#pragma once

#include <core/helpers.hpp>
#include <fakepmu/fakepmu.hpp>

#include <cstdlib>

namespace perf_test {

// A fake PMU that the library takes for the named CPU.
class cpu {
  public:
    explicit cpu(const fakepmu::options& options = {}, const char* id = "zen4") : machine_(options) {
        setenv("MISSMETER_CPU", id, 1);
    }
    cpu(const cpu&) = delete;
    cpu& operator=(const cpu&) = delete;
    ~cpu() { unsetenv("MISSMETER_CPU"); }

  private:
    fakepmu::machine machine_;
};

// `count` raw events that no table knows.
inline mm::event_list raw_events(std::uint64_t count, std::uint64_t first = 0x7701) {
    mm::event_list events;
    for (std::uint64_t i = 0; i < count; ++i) events.push_back(mm::raw(first + i));
    return events;
}

inline std::uint64_t expected(const mm::event& raw, std::uint64_t ns) {
    return ns * fakepmu::weight(PERF_TYPE_RAW, mm::detail::data_of(raw).config);
}

// Whether every raw event of a reading counted exactly `ns` of running.
inline bool exact(const mm::reading& r, std::uint64_t ns) {
    bool all = r.size() != 0;
    for (const mm::count& each : r) all = all && each == expected(each.event(), ns);
    return all;
}

inline mm::reading run_for(const mm::group& counters, std::uint64_t ns) {
    return counters.measure([ns] { fakepmu::advance(ns); });
}

}  // namespace perf_test
