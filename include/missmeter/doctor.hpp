#pragma once

#include <missmeter/doctor/examination.hpp>
#include <missmeter/doctor/json.hpp>
#include <missmeter/doctor/text.hpp>
#include <missmeter/events/typed_text.hpp>
#include <missmeter/report/stream.hpp>

#include <ostream>
#include <string>
#include <string_view>
#include <utility>

// What this machine can count, and whether the counts are right. See docs/doctor.md.
namespace missmeter {

struct doctor_options {
    // With none, every portable event is listed, and the headline events decide the health.
    event_list events{};
    // Holds the events to known answers. That takes a few seconds, and up to 1 GiB of memory.
    bool self_test = false;
    cache_model model{};  // only missmeter::simulated uses it
};

// The doctor's findings: a plain value, to print or to turn into JSON.
class [[nodiscard]] checkup {
  public:
    explicit checkup(detail::doctor::findings data) noexcept : data_(std::move(data)) {}

    [[nodiscard]] missmeter::health health() const noexcept { return data_.health; }
    explicit operator bool() const noexcept { return health() == missmeter::health::good; }
    // The first event that keeps the health from being good, with the cause and the fix; or else empty.
    [[nodiscard]] std::string why() const { return detail::doctor::why_not_good(data_); }

  private:
    friend detail::access;
    detail::doctor::findings data_;
};

// One CPU's table, or the error in its id.
class [[nodiscard]] table_listing {
  public:
    // The ids are those of docs/cpus.md. Nothing is opened, so any table can be listed on any machine.
    explicit table_listing(std::string_view cpu_id) {
        if (const detail::cpu_table* const table = detail::table_with_id(cpu_id)) {
            data_ = detail::doctor::examine_table(*table);
            return;
        }
        const detail::cpu_table& nearest = detail::table_nearest_to(cpu_id);
        error_ = "unknown CPU " + detail::shown_safely(cpu_id) + "; did you mean " + nearest.id + " (" +
                 nearest.name + ")?";
    }

    explicit operator bool() const noexcept { return error_.empty(); }
    // One line that is safe to print.
    [[nodiscard]] const std::string& error() const noexcept { return error_; }

  private:
    friend detail::access;
    detail::doctor::table_findings data_;
    std::string error_;
};

[[nodiscard]] inline std::string to_json(const checkup& found) {
    return detail::doctor::json_of(detail::data_of(found));
}
[[nodiscard]] inline std::string to_json(const table_listing& table) {
    return detail::doctor::json_of(detail::data_of(table), table.error());
}

inline namespace MISSMETER_DETAIL_STREAMS {

inline std::ostream& operator<<(std::ostream& out, const checkup& found) {
    return detail::write_text(out, detail::doctor::text_of(detail::data_of(found), detail::colour_of(out)));
}
inline std::ostream& operator<<(std::ostream& out, const table_listing& table) {
    if (!table) return detail::write_text(out, table.error() + '\n');
    return detail::write_text(out, detail::doctor::text_of(detail::data_of(table), detail::colour_of(out)));
}

}  // namespace MISSMETER_DETAIL_STREAMS

inline namespace MISSMETER_DETAIL_BUILD {

// Examines the calling thread's counters. Like mm::measure, it pauses the thread's other groups if it must.
inline checkup doctor(const doctor_options& options = {}) {
    return checkup(detail::doctor::examine(options.events, options.self_test, options.model));
}

}  // namespace MISSMETER_DETAIL_BUILD
}  // namespace missmeter
