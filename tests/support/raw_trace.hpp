#pragma once

#include <missmeter/missmeter.hpp>
#include <missmeter/detail/trace/edge.hpp>

// The tracer without a model, for a thread that has no group open.
namespace support {

namespace sim = missmeter::detail::sim;

class raw_tracer final : sim::trace::sink {
  public:
    struct callbacks {
        void (*take)(void* context, const sim::access_batch& batch);
        void* context = nullptr;
        void (*before_system_call)() = [] {};
    };

    explicit raw_tracer(const callbacks& to) : to_(to), tracer_(*sim::the_process().take_tracer(*this)) {}
    raw_tracer(const raw_tracer&) = delete;
    raw_tracer& operator=(const raw_tracer&) = delete;
    ~raw_tracer() { sim::the_process().give_back(tracer_); }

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

    void take(sim::access_batch& batch) noexcept override { to_.take(to_.context, batch); }
    void before_call(const missmeter::detail::os::system_call& /*call*/) noexcept override {
        to_.before_system_call();
    }

    callbacks to_;
    sim::trace::tracer& tracer_;
};

}  // namespace support
