#pragma once

#define MISSMETER_DETAIL_DECLARATIONS_ONLY
#include <missmeter/region.hpp>
#undef MISSMETER_DETAIL_DECLARATIONS_ONLY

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
    own_string text() const {
        own_string out;
        for (const metric* each : {&calls_, &items_, &uncounted_calls_, &skipped_calls_, &counted_events_,
                                   &counted_seconds_, &counted_calls_, &counted_items_}) {
            if (each->samples.empty()) continue;
            append(out, {"# HELP ", each->name, " ", each->help, "\n# TYPE ", each->name, " counter\n",
                         each->samples});
        }
        return out;
    }

  private:
    struct metric {
        const char* name;
        const char* help;
        own_string samples{};

        void add(std::string_view labels, const text_part& value) {
            append(samples, {name, "{", labels, "} ", value.text(), "\n"});
        }
    };

    static own_string label(const char* name, std::string_view printable_value) {
        return joined({name, "=\"", replaced(replaced(printable_value, "\\", "\\\\"), "\"", "\\\""), "\""});
    }

    void add(const region_tree& level, std::string_view parent_path) {
        for (const region& each : level) {
            // No two names may get the same spelling, or Prometheus would take two regions for one.
            const own_string name = replaced(replaced(each.inclusive.name(), "\\", "\\\\"), "/", "\\/");
            const own_string path = joined({parent_path, escaped(name)});
            own_string labels = label("region", path);
            if (each.self.simulated()) labels += ",engine=\"simulated\"";
            if (each.thread != 0) append(labels, {",thread=\"", each.thread, "\""});
            if (!each.thread_name.empty())
                add_item(labels, ",", label("thread_name", escaped(each.thread_name)));
            // Counts from different CPUs or cache models are not summed, even under one name.
            if (!regions_.insert(labels).second)
                add_item(labels, ",", label("source", escaped(each.self.source())));
            add(tally_summary(data_of(each.inclusive)), labels);
            add(each.children, joined({path, "/"}));
        }
    }

    void add(const tally_summary& sums, const own_string& labels) {
        calls_.add(labels, sums.calls);
        items_.add(labels, sums.items);
        uncounted_calls_.add(labels, sums.uncounted_calls);
        skipped_calls_.add(labels, sums.skipped_calls);
        for (const count& total : sums.pick(&event_sums::total, false)) {
            if (!total || total.caveats().has(caveat::unproven_zero)) continue;
            own_string of_event =
                joined({labels, ",", label("event", escaped(name_with_mode(total.event())))});
            if (!total.caveats().empty())
                add_item(of_event, ",", label("caveats", labels_of(caveats_of(total))));
            const tally_summary::row row = sums.row_of(total.event());
            counted_calls_.add(of_event, row.calls);
            counted_items_.add(of_event, row.items);
            // As a double, a time would print with an exponent, or lose digits.
            constexpr nanoseconds second = 1'000 * millisecond;
            if (const std::uint64_t value = total.value(); is_time(data_of(data_of(total).counted))) {
                counted_seconds_.add(
                    of_event, joined({value / second, ".", decimal(second + value % second).substr(1)}));
            } else {
                counted_events_.add(of_event, value);
            }
        }
    }

    std::set<own_string> regions_;  // their labels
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
