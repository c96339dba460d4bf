#pragma once

// Why a number is missing, and the reasons that do not belong to one engine.
#include <missmeter/detail/base/os/own_memory.hpp>

namespace missmeter::detail {

enum class origin : bool {
    machine,  // or the build; the same program may get its number elsewhere
    program,  // the number would be missing on every machine
};

// One kind of fault. It always has static storage: the code that can meet a fault defines its reason.
struct reason {
    const char* id;    // a stable key for JSON and CSV
    const char* what;  // a phrase; each {} here, then in fix, takes the cause's next field
    const char* fix;   // whole sentences
    origin lies_in = origin::machine;
};

// Why a number is missing. It is small and never allocates, since its text is built on demand.
class cause {
  public:
    constexpr cause() noexcept = default;
    constexpr cause(const reason& kind) noexcept : reason_(&kind) {}

    // Fills the next {}. The text may be the user's, so it is cut to fit and made printable.
    cause with(std::string_view text) const noexcept;
    cause with(long long number) const noexcept;

    // Records the system call that failed.
    constexpr cause from(const char* call, int error) const noexcept {
        cause result = *this;
        result.call_ = call;
        result.error_ = error;
        return result;
    }

    constexpr explicit operator bool() const noexcept { return reason_ != nullptr; }
    constexpr const reason* kind() const noexcept { return reason_; }
    constexpr const char* id() const noexcept { return reason_ != nullptr ? reason_->id : ""; }
    constexpr int error() const noexcept { return error_; }
    // This compares ids, because each shared library may hold its own copy of a reason.
    bool is(const reason& kind) const noexcept { return std::strcmp(id(), kind.id) == 0; }

    // "this KVM guest has no PMU (perf_event_open: ENOENT)"
    std::string what() const;
    std::string fix() const;
    // Both, on two lines.
    std::string text() const;
    // The same as text(), off the program's heap.
    own_string own_text() const;
    // Writes the phrase alone, cut to fit, where nothing may be allocated.
    void write_what(char* text, std::size_t size) const noexcept;

    friend bool operator==(const cause&, const cause&) = default;

  private:
    // Moves `field` past the fields that the phrase uses.
    own_string phrase(const char*& field) const;

    const reason* reason_ = nullptr;
    const char* call_ = nullptr;
    int error_ = 0;
    char fields_[76] = {};  // each ends in a newline
};

namespace reasons {

inline constexpr reason never_measured{"never_measured", "nothing was measured",
                                       "Take the value from a group, a tally or mm::measure.",
                                       origin::program};
inline constexpr reason not_in_group{"not_in_group", "this event is not in the group",
                                     "Add it to the list of events, in the same privilege mode.",
                                     origin::program};
inline constexpr reason too_many_events{"too_many_events", "a group holds at most 32 events",
                                        "Measure the other events with a second group.", origin::program};
inline constexpr reason no_free_counter{
    "no_free_counter", "the CPU has no counter left for it beside the group's other events",
    "Give mm::measure .allow_passes = true, and it runs the region again until every event is counted.{}"};
inline constexpr reason foreign_thread{
    "foreign_thread", "the group belongs to another thread",
    "Give each thread its own group, and end a region on the thread that began it.", origin::program};
inline constexpr reason forked{"forked", "the group was opened before a fork, and belongs to the parent",
                               "Open a new group in the child.", origin::program};
inline constexpr reason foreign_snapshot{"foreign_snapshot", "the snapshot was not taken from this group",
                                         "Pass since() what now() of the same group returned.",
                                         origin::program};
inline constexpr reason moved_from{"moved_from", "the group was moved from", "Use the group it was moved to.",
                                   origin::program};
inline constexpr reason out_of_memory{"out_of_memory", "there was no memory for it",
                                      "Free some memory, or raise the process's limit."};
inline constexpr reason different_sources{"different_sources",
                                          "the counts come from different CPUs, engines or cache models",
                                          "Compare only counts that were measured in the same way."};
inline constexpr reason zero_denominator{"zero_denominator", "the divisor is not above zero",
                                         "Divide by a positive number of items or events."};
inline constexpr reason below_zero{
    "below_zero", "the difference is below zero",
    "Subtract only an event that the first one includes, from the same reading."};
inline constexpr reason coverage_unknown{"coverage_unknown",
                                         "it is not known how much of the region was counted",
                                         "Remove what made the count partial, and measure again."};
inline constexpr reason too_short_to_estimate{
    "too_short_to_estimate", "the region is too short to scale: counters rotate only every few milliseconds",
    "Measure at least 50 ms, or free the counters."};
inline constexpr reason narrowed{
    "narrowed", "only loads were counted: the CPU has no event, or no counter left, for the rest",
    "Ask for fewer events, or give mm::measure .allow_passes = true; or use the load-only event by its "
    "name."};
inline constexpr reason cheaper_event{
    "cheaper_event", "counters ran short, and the event that stands in may leave out prefetched lines",
    "Ask for fewer events, or give mm::measure .allow_passes = true. If kernel.nmi_watchdog is 1, setting it "
    "to 0 frees a counter."};
inline constexpr reason dead_event{
    "dead_event", "{} does not count on this machine, and what stands in leaves out stores or prefetches",
    "A hypervisor may filter that event. Use a machine with a full PMU, or link missmeter::simulated."};
inline constexpr reason unproven_zero{"unproven_zero",
                                      "the event has not been seen to count in this process, and may be dead",
                                      "Use mm::measure, which checks that."};
inline constexpr reason never_counted{
    "never_counted", "it reads 0, and has never counted in this process, so it may be dead",
    "The doctor's self-test tells a dead counter from an idle one, such as that of a prefetcher that is off. "
    "Or link missmeter::simulated."};
inline constexpr reason silent_part{
    "silent_part", "it is a sum, and one of its parts has never counted in this process",
    "A hypervisor may filter that event; the doctor's self-test names it. Use a machine with a full PMU, or "
    "link missmeter::simulated."};
inline constexpr const char* how_to_keep_work =
    "Do the work on the calling thread. To follow the threads that it starts, give .covers = "
    "mm::all_threads.";
inline constexpr reason shared_with_others{
    "shared_work", "the region shared its work with other threads or processes", how_to_keep_work};
inline constexpr reason first_touch{
    "first_touch", "page faults suggest that the region was the first to use its memory",
    "The kernel's misses in clearing pages are not user mode's, and reads of unwritten memory all\n"
    "  hit one page of zeros. To measure the steady state, write to the memory beforehand."};
inline constexpr reason kernel_copy{
    "kernel_copy", "system calls such as read and write copied much of the region's data",
    "The kernel's misses in copying are not user mode's, and the copy leaves its buffer in the caches.\n"
    "  To count the reading of a file, map it. To leave that out, read it beforehand."};
inline constexpr reason nothing_warmed{"nothing_warmed", "the model starts empty, so the first run was cold",
                                       "Give mm::measure a .set_up step that warms the caches."};
inline constexpr reason no_such_thread{"no_such_thread", "the reading has no part for that thread",
                                       "Pass a number below threads().", origin::program};
inline constexpr reason no_floor{"no_floor", "no empty region was measured beside this one",
                                 "Use mm::measure, which does that."};

}  // namespace reasons
}  // namespace missmeter::detail

#if MISSMETER_DETAIL_HEADER_ONLY
#include <missmeter/detail/base/cause_text.hpp>
#endif
