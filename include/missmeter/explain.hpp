#pragma once

// mm::explain: where a region's misses happened, and why.
#include <missmeter/compare.hpp>
#include <missmeter/event.hpp>
#include <missmeter/missmeter.hpp>
#include <missmeter/options.hpp>
#include <missmeter/reading.hpp>
#include <missmeter/report.hpp>
#include <missmeter/detail/measure/bracket.hpp>
#include <missmeter/detail/model/site_figures.hpp>

#include <iosfwd>
#include <iterator>
#include <memory>
#include <vector>

namespace missmeter {

// Memory that an explanation reports on by name. Buffers with one name are added up, and where two overlap
// the smaller has the bytes.
class named_buffer {
  public:
    named_buffer(std::string_view name, const volatile void* start, bytes size)
        : data_{std::string(name), reinterpret_cast<std::uintptr_t>(start), size, {}} {}
    // An array, vector, string or span, where its elements are now.
    template <class Range>
    requires requires(const Range& range) { std::data(range) + std::size(range); }
    named_buffer(std::string_view name, const Range& items)
        : named_buffer(name, std::data(items), bytes{std::size(items) * sizeof *std::data(items)}) {
        if constexpr (std::is_class_v<std::remove_reference_t<decltype(*std::data(items))>>)
            data_.element_size = {sizeof *std::data(items)};
    }

  private:
    friend detail::access;
    struct {
        std::string name;
        std::uint64_t start;
        bytes size;
        bytes element_size;  // 0 unless the elements are known to have fields
    } data_;
};

struct explain_options {
    // Hardware samples this event, by default l1d_misses. The model counts it beside the headline events and
    // the cycles, and ranks by it, by default by memory_stall_cycles.
    std::optional<missmeter::event> event{};
    std::optional<std::uint64_t> period{};  // hardware: events for each sample
    bytes ring = mib(4);                    // hardware: the most room for samples
    bool kernel = false;                    // these four are as in measure_options
    cache_model model{};
    missmeter::start start = missmeter::start::cold;
    detail::step set_up{};
    std::vector<named_buffer> buffers{};
    bool curve = false;     // the model: also find the misses at each cache size
    std::size_t top = 10;   // lines printed one by one; the other tables grow with it
    target covers{};        // or all_threads, with which the model also finds false sharing
    bool find_data = true;  // the model: false leaves only the named buffers, and the set-up step untraced
};

// Why misses happened. The three add up to the count.
struct miss_kinds {
    std::uint64_t compulsory = 0;  // the first use of the line or page
    std::uint64_t capacity = 0;    // a fully associative cache of that size would have missed too
    std::uint64_t conflict = 0;    // it would have hit
    friend constexpr bool operator==(const miss_kinds&, const miss_kinds&) = default;
};

// The way of using memory that is behind most of a place's stall cycles.
enum class access_pattern : std::uint8_t {
    chase,             // an address waits for the miss before it
    gather,            // random accesses whose misses already overlap
    scattered,         // random accesses whose addresses do not wait, but whose misses overlap little
    bursts,            // a few lines in order at each random place, which is too few for a prefetcher
    stream,            // a prefetcher follows it, so it waits for bandwidth
    conflict,          // a power-of-two stride crowds its lines into a few sets
    late_prefetch,     // the data of a prefetch instruction is used before it has come
    useless_prefetch,  // most of that data is never used
};
// "chase", "overlapped gather", "short random bursts"
[[nodiscard]] std::string to_string(access_pattern pattern);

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

enum class data_kind : std::uint8_t {
    allocated,  // by one line of the region or its set-up step
    global,
    stack,
    mapped_file,
    buffer,  // one that the options name
    other,   // such as heap memory that is older than the set-up step
};

// Bytes of each element that the same lines use. With no reads and no writes, they were never touched.
struct data_field {
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
    std::uint64_t reads = 0;
    std::uint64_t writes = 0;
    std::vector<std::string> lines{};  // as hotspot::name gives them, the busiest first
    bool is_estimate = false;          // the reads and writes were shared out evenly among an array's fields
};

// The few cache lines of an array that take most of its accesses.
struct hot_part {
    bytes size{};
    bytes span{};      // from the first of them to the last
    double share = 0;  // of the accesses
};

// What is known of a row of explanation::data, beside its figures.
struct data_details {
    data_kind kind = data_kind::other;
    std::string type{};                // of the elements, if the call stack shows it
    std::optional<bytes> size{};       // the most that was in use at once
    std::uint64_t blocks = 0;          // that were allocated
    bytes element_size{};              // 0 if there is no one size
    std::vector<data_field> fields{};  // they make up one element
    std::optional<hot_part> hot{};
};

namespace detail {

// The fields are empty, or 0, where they are unknown.
struct code_place {
    std::string module{};
    std::string function{};
    std::string file{};
    std::uint32_t line = 0;
};

struct hotspot_data {
    std::string name{};
    code_place place{};
    site_figures figures{};
    std::shared_ptr<const reading> totals{};
    std::string address_from{};  // the line behind most of its chase_stalls
    std::string main_data{};     // the row of explanation::data that has most of its misses, if one has
    std::shared_ptr<const data_details> details{};
};

}  // namespace detail

// The part of a region's events that belongs to one source line, function or piece of data.
class hotspot {
  public:
    explicit hotspot(detail::hotspot_data data) noexcept : data_(std::move(data)) {}

    // "grid.cpp:42", "libz.so.1+0x3f10", or the name of a function or of some data.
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

