#pragma once

#include <missmeter/options.hpp>
#include <missmeter/detail/base/os/perf_event.hpp>
#include <missmeter/detail/base/os/sampling.hpp>
#include <missmeter/detail/base/os/threads.hpp>
#include <missmeter/detail/events/planner.hpp>
#include <missmeter/detail/perf/negotiation.hpp>
#include <missmeter/detail/perf/open_counter.hpp>

#include <list>
#include <map>
#include <unordered_map>
#include <vector>

namespace missmeter::detail::reasons {
inline constexpr reason cannot_sample{
    "cannot_sample", "the PMU counts this event, but cannot interrupt to sample it",
    "Count it with mm::measure, or link missmeter::simulated to see the lines on the model."};
inline constexpr reason clock_period{"bad_period", "the kernel samples a clock every 10,000 ns at most",
                                     "Give .period 10000 or more."};
inline constexpr reason too_many_places{
    "descriptor_limit", "sampling each thread on each CPU needs {} file descriptors, over half of the limit",
    "Raise RLIMIT_NOFILE with `ulimit -n`."};
inline constexpr reason no_descriptors_for_stacks{
    "no_descriptors_for_stacks",
    "no call stacks: they would take over half of the process's file descriptors",
    "Raise RLIMIT_NOFILE with `ulimit -n`."};
inline constexpr reason throttled{"throttled",
                                  "the kernel stopped the counter, because samples came too fast",
                                  "Raise .period, or kernel.perf_event_max_sample_rate."};
inline constexpr reason maybe_throttled{
    "maybe_throttled", "the ring filled up, so it is not known whether the kernel throttled the counter",
    "Raise .period or .ring."};
inline constexpr reason no_counter_for_stacks{
    "no_counter_for_stacks", "no call stacks: they need the event on a second counter, and none is free",
    "Close the thread's other groups, or sample mm::task_clock."};
inline constexpr reason no_memory_for_stacks{"no_memory_for_stacks",
                                             "no call stacks: there is no locked memory left for their ring",
                                             "Raise `ulimit -l`, or lower .ring."};
inline constexpr reason stacks_refused{"stacks_refused", "no call stacks: the kernel refused to record them",
                                       "Use Linux 4.8 or later, or link missmeter::simulated."};
}  // namespace missmeter::detail::reasons

// Samples an event each time its counter overflows, and finds the callers of each sample.
namespace missmeter::detail::perf {

struct overflow_request {
    std::uint64_t period = 1;
    bytes ring{};
    bool data_addresses = false;
};

// Where the thread was at one overflow.
struct overflow_sample {
    std::uint64_t code = 0;  // within the instruction; 0 in the kernel
    std::uint64_t data = 0;  // 0 if unknown
    std::optional<os::sampled_stack> stack{};
};

struct overflow_log {
    std::vector<overflow_sample> samples;
    std::uint64_t lost = 0;
    std::uint64_t throttles = 0;
    bool skid = false;
    bool throttles_unknown = false;  // their records may be among the lost
};

constexpr bool is_clock(const counter_spec& counter) noexcept {
    return counter.type == pmu_type::software &&
           counter.config <= static_cast<std::uint64_t>(software_event::task_clock);
}

// What a sample holds after its code address.
struct sample_form {
    bool data_address = false;
    bool stack = false;
};

inline void add_records(overflow_log& log, std::span<const std::uint64_t> records,
                        const counter_spec& counter, sample_form form = {}) {
    // x86 reports a watched write once it is done, at the address of the next instruction.
    const std::uint64_t late_by = counter.type == pmu_type::breakpoint && !os::is_arm ? 1 : 0;
    os::for_each_record(records, [&](const os::record_header& header, std::span<const std::uint64_t> body) {
        if (body.empty()) return;
        if (header.type == os::record_type::throttle) ++log.throttles;
        if (header.type == os::record_type::dropped_by_the_pmu) log.lost += body[0];
        if (header.type != os::record_type::sample) return;
        // Arm's driver accepts a request for precision and ignores it, so only the record can be believed.
        const bool skid = needs_pmu(counter) && !header.has_exact_address();
        log.skid = log.skid || skid;
        const std::size_t addresses = form.data_address && body.size() > 1 ? 2 : 1;
        log.samples.push_back({header.in_user_mode() ? body[0] - late_by : 0, addresses == 2 ? body[1] : 0});
        if (form.stack) log.samples.back().stack = os::stack_in(body.subspan(addresses));
    });
}

// One counter that leaves a sample in its ring every so many events: of the calling thread wherever that
// runs, or of several threads while they run on one CPU.
//
// A sample with its stack is 10 to 150 times the size. So the stacks come from a twin of the counter, with a
// ring of its own, and the plain samples go on after that is full.
class overflow_counter {
  public:
    struct totals {
        std::uint64_t value = 0;
        nanoseconds enabled = 0;
        nanoseconds running = 0;
        std::uint64_t lost = 0;
    };

