#pragma once

#include <missmeter/missmeter.hpp>
#include <missmeter/detail/trace/edge.hpp>

// The tracer without a model, for a thread that has no group open.
namespace support {

namespace sim = missmeter::detail::sim;

class raw_tracer {
  public:
    explicit raw_tracer(const sim::trace::sink& to)
        : taken_(sim::the_process().tracers.take(sim::the_process().marks)), tracer_(*taken_->tracer) {
        tracer_.start(to);
    }
    raw_tracer(const raw_tracer&) = delete;
    raw_tracer& operator=(const raw_tracer&) = delete;
    ~raw_tracer() {
        tracer_.finish();
        sim::the_process().tracers.give_back(*taken_);
    }

    // Returns why part of the region ran natively, if any did.
    template <class Region>
    sim::trace::stop run(Region&& region, bool with_sites = false) {
        begin(with_sites);
        region();
        end();
        tracer_.deliver();
        return tracer_.take_stop();
    }

  private:
    MISSMETER_DETAIL_TRACED_EDGE void begin(bool with_sites) {
        tracer_.attach({with_sites, with_sites})();
        asm volatile("" ::: "memory");
    }
    MISSMETER_DETAIL_TRACED_EDGE static void end() { MISSMETER_DETAIL_LIBRARY_MARK(); }

    sim::tracer_pool::entry* taken_;
    sim::trace::tracer& tracer_;
};

}  // namespace support
