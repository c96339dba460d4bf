#pragma once

#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/events/plan.hpp>
#include <missmeter/detail/trace/edge.hpp>

// The engine of a simulated build: it turns two snapshots of a group's models into a reading.
namespace missmeter::detail::sim {
MISSMETER_DETAIL_BEGIN_COLD

// The part of the engine that opens a group and builds its readings. idle_engine describes the public
// members.
class group_models {
  public:
    struct mark {
        const reason* fault;  // if not null, the rest is not set
        thread_set::mark of_threads;
        word escapes;
        trace::interactions interactions;
        word serial;  // from begin, which also starts the details that no mark has room for
    };

    group_models(const group_models&) = delete;
    group_models& operator=(const group_models&) = delete;

    bool usable_here() const noexcept { return fault_here() == nullptr; }
    const reading& blank() const noexcept { return blank_; }
    read_path path() const noexcept { return threads_ != nullptr ? read_path::model : read_path::none; }
    static cause why_not_direct() noexcept { return {}; }
    static void verify_counters(reading& /*result*/) noexcept {}

    void begin(mark& start) noexcept {
        take(start);
        if (start.fault != nullptr) return;
        start.serial = ++begins_;
        threads_->begin_parts();
        if (!logs_misses_ || observer_ != nullptr) return;
        threads_->observe(nullptr, true);
        miss_log::destroy(std::exchange(log_, os::make_far<miss_log>()));
        threads_->observe(log_, true);
    }
    // The count of a callable that hands work to others is partial. The count of an interval of a thread is
    // complete even then, but has a caveat and cannot pass a budget.
    reading since(const mark& start) noexcept { return read(start, true); }
    reading since_call(const mark& start) noexcept { return read(start, false); }
    reading lap(mark& start) noexcept {
        reading result = since(start);
        begin(start);
        return result;
    }

    // Shows the observer, and those that it makes for other threads, the accesses of each later trial, and no
    // others. It must not be on the stack, which longjmp may leave.
    void observe(observer& own) noexcept { observer_ = &own; }

  protected:
    group_models(const request& what, const group_options& how) noexcept {
        const os::errno_keeper kept;
        owner_ = os::owner::calling_thread();
        make_blank(blank_, what.events, what.group_mode,
                   {.engine = engine_kind::simulated,
                    .model = how.model,
                    .covers = how.covers,
                    .thread = os::thread_id()});
        plan_.shape = how.model;
        plan_.all_threads = how.covers == all_threads;
        for (count_data& each : counts_of(blank_))
            plan_.selections[plan_.events++] = plan_count(each, how.model);

        // The thread will hold addresses in this module's code, and so will readings.
        os::keep_this_module_loaded();
        const cause refused = open(how);
        if (!refused) return;
        refusal_ = owner_.exists() ? the_process().reasons.of(refused, *refused.kind()) : refused.kind();
        make_absent(blank_, refused);
    }
    void close() noexcept {
        const os::errno_keeper kept;
        os::destroy_far(threads_);
        miss_log::destroy(log_);
    }

    // Null if the calling thread can use the model now.
    MISSMETER_DETAIL_HOT const reason* fault_here() const noexcept {
        if (threads_ == nullptr) return refusal_;
        if (!owner_.is_this_process()) return &reasons::forked;
        // A new thread may have the address of one that has exited.
        if (thread_ != &the_process().current_thread()) return &reasons::foreign_thread;
        if (threads_->own_thread_has_ended())
            return owner_.is_this_thread() ? &reasons::thread_ended : &reasons::foreign_thread;
        return thread_->in_handler ? &reasons::in_signal_handler : nullptr;
    }