    // On the model: its share of the region's cycles, stalled or not.
    ratio cycle_share() const noexcept;

    // On the model: how many misses were in flight with each of its own, that one included.
    ratio overlap() const noexcept;

    // On the model. Absent if it never stalled, unless it is a useless prefetch.
    [[nodiscard]] std::optional<access_pattern> pattern() const noexcept;

    // The line whose load its addresses waited for, in a chase. Otherwise empty.
    [[nodiscard]] std::string address_from() const;

    // What to try: about its page walks for an event of a TLB, and otherwise about its pattern. Empty if the
    // region could not gain 5% by that.
    [[nodiscard]] std::string hint(const event& wanted = memory_stall_cycles) const;

    // The region's cycles over those that would be left without the cost that the hint is about. It is no
    // strict bound, as a change may save more than that.
    [[nodiscard]] std::optional<double> gain(const event& wanted = memory_stall_cycles) const noexcept;

    // Null unless it is a row of explanation::data.
    [[nodiscard]] const data_details* details() const noexcept { return data_.details.get(); }

    // On hardware.
    [[nodiscard]] std::optional<std::uint64_t> samples() const noexcept;

  private:
    friend detail::access;

    detail::hotspot_data data_;
};

namespace detail {

struct found_data;

// What either engine learns of a region.
struct region_profile {
    struct site {
        // An address within the instruction, then one within each call that was in progress inside the
        // region.
        std::vector<std::uint64_t> stack{};
        std::size_t buffer = 0;  // its data: as buffer_map numbers it, and beyond those as found_data does
        site_figures figures{};
        bool in_runtime = false;  // the code is libc's, the C++ runtime's or a PLT stub, so blame a caller
        std::vector<std::uint64_t> address_from{};  // in a chase, the stack of the load that it waited for
    };
    // What one thread did to a cache line that another used too. The engine gives one for each instruction,
    // and the explanation adds up those of a source line and names it.
    struct line_use {
        std::size_t thread = 0;  // as reading::thread numbers them
        bool writes = false;
        std::uint64_t bytes = 0;  // a mask; see bytes_per_bit
        std::uint64_t accesses = 0;
        site by{};
        std::uint64_t origin = 0;  // where the block of its data begins; 0 if there is none
        std::string data{};
        std::string name{};
        code_place place{};
    };
    // The cache lines that threads contended for by the same instructions, and the worst of them.
    struct contention {
        bool is_false = false;  // the threads used different bytes
        std::uint64_t lines = 0;
        std::uint64_t transfers = 0;   // how often the lines could move between the threads' caches, at most
        std::uint64_t worst_line = 0;  // its address
        std::vector<line_use> uses{};  // of that line
        std::string buffer{};          // the name of the data that holds the first byte used, if known
        std::optional<std::int64_t> offset{};  // of the cache line, which may begin before that data
        bool is_doubtful = false;  // a thread ended without a join, perhaps before the other's accesses
    };

    reading totals;
    std::vector<site> sites;
    std::shared_ptr<found_data> data;  // null if only the named buffers are known
    std::vector<contention> sharing;   // the model, with all_threads: most transfers first
    bool sharing_known = false;
    std::optional<sampling_summary> sampling;
    std::uint64_t unsampled = 0;  // events that the estimate falls short by, beyond its rounding
    std::optional<bytes> working_set;
    std::uint64_t pages = 0;
    std::vector<curve_point> curve;
    cause no_curve;
    std::vector<cause> caveats;
};

struct located_sites;

struct explanation_data {
    region_profile profile;                       // its sites have moved to `stacks`
    std::shared_ptr<const located_sites> stacks;  // null if nothing was counted
    event ranked_by = l1d_misses;
    std::size_t top = 0;
    bool curve_wanted = false;
    hotspot whole{{.totals = std::make_shared<reading>()}};
    std::vector<hotspot> lines;
    std::vector<hotspot> functions;
    std::vector<hotspot> buffers;
    std::vector<hotspot> data;
};

}  // namespace detail

// What mm::explain found. It is a plain value.
class explanation {
  public:
    // Exact counts, on hardware too. What is missing from them says why.
    [[nodiscard]] const reading& totals() const noexcept { return data_.profile.totals; }

    // Worst first. Each list adds up to whole(); buffers() is empty unless some were named.
    [[nodiscard]] const std::vector<hotspot>& lines() const noexcept { return data_.lines; }
    [[nodiscard]] const std::vector<hotspot>& functions() const noexcept { return data_.functions; }
    [[nodiscard]] const std::vector<hotspot>& buffers() const noexcept { return data_.buffers; }
    // The same by allocation site, global, stack, mapped file and named buffer. Hardware has only the last.
    [[nodiscard]] const std::vector<hotspot>& data() const noexcept { return data_.data; }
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
    // another used. Absent if some work went unseen, or if one of the two ended without a join.
    [[nodiscard]] std::optional<std::uint64_t> falsely_shared_lines() const noexcept {
        if (!data_.profile.sharing_known) return std::nullopt;
        std::uint64_t sum = 0;
        for (const auto& each : data_.profile.sharing) sum += each.is_false ? each.lines : 0;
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

#if MISSMETER_DETAIL_HEADER_ONLY || defined(MISSMETER_DETAIL_INLINE_EXPLAIN)
#include <missmeter/detail/explain/curve_chart.hpp>
#include <missmeter/detail/explain/explain.hpp>
#include <missmeter/detail/explain/formats.hpp>
#endif
