#pragma once

#include <missmeter/missmeter.hpp>
#include <missmeter/detail/model/model.hpp>

#include <memory>

// A model that a test feeds by hand.
namespace support {

namespace sim = missmeter::detail::sim;

// The start of a stretch that is aligned to any page. The model never touches what it is told of.
inline std::uint64_t unused_address() { return std::uint64_t{1} << 30U; }

class bare_model {
  public:
    bare_model(const missmeter::cache_model& shape, bool write_backs)
        : size_(sim::model::storage_size(shape) / 4096 * 4096 + 4096 + sim::model::bits_size(write_backs)),
          memory_(static_cast<char*>(missmeter::detail::os::map_far(size_))) {
        static const sim::address_layout marks = [] {
            sim::address_layout only_mappings;
            only_mappings.mappings_end = 2 * unused_address();
            only_mappings.heap = only_mappings.stack = std::uint64_t{1} << 44U;
            return only_mappings;
        }();
        auto* const bits = reinterpret_cast<sim::word*>(memory_ + size_ - sim::model::bits_size(write_backs));
        model_ = std::make_unique<sim::model>(shape, marks, memory_, bits, write_backs);
        model_->run_up_to(sim::past_llc);
        model_->run_up_to(sim::past_tlbs);
    }
    bare_model(const bare_model&) = delete;
    bare_model& operator=(const bare_model&) = delete;
    ~bare_model() { missmeter::detail::os::unmap(memory_, size_); }

    sim::model* operator->() const { return model_.get(); }
    sim::model& operator*() const { return *model_; }

  private:
    std::size_t size_;
    char* memory_;
    std::unique_ptr<sim::model> model_;
};

}  // namespace support
