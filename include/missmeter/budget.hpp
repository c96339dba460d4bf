#pragma once

// Budgets, baselines, and mm::check: a plain verdict for any test framework, or for none.
#include <missmeter/missmeter.hpp>
#include <missmeter/reading.hpp>
#include <missmeter/detail/base/numbers.hpp>
#include <missmeter/detail/base/os/own_memory.hpp>

#include <array>
#include <iosfwd>

// What only the file that holds a check knows of its own build. A compiled library has other flags.
#if defined(__x86_64__) && defined(__AVX512F__)
#define MISSMETER_DETAIL_SITE_ARCHITECTURE "x86-64 AVX-512"
#elif defined(__x86_64__) && defined(__AVX2__)
#define MISSMETER_DETAIL_SITE_ARCHITECTURE "x86-64 AVX2"
#elif defined(__x86_64__) && defined(__AVX__)
#define MISSMETER_DETAIL_SITE_ARCHITECTURE "x86-64 AVX"
#elif defined(__x86_64__)
#define MISSMETER_DETAIL_SITE_ARCHITECTURE "x86-64"
#elif defined(__aarch64__) && defined(__ARM_FEATURE_SVE)
#define MISSMETER_DETAIL_SITE_ARCHITECTURE "arm64 SVE"
#elif defined(__aarch64__)
#define MISSMETER_DETAIL_SITE_ARCHITECTURE "arm64"
#else
#define MISSMETER_DETAIL_SITE_ARCHITECTURE "unknown"
#endif

#define MISSMETER_DETAIL_SITE_DIGITS(major, minor) #major "." #minor
#define MISSMETER_DETAIL_SITE_VERSION(major, minor) MISSMETER_DETAIL_SITE_DIGITS(major, minor)
#ifdef __clang__
#define MISSMETER_DETAIL_SITE_COMPILER \
    "Clang " MISSMETER_DETAIL_SITE_VERSION(__clang_major__, __clang_minor__)
#else
#define MISSMETER_DETAIL_SITE_COMPILER "GCC " MISSMETER_DETAIL_SITE_VERSION(__GNUC__, __GNUC_MINOR__)
#endif

#ifdef _LIBCPP_VERSION
#define MISSMETER_DETAIL_SITE_LIBRARY " libc++"
#else
#define MISSMETER_DETAIL_SITE_LIBRARY ""
#endif

// No macro of the compiler's tells -O2 from -O3, so missmeter_add_test passes the flag on.
#if !defined(__OPTIMIZE__)
#define MISSMETER_DETAIL_SITE_LEVEL "-O0"
#elif defined(__OPTIMIZE_SIZE__)
#define MISSMETER_DETAIL_SITE_LEVEL "-Os"
#elif defined(MISSMETER_DETAIL_OPTIMISATION)
#define MISSMETER_DETAIL_SITE_LEVEL MISSMETER_DETAIL_OPTIMISATION
#else
#define MISSMETER_DETAIL_SITE_LEVEL "optimised"
#endif

#ifdef NDEBUG
#define MISSMETER_DETAIL_SITE_ASSERTIONS " NDEBUG"
#else
#define MISSMETER_DETAIL_SITE_ASSERTIONS ""
#endif

#ifdef MISSMETER_DETAIL_TEST_NAME
#define MISSMETER_DETAIL_SITE_TEST MISSMETER_DETAIL_TEST_NAME
#else
#define MISSMETER_DETAIL_SITE_TEST ""
#endif

#ifdef MISSMETER_DETAIL_BASELINES
#define MISSMETER_DETAIL_SITE_BASELINES MISSMETER_DETAIL_BASELINES
#else
#define MISSMETER_DETAIL_SITE_BASELINES ""
#endif

#if MISSMETER_DETAIL_TRACES
#define MISSMETER_DETAIL_SITE_EXPLAIN ::missmeter::detail::worst_lines_of
#define MISSMETER_DETAIL_SITE_PROFILER ::missmeter::detail::use_profile
#else
#define MISSMETER_DETAIL_SITE_EXPLAIN nullptr
#define MISSMETER_DETAIL_SITE_PROFILER nullptr
#endif

