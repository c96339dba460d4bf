#pragma once

// mm::to_svg: miss-ratio curves as one picture.
#include <missmeter/detail/explain/text.hpp>

#include <cmath>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

inline own_string xml_text(std::string_view text) {
    // XML has no way to hold the last two.
    const char* const spellings[][2] = {{"&", "&amp;"},
                                        {"<", "&lt;"},
                                        {">", "&gt;"},
                                        {"\xef\xbf\xbe", "\\ufffe"},
                                        {"\xef\xbf\xbf", "\\uffff"}};
    own_string out = escaped(text);
    for (const auto& [letter, spelling] : spellings) out = replaced(out, letter, spelling);
    return out;
}

// Misses against cache size, which is on a log scale. As shares, curves of unequal accesses would not
// compare.
class curve_chart {
  public:
    own_string svg;

    explicit curve_chart(std::span<const named_curve> curves) {
        const explanation* first_drawn = nullptr;
        for (const auto& [name, explained] : curves) {
            if (explained.curve().empty()) continue;
            if (first_drawn == nullptr) first_drawn = &explained;
            for (const curve_point& point : explained.curve()) include(point.cache_size, point.misses);
            for (const marked_level& level : levels_of(explained)) include(level.size, level.misses);
        }
        const own_string height = number(key_y(curves.size()));
        append(svg,
               {R"(<svg xmlns="http://www.w3.org/2000/svg" role="img" width="760" height=")", height,
                R"(" viewBox="0 0 760 )", height, R"(" font-family="sans-serif" font-size="13" fill="#333">)",
                "\n<title>Miss-ratio curve</title>\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n"});
        text(left, 26, "Misses by cache size", R"(font-size="16" font-weight="bold")");
        text(left, 45, "Simulated. Lines: a fully associative LRU cache. Dots: the model's own caches.",
             R"(fill="#666")");
        if (first_drawn != nullptr) draw_axes(*first_drawn);
        for (std::size_t i = 0; i < curves.size(); ++i) draw(curves[i], i, curves.size());
        svg += "</svg>\n";
    }

  private:
    static constexpr double left = 104, right = 724, top = 78, bottom = 330;

    void include(bytes size, std::uint64_t misses) {
        least_ = std::min(least_, std::bit_floor(size.value));
        most_ = std::max(most_, std::bit_ceil(size.value));
        highest_ = std::max(highest_, misses);
    }

    double x_of(std::uint64_t size) const {
        const double octaves = std::log2(static_cast<double>(size) / static_cast<double>(least_));
        return left + (right - left) * octaves / std::max(std::countr_zero(most_ / least_), 1);
    }
    double y_of(std::uint64_t misses) const {
        return bottom - (bottom - top) * static_cast<double>(misses) / static_cast<double>(highest_);
    }
    static double key_y(std::size_t index) { return bottom + 66 + 20 * static_cast<double>(index); }
    static own_string number(double value) { return with_decimals(value, 1); }
    static own_string at(double x, double y) { return joined({number(x), ",", number(y), " "}); }

    void text(double x, double y, std::string_view words, std::string_view look) {
        append(svg, {"<text x=\"", number(x), "\" y=\"", number(y), "\" ", look, ">", xml_text(words),
                     "</text>\n"});
    }
    void path(std::initializer_list<text_part> points, std::string_view look) {
        append(svg, {R"(<polyline fill="none" points=")", joined(points), "\" ", look, "/>\n"});
    }

    void draw_axes(const explanation& marked) {
        // The grid has at most five steps, each of 1, 2 or 5 times a power of ten.
        std::uint64_t step = 1;
        while (5 * step < highest_) step = decimal(step).starts_with('2') ? step / 2 * 5 : 2 * step;
        highest_ = (highest_ + step - 1) / step * step;
        for (std::uint64_t misses = 0; misses <= highest_; misses += step) {
            const double y = y_of(misses);
            path({at(left, y), at(right, y)}, misses == 0 ? R"(stroke="#333")" : R"(stroke="#e4e4e4")");
            text(left - 8, y + 4, grouped(misses), R"(text-anchor="end")");
        }
        const int octaves_a_label = 1 + std::countr_zero(most_ / least_) / 10;
        for (std::uint64_t size = least_; size <= most_; size *= 2) {
            path({at(x_of(size), bottom), at(x_of(size), bottom + 5)}, R"(stroke="#333")");
            if (std::countr_zero(size / least_) % octaves_a_label == 0)
                text(x_of(size), bottom + 21, size_text({size}), R"(text-anchor="middle")");
        }
        text((left + right) / 2, bottom + 42, "cache size", R"(text-anchor="middle" fill="#666")");
        for (const marked_level& level : levels_of(marked)) {
            const double x = x_of(level.size.value);
            path({at(x, top - 6), at(x, bottom)}, R"(stroke="#999" stroke-dasharray="3 4")");
            text(x, top - 11, level.name, R"(text-anchor="middle" fill="#666")");
        }
    }

    void draw(const named_curve& curve, std::size_t index, std::size_t curves) {
        const char* const colours[] = {"#c2410c", "#0369a1", "#15803d", "#7e22ce", "#333"};
        const char* const dashes[] = {"none", "9 3", "2 3"};
        const own_string look =
            joined({R"(stroke-width="2.5" stroke-linejoin="round" stroke=")", colours[index % 5],
                    R"(" stroke-dasharray=")", dashes[index % 3], "\""});
        const auto& [name, explained] = curve;
        const double y = key_y(index);
        if (explained.curve().empty())
            return text(left, y, separated(": ", {name, "no curve", why_none(data_of(explained))}),
                        R"(fill="#b91c1c")");

        own_string points;
        for (const curve_point& point : explained.curve())
            points += at(x_of(point.cache_size.value), y_of(point.misses));
        // From its last point on, only first uses miss.
        path({points, at(right, y_of(explained.curve().back().misses))}, look);
        // Each curve's dots are smaller than those before, so that none hides another.
        const double radius =
            3.5 + 2.5 * static_cast<double>(curves - 1 - index) / static_cast<double>(curves);
        for (const auto& [level, size, misses] : levels_of(explained)) {
            append(svg, {R"(<circle cx=")", number(x_of(size.value)), R"(" cy=")", number(y_of(misses)),
                         R"(" r=")", number(radius), R"(" fill=")", colours[index % 5], R"("><title>)", level,
                         ": ", grouped(misses), " misses</title></circle>\n"});
        }
        path({at(left, y - 4), at(left + 32, y - 4)}, look);
        own_string label = joined({"working set ", size_text(*explained.working_set())});
        for (const note& each : caveats_of(explained.totals()[l1d_misses])) add_item(label, ", ", each.label);
        text(left + 42, y, separated(": ", {name, label}), R"(text-anchor="start")");
    }

    static own_string why_none(const explanation_data& data) {
        if (!data.curve_wanted) return "give mm::explain .curve = true";
        if (data.profile.no_curve) return data.profile.no_curve.what();
        const count total = data.profile.totals[data.ranked_by];
        return total.absent() ? data_of(total).missing.what() : "the region accessed no memory";
    }

    std::uint64_t least_ = ~std::uint64_t{0}, most_ = 0;  // sizes
    std::uint64_t highest_ = 5;                           // misses
};

}  // namespace missmeter::detail

namespace missmeter {

MISSMETER_DETAIL_INLINE std::string to_svg(const std::vector<named_curve>& curves) {
    return detail::curve_chart(curves).svg;
}
MISSMETER_DETAIL_INLINE std::string to_svg(const explanation& explained) { return to_svg({{"", explained}}); }

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter
