#pragma once

#include <missmeter/measure/percentile.hpp>
#include <missmeter/measure/tally_summary.hpp>
#include <missmeter/values/light.hpp>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace missmeter {

// Sums the calls of one region, as mm::scope measures them. Any thread may add to it or read it at any time;
// a copy is a snapshot. A call that was not counted completely is kept apart, and enters no statistic.
class tally {
  public:
    explicit tally(std::string_view name = {}, const tally_options& options = {})
        : name_(name), data_(new detail::tally_store(options)) {}
    tally(const tally& other) : tally(other.name_, other.options()) { *this += other; }
    tally(tally&& other) noexcept : name_(std::move(other.name_)), data_(detail::take_pointer(other.data_)) {}
    tally& operator=(tally other) noexcept {
        name_.swap(other.name_);
        detail::swap_values(data_, other.data_);
        return *this;
    }
    ~tally() { delete data_; }

    // Adds the other's calls to this one's.
    tally& operator+=(const tally& other) noexcept {
        if (data_ == nullptr || other.data_ == nullptr) return *this;
        detail::tally_store snapshot(other.options());  // the other may be this one
        snapshot.absorb(*other.data_);
        data_->absorb(snapshot);
        return *this;
    }

    [[nodiscard]] const std::string& name() const noexcept { return name_; }
    [[nodiscard]] tally_options options() const noexcept {
        return data_ != nullptr ? data_->options() : tally_options{};
    }

    // All calls and their items, counted or not.
    [[nodiscard]] std::uint64_t calls() const noexcept { return summary().calls; }
    [[nodiscard]] std::uint64_t items() const noexcept { return summary().items; }
    // The calls that could not be counted, and those that sample_every passed over.
    [[nodiscard]] std::uint64_t uncounted_calls() const noexcept { return summary().uncounted_calls; }
    [[nodiscard]] std::uint64_t skipped_calls() const noexcept { return summary().skipped_calls; }

    // The total and the largest call are partial if any call went uncounted.
    [[nodiscard]] reading total() const noexcept { return summary().pick(&detail::event_sums::total, true); }
    [[nodiscard]] reading max() const noexcept { return summary().pick(&detail::event_sums::max, true); }

    // These four describe the counted calls only.
    [[nodiscard]] reading min() const noexcept { return summary().pick(&detail::event_sums::min, false); }
    ratio per_call(const event& e) const noexcept {
        const detail::tally_summary all = summary();
        return all.pick(&detail::event_sums::total, false)[e].per(all.row_of(e).calls);
    }
    ratio per_item(const event& e) const noexcept {
        const detail::tally_summary all = summary();
        return all.pick(&detail::event_sums::total, false)[e].per(all.row_of(e).items);
    }
    // percent is from 0 to 100. Exact below 32; above, at most 1/16 too high.
    count percentile(const event& e, double percent) const noexcept {
        return detail::percentile_of(data_, e, percent);
    }

  private:
    friend detail::access;

    [[nodiscard]] detail::tally_summary summary() const noexcept { return detail::tally_summary(data_); }

    std::string name_;
    detail::tally_store* data_;
};

}  // namespace missmeter
