#pragma once

#include <missmeter/missmeter.hpp>
#include <missmeter/detail/perf/open_counter.hpp>

#include <cstdlib>
#include <vector>

// The least that the read path can cost: a kernel group, and nothing but its read calls.
class bare_group {
  public:
    explicit bare_group(const std::vector<missmeter::detail::counter_spec>& counters) {
        namespace perf = missmeter::detail::perf;
        for (const auto& counter : counters) {
            const int leader = descriptors_.empty() ? perf::no_leader : descriptors_[0];
            descriptors_.push_back(perf::open_counter(counter, {}, leader).descriptor);
        }
        ioctl(descriptors_[0], _IO('$', 0), 0);  // PERF_EVENT_IOC_ENABLE
    }
    bare_group(const bare_group&) = delete;
    bare_group& operator=(const bare_group&) = delete;
    ~bare_group() {
        for (const int descriptor : descriptors_) close(descriptor);
    }

    // For four members.
    void read_twice() const {
        const int leader = descriptors_[0];
        std::uint64_t values[7];
        for (int end = 0; end < 2; ++end) {
            if (read(leader, values, sizeof values) != sizeof values) std::abort();
        }
    }

  private:
    std::vector<int> descriptors_;
};
