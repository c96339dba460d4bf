#pragma once

#define MISSMETER_DETAIL_DECLARATIONS_ONLY
#include <missmeter/region.hpp>
#undef MISSMETER_DETAIL_DECLARATIONS_ONLY

#include <missmeter/detail/base/text.hpp>
#include <missmeter/detail/measure/tally.hpp>
#include <missmeter/detail/report/result.hpp>

#include <set>

// A region_tree in Prometheus's text format, version 0.0.4.
namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

// An event's counter sums the calls that counted it, and those calls and their items have counters of their
// own. So a call that is not counted neither ends the series nor bends the quotient of two rates.
class prometheus_writer {
  public:
    explicit prometheus_writer(const region_tree& tree) { add(tree, {}); }

    // The format wants all samples of a metric together.
    std::string text() const {
        std::string out;
        for (const metric* each : {&calls_, &items_, &uncounted_calls_, &skipped_calls_, &counted_events_,
                                   &counted_seconds_, &counted_calls_, &counted_items_}) {
            if (each->samples.empty()) continue;
            out += joined({"# HELP ", each->name, " ", each->help, "\n# TYPE ", each->name, " counter\n"});
            out += each->samples;
        }
        return out;
    }

  private:
    struct metric {
        const char* name;
        const char* help;
        std::string samples{};

        void add(std::string_view labels, std::string_view value) {
            samples.append(name).append("{").append(labels).append("} ").append(value) += '\n';
        }
        void add(std::string_view labels, std::uint64_t value) { add(labels, std::to_string(value)); }
    };

    // No two names may get the same spelling, or Prometheus would take two regions for one.
    static std::string spelling_of(std::string_view name) {
        std::string spelling;
        for_each_character(name, [&spelling](const character& each) {
            if (each.bytes == "/" || each.bytes == "\\") spelling += '\\';
            spelling += escaped_code(each, escaping::one_line).text();
        });
        return spelling;
    }

    static void add_label(std::string& labels, const char* name, std::string_view printable_value) {
        labels.append(labels.empty() ? "" : ",").append(name).append("=\"");
        for (const char each : printable_value)
            labels.append(each == '"' || each == '\\' ? 1 : 0, '\\') += each;
        labels += '"';
    }

    // "1.000000250": a double would print with an exponent, or lose digits.
    static std::string in_seconds(nanoseconds time) {
        constexpr nanoseconds second = 1'000'000'000;
        return joined({std::to_string(time / second), ".", std::to_string(second + time % second).substr(1)});
    }

    void add(const region_tree& level, const std::string& parent_path) {
        for (const region& each : level) {
            const std::string path = parent_path + spelling_of(each.inclusive.name());
            std::string labels;
            add_label(labels, "region", path);
            if (each.self.simulated()) add_label(labels, "engine", "simulated");
            if (each.thread != 0) add_label(labels, "thread", std::to_string(each.thread));
            if (!each.thread_name.empty()) add_label(labels, "thread_name", escaped(each.thread_name));
            // Counts from different CPUs or cache models are not summed, even under one name.
            if (!regions_.insert(labels).second) add_label(labels, "source", escaped(each.self.source()));
            add(tally_summary(data_of(each.inclusive)), labels);
            add(each.children, path + '/');
        }
    }

    void add(const tally_summary& sums, const std::string& labels) {
        calls_.add(labels, sums.calls);
        items_.add(labels, sums.items);
        uncounted_calls_.add(labels, sums.uncounted_calls);
        skipped_calls_.add(labels, sums.skipped_calls);
        for (const count& total : sums.pick(&event_sums::total, false)) {
            if (!total || total.caveats().has(caveat::unproven_zero)) continue;
            std::string of_event = labels;
            add_label(of_event, "event", escaped(to_string(total.event())));
            if (!total.caveats().empty()) add_label(of_event, "caveats", labels_of(caveats_of(total)));
            const tally_summary::row row = sums.row_of(total.event());
            counted_calls_.add(of_event, row.calls);
            counted_items_.add(of_event, row.items);
            if (is_time(data_of(data_of(total).counted))) {
                counted_seconds_.add(of_event, in_seconds(total.value()));
            } else {
                counted_events_.add(of_event, total.value());
            }
        }
    }

    std::set<std::string> regions_;  // their labels
    metric calls_{"missmeter_region_calls_total", "Calls of the region that have ended, counted or not."};
    metric items_{"missmeter_region_items_total", "Items of those calls."};
    metric uncounted_calls_{"missmeter_region_uncounted_calls_total", "Calls that could not be counted."};
    metric skipped_calls_{"missmeter_region_skipped_calls_total", "Calls that sample_every passed over."};
    metric counted_events_{"missmeter_region_counted_events_total",
                           "Events in the calls that counted them, with those of inner regions."};
    metric counted_seconds_{"missmeter_region_counted_seconds_total",
                            "The same for events that are times, such as wall_time."};
    metric counted_calls_{"missmeter_region_counted_calls_total", "Calls that counted the event."};
    metric counted_items_{"missmeter_region_counted_items_total",
                          "Items of the calls that counted the event."};
};

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
