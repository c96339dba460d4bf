#pragma once

#include <missmeter/events/plan.hpp>
#include <missmeter/os/owner.hpp>
#include <missmeter/sim/audit.hpp>
#include <missmeter/sim/canary.hpp>
#include <missmeter/sim/geometry.hpp>
#include <missmeter/values/reading.hpp>

#include <cerrno>
#include <cstdint>
#include <utility>

namespace missmeter::detail::sim {

// Counts on a model that the compiler's instrumentation feeds. idle_engine describes the members.
class engine {
  public:
    struct mark {
        std::uint64_t engine_id = 0;
        totals counted;
    };
    using backstage = sim::backstage;

    static constexpr bool idle = false;

    MISSMETER_DETAIL_UNINSTRUMENTED engine(const request& what, const group_options& how) noexcept {
        const backstage opening;
        open(what, how);
    }
    MISSMETER_DETAIL_UNINSTRUMENTED engine(engine&& other) noexcept { *this = static_cast<engine&&>(other); }
    MISSMETER_DETAIL_UNINSTRUMENTED engine& operator=(engine&& other) noexcept {
        const backstage moving;
        if (this == &other) return *this;
        close();
        fed_ = std::exchange(other.fed_, nullptr);
        owner_ = other.owner_;
        observer_ = other.observer_;
        id_ = std::exchange(other.id_, owner_.new_serial());
        refusal_ = std::exchange(other.refusal_, &reasons::moved_from);
        for (std::size_t i = 0; i < max_events; ++i) selections_[i] = other.selections_[i];
        events_ = other.events_;
        blank_ = other.blank_;
        make_absent(other.blank_, reasons::moved_from);
        return *this;
    }
    MISSMETER_DETAIL_UNINSTRUMENTED ~engine() {
        const backstage closing;
        close();
    }

    [[nodiscard]] MISSMETER_DETAIL_HOT std::uint64_t id() const noexcept { return id_; }
    [[nodiscard]] MISSMETER_DETAIL_HOT bool usable_here() const noexcept {
        return fed_ != nullptr && owner_.is_this_thread();
    }
    [[nodiscard]] const reading& blank() const noexcept { return blank_; }
    [[nodiscard]] read_path path() const noexcept {
        return fed_ != nullptr ? read_path::model : read_path::none;
    }
    [[nodiscard]] static cause why_not_direct() noexcept { return {}; }

    MISSMETER_DETAIL_UNINSTRUMENTED void begin(mark& start) noexcept {
        const backstage bookkeeping;
        enter(start);
    }
    [[nodiscard]] MISSMETER_DETAIL_UNINSTRUMENTED reading since(const mark& start) noexcept {
        const backstage bookkeeping;
        return read(start);
    }

    [[nodiscard]] MISSMETER_DETAIL_UNINSTRUMENTED reading lap(mark& start) noexcept {
        const backstage bookkeeping;
        reading result = read(start);
        enter(start);
        return result;
    }

    // These two are called backstage.
    MISSMETER_DETAIL_UNINSTRUMENTED void enter(mark& start) noexcept {
        start.engine_id = usable_here() ? id_ : ~id_;
        if (start.engine_id != id_) return;
        drain();
        start.counted = fed_->model.counted();
    }
    [[nodiscard]] MISSMETER_DETAIL_UNINSTRUMENTED const reason* leave(const mark& start,
                                                                      std::uint64_t* differences) noexcept {
        if (fed_ == nullptr) return refusal_;
        if (!owner_.is_this_process()) return &reasons::forked;
        if (!owner_.is_this_thread() || start.engine_id == ~id_) return &reasons::foreign_thread;
        if (start.engine_id != id_) return &reasons::foreign_snapshot;
        drain();
        if (fed_->model.overflowed()) return &reasons::too_scattered;
        for (std::size_t i = 0; i < events_; ++i) {
            const selection& chosen = selections_[i];
            const std::uint64_t* const now = fed_->model.counted().at[chosen.stage];
            const std::uint64_t* const then = start.counted.at[chosen.stage];
            differences[i] = (chosen.loads ? now[0] - then[0] : 0) + (chosen.stores ? now[1] - then[1] : 0);
        }
        return nullptr;
    }

    template <class Region>
    MISSMETER_DETAIL_UNINSTRUMENTED reading measure(Region& region) {
        bracket open(*this);
        region();
        return open.close(false);
    }
    template <class Region>
    MISSMETER_DETAIL_UNINSTRUMENTED reading trial(Region& region, missmeter::start caches) {
        if (caches == missmeter::start::cold) empty();
        bracket open(*this);
        region();
        return open.close(true);
    }

    static void vouch_for(reading& /*result*/) noexcept {}

    // Shows `watcher` the accesses of each later measure or trial, and no others. For before the first.
    void observe(const observer& watcher) noexcept {
        observer_ = watcher;
        if (fed_ == nullptr) return;
        fed_->model.run_up_to(past_llc);
        fed_->model.run_up_to(past_tlbs);
    }

  private:
    // One call of measure or trial, which the region may leave by an exception.
    class bracket {
      public:
        MISSMETER_DETAIL_UNINSTRUMENTED explicit bracket(engine& counters) noexcept : engine_(counters) {
            const backstage opening;
            engine_.enter(start_);
            if (!engine_.usable_here()) return;
            const int error = errno;
            engine_.show_to(engine_.observer_);
            audit_.open(compiler_hides_stores && engine_.asks_for(&selection::counts_store_hits));
            errno = error;
        }
        MISSMETER_DETAIL_UNINSTRUMENTED ~bracket() {
            const backstage closing;
            engine_.show_to({});
            audit_.close();
        }
        bracket(const bracket&) = delete;
        bracket& operator=(const bracket&) = delete;

        MISSMETER_DETAIL_UNINSTRUMENTED reading close(bool trial) noexcept {
            const backstage bookkeeping;
            const int error = errno;
            const audit::report report =
                engine_.usable_here() ? audit_.judge(engine_.accesses_since(start_)) : audit::report{};
            errno = error;
            return engine_.read_audited(start_, report, trial);
        }

      private:
        engine& engine_;
        mark start_;
        audit audit_;
    };

    [[nodiscard]] word accesses_since(const mark& start) noexcept {
        drain();
        const std::uint64_t* const now = fed_->model.counted().at[issued];
        return now[0] + now[1] - start.counted.at[issued][0] - start.counted.at[issued][1];
    }

    // Apart, so that its large frame is not on the stack that the audit looks at.
    [[gnu::noinline]] reading read_audited(const mark& start, const audit::report& report,
                                           bool trial) noexcept {
        reading result = read(start);
        reading_data& data = data_of(result);
        for (std::size_t i = 0; i < events_; ++i) {
            count_data& each = data_of(data.counts[i]);
            if (each.state == count_state::absent) continue;
            each.unaudited = !report.conclusive;
            each.has_floor = trial;
            if (report.stores_hidden && selections_[i].counts_store_hits())
                each.set_partial(each.value, reasons::hidden_stores);
            if (report.blind_work) each.set_partial(each.value, report.blind_work);
        }
        // The dirty bits are the one part of a model that is not resident from the start.
        data.run.faults_known = trial && report.faults_known && !asks_for(&selection::counts_write_backs) &&
                                observer_.see == nullptr;
        if (data.run.faults_known) data.run.page_faults = report.faults;
        return result;
    }

    void show_to(const observer& watcher) noexcept {
        if (observer_.see == nullptr || !usable_here()) return;
        drain();
        fed_->model.observe(watcher);
        update_feed();
    }

    void open(const request& what, const group_options& how) noexcept {
        owner_ = os::owner::calling_thread();
        id_ = owner_.new_serial();
        const source from{.engine = engine_kind::simulated,
                          .model = how.model,
                          .covers = how.covers,
                          .thread = os::thread_id()};
        blank_ = blank_reading(what.events, what.group_mode, from);
        for (count& each : data_of(blank_).counts) selections_[events_++] = plan(data_of(each), how.model);

        cause refused = fault_in(how.model);
        if (how.covers != this_thread) refused = reasons::target_not_modelled;
        if (!refused && !instrumentation_works()) refused = reasons::not_instrumented;
        if (!refused && owner_.exists())
            fed_ = start_feeding(how.model, asks_for(&selection::counts_write_backs));
        for (std::size_t i = 0; i < events_ && fed_ != nullptr; ++i)
            fed_->model.run_up_to(selections_[i].stage);
        if (fed_ != nullptr) return;
        if (!refused) refused = reasons::out_of_memory;
        refusal_ = refused.kind();
        make_absent(blank_, refused);
    }

    static selection plan(count_data& blank, const cache_model& shape) noexcept {
        const modelled_event* const counted = find_modelled(blank.counted);
        if (counted == nullptr) {
            blank.set_absent(reasons::not_modelled);
        } else if (blank.mode != privilege::user) {
            blank.set_absent(reasons::kernel_not_modelled);
        } else if (const char* const level = level_missing_for(*counted, shape)) {
            blank.set_absent(cause(reasons::level_not_modelled).with(level));
        } else {
            blank.shares[0] = {"the model", &counted->defined};
            blank.split_known = true;
            return select(*counted, shape);
        }
        return {};
    }

    [[nodiscard]] bool asks_for(bool (selection::*property)() const noexcept) const noexcept {
        bool asked = false;
        for (std::size_t i = 0; i < events_; ++i) asked = asked || (selections_[i].*property)();
        return asked;
    }

    void close() noexcept {
        if (fed_ == nullptr) return;
        let_go(std::exchange(fed_, nullptr));
        update_feed();
    }

    MISSMETER_DETAIL_UNINSTRUMENTED void empty() noexcept {
        const backstage emptying;
        if (!usable_here()) return;
        drain();
        fed_->model.empty();
    }

    reading read(const mark& start) noexcept {
        std::uint64_t differences[max_events];
        const reason* const why = leave(start, differences);
        reading result = blank_;
        if (why != nullptr) make_absent(result, *why);
        for (std::size_t i = 0; i < events_ && why == nullptr; ++i) {
            count_data& each = data_of(data_of(result).counts[i]);
            each.value = each.shares[0].value = differences[i];
            each.unaudited = true;
        }
        return result;
    }

    fed_model* fed_ = nullptr;
    const reason* refusal_ = nullptr;  // why fed_ is null
    observer observer_;
    os::owner owner_;
    std::uint64_t id_ = 0;
    std::size_t events_ = 0;
    selection selections_[max_events];
    reading blank_;
};

}  // namespace missmeter::detail::sim
