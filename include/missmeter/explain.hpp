#pragma once

#include <missmeter/event.hpp>
#include <missmeter/missmeter.hpp>
#include <missmeter/options.hpp>
#include <missmeter/reading.hpp>
#include <missmeter/report.hpp>
#include <missmeter/detail/measure/bracket.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace missmeter {

// Memory that an explanation reports on by name. Buffers with one name are added up, and where two overlap
// the smaller has the bytes.
class named_buffer {
  public:
    named_buffer(std::string_view name, const volatile void* start, bytes size)
        : data_{std::string(name), reinterpret_cast<std::uintptr_t>(start), size} {}
    // An array, vector, string or span, where its elements are now.
    template <class Range>
    requires requires(const Range& range) { std::data(range) + std::size(range); }
    named_buffer(std::string_view name, const Range& items)
        : named_buffer(name, std::data(items), bytes{std::size(items) * sizeof *std::data(items)}) {}

  private:
    friend detail::access;
    struct {
        std::string name;
        std::uint64_t start;
        bytes size;
    } data_;
};

struct explain_options {
    // Hardware samples this event. The model counts it beside the headline events, and ranks by it.
    missmeter::event event = l1d_misses;
    std::optional<std::uint64_t> period{};  // hardware: events for each sample
    bytes ring = mib(4);                    // hardware: the most room for samples
    bool kernel = false;                    // these four are as in measure_options
    cache_model model{};
    missmeter::start start = missmeter::start::cold;
    detail::step set_up{};
    std::vector<named_buffer> buffers{};
    bool curve = false;    // the model: also find the misses at each cache size
    std::size_t top = 10;  // lines printed one by one; the other tables grow with it
    target covers{};       // the model: all_threads also finds false sharing
};

// The plain figures of an explanation.

// Why misses happened. The three add up to the count.
struct miss_kinds {
    std::uint64_t compulsory = 0;  // the first use of the line or page
    std::uint64_t capacity = 0;    // a fully associative cache of that size would have missed too
    std::uint64_t conflict = 0;    // it would have hit
    friend constexpr bool operator==(const miss_kinds&, const miss_kinds&) = default;
};

struct sampling_summary {
    std::uint64_t period = 0;
    std::uint64_t samples = 0;    // those that were kept: the lines' samples add up to this
    std::uint64_t lost = 0;       // taken, but with no room in the ring
    std::uint64_t throttles = 0;  // times that the kernel stopped the counter for sampling too fast
    bool precise = false;         // no sample can be off by skid
    // (samples + lost) * period. Absent if the counter did not run throughout, or its count belies this.
    ratio estimated_total{};
};

// The misses of a fully associative LRU cache of one size.
struct curve_point {
    bytes cache_size{};
    std::uint64_t misses = 0;
    double miss_ratio = 0;  // of all accesses
};

}  // namespace missmeter

namespace missmeter::detail {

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
    // The model: how many of the counts a next-line or stride prefetcher would have foreseen, or the program
    // itself prefetched.
    std::array<std::uint64_t, max_explained_events> streaming{};
    std::uint64_t bytes_fetched = 0;  // into L1
    std::uint64_t bytes_used = 0;
    std::uint64_t bytes_of_nodes = 0;  // of those fetched, by a standard map, set or list; set by the ranking

    blamed_figures& operator+=(const blamed_figures& more) noexcept {
        for (std::size_t i = 0; i < max_explained_events; ++i) {
            counts[i] += more.counts[i];
            streaming[i] += more.streaming[i];
            kinds[i].compulsory += more.kinds[i].compulsory;
            kinds[i].capacity += more.kinds[i].capacity;
            kinds[i].conflict += more.kinds[i].conflict;
        }
        bytes_fetched += more.bytes_fetched;
        bytes_used += more.bytes_used;
        bytes_of_nodes += more.bytes_of_nodes;
        return *this;
    }
};

struct code_place {
    std::string module{};      // empty in the kernel, and in code that no file holds
    std::uint64_t offset = 0;  // the address that the module's file uses
    std::string function{};
    std::string file{};  // empty exactly when line is 0
    std::uint32_t line = 0;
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

}  // namespace missmeter::detail

