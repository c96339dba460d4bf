#pragma once

// Profiles, which outlast their program, what changed between two, and their page. explain.hpp includes this.
#include <missmeter/event.hpp>
#include <missmeter/reading.hpp>

#include <iosfwd>
#include <memory>
#include <vector>

namespace missmeter {

class explanation;

namespace detail {
struct profile_data;
}

// An explanation by names and source text, with no address in it. It can be saved, compared and drawn.
class profile {
  public:
    // Reads the source files that the explanation names.
    profile(const explanation& explained);

    // False if it could not be loaded.
    explicit operator bool() const noexcept { return error().empty(); }
    // One line that is safe to print: "old.profile:12: this is not a whole number"
    [[nodiscard]] const std::string& error() const noexcept;

    // For the library's own use.
    explicit profile(std::shared_ptr<const detail::profile_data> data) noexcept : data_(std::move(data)) {}

  private:
    friend detail::access;
    std::shared_ptr<const detail::profile_data> data_;
};

// Returns what went wrong, or nothing.
[[nodiscard]] std::string save_profile(const profile& saved, const std::string& path);
[[nodiscard]] profile load_profile(const std::string& path);

// The count of one line, function or piece of data, before and after.
struct change {
    std::string name{};  // as hotspot::name() is in `after`, or in `before` for what is gone
    std::uint64_t before = 0;
    std::uint64_t after = 0;
    std::string function{};  // these five are empty, or 0, where they are unknown or do not apply
    std::string file{};
    std::uint32_t line = 0;
    std::string text{};    // of the source line
    std::string helper{};  // the shared function in which this caller's count changed
    bool gone = false;     // `after` has no such line

    [[nodiscard]] std::int64_t growth() const noexcept { return static_cast<std::int64_t>(after - before); }
};

namespace detail {

struct comparison_data {
    profile before;
    profile after;
    std::string event{};
    std::string why{};
    change whole{};
    std::vector<change> lines{};
    std::vector<change> functions{};
    std::vector<change> data{};
};

}  // namespace detail

// What mm::compare found, for one event.
class comparison {
  public:
    // False if either side lacks a complete count, or they were not measured alike. The lists are then empty.
    explicit operator bool() const noexcept { return data_.why.empty(); }
    [[nodiscard]] const std::string& why() const noexcept { return data_.why; }

    // From what grew most to what shrank most. Each list adds up to whole(), or is empty.
    [[nodiscard]] const std::vector<change>& lines() const noexcept { return data_.lines; }
    [[nodiscard]] const std::vector<change>& functions() const noexcept { return data_.functions; }
    [[nodiscard]] const std::vector<change>& data() const noexcept { return data_.data; }
    // Throws not_counted if the comparison is false.
    [[nodiscard]] const change& whole() const {
        if (!*this) detail::refuse_value(*this);
        return data_.whole;
    }

    friend std::ostream& operator<<(std::ostream& out, const comparison& shown);

    // For the library's own use.
    explicit comparison(detail::comparison_data data) noexcept : data_(std::move(data)) {}

  private:
    friend detail::access;
    detail::comparison_data data_;
};

// Matches the lines of two builds by their function and their text. Unless it is given, the event is the one
// that `after` is ranked by.
[[nodiscard]] comparison compare(const profile& before, const profile& after);
[[nodiscard]] comparison compare(const profile& before, const profile& after, const event& counted);

// One file for a browser, which needs no network. The first also takes an explanation.
[[nodiscard]] inline std::string to_html(const profile& shown);
[[nodiscard]] inline std::string to_html(const comparison& shown);

namespace detail {
// The JSON that the page draws.
[[nodiscard]] std::string page_input(const profile& shown);
[[nodiscard]] std::string page_input(const comparison& shown);
}  // namespace detail

}  // namespace missmeter

#include <missmeter/detail/explain/page.hpp>
#if MISSMETER_DETAIL_HEADER_ONLY || defined(MISSMETER_DETAIL_INLINE_EXPLAIN)
#include <missmeter/detail/explain/comparison.hpp>
#endif
