#pragma once

#include <missmeter/event.hpp>
#include <missmeter/reading.hpp>
#include <missmeter/detail/events/machine.hpp>

// Events from text, and the CPU tables at compile time. See docs/events.md.
namespace missmeter {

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
[[nodiscard]] parsed_events parse_events(std::string_view text);

// How one CPU counts one event, given enough counters: as the sum of size() raw events.
class table_entry {
  public:
    constexpr explicit operator bool() const noexcept { return size_ != 0; }
    // The vendor's; "A + B" for a sum.
    [[nodiscard]] constexpr std::string_view name() const noexcept { return name_; }
    [[nodiscard]] constexpr bool narrowed() const noexcept { return narrowed_; }
    // Whether it is known to overcount, or not to count what its name says.
    [[nodiscard]] constexpr bool misleading() const noexcept { return misleading_; }
    // A caveat, as a phrase; or empty.
    [[nodiscard]] constexpr std::string_view note() const noexcept { return note_ != nullptr ? note_ : ""; }
    [[nodiscard]] constexpr std::size_t size() const noexcept { return size_; }
    [[nodiscard]] constexpr event operator[](std::size_t index) const noexcept {
        return raw(codes_[index].config, codes_[index].config1);
    }

  private:
    friend constexpr table_entry look_up(std::string_view cpu_id, const event& wanted) noexcept;

    std::string_view name_;
    detail::encoding codes_[detail::row_parts::capacity] = {};
    std::size_t size_ = 0;
    bool narrowed_ = false;
    bool misleading_ = false;
    const char* note_ = nullptr;
};

// The ids are those of docs/cpus.md. The entry is false if there is no such table, or no row for the event.
[[nodiscard]] constexpr table_entry look_up(std::string_view cpu_id, const event& wanted) noexcept {
    table_entry entry;
    const detail::event_data& asked = detail::data_of(wanted);
    const bool portable = asked.kind == detail::event_kind::portable;
    const auto take_first = [&](const detail::row& best, const detail::row_parts& parts) {
        if (entry) return;
        entry.name_ = best.defined.name;
        entry.narrowed_ = portable && detail::narrows(best, detail::meaning_of(wanted));
        entry.misleading_ = has(best.defined.includes, detail::traits::trap);
        entry.note_ = best.defined.note;
        for (const detail::row* part : parts) entry.codes_[entry.size_++] = part->code;
    };
    const detail::folded_name id(cpu_id);
    for (const detail::cpu_table* table : detail::tables::all) {
        if (!id.is(table->id)) continue;
        if (portable) detail::for_each_recipe(*table, detail::meaning_of(wanted), take_first);
        const detail::encoding code = as_programmed(table->matches.vendor, {asked.config, asked.config1});
        table->for_each_row([&](const detail::row& r) {
            const bool by_name =
                asked.kind == detail::event_kind::vendor && asked.vendor_name == r.defined.name;
            const bool by_code = asked.kind == detail::event_kind::raw && r.code == code;
            if (r.is_hardware_event() && (by_name || by_code)) take_first(r, {*table, r});
        });
    }
    return entry;
}

}  // namespace missmeter

#if MISSMETER_DETAIL_HEADER_ONLY || defined(MISSMETER_DETAIL_INLINE_EVENTS)
#include <missmeter/detail/perf/parse_events.hpp>
#endif