namespace missmeter {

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
    count operator[](const event& wanted) const noexcept;

    // On the model, for the misses of a cache or of the last TLB.
    [[nodiscard]] std::optional<miss_kinds> kinds(const event& wanted) const noexcept;

    // The same: how many of them are cheap, because a prefetcher would foresee them or the program
    // prefetched.
    [[nodiscard]] std::optional<std::uint64_t> streaming(const event& wanted) const noexcept;

    // On the model: of the bytes that its misses fetched into L1, the share used before they left again.
    ratio line_use() const noexcept;

    // What to try, or nothing if the kinds are unknown or the misses too few to matter.
    [[nodiscard]] std::string hint(const event& wanted = l1d_misses) const;

    // On hardware.
    [[nodiscard]] std::optional<std::uint64_t> samples() const noexcept;

  private:
    friend detail::access;

    detail::hotspot_data data_;
};

}  // namespace missmeter

namespace missmeter::detail {

// What either engine learns of a region, before any address has a name.
struct region_profile {
    struct site {
        std::uint64_t code = 0;  // an address within the instruction, or one of the values below
        std::size_t buffer = 0;  // as buffer_map numbers them
        blamed_figures figures{};
        // An address within each call that was in progress inside the region, the innermost first.
        std::vector<std::uint64_t> callers{};
        bool in_runtime = false;  // the code is libc's, the C++ runtime's or a PLT stub, so blame a caller
    };
    // What one instruction of one thread did to a cache line that another thread used too.
    struct line_use {
        std::size_t thread = 0;  // as reading::thread numbers them
        bool writes = false;
        std::uint64_t bytes = 0;  // a bit for each byte, or for each 64th of a longer line
        std::uint64_t accesses = 0;
        site by{};  // without figures
    };
    // The cache lines that threads contended for by the same instructions, and the worst of them.
    struct contention {
        bool is_false = false;  // the threads used different bytes
        std::uint64_t lines = 0;
        std::uint64_t transfers = 0;   // how often the lines could move between the threads' caches, at most
        std::uint64_t worst_line = 0;  // its address
        std::vector<line_use> uses{};  // of that line
    };
    static constexpr std::uint64_t in_kernel = 0;
    static constexpr std::uint64_t unattributed = 1;

    reading totals;
    std::vector<site> sites;
    std::vector<contention> sharing;  // the model, with all_threads: most transfers first
    bool sharing_known = false;
    std::optional<sampling_summary> sampling;
    std::uint64_t unsampled = 0;  // events that the estimate falls short by, beyond its rounding
    std::optional<bytes> working_set;
    std::uint64_t pages = 0;
    std::vector<curve_point> curve;
    cause no_curve;
    std::vector<cause> caveats;
};

// Of region_profile::line_use::bytes.
[[nodiscard]] constexpr std::uint64_t bytes_for_each_bit(const cache_model& model) noexcept {
    return model.line_size.value > 64 ? model.line_size.value / 64 : 1;
}

class located_sites;

// A contention, with names for its addresses.
struct shared_lines {
    // What one source line of one thread did to the worst cache line.
    struct use {
        std::size_t thread = 0;
        bool writes = false;
        std::uint64_t bytes = 0;  // as in region_profile::line_use
        std::uint64_t accesses = 0;
        std::string name{};
        code_place place{};
    };
    bool is_false = false;
    std::uint64_t lines = 0;
    std::uint64_t transfers = 0;
    std::uint64_t worst_line = 0;
    std::string buffer{};     // the named one that holds the first byte used, if any
    std::int64_t offset = 0;  // of the cache line, which may begin before the buffer
    std::vector<use> uses{};
};

struct explanation_data {
    region_profile profile;                       // without its sites and its sharing
    std::shared_ptr<const located_sites> stacks;  // null if nothing was counted
    std::vector<shared_lines> sharing;
    event ranked_by = l1d_misses;
    std::size_t top = 0;
    bool curve_wanted = false;
    hotspot whole{{.totals = std::make_shared<reading>()}};
    std::vector<hotspot> lines;
    std::vector<hotspot> functions;
    std::vector<hotspot> buffers;
};

}  // namespace missmeter::detail