// As a default argument, this describes the caller. The file and line must be default arguments of their own:
// inside braces, GCC gives those of the declaration.
#define MISSMETER_DETAIL_CALLER_BUILD                                                                     \
    ::missmeter::detail::caller_build {                                                                   \
        MISSMETER_DETAIL_SITE_ARCHITECTURE, MISSMETER_DETAIL_SITE_COMPILER MISSMETER_DETAIL_SITE_LIBRARY, \
            MISSMETER_DETAIL_SITE_LEVEL MISSMETER_DETAIL_SITE_ASSERTIONS, MISSMETER_DETAIL_SITE_TEST,     \
            MISSMETER_DETAIL_SITE_BASELINES, MISSMETER_DETAIL_SITE_EXPLAIN                                \
    }

namespace missmeter {
namespace detail {

// One end of a budget: a number, or that multiple of another count.
struct bound {
    double number = 0;
    bool strict = false;
    std::optional<count> baseline{};
};

struct budget_data;
struct judgement;

// With MISSMETER_EXPLAIN, what a baseline check asks of the profile beside its file.
struct profile_request {
    const reading& measured;
    std::string_view path;
    std::string_view counts;  // " l1d_misses=1000 ": those to keep with the profile, or one that it must have
    const event* failed;      // null to keep a profile, and otherwise the event to compare
    std::string_view page{};  // if not empty, where to write the comparison as HTML
};
// Returns text for the user. If a comparison was made, a null, a line, a null and a file follow.
using profiler = own_string(const profile_request& asked);
profiler use_profile;

struct baseline_request {
    std::string_view name{};  // lasts as long as the process
    double tolerance = 0;
    // Null in a budget of limits. within_baseline sets it, so that only its callers compile the baseline
    // code.
    void (*judge)(const budget_data& asked, judgement& all) = nullptr;
    profiler* profiles = nullptr;  // null without the model
    std::optional<event> decided_by{};
    std::uint64_t iterations = 0;  // of a benchmark's loop, which are among the conditions of its counts
};

struct budget_data {
    event counted;
    std::optional<double> items{};
    std::optional<bound> lower{};
    std::optional<bound> upper{};
    bool on_hardware = true;
    bool on_model = true;
    bool accepts_narrowed = false;
    baseline_request stored{};  // with a judge, there is no event and no bound
};

// From best to worst: a verdict is the worst of its findings.
enum class outcome : std::uint8_t {
    passed,
    excused,     // not comparable, and the user has chosen to skip such checks
    unmeasured,  // the machine or the build is the cause, so the user may choose to skip
    misused,     // unmeasured, and the test itself is the cause
    failed,
    invalid,
};

struct caller_build {
    const char* architecture;
    const char* compiler;
    const char* optimisation;
    const char* test;       // empty without missmeter_add_test
    const char* baselines;  // the same
    // Null without the model. It is passed in, as a program may mix the engines and has one check_at.
    own_string (*explain)(const reading& result, const event& failed);
};

own_string worst_lines_of(const reading& result, const event& failed);

struct call_site : caller_build {
    const char* file;
    std::uint32_t line;
};

bool has_baseline_file(const caller_build& site);
// The iterations with which a benchmark of this name was recorded, or 0.
std::uint64_t stored_iterations(std::string_view name, const call_site& site);

// What CTest's SKIP_RETURN_CODE, Automake and Meson take for a skip.
inline constexpr int skip_exit_status = 77;

// Text that stays off the program's heap until the program asks for it.
class lazy_text {
  public:
    explicit lazy_text(own_string text) noexcept : text_(std::move(text)) {}
    lazy_text(const lazy_text& other) : text_(other.text_) {}
    lazy_text(lazy_text&&) = default;
    lazy_text& operator=(lazy_text other) noexcept {
        text_.swap(other.text_);
        copy_.swap(other.copy_);
        return *this;
    }
    ~lazy_text() = default;

    std::string_view view() const noexcept { return text_; }
    const std::string& string() const;

  private:
    own_string text_;
    mutable std::string copy_;
};

struct verdict_data {
    outcome result;
    bool skipped;
    bool simulated;
    lazy_text text;
    lazy_text remarks;
};

}  // namespace detail

// Limits on one event, made by comparing it: l1d_misses <= 5000, llc_misses.per(n) <= 1.1,
// 100 <= l2_misses <= 200, or l1d_misses <= another_reading / 3.
class [[nodiscard]] budget {
  public:
    // If this is inlined at -O1, GCC warns that the value of an empty optional is copied.
    [[gnu::noinline]] explicit budget(const detail::budget_data& data) noexcept : data_(data) {}