    overflow_counter(const counter_spec& counter, const overflow_request& how) noexcept
        : counter_(counter), how_(how) {}
    overflow_counter(const overflow_counter&) = delete;
    overflow_counter& operator=(const overflow_counter&) = delete;
    ~overflow_counter() {
        if (!owner_.is_this_process()) return;
        ring_.unmap();
        twin_ring_.unmap();
    }

    // The calling thread must be added first.
    [[nodiscard]] cause add(const place& where, const machine& host) {
        const os::opened event = threads_.empty() ? open_first(where) : open_attr(attr_, where, no_leader);
        // A thread that has exited since it was listed has nothing more to sample.
        if (event.error == ESRCH && where.thread > 0) return {};
        sampled_thread& added = threads_.emplace_back(where);
        if (const int error = added.plain.adopt(event)) {
            return error == EOPNOTSUPP ? cause(reasons::cannot_sample).from("perf_event_open", error)
                                       : diagnose(error, counter_, where, host);
        }
        const int error = ring_.attach(added.plain.number(), how_.ring.value);
        if (error == 0) return {};
        return cause(error == EPERM ? reasons::locked_memory_limit : reasons::cannot_map).from("mmap", error);
    }

    // A twin is a sibling, so the two start, stop and overflow together. Returns the errno, or 0.
    [[nodiscard]] int add_stacks() noexcept {
        os::perf_attr attr = attr_;
        attr.flags &= ~os::perf_flag::disabled;
        // Code without frame pointers is unwound from a copy of the stack. Dense samples have no room for
        // one.
        const std::uint32_t copied = how_.period < 100 ? 128 : 2048;
        int error = 0;
        for (sampled_thread& each : threads_) {
            error = each.twin.emplace().adopt(
                os::open_with_stacks(attr, each.where.thread, each.where.cpu, each.plain.number(), copied));
            if (error == 0)
                error =
                    twin_ring_.attach(each.twin->number(), std::min(4 * how_.ring.value, mib(1024).value));
            if (error == ESRCH) error = 0;
            if (error != 0) break;
        }
        // The samples of some threads must not stand for those of all.
        for (sampled_thread& each : threads_) {
            if (error != 0) each.twin.reset();
        }
        return error;
    }

    // Calls visit(const os::perf_descriptor&) for the calling thread, or for each of the others.
    template <class Visit>
    void for_each_descriptor(bool of_caller, Visit visit) const noexcept {
        if (of_caller) return visit(threads_.front().plain);
        std::for_each(std::next(threads_.begin()), threads_.end(),
                      [&](const sampled_thread& each) { visit(each.plain); });
    }

    // Once stopped. False if it cannot be read.
    bool collect(totals& counted, overflow_log& log) const {
        const long size = counts_losses_ ? sizeof counted : offsetof(totals, lost);
        for (const sampled_thread& each : threads_) {
            totals own;
            if (each.plain.read(&own, sizeof own) != size) return false;
            counted = {counted.value + own.value, counted.enabled + own.enabled,
                       counted.running + own.running, counted.lost + own.lost};
        }
        const std::size_t before = log.samples.size();
        add_records(log, ring_.written(), counter_, {how_.data_addresses});
        if (threads_.front().twin) take_twins(std::span(log.samples).subspan(before));
        if (!ring_.full()) return true;
        const std::uint64_t kept = log.samples.size() - before;
        const std::uint64_t due = counted.value / how_.period;
        const std::uint64_t lost = counts_losses_ ? counted.lost : (due > kept ? due - kept : 0);
        log.lost += lost;
        if (lost != 0 && (needs_pmu(counter_) || is_clock(counter_))) log.throttles_unknown = true;
        return true;
    }

