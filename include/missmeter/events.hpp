#pragma once

#include <missmeter/events/identity.hpp>
#include <missmeter/events/parser.hpp>
#include <missmeter/perf/survey_format.hpp>
#include <missmeter/values/event_list.hpp>
#include <missmeter/values/event_name.hpp>

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

// Events from text, and the CPU tables at compile time. See docs/events.md.
namespace missmeter {

// Longer text is refused unread.
inline constexpr std::size_t max_event_text = detail::longest_event_text;

// Either events or an error, never both.
class parsed_events {
  public:
    explicit operator bool() const noexcept { return error_.empty(); }
    [[nodiscard]] const event_list& events() const noexcept { return events_; }
    // One line that is safe to print: unknown event "llc_mises"; did you mean llc_misses?
    [[nodiscard]] const std::string& error() const noexcept { return error_; }

  private:
    friend parsed_events parse_events(std::string_view text);
    parsed_events(const event_list& events, std::string error) : events_(events), error_(std::move(error)) {}

    event_list events_;
    std::string error_;
};

// "llc_misses, MEM_LOAD_RETIRED.L3_MISS, cache-misses:k, r412e, cpu/event=0x2e,umask=0x41/"
[[nodiscard]] inline parsed_events parse_events(std::string_view text) {
    detail::event_parser parser(detail::survey_format);
    const event_list events = parser.parse(text);
    return {events, parser.error()};
}

// How one CPU counts one portable event, given enough counters: as the sum of size() raw events.
class table_entry {
  public:
    constexpr explicit operator bool() const noexcept { return size_ != 0; }
    // The vendor's; "A + B" for a sum.
    [[nodiscard]] constexpr std::string_view name() const noexcept { return name_; }
    [[nodiscard]] constexpr bool narrowed() const noexcept { return narrowed_; }
    [[nodiscard]] constexpr std::size_t size() const noexcept { return size_; }
    [[nodiscard]] constexpr event operator[](std::size_t index) const noexcept {
        return raw(codes_[index].config, codes_[index].config1);
    }

  private:
    friend constexpr table_entry look_up(std::string_view cpu_id, const event& portable) noexcept;

    std::string_view name_;
    detail::encoding codes_[detail::row_parts::capacity] = {};
    std::size_t size_ = 0;
    bool narrowed_ = false;
};

// The ids are those of docs/cpus.md. The entry is false if there is no such table, or no row for the event.
[[nodiscard]] constexpr table_entry look_up(std::string_view cpu_id, const event& portable) noexcept {
    table_entry entry;
    if (detail::data_of(portable).kind != detail::event_kind::portable) return entry;
    const detail::meaning what = detail::meaning_of(portable);
    const auto take_first = [&](const detail::row& best, const detail::row_parts& parts) {
        if (entry) return;
        entry.name_ = best.defined.name;
        entry.narrowed_ = detail::narrows(best, what);
        for (const detail::row* part : parts) entry.codes_[entry.size_++] = part->code;
    };
    const detail::folded_name id(cpu_id);
    for (const detail::cpu_table* table : detail::tables::all) {
        if (id.is(table->id)) detail::for_each_recipe(*table, what, take_first);
    }
    return entry;
}

}  // namespace missmeter