  private:
    friend detail::access;
    detail::budget_data data_;
};

// The same budget, left out when the reading comes from the other engine.
inline budget if_hardware(budget limits) noexcept {
    detail::data_of(limits).on_model = false;
    return limits;
}
inline budget if_simulated(budget limits) noexcept {
    detail::data_of(limits).on_hardware = false;
    return limits;
}

// The same budget, which a count may pass though it leaves out stores or prefetches.
inline budget accept_narrowed(budget limits) noexcept {
    detail::data_of(limits).accepts_narrowed = true;
    return limits;
}

// The comparisons that make budgets.
namespace detail {

template <class T>
concept measurement = std::is_same_v<T, reading> || std::is_same_v<T, count>;

template <measurement Baseline>
struct multiple {
    Baseline baseline;
    double factor;
};

template <class T>
concept relative_limit =
    measurement<T> || std::is_same_v<T, multiple<reading>> || std::is_same_v<T, multiple<count>>;

// A figure per item is not compared with a total.
template <class Limit, class Subject>
concept limit_for = (std::is_same_v<Subject, event> && (number<Limit> || relative_limit<Limit>)) ||
                    (std::is_same_v<Subject, event_per_item> && number<Limit>);

template <class Limit>
bound bound_at(const Limit& limit, const event& counted, bool strict) noexcept {
    if constexpr (number<Limit>) {
        return {static_cast<double>(limit), strict};
    } else if constexpr (std::is_same_v<Limit, count>) {
        return {1, strict, limit};
    } else if constexpr (std::is_same_v<Limit, reading>) {
        return {1, strict, limit[counted]};
    } else {
        return {limit.factor, strict, bound_at(limit.baseline, counted, strict).baseline};
    }
}

inline budget unlimited(const event& subject) noexcept { return budget{{subject}}; }
inline budget unlimited(const event_per_item& subject) noexcept {
    return budget{{subject.counted, subject.items}};
}

template <auto End, class Limit>
budget bounded(budget limits, const Limit& limit, bool strict) noexcept {
    data_of(limits).*End = bound_at(limit, data_of(limits).counted, strict);
    return limits;
}

// What `low <= subject` gives: a budget to which `<= high` can still be added.
template <class Subject>
struct [[nodiscard]] open_range : budget {
    explicit open_range(const budget& limits) noexcept : budget(limits) {}

    template <limit_for<Subject> Limit>
    budget operator<=(const Limit& high) const noexcept {
        return bounded<&budget_data::upper>(*this, high, false);
    }
    template <limit_for<Subject> Limit>
    budget operator<(const Limit& high) const noexcept {
        return bounded<&budget_data::upper>(*this, high, true);
    }
};

template <class Subject, limit_for<Subject> Limit>
budget operator<=(const Subject& subject, const Limit& high) noexcept {
    return bounded<&budget_data::upper>(unlimited(subject), high, false);
}
template <class Subject, limit_for<Subject> Limit>
budget operator<(const Subject& subject, const Limit& high) noexcept {
    return bounded<&budget_data::upper>(unlimited(subject), high, true);
}
template <class Subject, limit_for<Subject> Limit>
budget operator>=(const Subject& subject, const Limit& low) noexcept {
    return bounded<&budget_data::lower>(unlimited(subject), low, false);
}
template <class Subject, limit_for<Subject> Limit>
budget operator>(const Subject& subject, const Limit& low) noexcept {
    return bounded<&budget_data::lower>(unlimited(subject), low, true);
}
template <class Subject, limit_for<Subject> Limit>
open_range<Subject> operator<=(const Limit& low, const Subject& subject) noexcept {
    return open_range<Subject>(subject >= low);
}
template <class Subject, limit_for<Subject> Limit>
open_range<Subject> operator<(const Limit& low, const Subject& subject) noexcept {
    return open_range<Subject>(subject > low);
}

}  // namespace detail

// Argument-dependent lookup must find these from an event as well as from event.per(n).
using detail::operator<=;  // NOLINT(misc-unused-using-decls)
using detail::operator<;   // NOLINT(misc-unused-using-decls)
using detail::operator>=;  // NOLINT(misc-unused-using-decls)
using detail::operator>;   // NOLINT(misc-unused-using-decls)

// A multiple of a reading or of a count, for use as a limit.
template <detail::measurement Baseline, detail::number Number>
[[nodiscard]] detail::multiple<Baseline> operator*(const Baseline& baseline, Number factor) noexcept {
    return {baseline, static_cast<double>(factor)};
}
template <detail::measurement Baseline, detail::number Number>
[[nodiscard]] detail::multiple<Baseline> operator*(Number factor, const Baseline& baseline) noexcept {
    return baseline * factor;
}
template <detail::measurement Baseline, detail::number Number>
[[nodiscard]] detail::multiple<Baseline> operator/(const Baseline& baseline, Number divisor) noexcept {
    return baseline * detail::divided(1, static_cast<double>(divisor));
}

struct baseline_options {
    double tolerance = 0.02;  // the share by which a count may exceed the stored one
    // Only this event can fail the check. The reading's others are stored and shown.
    std::optional<event> decided_by{};
};

// A budget for every event of a reading: the count that is stored under this name, in the file that
// missmeter_add_test or MISSMETER_BASELINES gives. With MISSMETER_UPDATE_BASELINES=1, the check stores the
// counts instead. The name is copied, and may be checked once in a run.
budget within_baseline(std::string_view name, baseline_options options = {},
                       detail::profiler* profiles = MISSMETER_DETAIL_SITE_PROFILER);

// The result of check(): exactly one of passed, failed and unmeasured. Only a pass is true.
class [[nodiscard]] verdict {
  public:
    explicit verdict(detail::verdict_data data) noexcept : data_(std::move(data)) {}