  private:
    struct sampled_thread {
        explicit sampled_thread(const place& at) noexcept : where(at) {}
        place where;
        os::perf_descriptor plain;
        std::optional<os::perf_descriptor> twin;
    };

    // A clock's twin overflows at slightly other times, so each of its samples is taken whole.
    void take_twins(std::span<overflow_sample> samples) const {
        overflow_log twins;
        add_records(twins, twin_ring_.written(), counter_, {how_.data_addresses, true});
        std::copy_n(twins.samples.begin(), std::min(twins.samples.size(), samples.size()), samples.begin());
    }

    // Finds the attributes that the kernel takes.
    [[nodiscard]] os::opened open_first(const place& where) noexcept {
        os::opened result;
        // PMUs refuse precision with several errors, and so do kernels that cannot count losses.
        for (int precision = needs_pmu(counter_) ? 2 : 0; precision >= 0 && !result; --precision) {
            result = open_with(where, static_cast<std::uint64_t>(precision), true);
            if (result.error == EINVAL)
                result = open_with(where, static_cast<std::uint64_t>(precision), false);
        }
        return result;
    }

    [[nodiscard]] os::opened open_with(const place& where, std::uint64_t precision,
                                       bool count_losses) noexcept {
        namespace sampling = os::perf_sampling;
        os::perf_attr attr = attr_for(counter_, where);
        attr.sample_period = how_.period;
        attr.sample_type =
            sampling::with_code_address | (how_.data_addresses ? sampling::with_data_address : 0);
        attr.read_format = sampling::read_times | (count_losses ? sampling::read_losses : 0);
        attr.flags |= os::perf_flag::disabled | precision << sampling::precision_shift;
        counts_losses_ = count_losses;
        attr_ = attr;
        return open_attr(attr, where, no_leader);
    }