    MISSMETER_DETAIL_HOT void take(mark& start) noexcept {
        start.fault = fault_here();
        if (start.fault != nullptr) return;
        thread_->tracer->deliver();
        threads_->own_model().drain_core();
        start = {nullptr, threads_->now(), thread_->escapes, thread_->tracer->interactions_so_far(), 0};
    }
    // Returns null if there is a count, whole or in part. The model is then up to date.
    MISSMETER_DETAIL_HOT const reason* fault_since(const mark& start) noexcept {
        if (const reason* const fault = fault_here()) return fault;
        if (start.fault != nullptr) return start.fault;
        if (thread_->escapes != start.escapes) return &reasons::left_by_handler;
        thread_->tracer->deliver();
        return threads_->own_model().overflowed() ? &reasons::too_scattered : nullptr;
    }
    // A group over all threads counts the other threads' work, and finds a gap where it cannot.
    MISSMETER_DETAIL_HOT cause shared_since(const mark& start) noexcept {
        if (plan_.all_threads) return {};
        return trace::shared_work(start.interactions, thread_->tracer->interactions_so_far(),
                                  had_other_threads_);
    }
    MISSMETER_DETAIL_HOT static const reason* as_caveat(const cause& shared) noexcept {
        return shared ? the_process().reasons.of(shared, reasons::shared_with_others) : nullptr;
    }

    void empty_models() noexcept {
        thread_->tracer->deliver();
        threads_->empty_models();
    }
    void show(bool shown) noexcept {
        if (observer_ == nullptr || !usable_here()) return;
        thread_->tracer->deliver();
        threads_->now();
        threads_->observe(shown ? observer_ : nullptr, false);
    }
    // Returns false if the program's page faults cannot be told from those of the dirty bits or an observer.
    bool programs_faults(word& faults) const noexcept {
        if (!usable_here() || plan_.counts(dirtied, dirtied) || observer_ != nullptr || logs_misses_ ||
            plan_.all_threads || !os::thread_page_faults(faults))
            return false;
        faults -= thread_->tracer->own_faults + threads_->own_model().own_faults();
        return true;
    }

    // No member has a destructor, as that would run after ~engine has resumed tracing.
    thread_set* threads_ = nullptr;
    traced_thread* const thread_ = &the_process().current_thread();
    model_plan plan_;

  private:
    cause open(const group_options& how) noexcept {
        if (how.covers != this_thread && !plan_.all_threads) return reasons::target_not_modelled;
        if (const cause impossible = fault_in(how.model)) return impossible;
        if (!owner_.exists()) return reasons::out_of_memory;
        process& shared = the_process();
        if (const cause refused = thread_->prepare(shared)) return refused;
        threads_ = os::make_far<thread_set>(plan_, shared.marks, shared.threads);
        if (threads_ != nullptr && threads_->open(*thread_->record)) return {};
        os::destroy_far(std::exchange(threads_, nullptr));
        return reasons::out_of_memory;
    }

    reading read(const mark& start, bool sharing_is_a_caveat) noexcept {
        reading result = blank_;
        if (const reason* const fault = fault_since(start)) {
            make_absent(result, *fault);
            return result;
        }
        const thread_set::mark end = threads_->now();
        differences counts;
        threads_->subtract(start.of_threads.counted, end.counted, counts);
        const cause shared = shared_since(start);
        const reason* const caveat = sharing_is_a_caveat ? as_caveat(shared) : nullptr;
        const cause lacking = end.gaps != start.of_threads.gaps ? threads_->latest_gap()
                              : caveat == nullptr               ? shared
                                                                : cause{};
        for (std::size_t i = 0; i < plan_.events; ++i) {
            count_data& each = counts_of(result)[i];
            if (!each.planned) continue;
            each.shares[0].value = counts[i];
            each.set_shared_work(caveat);
            lacking ? each.set_partial(counts[i], lacking) : each.set_complete(counts[i]);
        }
        const selection copied{bytes_copied, {true}};
        data_of(result).run.copied_by_kernel = copied.of(end.counted) - copied.of(start.of_threads.counted);
        if (start.serial != begins_) return result;
        if (plan_.all_threads) threads_->split(data_of(result).counts);
        if (log_ != nullptr) {
            threads_->observe(nullptr, true);
            const os::process_lock locked;
            data_of(result).miss_log = the_process().miss_logs.add(*std::exchange(log_, nullptr));
        }
        return result;
    }

    os::owner owner_;
    // A thread may have done its part, and have ended, by the end of a region.
    const bool had_other_threads_ = trace::other_thread().has_value();
    // With this, the process keeps a log of each region that is read.
    const bool logs_misses_ = os::read_switch("MISSMETER_EXPLAIN") == os::switch_state::on;
    miss_log* log_ = nullptr;  // of the latest region
    observer* observer_ = nullptr;
    const reason* refusal_ = nullptr;  // why threads_ is null
    word begins_ = 0;
    reading blank_;
};

MISSMETER_DETAIL_END_COLD

// Counts the accesses of the program's own machine code on a model. This has the members that run next to the
// program's code, or in each call of a scope.
class engine : public group_models {
  public:
    MISSMETER_DETAIL_TRACED_EDGE engine(const request& what, const group_options& how) noexcept
        : engine(untraced(), what, how) {}
    MISSMETER_DETAIL_TRACED_EDGE ~engine() {
        const untraced closing;
        close();
    }

    // The program's heap is left alone, so that opening a group moves none of its data.
    static void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
        const os::errno_keeper kept;
        return os::map_far(size);
    }
    static void operator delete(void* memory, std::size_t size) noexcept { os::unmap(memory, size); }

    void enter(mark& start) noexcept { take(start); }
    [[nodiscard]] const reason* leave(const mark& start, differences& counted) noexcept {
        if (const reason* const fault = fault_since(start)) return fault;
        const thread_set::mark end = threads_->now();
        if (end.gaps != start.of_threads.gaps)
            return the_process().reasons.of(threads_->latest_gap(), reasons::unfollowed_code);
        threads_->subtract(start.of_threads.counted, end.counted, counted);
        shared_ = as_caveat(shared_since(start));
        return nullptr;
    }
    const reason* shared_work() const noexcept { return shared_; }

    template <class Region>
    reading trial(const Region& region, missmeter::start caches) {
        if (!floor_ && usable_here()) measure_floor<Region>();
        if (caches == missmeter::start::cold && usable_here()) empty_models();
        mark start;
        begin(start);
        word faults_before = 0, faults_after = 0;
        bool faults_known = programs_faults(faults_before);
        run(region);
        faults_known = faults_known && programs_faults(faults_after);

        reading result = since_call(start);
        for (std::size_t i = 0; i < plan_.events && floor_; ++i) {
            count_data& each = counts_of(result)[i];
            each.has_floor = !each.absent();
            each.floor = (*floor_)[i];
        }
        data_of(result).run.faults_known = faults_known;
        if (faults_known) data_of(result).run.page_faults = faults_after - faults_before;
        return result;
    }

  private:
    engine(const untraced& /*opening*/, const request& what, const group_options& how) noexcept
        : group_models(what, how) {}

    template <class Region>
    void run(const Region& region) {
        struct observation {
            engine& counters;
            ~observation() { counters.show(false); }
        } const until_left{*this};
        show(true);
        region();
    }

    // An empty region accesses no data, but it does run the instructions that call the library.
    template <class Region>
    void measure_floor() noexcept {
        std::array<word, max_events>& floor = floor_.emplace();
        if (!plan_.counts(executed, mispredicted)) return;
        model& own = threads_->own_model();
        thread_->tracer->deliver();
        own.drain_core();
        const totals before = own.counted();
        const auto nothing = [] {};
        Region::to(nothing)();
        thread_->tracer->deliver();
        for (std::size_t i = 0; i < plan_.events; ++i) {
            const selection& chosen = plan_.selections[i];
            if (chosen.stage == executed || chosen.stage == branched || chosen.stage == elapsed)
                floor[i] = chosen.of(own.counted()) - chosen.of(before);
        }
    }

    const reason* shared_ = nullptr;  // of the last call that left
    std::optional<std::array<word, max_events>> floor_;
};

}  // namespace missmeter::detail::sim
