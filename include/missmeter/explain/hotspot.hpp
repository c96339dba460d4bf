#pragma once

#include <missmeter/values/reading.hpp>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

namespace missmeter {

// Why misses happened. The three add up to the count.
struct miss_kinds {
    std::uint64_t compulsory = 0;  // the first use of the line or page
    std::uint64_t capacity = 0;    // a fully associative cache of that size would have missed too
    std::uint64_t conflict = 0;    // it would have hit
    friend constexpr bool operator==(const miss_kinds&, const miss_kinds&) = default;
};

namespace detail {

namespace reasons {
inline constexpr reason only_sampled{"only_sampled", "hardware gives samples of a line, and no count",
                                     "Use samples(), or link missmeter::simulated for exact counts."};
inline constexpr reason needs_model{"needs_model", "only the cache model knows this",
                                    "Link missmeter::simulated."};
}  // namespace reasons

// The headline events, and the one that the user chose.
inline constexpr std::size_t max_explained_events = 5;

// What is blamed on one place. The arrays run beside the counts of the explanation's totals.
struct blamed_figures {
    std::array<std::uint64_t, max_explained_events> counts{};  // on hardware, samples
    std::array<miss_kinds, max_explained_events> kinds{};
    std::uint64_t bytes_fetched = 0;  // into L1
    std::uint64_t bytes_used = 0;

    blamed_figures& operator+=(const blamed_figures& more) noexcept {
        for (std::size_t i = 0; i < max_explained_events; ++i) {
            counts[i] += more.counts[i];
            kinds[i].compulsory += more.kinds[i].compulsory;
            kinds[i].capacity += more.kinds[i].capacity;
            kinds[i].conflict += more.kinds[i].conflict;
        }
        bytes_fetched += more.bytes_fetched;
        bytes_used += more.bytes_used;
        return *this;
    }
};

struct code_place {
    std::string module{};      // empty in the kernel, and in code that no file holds
    std::uint64_t offset = 0;  // the address that the module's file uses
    std::string function{};
    std::string file{};  // empty exactly when line is 0
    std::uint32_t line = 0;
    bool in_library = false;  // the line is a system header's, and was not inlined into the user's code
};

struct hotspot_data {
    std::string name{};
    code_place place{};
    blamed_figures figures{};
    std::shared_ptr<const reading> totals{};
};

[[nodiscard]] inline bool counts_pages(const event& e) noexcept {
    const event plain = with_mode(e, privilege::as_group);
    return plain == dtlb_misses || plain == dtlb_load_misses || plain == dtlb_store_misses;
}

[[nodiscard]] inline const char* hint_for(const miss_kinds& kinds, bool of_pages,
                                          bool lines_wasted) noexcept {
    const std::uint64_t most = std::max({kinds.compulsory, kinds.capacity, kinds.conflict});
    if (most == 0) return "";
    if (most == kinds.conflict) return "change the stride: pad the rows, or move the arrays apart";
    if (most == kinds.capacity) {
        if (of_pages) return "shrink the working set: touch fewer pages, or use huge ones";
        return lines_wasted ? "shrink the working set: go in memory order, or pack the data"
                            : "shrink the working set: work in blocks that fit";
    }
    return lines_wasted && !of_pages ? "first use, of part of each line: pack the data"
                                     : "first use: only less data would miss less";
}

}  // namespace detail

// The part of a region's events that belongs to one source line, function or buffer.
class hotspot {
  public:
    explicit hotspot(detail::hotspot_data data) noexcept : data_(std::move(data)) {}

    // "grid.cpp:42", "libz.so.1+0x3f10", a function's name, or a buffer's.
    [[nodiscard]] const std::string& name() const noexcept { return data_.name; }
    // Empty, or 0, where they are unknown or do not apply.
    [[nodiscard]] const std::string& file() const noexcept { return data_.place.file; }
    [[nodiscard]] std::uint32_t line() const noexcept { return data_.place.line; }
    [[nodiscard]] const std::string& function() const noexcept { return data_.place.function; }

    // On the model. Partial if the total is.
    count operator[](const event& wanted) const noexcept {
        count result = (*data_.totals)[wanted];
        if (result.absent()) return result;
        detail::count_data& part = detail::data_of(result);
        part.value = part.shares[0].value = data_.figures.counts[index_of(wanted)];
        part.has_floor = false;
        if (!part.simulated) part.set_absent(detail::reasons::only_sampled);
        return result;
    }
    // On the model, for the misses of a cache or of the last TLB.
    [[nodiscard]] std::optional<miss_kinds> kinds(const event& wanted) const noexcept {
        const count misses = (*this)[wanted];
        if (misses.absent()) return std::nullopt;
        const miss_kinds& split = data_.figures.kinds[index_of(wanted)];
        if (split.compulsory + split.capacity + split.conflict != detail::data_of(misses).value)
            return std::nullopt;
        return split;
    }
    // On the model: of the bytes that its misses fetched into L1, the share used before they left again.
    ratio line_use() const noexcept {
        count used = (*this)[l1d_misses];
        detail::data_of(used).value = data_.figures.bytes_used;
        if (!data_.totals->simulated()) detail::data_of(used).set_absent(detail::reasons::needs_model);
        return used.per(data_.figures.bytes_fetched);
    }
    // What to try, going by the commonest kind of miss. Empty if the kinds are unknown.
    [[nodiscard]] std::string hint(const event& wanted = l1d_misses) const {
        const bool wasted = 2 * data_.figures.bytes_used < data_.figures.bytes_fetched;
        return detail::hint_for(kinds(wanted).value_or(miss_kinds{}), detail::counts_pages(wanted), wasted);
    }

    // On hardware.
    [[nodiscard]] std::optional<std::uint64_t> samples() const noexcept {
        const reading& totals = *data_.totals;
        if (totals.simulated() || totals.size() == 0 || totals.begin()->absent()) return std::nullopt;
        return data_.figures.counts[0];
    }

  private:
    friend detail::access;

    [[nodiscard]] std::size_t index_of(const event& wanted) const noexcept {
        return detail::data_of(*data_.totals).index_of(wanted);
    }

    detail::hotspot_data data_;
};

}  // namespace missmeter