    counter_spec counter_;
    overflow_request how_;
    os::owner owner_ = os::owner::calling_thread();
    std::list<sampled_thread> threads_;
    bool counts_losses_ = false;
    os::sample_ring ring_;
    os::perf_attr attr_;
    os::sample_ring twin_ring_;
};

// Samples one event: each counter that it is the sum of, on each core type.
//
// The kernel lets new threads inherit a sampling counter only if that is bound to a CPU. So to cover all
// threads, each of them gets a counter on each CPU, as in `perf record`.
class overflow_session {
  public:
    // Without a period, one is chosen to suit the event.
    overflow_session(const event& sampled, privilege mode, std::optional<std::uint64_t> period, bytes ring,
                     bool data_addresses, const target& covers) {
        const planned_counters planned = open_for_sampling(held_, sampled, mode, covers);
        if (refused()) return;
        for (const group_part& each : held_.parts) each.counters->pause();

        const std::vector<member> members(planned.begin(), planned.end());
        period_ = period.value_or(usual_period(members.front().counter));
        if (is_clock(members.front().counter) && period_ < 10'000)
            make_absent(held_.blank, reasons::clock_period);
        members_ = members.size();
        // A thread that starts meanwhile may have inherited only some of the counters, so start again.
        for (int attempts_left = 20; !refused(); --attempts_left) {
            const place_list threads(data_of(covers));
            cause why = open(members, threads, {period_, ring, data_addresses}, held_.host);
            if (!why && threads.includes(place_list(data_of(covers)))) break;
            parts_.clear();
            if (!why && attempts_left == 0) why = reasons::threads_keep_starting;
            if (why) make_absent(held_.blank, why);
        }
    }
    overflow_session(const overflow_session&) = delete;
    overflow_session& operator=(const overflow_session&) = delete;
    ~overflow_session() {
        parts_.clear();
        // Only a running set hands the PMU back to those that it paused.
        for (const group_part& each : held_.parts) {
            if (owner_.is_this_thread() && each.counters->is_paused()) each.counters->resume();
        }
    }

    bool refused() const noexcept { return !is_planned(*held_.blank.begin()); }
    bool uses_pmu() const noexcept { return !refused() && held_.core_parts() != 0; }
    std::uint64_t period() const noexcept { return period_; }
    std::size_t counters() const noexcept { return members_; }
    const cause& why_no_stacks() const noexcept { return no_stacks_; }

    // The calling thread comes last, so that it does not count the starting of the others.
    void start() const noexcept {
        for (const bool of_caller : {false, true}) {
            for (const part& each : parts_)
                each.counter.for_each_descriptor(of_caller,
                                                 [](const os::perf_descriptor& event) { event.enable(); });
        }
    }
    // In reverse, so that the counter started last runs only while all the others do.
    void stop() const noexcept {
        if (!owner_.is_this_process()) return;
        for (const bool of_caller : {true, false}) {
            std::for_each(parts_.rbegin(), parts_.rend(), [of_caller](const part& each) {
                each.counter.for_each_descriptor(of_caller,
                                                 [](const os::perf_descriptor& event) { event.disable(); });
            });
        }
    }

    // Once stopped: the event's own count, which the samples estimate.
    reading collect(overflow_log& log) const {
        reading result = held_.blank;
        if (!owner_.is_this_process()) make_absent(result, reasons::forked);
        if (!is_planned(*result.begin())) return result;

        count_data& total = data_of(data_of(result).counts[0]);
        std::map<std::pair<std::size_t, int>, nanoseconds> running;  // by core type and CPU
        total.whole = ~nanoseconds{0};
        for (const part& each : parts_) {
            overflow_counter::totals counted;
            if (!each.counter.collect(counted, log)) {
                total.set_absent(reasons::read_failed);
                return result;
            }
            if (counted.value != 0) proof::note(each.counted, event_health::alive);
            total.value += counted.value;
            total.whole = std::min(total.whole, counted.enabled);
            nanoseconds& least =
                running.try_emplace({each.core_type, each.cpu}, counted.running).first->second;
            least = std::min(least, counted.running);
        }
        for (const auto& [where, time] : running) total.covered += time;
        if (total.value != 0) total.set_caveat(caveat::unproven_zero, false);
        note_gaps(total, log);
        for (const group_part& each : held_.parts) {
            if (total.value == 0 || !each.has_silent_part(0)) continue;
            total.whole = 0;
            total.set_partial(total.value, reasons::silent_part);
        }
        return result;
    }

  private:
    using member = planned_counter;
    struct part {
        part(const member& planned, int only_cpu, const overflow_request& how)
            : counter(planned.counter, how),
              counted(planned.counter),
              core_type(planned.core_type),
              cpu(only_cpu) {}
        overflow_counter counter;
        counter_spec counted;
        std::size_t core_type;
        int cpu;  // -1 for any
    };

    // Primes, so that the samples do not keep step with a loop.
    static std::uint64_t usual_period(const counter_spec& counter) noexcept {
        if (is_clock(counter)) return 100'003;
        return needs_pmu(counter) ? 10'007 : 1;
    }

    // Shares `how.ring` out among the parts.
    [[nodiscard]] cause open(const std::vector<member>& members, const place_list& threads,
                             overflow_request how, const machine& host) {
        const bool by_cpu = held_.watches_others();
        const place_list cpus(data_of(by_cpu ? whole_machine : this_thread));
        if (threads.failure() || cpus.failure())
            return threads.failure() ? threads.failure() : cpus.failure();
        std::vector<std::pair<member, int>> wanted;
        for (const place& on : cpus) {
            for (const member& each : members) {
                const bool anywhere = !by_cpu || !host.mixed_cores || each.core_type == software_part;
                if (anywhere ||
                    has_any_cpu(host.core_types[each.core_type], [&on](int cpu) { return cpu == on.cpu; }))
                    wanted.emplace_back(each, on.cpu);
            }
        }
        // The program goes on needing descriptors of its own.
        const long long descriptors = (threads.end() - threads.begin()) * std::ssize(wanted);
        const long long spare = by_cpu ? os::descriptor_limit() / 2 : 2 * descriptors;
        if (descriptors > spare) return cause(reasons::too_many_places).with(descriptors);

        how.ring.value /= std::max<std::size_t>(wanted.size(), 1);
        for (const auto& [planned, cpu] : wanted) {
            overflow_counter& counter = parts_.emplace_back(planned, cpu, how).counter;
            for (const place& each : threads) {
                if (const cause why = counter.add({each.thread, cpu, each.with_new_threads}, host))
                    return why;
            }
        }
        no_stacks_ = reasons::no_descriptors_for_stacks;
        if (2 * descriptors <= spare) add_stacks(members);
        return {};
    }

    void add_stacks(const std::vector<member>& members) {
        no_stacks_ = {};
        if (uses_pmu() && !twins_would_run(members)) {
            no_stacks_ = reasons::no_counter_for_stacks;
            return;
        }
        for (part& each : parts_) {
            const int error = each.counter.add_stacks();
            if (error == ENOSPC || (error == EINVAL && uses_pmu())) {
                no_stacks_ = reasons::no_counter_for_stacks;
            } else if (error == EPERM || error == ENOMEM) {
                no_stacks_ = reasons::no_memory_for_stacks;
            } else if (error != 0) {
                no_stacks_ = cause(reasons::stacks_refused).from("perf_event_open", error);
            }
        }
    }

    // Twins that had to take turns with other counters would cost samples, and only the kernel knows whether
    // they fit. So this tries pairs that merely count. Those of another core type do not run just now.
    bool twins_would_run(const std::vector<member>& members) const {
        std::list<kernel_group> pairs;
        for (const member& each : members) {
            kernel_group& pair = pairs.emplace_back(place{}, owner_);
            if (pair.add(each.counter, false) != 0 || pair.add(each.counter, false) != 0) return false;
            pair.start();
        }
        std::optional<bool> all_run[max_core_types + 1];
        auto pair = pairs.begin();
        for (const member& each : members) {
            kernel_snapshot now;
            pair++->read_totals(now);
            const bool never_waited = now.lost == 0 && now.totals.running != 0;
            all_run[each.core_type] = never_waited && all_run[each.core_type].value_or(true);
        }
        return std::find(std::begin(all_run), std::end(all_run), true) != std::end(all_run);
    }

    void note_gaps(count_data& total, const overflow_log& log) const noexcept {
        const reason& rivals = held_.core_parts() > 1 ? reasons::other_core_type : reasons::multiplexed;
        if (total.covered == 0) {
            total.set_absent(rivals);
        } else if (log.throttles != 0 || log.throttles_unknown) {
            // The times run on while the counter is stopped.
            total.whole = 0;
            total.set_partial(total.value,
                              log.throttles != 0 ? reasons::throttled : reasons::maybe_throttled);
        } else if (total.covered < total.whole) {
            total.set_partial(total.value, rivals);
        } else {
            total.set_complete(total.value);
        }
    }

    os::owner owner_ = os::owner::calling_thread();
    open_group held_;
    std::list<part> parts_;
    std::size_t members_ = 0;
    std::uint64_t period_ = 0;
    cause no_stacks_;
};

// Finds a sample's callers. The kernel's chain follows the frame pointer blindly: it skips the caller of a
// function that keeps no frame, and gives garbage where the register holds something else. So a link is taken
// only where the unwind tables confirm it, and a function without a frame is left by the copy of the stack.
class unwinder {
  public:
    // `entry` is an address in the function that called the region.
    explicit unwinder(std::uint64_t entry) : entry_(os::frame_layout_at(entry)) {}

