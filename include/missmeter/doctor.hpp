#pragma once

#include <missmeter/event.hpp>
#include <missmeter/missmeter.hpp>
#include <missmeter/options.hpp>

#include <iosfwd>
#include <memory>

// What this machine can count, and whether the counts are right. See docs/doctor.md.
namespace missmeter {

// How the events that were asked about fare on this machine.
enum class health : std::uint8_t {
    good,         // all count together, and passed the self-test if it was asked for
    limited,      // some do not count, or the self-test could not judge them
    unavailable,  // none counts
    faulty,       // an event failed the self-test: it gives numbers, and they are wrong
};

namespace detail::doctor {
struct findings;
struct table_findings;
}  // namespace detail::doctor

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
    [[nodiscard]] missmeter::health health() const noexcept;
    explicit operator bool() const noexcept { return health() == missmeter::health::good; }
    // The first event that keeps the health from being good, with the cause and the fix; or else empty.
    [[nodiscard]] std::string why() const;

    // Moving copies, so that the source stays whole.
    checkup(const checkup&) = default;
    checkup& operator=(const checkup&) = default;

    // For the library's own use.
    explicit checkup(detail::doctor::findings data);

  private:
    friend detail::access;
    std::shared_ptr<const detail::doctor::findings> data_;
};

// One CPU's table, or the error in its id.
class [[nodiscard]] table_listing {
  public:
    // The ids are those of docs/cpus.md. Nothing is opened, so any table can be listed on any machine.
    explicit table_listing(std::string_view cpu_id);
    table_listing(const table_listing&) = default;
    table_listing& operator=(const table_listing&) = default;

    explicit operator bool() const noexcept { return error_.empty(); }
    // One line that is safe to print.
    [[nodiscard]] const std::string& error() const noexcept { return error_; }

  private:
    friend detail::access;
    std::shared_ptr<const detail::doctor::table_findings> data_;
    std::string error_;
};

[[nodiscard]] std::string to_json(const checkup& found);
[[nodiscard]] std::string to_json(const table_listing& table);

inline namespace MISSMETER_DETAIL_STREAMS {
std::ostream& operator<<(std::ostream& out, const checkup& found);
std::ostream& operator<<(std::ostream& out, const table_listing& table);
}  // namespace MISSMETER_DETAIL_STREAMS

inline namespace MISSMETER_DETAIL_BUILD {
// Examines the calling thread's counters. Like mm::measure, it pauses the thread's other groups if it must.
checkup doctor(const doctor_options& options = {});
}  // namespace MISSMETER_DETAIL_BUILD

}  // namespace missmeter

#if MISSMETER_DETAIL_HEADER_ONLY || defined(MISSMETER_DETAIL_INLINE_DOCTOR)
#include <missmeter/detail/doctor/formats.hpp>
#endif
