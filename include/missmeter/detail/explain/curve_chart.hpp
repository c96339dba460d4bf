#pragma once

// mm::to_svg: miss-ratio curves as one picture.
#include <missmeter/explain.hpp>
#include <missmeter/detail/explain/text.hpp>

#include <bit>
#include <cmath>
#include <vector>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

inline own_string xml_text(std::string_view text) {
    own_string out;
    for_each_character(escaped(text), [&out](const character& each) {
        if (each.code == 0xfffe || each.code == 0xffff) {
            out += escaped_code(each.code, false).text();  // XML has no way to hold these two
        } else {
            out += each.code == '<'   ? "&lt;"
                   : each.code == '>' ? "&gt;"
                   : each.code == '&' ? "&amp;"
                                      : each.bytes;
        }
    });
    return out;
}

// Misses against cache size, which is on a log scale. As shares, curves of unequal accesses would not
// compare.
class curve_chart {
  public:
    explicit curve_chart(std::span<const named_curve> curves) : curves_(curves) {
        double highest = 5;
        const auto include = [&](bytes size, std::uint64_t misses) {
            least_ = std::min(least_, std::bit_floor(size.value));
            most_ = std::max(most_, std::bit_ceil(size.value));
            highest = std::max(highest, static_cast<double>(misses));
        };
        for (const named_curve& each : curves) {
            if (each.explained.curve().empty()) continue;
            for (const curve_point& point : each.explained.curve()) include(point.cache_size, point.misses);
            for (const marked_level& level : levels_of(each.explained)) include(level.size, level.misses);
        }
        const double decade = std::pow(10, std::floor(std::log10(highest / 5)));
        for (const double multiple : {10, 5, 2, 1}) {
            if (5 * multiple * decade >= highest) step_ = multiple * decade;
        }
        steps_ = static_cast<int>(std::ceil(highest / step_));
    }

    own_string svg() {
        const own_string height = number(bottom + 66 + 20 * static_cast<double>(curves_.size()));
        out_ = R"(<svg xmlns="http://www.w3.org/2000/svg" role="img" width="760" height=")" + height +
               R"(" viewBox="0 0 760 )" + height +
               R"(" font-family="sans-serif" font-size="13" fill="#333">)" +
               "\n<title>Miss-ratio curve</title>\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n";
        text(left, 26, "Misses by cache size", R"(font-size="16" font-weight="bold")");
        text(left, 45, "Simulated. Lines: a fully associative LRU cache. Dots: the model's own caches.",
             R"(fill="#666")");
        if (least_ < most_) draw_axes();
        for (std::size_t i = 0; i < curves_.size(); ++i) draw_curve(i);
        return out_ + "</svg>\n";
    }

  private:
    static constexpr double left = 104, right = 724, top = 78, bottom = 330;

    static own_string number(double value) { return formatted_number(value, std::chars_format::fixed, 1); }
    double x_of(std::uint64_t size) const {
        const auto octaves = [this](std::uint64_t to) {
            return std::log2(static_cast<double>(to) / static_cast<double>(least_));
        };
        return left + (right - left) * octaves(size) / std::max(octaves(most_), 1.0);
    }
    double y_of(double misses) const { return bottom - (bottom - top) * misses / (step_ * steps_); }