    bool has_tables() const noexcept { return entry_.has_value(); }

    // Adds an address within each call, the innermost first. `code` is the sampled instruction, or 0 in the
    // kernel. Returns false if the callers end before the start of the region, or of another thread.
    bool follow(std::uint64_t code, const os::sampled_stack& stack, std::vector<std::uint64_t>& callers) {
        if (!entry_ || stack.chain.empty()) return false;
        std::optional<os::frame_layout> frame = layout_at(stack.chain[0]);
        if (!frame) frame = os::stub_layout_at(stack.chain[0]);
        if (!frame) return false;
        // A precise sample's stack is from a little later, when another function may have been running.
        const std::optional<os::frame_layout> sampled =
            code != 0 && code != stack.chain[0] ? layout_at(code) : frame;
        if (!sampled || sampled->function != frame->function) return false;
        if (code == 0) callers.push_back(stack.chain[0]);

        for (position at{stack}; !is_last(*frame);) {
            const std::uint64_t call = at.leave(*frame) - 1;
            frame = layout_at(call);
            if (!frame) return false;
            if (!is_last(*frame)) callers.push_back(call);
        }
        return true;
    }

  private:
    struct position {
        const os::sampled_stack& stack;
        std::size_t next_link = 1;
        bool chain_holds = true;  // the frame pointer of this frame is the one that the next link came from
        std::int64_t depth = 0;   // of this frame's stack pointer in the copy, or negative if unknown
        std::uint64_t frame_pointer = stack.frame_pointer;  // of this frame, or 0 if unknown
        bool innermost = true;