namespace missmeter {

// Where a region's misses happened, and why. A plain value.
class explanation {
  public:
    // Exact counts, on hardware too. What is missing from them says why.
    [[nodiscard]] const reading& totals() const noexcept { return data_.profile.totals; }

    // Worst first. Each list adds up to whole(); buffers() is empty unless some were named.
    [[nodiscard]] const std::vector<hotspot>& lines() const noexcept { return data_.lines; }
    [[nodiscard]] const std::vector<hotspot>& functions() const noexcept { return data_.functions; }
    [[nodiscard]] const std::vector<hotspot>& buffers() const noexcept { return data_.buffers; }
    [[nodiscard]] const hotspot& whole() const noexcept { return data_.whole; }

    // On hardware, if the event could be sampled.
    [[nodiscard]] const std::optional<sampling_summary>& sampling() const noexcept {
        return data_.profile.sampling;
    }
    // On the model: the size of all the lines that the region touched. Absent if some work went unseen.
    [[nodiscard]] std::optional<bytes> working_set() const noexcept {
        return totals()[l1d_misses] ? data_.profile.working_set : std::nullopt;
    }
    // On the model, with .curve = true: by rising size. Empty if some work went unseen.
    [[nodiscard]] const std::vector<curve_point>& curve() const noexcept { return data_.profile.curve; }
    // On the model, with all_threads: the cache lines in which one thread wrote bytes beside those that
    // another used. Absent if some work went unseen.
    [[nodiscard]] std::optional<std::uint64_t> falsely_shared_lines() const noexcept {
        if (!data_.profile.sharing_known) return std::nullopt;
        std::uint64_t sum = 0;
        for (const detail::shared_lines& each : data_.sharing) sum += each.is_false ? each.lines : 0;
        return sum;
    }

  private:
    friend detail::access;

    detail::explanation_data data_;
};

// For to_svg.
struct named_curve {
    std::string_view name;
    const explanation& explained;
};

namespace detail {
inline namespace MISSMETER_DETAIL_BUILD {
explanation explain_region(const explain_options& options, region_ref region);
}
}  // namespace detail

inline namespace MISSMETER_DETAIL_BUILD {

// Runs region() exactly once on the calling thread, and finds the lines behind its misses: all of them on the
// model, and a sample of them on hardware.
template <class Region>
[[nodiscard]] MISSMETER_DETAIL_EDGE explanation explain(const explain_options& options, Region&& region) {
    [[maybe_unused]] const detail::untraced bookkeeping;

    return detail::explain_region(options, detail::region_ref::to(region));
}

template <class Region>
[[nodiscard]] MISSMETER_DETAIL_EDGE explanation explain(Region&& region) {
    [[maybe_unused]] const detail::untraced bookkeeping;

    return detail::explain_region({}, detail::region_ref::to(region));
}

}  // namespace MISSMETER_DETAIL_BUILD
inline namespace MISSMETER_DETAIL_STREAMS {
std::ostream& operator<<(std::ostream& out, const explanation& explained);
}  // namespace MISSMETER_DETAIL_STREAMS

// Every line and call, as a file for KCachegrind or callgrind_annotate.
[[nodiscard]] std::string to_callgrind(const explanation& explained);

// A line for each call stack, with its count of the ranked event or its samples, for a flame graph.
[[nodiscard]] std::string to_folded(const explanation& explained);

// Every figure, with the caveats of the totals.
[[nodiscard]] std::string to_json(const explanation& explained);

// Miss-ratio curves as one self-contained picture. Where there is no curve, the picture says why.
[[nodiscard]] std::string to_svg(const std::vector<named_curve>& curves);
[[nodiscard]] std::string to_svg(const explanation& explained);

}  // namespace missmeter

// Where a region's misses happened, and why.

#if MISSMETER_DETAIL_HEADER_ONLY
#include <missmeter/detail/explain/explain.hpp>
#include <missmeter/detail/explain/formats.hpp>
#include <missmeter/detail/explain/text.hpp>
#endif
