#pragma once

#include <missmeter/detail/base/os/far_memory.hpp>
#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/events/plan.hpp>
#include <missmeter/detail/model/totals.hpp>
#include <missmeter/detail/trace/edge.hpp>
#include <missmeter/detail/trace/process.hpp>
#include <missmeter/detail/trace/shared_work.hpp>
#include <missmeter/detail/trace/threads.hpp>

#include <array>

// The engine of a simulated build: it turns two snapshots of a group's models into a reading.
namespace missmeter::detail::sim {

// With MISSMETER_EXPLAIN, keeps a miss_log of a group's latest region, and hands it to the process once the
// region is read.
class miss_logger {
  public:
    bool is_enabled() const noexcept { return enabled_; }

    void begin(thread_set& threads) noexcept {
        if (!enabled_) return;
        threads.forget_observers();
        discard();
        log_ = os::make_far<miss_log>();
        if (log_ != nullptr) threads.observe(log_);
    }
    // Returns the log's serial number, or 0 if there is no log.
    std::uint32_t publish(thread_set& threads) noexcept {
        if (log_ == nullptr) return 0;
        threads.forget_observers();
        const os::process_lock locked;
        return the_process().miss_logs.add(*std::exchange(log_, nullptr));
    }
    // No model may be writing to the log.
    void discard() noexcept { miss_log::destroy(std::exchange(log_, nullptr)); }

  private:
    bool enabled_ = os::read_switch("MISSMETER_EXPLAIN") == os::switch_state::on;
    miss_log* log_ = nullptr;
};

// Counts the accesses of the program's own machine code on a model. idle_engine describes the members.
class engine {
  public:
    struct mark {
        const reason* fault;  // if not null, the rest is not set
        thread_set::mark of_threads;
        traced_thread::gap_counts of_own_thread;
        trace::interactions interactions;
        word serial;  // from begin, which also starts the details that no mark has room for
    };

    MISSMETER_DETAIL_TRACED_EDGE engine(const request& what, const group_options& how) noexcept
        : engine(untraced(), what, how) {}
    engine(const engine&) = delete;
    engine& operator=(const engine&) = delete;
    MISSMETER_DETAIL_TRACED_EDGE ~engine() {
        const untraced closing;
        os::destroy_far(threads_);
        // The model's own thread may still be writing to the log, if that is another.
        if (owner_.is_this_thread()) logger_.discard();
    }

    // The program's heap is left alone, so that opening a group moves none of its data.
    static void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
        const os::errno_keeper kept;
        return os::map_far(size);
    }
    static void operator delete(void* memory, std::size_t size) noexcept { os::unmap(memory, size); }

    bool usable_here() const noexcept { return fault_here() == nullptr; }
    const reading& blank() const noexcept { return blank_; }
    read_path path() const noexcept { return threads_ != nullptr ? read_path::model : read_path::none; }
    static cause why_not_direct() noexcept { return {}; }

    void begin(mark& start) noexcept {
        take(start);
        if (start.fault != nullptr) return;
        start.serial = ++begins_;
        threads_->begin_parts();
        if (observer_ == nullptr) logger_.begin(*threads_);
    }
    reading since(const mark& start) noexcept { return read(start, sharing::is_a_caveat); }
    reading since_call(const mark& start) noexcept { return read(start, sharing::makes_partial); }
    reading lap(mark& start) noexcept {
        reading result = since(start);
        begin(start);
        return result;
    }

    void enter(mark& start) noexcept { take(start); }
    [[nodiscard]] const reason* leave(const mark& start, differences& counted) noexcept {
        if (const reason* const fault = fault_since(start)) return fault;
        if (const cause missed = subtract(start, counted))
            return the_process().reasons.of(missed, reasons::unfollowed_code);
        shared_ = as_caveat(shared_since(start));
        return nullptr;
    }
    const reason* shared_work() const noexcept { return shared_; }

    template <class Region>
    reading trial(const Region& region, missmeter::start caches) {
        if (!floor_ && usable_here()) measure_floor<Region>();
        if (caches == missmeter::start::cold && usable_here()) {
            thread_->drain();
            threads_->empty_models();
        }
        mark start;
        begin(start);
        word faults_before = 0, faults_after = 0;
        bool faults_known = programs_faults(faults_before);
        run(region);
        faults_known = faults_known && programs_faults(faults_after);

        reading result = since_call(start);
        for (std::size_t i = 0; i < plan_.events && floor_; ++i) {
            count_data& each = data_of(data_of(result).counts[i]);
            each.has_floor = each.state != count_state::absent;
            each.floor = (*floor_)[i];
        }
        data_of(result).run.faults_known = faults_known;
        if (faults_known) data_of(result).run.page_faults = faults_after - faults_before;
        return result;
    }