        // Returns the frame's return address, or 0 if it is not certain.
        std::uint64_t leave(const os::frame_layout& frame) noexcept {
            const bool was_innermost = std::exchange(innermost, false);
            const std::int64_t base = base_of(frame);
            // An epilogue's tables may still name a slot that has been popped.
            const bool has_saved =
                frame.frame_pointer_at != 0 && (base < 0 || base + frame.frame_pointer_at >= depth);
            if (has_saved) frame_pointer = base < 0 ? 0 : word_at(base + frame.frame_pointer_at);
            depth = base;

            const std::uint64_t copied = base < 0 ? 0
                                         : frame.return_address_at != 0
                                             ? word_at(base + frame.return_address_at)
                                         : was_innermost ? stack.link_register & address_bits
                                                         : 0;
            const std::uint64_t linked =
                chain_holds && next_link < stack.chain.size() ? stack.chain[next_link] : 0;
            if (keeps_frame_record(frame) && (copied == 0 || copied == linked)) {
                ++next_link;
                return linked;
            }
            if (has_saved) chain_holds = false;
            return copied;
        }

        // As an offset in the copy, or negative if unknown.
        std::int64_t base_of(const os::frame_layout& frame) const noexcept {
            if (frame.base_register == os::stack_pointer_register)
                return depth >= 0 ? depth + frame.base_offset : -1;
            const std::uint64_t offset = frame_pointer - stack.stack_pointer;
            const bool is_known = frame.base_register == os::frame_pointer_register && frame_pointer != 0 &&
                                  offset < stack.top.size_bytes();
            return is_known ? static_cast<std::int64_t>(offset) + frame.base_offset : -1;
        }

        std::uint64_t word_at(std::int64_t offset) const noexcept {
            const auto index = static_cast<std::uint64_t>(offset) / sizeof(std::uint64_t);
            return index < stack.top.size() ? stack.top[index] & address_bits : 0;
        }
    };

    // arm64 signs return addresses in the bits above these.
    static constexpr std::uint64_t address_bits = (std::uint64_t{1} << (os::is_arm ? 48U : 63U)) - 1;

    bool is_last(const os::frame_layout& frame) const noexcept {
        return frame.function == entry_->function || frame.is_outermost;
    }

    static bool keeps_frame_record(const os::frame_layout& frame) noexcept {
        if (frame.frame_pointer_at == 0 || frame.return_address_at != frame.frame_pointer_at + 8)
            return false;
        // GCC for arm64 describes a frame by the stack pointer even when it has set the frame pointer.
        if (frame.base_register != os::frame_pointer_register) return os::is_arm;
        return frame.base_offset + frame.frame_pointer_at == 0;
    }

    const std::optional<os::frame_layout>& layout_at(std::uint64_t address) {
        const auto [entry, is_new] = known_.try_emplace(address);
        if (is_new) entry->second = os::frame_layout_at(address);
        return entry->second;
    }

    std::optional<os::frame_layout> entry_;
    std::unordered_map<std::uint64_t, std::optional<os::frame_layout>> known_;
};

}  // namespace missmeter::detail::perf
