#pragma once

#include <missmeter/values/count.hpp>
#include <missmeter/values/event_list.hpp>
#include <missmeter/values/source.hpp>

#include <cstddef>
#include <cstdint>
#include <string>

namespace missmeter {
namespace detail {

// How mm::measure ran the region. A group's own readings have runs == 0.
struct procedure {
    std::uint32_t runs = 0;  // of each pass
    std::uint32_t passes = 0;
    missmeter::start start = missmeter::start::cold;
    bool nothing_warmed = false;  // a warm start on the model with no set-up step: the first run was cold
    bool faults_known = false;
    std::uint64_t page_faults = 0;  // in the run that had most: a hint of first touch
};

struct reading_data {
    source from;
    privilege group_mode = privilege::user;
    const reason* unlisted = &reasons::never_measured;  // why any other event is absent
    procedure run;
    bounded_vector<count, max_events> counts;

    // counts.size() if the event is not here. In a user-mode group, e and e.user() are the same event.
    [[nodiscard]] std::size_t index_of(const event& wanted) const noexcept {
        const auto resolved = [this](const event& e) { return with_mode(e, mode_within(e, group_mode)); };
        std::size_t index = 0;
        while (index < counts.size() && resolved(counts[index].event()) != resolved(wanted)) ++index;
        return index;
    }
};

}  // namespace detail

// The counts of one region, with where they came from. A plain value: it outlives its group.
class reading {
  public:
    reading() noexcept {}  // NOLINT(modernize-use-equals-default): that would zero the unused counts

    // Absent for an event that was not in the group.
    count operator[](const event& wanted) const noexcept {
        const std::size_t index = data_.index_of(wanted);
        if (index < size()) return data_.counts[index];
        return count{{.counted = wanted, .simulated = simulated(), .missing = *data_.unlisted}};
    }

    [[nodiscard]] bool simulated() const noexcept {
        return data_.from.engine == detail::engine_kind::simulated;
    }
    // Whether there are counts, and all of them are complete.
    [[nodiscard]] bool complete() const noexcept {
        bool all =
            !data_.counts.empty() && !detail::cause(*data_.unlisted).is(detail::reasons::too_many_events);
        for (const count& each : data_.counts) all = all && each.complete();
        return all;
    }
    // The engine, and the CPU or the model's geometry.
    [[nodiscard]] std::string source() const { return describe(data_.from); }
    // Whose work was counted.
    [[nodiscard]] std::string covers() const { return describe_threads(data_.from); }

    // The counts, in the order that their events were asked for.
    [[nodiscard]] const count* begin() const noexcept { return data_.counts.begin(); }
    [[nodiscard]] const count* end() const noexcept { return data_.counts.end(); }
    [[nodiscard]] std::size_t size() const noexcept { return data_.counts.size(); }

  private:
    friend detail::access;

    detail::reading_data data_;
};

namespace detail {

// What an engine starts from: a count for each event, labelled with its source, and complete at 0.
// The engine must then make absent whatever it cannot count.
[[nodiscard]] inline reading blank_reading(const event_list& events, privilege group_mode,
                                           const source& from) noexcept {
    reading result;
    reading_data& data = data_of(result);
    data.from = from;
    data.group_mode = group_mode;
    data.unlisted = events.overflowed() ? &reasons::too_many_events : &reasons::not_in_group;
    for (const event& e : events) {
        count_data blank{.counted = e,
                         .mode = mode_within(e, group_mode),
                         .simulated = from.engine == engine_kind::simulated,
                         .source = key_of(from)};
        blank.set_complete(0);
        data.counts.push_back(count{blank});
    }
    return result;
}

// Voids every count that is not absent already for a cause of its own.
inline void make_absent(reading& result, const cause& why) noexcept {
    for (count& each : data_of(result).counts) {
        if (!each.absent()) data_of(each).set_absent(why);
    }
}

// The cause and fix of the first gap in a reading; empty if it is complete.
[[nodiscard]] inline std::string why_incomplete(const reading& result) {
    for (const count& each : result) {
        if (!each.complete()) return each.why();
    }
    return result.complete() ? std::string() : cause(*data_of(result).unlisted).text();
}

// A reading with no counts, in which every event is absent for one reason.
[[nodiscard]] inline reading empty_reading(const reason& why) noexcept {
    reading result;
    data_of(result).unlisted = &why;
    return result;
}

}  // namespace detail
}  // namespace missmeter
