#pragma once

#include <missmeter/missmeter.hpp>
#include <missmeter/detail/model/model.hpp>

// A model that a test feeds by hand.
namespace support {

namespace sim = missmeter::detail::sim;

// The start of a stretch that is aligned to any page. The model never touches what it is told of.
inline std::uint64_t unused_address() { return std::uint64_t{1} << 30U; }

class bare_model {
  public:
    // It counts the misses of each level of data, and the further stages.
    explicit bare_model(const missmeter::cache_model& shape, std::initializer_list<sim::stage> further = {}) {
        static const sim::address_layout marks = [] {
            sim::address_layout only_mappings;
            only_mappings.mappings_end = 2 * unused_address();
            only_mappings.heap = only_mappings.stack = std::uint64_t{1} << 44U;
            return only_mappings;
        }();
        sim::model_plan plan{
            shape, false, 2, {{sim::past_llc, {true, true, true}}, {sim::past_tlbs, {true, true, true}}}};
        for (const sim::stage each : further) plan.selections[plan.events++] = {each, {true, true, true}};
        made_ = sim::model::make(plan, marks);
    }
    bare_model(const bare_model&) = delete;
    bare_model& operator=(const bare_model&) = delete;
    ~bare_model() { made_->destroy(); }

    sim::model* operator->() const { return made_; }
    sim::model& operator*() const { return *made_; }

  private:
    sim::model* made_;
};

}  // namespace support