    void text(double x, double y, std::string_view words, std::string_view look) {
        out_ += joined(
            {"<text x=\"", number(x), "\" y=\"", number(y), "\" ", look, ">", xml_text(words), "</text>\n"});
    }
    void path(const own_string& points, std::string_view look) {
        out_ += joined({R"(<polyline fill="none" points=")", points, "\" ", look, "/>\n"});
    }
    static own_string at(double x, double y) { return number(x) + ',' + number(y) + ' '; }

    void draw_axes() {
        for (int i = 0; i <= steps_; ++i) {
            const double y = y_of(i * step_);
            path(at(left, y) + at(right, y), i == 0 ? R"(stroke="#333")" : R"(stroke="#e4e4e4")");
            text(left - 8, y + 4, grouped(static_cast<std::uint64_t>(i * step_)), R"(text-anchor="end")");
        }
        const int octaves_a_label = 1 + std::countr_zero(most_ / least_) / 10;
        for (std::uint64_t size = least_; size <= most_; size *= 2) {
            path(at(x_of(size), bottom) + at(x_of(size), bottom + 5), R"(stroke="#333")");
            if (std::countr_zero(size / least_) % octaves_a_label == 0)
                text(x_of(size), bottom + 21, size_text({size}), R"(text-anchor="middle")");
        }
        text((left + right) / 2, bottom + 42, "cache size", R"(text-anchor="middle" fill="#666")");
        const auto drawn = std::find_if(curves_.begin(), curves_.end(), [](const named_curve& each) {
            return !each.explained.curve().empty();
        });
        for (const marked_level& level : levels_of(drawn->explained)) {
            const double x = x_of(level.size.value);
            path(at(x, top - 6) + at(x, bottom), R"(stroke="#999" stroke-dasharray="3 4")");
            text(x, top - 11, level.name, R"(text-anchor="middle" fill="#666")");
        }
    }

    void draw_curve(std::size_t index) {
        const char* const colours[] = {"#c2410c", "#0369a1", "#15803d", "#7e22ce", "#333"};
        const char* const dashes[] = {"none", "9 3", "2 3"};
        const own_string look = own_string(R"(stroke-width="2.5" stroke-linejoin="round" stroke=")") +
                                colours[index % 5] + R"(" stroke-dasharray=")" + dashes[index % 3] + '"';
        const auto& [name, explained] = curves_[index];
        const double y = bottom + 66 + 20 * static_cast<double>(index);
        own_string label = own_string(name).append(name.empty() ? "" : ": ");
        if (explained.curve().empty())
            return text(left, y, label + "no curve: " + why_none(explained), R"(fill="#b91c1c")");

        own_string points;
        for (const curve_point& point : explained.curve())
            points += at(x_of(point.cache_size.value), y_of(static_cast<double>(point.misses)));
        // From its last point on, only first uses miss.
        path(points + at(right, y_of(static_cast<double>(explained.curve().back().misses))), look);
        // Each curve's dots are smaller than those before, so that none hides another.
        const double radius =
            3.5 + 2.5 * static_cast<double>(curves_.size() - 1 - index) / static_cast<double>(curves_.size());
        for (const marked_level& level : levels_of(explained)) {
            out_ += R"(<circle cx=")" + number(x_of(level.size.value)) + R"(" cy=")" +
                    number(y_of(static_cast<double>(level.misses))) + R"(" r=")" + number(radius) +
                    R"(" fill=")" + colours[index % 5] + R"("><title>)" + level.name + ": " +
                    grouped(level.misses) + " misses</title></circle>\n";
        }
        path(at(left, y - 4) + at(left + 32, y - 4), look);
        label += "working set " + size_text(*explained.working_set());
        for (const note& each : caveats_of(explained.totals()[l1d_misses]))
            label.append(", ").append(each.label);
        text(left + 42, y, label, R"(text-anchor="start")");
    }

    static own_string why_none(const explanation& explained) {
        const explanation_data& data = data_of(explained);
        if (!data.curve_wanted) return "give mm::explain .curve = true";
        if (data.profile.no_curve) return data.profile.no_curve.what();
        const count total = explained.totals()[data.ranked_by];
        return total.absent() ? data_of(total).missing.what() : "the region accessed no memory";
    }

    std::span<const named_curve> curves_;
    std::uint64_t least_ = ~std::uint64_t{0};
    std::uint64_t most_ = 0;
    double step_ = 20;  // misses between grid lines
    int steps_ = 5;
    own_string out_;
};

}  // namespace missmeter::detail

namespace missmeter {

MISSMETER_DETAIL_INLINE std::string to_svg(const std::vector<named_curve>& curves) {
    return detail::curve_chart(curves).svg();
}
MISSMETER_DETAIL_INLINE std::string to_svg(const explanation& explained) { return to_svg({{"", explained}}); }

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter
