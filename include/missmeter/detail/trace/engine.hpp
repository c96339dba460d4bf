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
#include <cstddef>
#include <cstdint>
#include <new>
#include <optional>
#include <utility>

#if MISSMETER_DETAIL_LINUX

#include <span>

namespace missmeter::detail::sim {

// Each thread's id and its part of the plan's counts, for a reading. The calling thread is first, with the
// totals that are given. The result is empty if there is no memory.
[[nodiscard]] inline thread_split split_by_thread(process& shared, const model_plan& plan,
                                                  const totals& own_before, const totals& own_after,
                                                  const team& others) noexcept {
    const os::process_lock locked;
    std::size_t threads = 1;
    others.for_each_part([&threads](const member& /*each*/) { ++threads; });
    word* const values = shared.splits.take(threads * (1 + plan.events));
    if (values == nullptr) return {};
    word* next = values;
    const auto add = [&](os::task_id thread, const totals& before, const totals& after) {
        *next++ = static_cast<word>(thread);
        for (const selection& each : std::span(plan.selections, plan.events))
            *next++ = each.of(after) - each.of(before);
    };
    add(os::thread_id(), own_before, own_after);
    others.for_each_part([&add](const member& each) { add(each.id, each.at_begin, each.counted); });
    return {values, threads};
}

}  // namespace missmeter::detail::sim

#endif

namespace missmeter::detail::sim {

// Counts on a model that the thread's own machine code feeds. idle_engine describes the members.
class engine {
  public:
    struct mark {
        const reason* fault;  // why it marks nothing
        totals counted;
        word gaps, escapes, unfollowed_threads;
        trace::contacts contacts;
        team::mark of_team;
        word serial;  // from begin, which also starts the details that no mark has room for
    };

    MISSMETER_DETAIL_TRACED_EDGE engine(const request& what, const group_options& how) noexcept
        : engine(untraced(), what, how) {}
    engine(const engine&) = delete;
    engine& operator=(const engine&) = delete;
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

    [[nodiscard]] bool usable_here() const noexcept { return fault_here() == nullptr; }
    [[nodiscard]] const reading& blank() const noexcept { return blank_; }
    [[nodiscard]] read_path path() const noexcept {
        return fed_ != nullptr ? read_path::model : read_path::none;
    }
    [[nodiscard]] static cause why_not_direct() noexcept { return {}; }

    void begin(mark& start) noexcept {
        take(start);
        if (start.fault != nullptr) return;
        start.serial = ++begins_;
        if (team_ != nullptr) team_->begin_parts();
        if (logs_misses_ && observers_.make == nullptr) replace_log(os::make_far<miss_log>());
    }
    [[nodiscard]] reading since(const mark& start) noexcept { return read(start, sharing::is_a_caveat); }
    [[nodiscard]] reading since_call(const mark& start) noexcept {
        return read(start, sharing::makes_partial);
    }
    [[nodiscard]] reading lap(mark& start) noexcept {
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
    [[nodiscard]] const reason* shared_work() const noexcept { return shared_; }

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
            count_data& each = data_of(data_of(result).counts[i]);
            each.has_floor = each.state != count_state::absent;
            each.floor = (*floor_)[i];
        }
        data_of(result).run.faults_known = faults_known;
        if (faults_known) data_of(result).run.page_faults = faults_after - faults_before;
        return result;
    }

    static void verify_counters(reading& /*result*/) noexcept {}

    // Shows each thread's observer the accesses of each later trial, and no others. For before the first.
    // Their contexts must not be on the stack, which longjmp may leave.
    void observe(const observer_source& source) noexcept {
        observers_ = source;
        observer_ = source.make(source.context, os::thread_id());
    }

  private:
    engine(const untraced& /*opening*/, const request& what, const group_options& how) noexcept {
        const os::errno_keeper kept;
        open(what, how);
    }

    void take(mark& start) noexcept {
        start.fault = fault_here();
        if (start.fault != nullptr) return;
        feed_->drain();
        start.counted = fed_->model.counted();
        start.gaps = feed_->gaps_so_far().count;
        start.escapes = feed_->gaps_so_far().escapes;
        start.unfollowed_threads = feed_->gaps_so_far().unfollowed_threads;
        start.serial = 0;
        start.contacts = feed_->tracer().contacts_so_far();
        const os::errno_keeper kept;
        if (team_ != nullptr) start.of_team = team_->now();
    }

    // A callable that hands work to others has not been counted in full. But a stretch of a thread's life
    // has, whoever it talked to: its count only cannot pass a budget.
    enum class sharing : std::uint8_t { makes_partial, is_a_caveat };

    [[nodiscard]] reading read(const mark& start, sharing rule) noexcept {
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
        if (team_ != nullptr)
            data_of(result).split =
                split_by_thread(the_process(), plan_, start.counted, fed_->model.counted(), *team_);
        if (log_ != nullptr) data_of(result).miss_log = publish_log();
        return result;
    }
    [[nodiscard]] static const reason* as_caveat(const cause& shared) noexcept {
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
        if (observers_.make == nullptr || !usable_here()) return;
        feed_->drain();
        fed_->model.observe(shown ? observer_ : observer{});
        if (team_ == nullptr) return;
        const os::errno_keeper kept;
        static_cast<void>(team_->now());
        team_->observe(shown ? observers_ : observer_source{});
    }

    void empty_models() noexcept {
        feed_->drain();
        fed_->model.empty();
        if (team_ != nullptr) team_->empty_models();
    }

    // An empty region accesses no data, but it does run the instructions that call the library.
    template <class Region>
    void measure_floor() noexcept {
        std::array<word, max_events>& floor = floor_.emplace();
        if (!plan_.counts(executed, past_itlb)) return;
        feed_->drain();
        const totals before = fed_->model.counted();
        const auto nothing = [] {};
        Region::to(nothing)();
        feed_->drain();
        for (std::size_t i = 0; i < plan_.events; ++i) {
            const selection& chosen = plan_.selections[i];
            if (chosen.stage == executed || chosen.stage == branched)
                floor[i] = chosen.of(fed_->model.counted()) - chosen.of(before);
        }
    }

    // Null ends the logging until the next begin.
    void replace_log(miss_log* next) noexcept {
        fed_->model.observe(next != nullptr ? observer{miss_log::see, next} : observer{});
        if (team_ != nullptr) team_->forget_observers();
        if (team_ != nullptr && next != nullptr) team_->observe({miss_log::add_thread, next});
        miss_log::destroy(std::exchange(log_, next));
    }
    [[nodiscard]] std::uint32_t publish_log() noexcept {
        miss_log& finished = *std::exchange(log_, nullptr);
        replace_log(nullptr);
        const os::process_lock locked;
        return the_process().miss_logs.add(finished);
    }

    // Null if the calling thread can use the model now.
    [[nodiscard]] const reason* fault_here() const noexcept {
        if (fed_ == nullptr) return refusal_;
        if (!owner_.is_this_process()) return &reasons::forked;
        // A new thread may have the address of one that has exited, which has let go of its models.
        if (feed_ != &the_process().feed_of_this_thread()) return &reasons::foreign_thread;
        if (!fed_->has_both_holders())
            return owner_.is_this_thread() ? &reasons::thread_ended : &reasons::foreign_thread;
        return feed_->in_handler() ? &reasons::in_signal_handler : nullptr;
    }
    // Null if there is a count, whole or in part. The model is then up to date.
    [[nodiscard]] const reason* fault_since(const mark& start) noexcept {
        if (const reason* const fault = fault_here()) return fault;

        if (start.fault != nullptr) return start.fault;
        if (feed_->gaps_so_far().escapes != start.escapes) return &reasons::left_by_handler;
        feed_->drain();
        return fed_->model.overflowed() ? &reasons::too_scattered : nullptr;
    }
    [[nodiscard]] cause shared_since(const mark& start) noexcept {
        const os::errno_keeper kept;
        if (team_ != nullptr) return {};
        return sharing_.between(start.contacts, feed_->tracer().contacts_so_far());
    }