    static void verify_counters(reading& /*result*/) noexcept {}

    // Shows the observer, and those that it makes for other threads, the accesses of each later trial, and no
    // others. It must not be on the stack, which longjmp may leave.
    void observe(observer& own) noexcept { observer_ = &own; }

  private:
    engine(const untraced& /*opening*/, const request& what, const group_options& how) noexcept {
        const os::errno_keeper kept;
        open(what, how);
    }

    void take(mark& start) noexcept {
        start.fault = fault_here();
        if (start.fault != nullptr) return;
        thread_->drain();
        threads_->own().model.drain_core();
        start = {nullptr, threads_->now(), thread_->gaps_so_far(), thread_->tracer().interactions_so_far(),
                 0};
    }

    // The count of a callable that hands work to others is partial. The count of an interval of a thread is
    // complete even then, but has a caveat and cannot pass a budget.
    enum class sharing : std::uint8_t { makes_partial, is_a_caveat };

    reading read(const mark& start, sharing rule) noexcept {
        reading result = blank_;
        if (const reason* const fault = fault_since(start)) {
            make_absent(result, *fault);
            return result;
        }
        differences counted;
        const cause missed = subtract(start, counted);
        data_of(result).run.copied_by_kernel = copied_;
        const cause shared = shared_since(start);
        const reason* const shared_with = rule == sharing::is_a_caveat ? as_caveat(shared) : nullptr;
        const cause lacking = missed ? missed : shared_with == nullptr ? shared : cause{};
        for (std::size_t i = 0; i < plan_.events; ++i) {
            count_data& each = data_of(data_of(result).counts[i]);
            if (!each.planned) continue;
            each.shares[0].value = counted[i];
            each.set_shared_work(shared_with);
            lacking ? each.set_partial(counted[i], lacking) : each.set_complete(counted[i]);
        }
        if (start.serial != begins_) return result;
        if (plan_.all_threads) data_of(result).split = split_by_thread();
        data_of(result).miss_log = logger_.publish(*threads_);
        return result;
    }
    // Each thread's id and its part of the counts. The result is empty if there is no memory.
    thread_split split_by_thread() const noexcept {
        const os::process_lock locked;
        std::size_t count = 0;
        threads_->for_each_part([&count](os::task_id, const totals&, const totals&) { ++count; });
        word* const values = the_process().splits.take(count * (1 + plan_.events));
        if (values == nullptr) return {};
        word* next = values;
        threads_->for_each_part([&](os::task_id thread, const totals& before, const totals& after) {
            *next++ = static_cast<word>(thread);
            for (const selection& each : std::span(plan_.selections, plan_.events))
                *next++ = each.of(after) - each.of(before);
        });
        return {values, count};
    }
    static const reason* as_caveat(const cause& shared) noexcept {
        return shared ? the_process().reasons.of(shared, reasons::shared_with_others) : nullptr;
    }

    template <class Region>
    void run(const Region& region) {
        struct observation {
            engine& counters;
            ~observation() { counters.show(false); }
        } const until_left{*this};
        show(true);
        region();
    }

    void show(bool shown) noexcept {
        if (observer_ == nullptr || !usable_here()) return;
        thread_->drain();
        static_cast<void>(threads_->now());
        threads_->observe(shown ? observer_ : nullptr);
    }

    // An empty region accesses no data, but it does run the instructions that call the library.
    template <class Region>
    void measure_floor() noexcept {
        std::array<word, max_events>& floor = floor_.emplace();
        if (!plan_.counts(executed, mispredicted)) return;
        thread_->drain();
        threads_->own().model.drain_core();
        const totals before = threads_->own().model.counted();
        const auto nothing = [] {};
        Region::to(nothing)();
        thread_->drain();
        for (std::size_t i = 0; i < plan_.events; ++i) {
            const selection& chosen = plan_.selections[i];
            if (chosen.stage == executed || chosen.stage == branched || chosen.stage == elapsed)
                floor[i] = chosen.of(threads_->own().model.counted()) - chosen.of(before);
        }
    }