    explicit operator bool() const noexcept { return passed(); }
    [[nodiscard]] bool passed() const noexcept { return data_.result == detail::outcome::passed; }
    // A limit was broken, or a budget makes no sense.
    [[nodiscard]] bool failed() const noexcept { return data_.result >= detail::outcome::failed; }
    [[nodiscard]] bool unmeasured() const noexcept { return !passed() && !failed(); }
    // Unmeasured, and the user chose to skip such checks. Any other unmeasured check must fail its test.
    [[nodiscard]] bool skipped() const noexcept { return data_.skipped; }
    // For main() to return: 0 if passed, 77 if skipped, and otherwise 1.
    [[nodiscard]] int exit_status() const noexcept {
        if (passed()) return 0;
        return skipped() ? detail::skip_exit_status : 1;
    }

    // Each budget with its count, and how the reading was taken.
    [[nodiscard]] const std::string& text() const noexcept { return data_.text.string(); }
    // What is worth showing even after a pass: runs that straddle a limit, first touch, slack, a
    // baseline that can be lowered. Often empty.
    [[nodiscard]] const std::string& remarks() const noexcept { return data_.remarks.string(); }

    friend std::ostream& operator<<(std::ostream& out, const verdict& shown);

  private:
    friend detail::access;
    detail::verdict_data data_;
};

namespace detail {

verdict check_at(const call_site& site, const reading& result, std::span<const budget> budgets);

// A parameter pack can have no default argument after it, so a check's first budget notes the call site.
struct first_budget {
    first_budget(const budget& first, const caller_build& build = MISSMETER_DETAIL_CALLER_BUILD,
                 const char* file = __builtin_FILE(), std::uint32_t line = __builtin_LINE()) noexcept
        : limits(first), site{build, file, line} {}
    budget limits;
    call_site site;
};

}  // namespace detail

// Holds a reading to each budget. The verdict is the worst: failed, then unmeasured, then passed.
inline verdict check(const reading& result, std::span<const budget> budgets,
                     const detail::caller_build& build = MISSMETER_DETAIL_CALLER_BUILD,
                     const char* file = __builtin_FILE(), std::uint32_t line = __builtin_LINE()) {
    return detail::check_at({build, file, line}, result, budgets);
}

template <class... Budgets>
requires(std::is_base_of_v<budget, Budgets>&&...) verdict
    check(const reading& result, const detail::first_budget& first, const Budgets&... more) {
    const std::array<budget, 1 + sizeof...(Budgets)> list{first.limits, more...};
    return detail::check_at(first.site, result, list);
}

// This takes the mistakes: no budget at all, or something else in the place of one.
template <class... Others>
requires(sizeof...(Others) == 0 ||
         !((std::is_base_of_v<budget, Others> && ...) ||
           (std::is_convertible_v<const Others&, std::span<const budget>> || ...))) verdict
    check(const reading& result, const Others&...) {
    static_assert(sizeof...(Others) == 0, "a budget compares an event, not a count: mm::l1d_misses <= 5000");
    return check(result, std::span<const budget>());
}

}  // namespace missmeter

#if MISSMETER_DETAIL_HEADER_ONLY
#include <missmeter/detail/check/verdict.hpp>
#endif
#if MISSMETER_DETAIL_HEADER_ONLY && MISSMETER_DETAIL_TRACES
#include <missmeter/detail/explain/worst_lines.hpp>
#endif
