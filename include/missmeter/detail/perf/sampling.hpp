#pragma once

#include <missmeter/detail/base/os/sampling.hpp>
#include <missmeter/detail/perf/negotiation.hpp>

#include <list>
#include <map>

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
MISSMETER_DETAIL_BEGIN_COLD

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

    void add(std::span<const std::uint64_t> records, const counter_spec& counter, bool with_data = false) {
        // x86 reports a watched write once it is done, at the address of the next instruction.
        const std::uint64_t late_by = counter.type == pmu_type::breakpoint && !os::is_arm ? 1 : 0;
        while (!records.empty()) {
            auto [type, in_user_mode, has_exact_address, body] = os::take_record(records);
            if (body.empty()) continue;
            const std::uint64_t first = os::take_word(body);
            if (type == os::record_type::throttle) ++throttles;
            if (type == os::record_type::dropped_by_the_pmu) lost += first;
            if (type != os::record_type::sample) continue;
            // Arm's driver accepts a request for precision and ignores it, so only the record can be
            // believed.
            skid = skid || (needs_pmu(counter) && !has_exact_address);
            samples.push_back({in_user_mode ? first - late_by : 0, with_data ? os::take_word(body) : 0});
            if (!body.empty()) samples.back().stack = os::stack_in(body);
        }
    }
};

constexpr bool is_clock(const counter_spec& counter) noexcept {
    return counter.type == pmu_type::software &&
           counter.config <= static_cast<std::uint64_t>(software_event::task_clock);
}

struct overflow_request {
    std::optional<std::uint64_t> period;  // without it, one is chosen to suit the event
    bytes ring;
    bool data_addresses;
};