    // Returns why the differences are only lower bounds, if they are.
    [[nodiscard]] cause subtract(const mark& start, differences& counted) noexcept {
        const feed::gaps& gaps = feed_->gaps_so_far();
        cause missed = gaps.count != start.gaps ? gaps.latest : cause{};
        for (std::size_t i = 0; i < plan_.events; ++i)
            counted[i] =
                plan_.selections[i].of(fed_->model.counted()) - plan_.selections[i].of(start.counted);
        constexpr selection copies{bytes_copied, {true}};
        copied_ = copies.of(fed_->model.counted()) - copies.of(start.counted);
        if (team_ == nullptr) return missed;

        const os::errno_keeper kept;
        const team::mark end = team_->now();
        for (std::size_t i = 0; i < plan_.events; ++i)
            counted[i] += plan_.selections[i].of(end.counted) - plan_.selections[i].of(start.of_team.counted);
        copied_ += copies.of(end.counted) - copies.of(start.of_team.counted);
        if (!missed && gaps.unfollowed_threads != start.unfollowed_threads)
            missed = reasons::unfollowed_thread;
        if (!missed && feed_->tracer().contacts_so_far().handovers_beyond_threads !=
                           start.contacts.handovers_beyond_threads)
            missed = reasons::shared_beyond_threads;
        return missed ? missed : team_->missed_between(start.of_team, end);
    }

    // False if they cannot be told from the model's: the dirty bits and an observer take pages as they go.
    [[nodiscard]] bool programs_faults(word& faults) const noexcept {
        if (!usable_here() || plan_.counts(dirtied, dirtied) || observer_.see != nullptr || logs_misses_ ||
            team_ != nullptr)
            return false;
        if (!os::thread_page_faults(faults)) return false;
        faults -= feed_->tracer().own_faults() + fed_->model.own_faults();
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
        feed_ = &the_process().feed_of_this_thread();
        if (!refused) fed_ = feed_->open(the_process(), plan_, refused);
        if (fed_ != nullptr && plan_.all_threads) {
            remappings_ = the_process().start_logging_remappings();
            if (remappings_ != nullptr)
                team_ = os::make_far<team>(the_process().threads, plan_, the_process().marks);
            if (team_ == nullptr) refused = reasons::out_of_memory, close();
        }
        logs_misses_ = os::read_switch("MISSMETER_EXPLAIN") == os::switch_state::on;
        if (fed_ != nullptr) return;
        refusal_ = owner_.exists() ? the_process().reasons.of(refused, *refused.kind()) : refused.kind();
        make_absent(blank_, refused);
    }

    void close() noexcept {
        if (fed_ == nullptr) return;
        os::destroy_far(std::exchange(team_, nullptr));
        if (remappings_ != nullptr) --remappings_->open_groups;
        // If a fiber has left the model's thread in mid-region, its observer is about to go.
        fed_->model.observe({});
        // The model's own thread may be writing to the log.
        if (owner_.is_this_thread()) miss_log::destroy(log_);
        std::exchange(fed_, nullptr)->let_go();
    }

    fed_model* fed_ = nullptr;
    feed* feed_ = nullptr;
    const reason* refusal_ = nullptr;  // why fed_ is null
    const reason* shared_ = nullptr;   // of the last call that left
    sim::shared_work sharing_;
    team* team_ = nullptr;
    remapping_log* remappings_ = nullptr;
    word copied_ = 0;  // by the kernel, in the latest subtraction
    observer_source observers_;
    observer observer_;  // of this thread
    bool logs_misses_ = false;
    miss_log* log_ = nullptr;
    word begins_ = 0;
    std::optional<std::array<word, max_events>> floor_;
    os::owner owner_;

    model_plan plan_;
    reading blank_;
};

}  // namespace missmeter::detail::sim