    // Null if the calling thread can use the model now.
    const reason* fault_here() const noexcept {
        if (threads_ == nullptr) return refusal_;
        if (!owner_.is_this_process()) return &reasons::forked;
        // A new thread may have the address of one that has exited, which has released its models.
        if (thread_ != &the_process().current_thread()) return &reasons::foreign_thread;
        if (!threads_->own().is_shared())
            return owner_.is_this_thread() ? &reasons::thread_ended : &reasons::foreign_thread;
        return thread_->in_handler() ? &reasons::in_signal_handler : nullptr;
    }
    // Null if there is a count, whole or in part. The model is then up to date.
    const reason* fault_since(const mark& start) noexcept {
        if (const reason* const fault = fault_here()) return fault;
        if (start.fault != nullptr) return start.fault;
        if (thread_->gaps_so_far().escapes != start.of_own_thread.escapes) return &reasons::left_by_handler;
        thread_->drain();
        return threads_->own().model.overflowed() ? &reasons::too_scattered : nullptr;
    }
    // A group over all threads counts the other threads' work, so subtract judges its sharing.
    cause shared_since(const mark& start) noexcept {
        if (plan_.all_threads) return {};
        const os::errno_keeper kept;
        return sharing_.between(start.interactions, thread_->tracer().interactions_so_far());
    }

    // Returns why the differences are only lower bounds, if they are.
    [[nodiscard]] cause subtract(const mark& start, differences& counted) noexcept {
        const thread_set::mark end = threads_->now();
        const auto difference = [&](const selection& chosen) {
            return chosen.of(end.counted) - chosen.of(start.of_threads.counted);
        };
        for (std::size_t i = 0; i < plan_.events; ++i) counted[i] = difference(plan_.selections[i]);
        copied_ = difference({bytes_copied, {true}});

        const traced_thread::gap_counts& own = thread_->gaps_so_far();
        if (own.gaps != start.of_own_thread.gaps) return thread_->latest_gap();
        if (!plan_.all_threads) return {};
        if (own.unfollowed_threads != start.of_own_thread.unfollowed_threads)
            return reasons::unfollowed_thread;
        if (thread_->tracer().interactions_so_far().handovers_beyond_threads !=
            start.interactions.handovers_beyond_threads)
            return reasons::shared_beyond_threads;
        return threads_->missed_between(start.of_threads, end);
    }

    // Returns false if the program's page faults cannot be told from those of the dirty bits or an observer.
    bool programs_faults(word& faults) const noexcept {
        if (!usable_here() || plan_.counts(dirtied, dirtied) || observer_ != nullptr ||
            logger_.is_enabled() || plan_.all_threads)
            return false;
        if (!os::thread_page_faults(faults)) return false;
        faults -= thread_->tracer().own_faults() + threads_->own().model.own_faults();
        return true;
    }

    void open(const request& what, const group_options& how) noexcept {
        owner_ = os::owner::calling_thread();

        const source from{.engine = engine_kind::simulated,
                          .model = how.model,
                          .covers = how.covers,
                          .thread = os::thread_id()};
        make_blank(blank_, what.events, what.group_mode, from);
        plan_.shape = how.model;
        plan_.all_threads = how.covers == all_threads;
        for (count& each : data_of(blank_).counts)
            plan_.selections[plan_.events++] = plan_count(data_of(each), how.model);

        cause refused = fault_in(how.model);
        if (how.covers != this_thread && !plan_.all_threads) refused = reasons::target_not_modelled;
        if (!refused && !owner_.exists()) refused = reasons::out_of_memory;
        // The thread will hold addresses in this module's code, and so will readings.
        os::keep_this_module_loaded();
        thread_ = &the_process().current_thread();
        if (!refused) threads_ = open_models(the_process(), refused);
        if (threads_ != nullptr) return;
        refusal_ = owner_.exists() ? the_process().reasons.of(refused, *refused.kind()) : refused.kind();
        make_absent(blank_, refused);
    }

    // Returns null on failure.
    thread_set* open_models(process& shared, cause& why) const noexcept {
        shared_model* const own = thread_->open(shared, plan_, why);
        if (own == nullptr) return nullptr;
        auto* const made = os::make_far<thread_set>(*own, plan_, shared.marks);
        if (made != nullptr && (!plan_.all_threads || made->add_other_threads(shared.threads))) return made;
        made != nullptr ? os::destroy_far(made) : own->release();
        why = reasons::out_of_memory;
        return nullptr;
    }

    // No member has a destructor, as that would run after ~engine has resumed tracing.
    thread_set* threads_ = nullptr;
    traced_thread* thread_ = nullptr;
    const reason* refusal_ = nullptr;  // why threads_ is null
    const reason* shared_ = nullptr;   // of the last call that left
    trace::shared_work sharing_;
    word copied_ = 0;               // by the kernel, in the latest subtraction
    observer* observer_ = nullptr;  // of this thread
    miss_logger logger_;
    word begins_ = 0;
    std::optional<std::array<word, max_events>> floor_;
    os::owner owner_;

    model_plan plan_;
    reading blank_;
};

}  // namespace missmeter::detail::sim