// Samples one event: each counter that it is the sum of, on each core type.
//
// The kernel lets new threads inherit a sampling counter only if that is bound to a CPU. So to cover all
// threads, each of them gets a counter on each CPU, as in `perf record`.
//
// A sample with its stack is 10 to 150 times the size. So the stacks come from a twin of each counter, with a
// ring of its own, and the plain samples go on after that is full.
class overflow_session {
  public:
    overflow_session(const event& sampled, privilege mode, const target& covers, const overflow_request& how)
        : how_(how), members_(open_for_sampling(held_, sampled, mode, covers)) {
        if (refused()) return;
        for (const group_part& each : held_.parts) each.counters->pause();
        // These are primes, so that the samples do not keep step with a loop.
        const counter_spec& first = members_[0].counter;
        period = how.period.value_or(is_clock(first) ? 100'003 : needs_pmu(first) ? 10'007 : 1);
        if (is_clock(first) && period < 10'000) make_absent(held_.blank, reasons::clock_period);
        // A thread that starts meanwhile may have inherited only some of the counters, so start again.
        for (int attempts_left = 20; !refused(); --attempts_left) {
            const place_list threads(data_of(covers));
            cause why = open(threads);
            if (!why && threads.includes(place_list(data_of(covers)))) break;
            in_order_.clear();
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
    std::size_t counters() const noexcept { return members_.size(); }

    void start() const noexcept {
        for (const os::perf_descriptor* const each : in_order_) each->enable();
    }
    // In reverse, so that the counter started last runs only while all the others do.
    void stop() const noexcept {
        for (std::size_t i = in_order_.size(); owner_.is_this_process() && i-- > 0;) in_order_[i]->disable();
    }

    // Once stopped: the event's own count, which the samples estimate.
    reading collect(overflow_log& log) const {
        reading result = held_.blank;
        if (!owner_.is_this_process()) make_absent(result, reasons::forked);
        if (is_planned(*result.begin())) fill(counts_of(result)[0], log);
        return result;
    }

    std::uint64_t period = 0;
    cause no_stacks;

  private:
    struct sampled_thread {
        explicit sampled_thread(const place& at) noexcept : where(at) {}
        place where;
        os::perf_descriptor plain;
        std::optional<os::perf_descriptor> twin;
    };
    // One counter: of the calling thread wherever that runs, or of several threads while they run on one CPU.
    struct part : planned_counter {
        part(const planned_counter& planned, int only_cpu) : planned_counter(planned), cpu(only_cpu) {}
        int cpu;  // -1 for any
        os::perf_attr attr;
        std::list<sampled_thread> threads;  // the calling one first
        os::sample_ring ring, twin_ring;
    };
    // What a read returns.
    struct totals {
        std::uint64_t value = 0;
        nanoseconds enabled = 0;
        nanoseconds running = 0;
        std::uint64_t lost = 0;
    };

    [[nodiscard]] cause open(const place_list& threads) {
        const bool by_cpu = held_.watches_others();
        const place_list cpus(data_of(by_cpu ? whole_machine : this_thread));
        if (threads.failure() || cpus.failure())
            return threads.failure() ? threads.failure() : cpus.failure();
        for (const place& on : cpus) {
            for (const planned_counter& each : members_) {
                const bool anywhere = !by_cpu || !held_.host.mixed_cores || each.core_type == software_part;
                if (anywhere || has_any_cpu(held_.host.core_types[each.core_type],
                                            [&on](int cpu) { return cpu == on.cpu; }))
                    parts_.emplace_back(each, on.cpu);
            }
        }
        // The program goes on needing descriptors of its own.
        const long long descriptors = (threads.end() - threads.begin()) * std::ssize(parts_);
        const long long spare = by_cpu ? os::descriptor_limit() / 2 : 2 * descriptors;
        if (descriptors > spare) return cause(reasons::too_many_places).with(descriptors);

        for (const place& thread : threads) {
            for (part& each : parts_) {
                if (const cause why = add(each, {thread.thread, each.cpu, thread.with_new_threads}))
                    return why;
            }
        }
        // The calling thread comes last, so that it does not count the starting of the others.
        std::rotate(in_order_.begin(), in_order_.begin() + std::ssize(parts_), in_order_.end());
        no_stacks = 2 * descriptors > spare ? reasons::no_descriptors_for_stacks : cause{};
        if (!no_stacks && uses_pmu() && !twins_would_run()) no_stacks = reasons::no_counter_for_stacks;
        if (no_stacks) return {};
        for (part& each : parts_) add_twins(each);
        return {};
    }

    [[nodiscard]] cause add(part& to, const place& where) {
        const os::opened event =
            to.threads.empty() ? open_first(to, where) : open_attr(to.attr, where, no_leader);
        // A thread that has exited since it was listed has nothing more to sample.
        if (event.error == ESRCH && where.thread > 0) return {};
        os::perf_descriptor& added = to.threads.emplace_back(where).plain;
        if (const int error = added.adopt(event)) {
            return error == EOPNOTSUPP ? cause(reasons::cannot_sample).from("perf_event_open", error)
                                       : diagnose(error, to.counter, where, held_.host);
        }
        in_order_.push_back(&added);
        const int error = to.ring.attach(added.number(), how_.ring.value / parts_.size());
        if (error == 0) return {};
        return cause(error == EPERM ? reasons::locked_memory_limit : reasons::cannot_map).from("mmap", error);
    }

    // Finds the attributes that the kernel takes.
    [[nodiscard]] os::opened open_first(part& first, const place& where) const noexcept {
        namespace sampling = os::perf_sampling;
        os::opened result;
        // PMUs refuse precision with several errors, and so do kernels that cannot count losses.
        for (std::uint64_t precision = needs_pmu(first.counter) ? 3 : 1; !result && precision-- > 0;) {
            os::perf_attr& attr = first.attr = attr_for(first.counter, where);
            attr.sample_period = period;
            attr.sample_type =
                sampling::with_code_address | (how_.data_addresses ? sampling::with_data_address : 0);
            attr.read_format = sampling::read_times | sampling::read_losses;
            attr.flags |= os::perf_flag::disabled | precision << sampling::precision_shift;
            result = open_attr(attr, where, no_leader);
            if (result.error != EINVAL) continue;
            attr.read_format = sampling::read_times;
            result = open_attr(attr, where, no_leader);
        }
        return result;
    }

    // A twin is a sibling, so the two start, stop and overflow together.
    void add_twins(part& to) noexcept {
        namespace sampling = os::perf_sampling;
        os::perf_attr attr = to.attr;
        attr.flags = (attr.flags & ~os::perf_flag::disabled) | sampling::no_kernel_chain |
                     os::perf_flag::exclude_guest;
        attr.sample_type |= sampling::with_call_chain | sampling::with_stack | sampling::with_registers;
        attr.user_registers = sampling::stack_registers;
        // Code without frame pointers is unwound from a copy of the stack. Dense samples have little room.
        attr.stack_bytes = period < 100 ? 128 : 2048;
        attr.deepest_chain = 64;
        const std::uint64_t ring = std::min(4 * (how_.ring.value / parts_.size()), mib(1024).value);
        for (auto& [where, plain, twin] : to.threads) {
            int error = twin.emplace().adopt(open_attr(attr, where, plain.number()));
            if (error == EOVERFLOW) {
                attr.deepest_chain = 0;  // kernel.perf_event_max_stack, which is lower
                error = twin->adopt(open_attr(attr, where, plain.number()));
            }
            if (error == 0) error = to.twin_ring.attach(twin->number(), ring);
            if (error == 0 || error == ESRCH) continue;
            no_stacks = error == ENOSPC || (error == EINVAL && uses_pmu()) ? reasons::no_counter_for_stacks
                        : error == EPERM || error == ENOMEM
                            ? reasons::no_memory_for_stacks
                            : cause(reasons::stacks_refused).from("perf_event_open", error);
            // The samples of some threads must not stand for those of all.
            for (sampled_thread& each : to.threads) each.twin.reset();
            return;
        }
    }

    // Twins that had to take turns with other counters would cost samples, and only the kernel knows whether
    // they fit. So this tries pairs that merely count. Those of another core type do not run just now.
    bool twins_would_run() const {
        std::list<kernel_group> pairs;
        for (const planned_counter& each : members_) {
            kernel_group& pair = pairs.emplace_back(place{}, owner_);
            if (pair.add(each.counter, false) != 0 || pair.add(each.counter, false) != 0) return false;
            pair.start();
        }
        unsigned tried = 0, waited = 0;  // a bit for each core type
        auto pair = pairs.begin();
        for (const planned_counter& each : members_) {
            kernel_snapshot now;
            pair++->read_totals(now);
            tried |= 1U << each.core_type;
            if (now.lost != 0 || now.totals.running == 0) waited |= 1U << each.core_type;
        }
        return tried != waited;
    }

    // Returns nothing if the counter cannot be read.
    std::optional<totals> read(const part& from, overflow_log& log) const {
        const bool counts_losses = (from.attr.read_format & os::perf_sampling::read_losses) != 0;
        const long size = counts_losses ? sizeof(totals) : offsetof(totals, lost);
        totals sum;
        for (const sampled_thread& each : from.threads) {
            totals own;
            if (each.plain.read(&own, sizeof own) != size) return std::nullopt;
            sum = {sum.value + own.value, sum.enabled + own.enabled, sum.running + own.running,
                   sum.lost + own.lost};
        }
        const std::size_t before = log.samples.size();
        log.add(from.ring.written(), from.counter, how_.data_addresses);
        const std::uint64_t kept = log.samples.size() - before, due = sum.value / period;
        // A clock's twin overflows at slightly other times, so each of its samples is taken whole.
        overflow_log twins;
        if (from.threads.front().twin) twins.add(from.twin_ring.written(), from.counter, how_.data_addresses);
        std::copy_n(twins.samples.begin(), std::min(twins.samples.size(), kept), log.samples.data() + before);

        const std::uint64_t lost = !from.ring.full() ? 0
                                   : counts_losses   ? sum.lost
                                                     : due - std::min(due, kept);
        log.lost += lost;
        if (lost != 0 && (needs_pmu(from.counter) || is_clock(from.counter))) log.throttles_unknown = true;
        return sum;
    }

    void fill(count_data& total, overflow_log& log) const {
        std::map<std::pair<std::size_t, int>, nanoseconds> running;  // by core type and CPU
        total.whole = ~nanoseconds{0};
        for (const part& each : parts_) {
            const std::optional<totals> counted = read(each, log);
            if (!counted) return total.set_absent(reasons::read_failed);
            if (counted->value != 0) proof::note(each.counter, event_health::alive);
            total.value += counted->value;
            total.whole = std::min(total.whole, counted->enabled);
            nanoseconds& least =
                running.try_emplace({each.core_type, each.cpu}, counted->running).first->second;
            least = std::min(least, counted->running);
        }
        for (const auto& [where, time] : running) total.covered += time;
        if (total.value != 0) total.set_caveat(caveat::unproven_zero, false);

        const reason& rivals = held_.core_parts() > 1 ? reasons::other_core_type : reasons::multiplexed;
        if (total.covered == 0) return total.set_absent(rivals);
        // The times show none of these: they run on while a counter is stopped.
        const reason* gap = log.throttles != 0      ? &reasons::throttled
                            : log.throttles_unknown ? &reasons::maybe_throttled
                                                    : nullptr;
        for (const group_part& each : held_.parts) {
            if (total.value != 0 && each.has_silent_part(0)) gap = &reasons::silent_part;
        }
        if (gap == nullptr && total.covered >= total.whole) return total.set_complete(total.value);
        if (gap != nullptr) total.whole = 0;
        total.set_partial(total.value, gap != nullptr ? *gap : rivals);
    }

    os::owner owner_ = os::owner::calling_thread();
    overflow_request how_;
    open_group held_;
    planned_counters members_;
    std::list<part> parts_;
    std::vector<const os::perf_descriptor*> in_order_;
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
        // An x86-64 PLT stub has a table of an unusual form, or none. It has pushed nothing when it jumps.
        if (!frame && !os::is_arm && os::slot_of_stub(stack.chain[0]) != 0)
            frame = os::frame_layout{.function = stack.chain[0], .base_offset = 8, .return_address_at = -8};
        // A precise sample's stack is from a little later, when another function may have been running.
        const std::optional<os::frame_layout> sampled =
            code != 0 && code != stack.chain[0] ? layout_at(code) : frame;
        if (!frame || !sampled || sampled->function != frame->function) return false;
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
    // The stack's registers are those of the frame that has been reached, or 0 where they are unknown.
    struct position : os::sampled_stack {
        // The links that are left, as long as this frame's pointer is the one that the next came from.
        std::span<const std::uint64_t> links = chain.subspan(1);
        std::uint64_t top_address = stack_pointer;

        // Returns the frame's return address, or 0 if it is not certain.
        std::uint64_t leave(const os::frame_layout& frame) noexcept {
            const std::uint64_t base = base_of(frame), in_register = std::exchange(link_register, 0);
            // An epilogue's tables may still name a slot that has been popped.
            const bool has_saved =
                frame.frame_pointer_at != 0 &&
                (base == 0 || base + static_cast<std::uint64_t>(frame.frame_pointer_at) >= stack_pointer);
            if (has_saved) frame_pointer = word_at(base, frame.frame_pointer_at);
            stack_pointer = base;

            const std::uint64_t copied = frame.return_address_at != 0 ? word_at(base, frame.return_address_at)
                                         : base != 0                  ? in_register & address_bits
                                                                      : 0;
            if (keeps_frame_record(frame) && (copied == 0 || (!links.empty() && copied == links[0])))
                return os::take_word(links);
            if (has_saved) links = {};
            return copied;
        }

        std::uint64_t base_of(const os::frame_layout& frame) const noexcept {
            const bool is_in_copy = frame_pointer - top_address < top.size_bytes();
            const std::uint64_t from = frame.base_register == os::stack_pointer_register ? stack_pointer
                                       : frame.base_register == os::frame_pointer_register && is_in_copy
                                           ? frame_pointer
                                           : 0;
            return from != 0 ? from + static_cast<std::uint64_t>(frame.base_offset) : 0;
        }
        std::uint64_t word_at(std::uint64_t base, std::int64_t offset) const noexcept {
            const std::uint64_t index =
                (base + static_cast<std::uint64_t>(offset) - top_address) / sizeof base;
            return base != 0 && index < top.size() ? top[index] & address_bits : 0;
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
    std::map<std::uint64_t, std::optional<os::frame_layout>> known_;
};

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::perf
