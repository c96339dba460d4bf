#pragma once

#include <missmeter/budget.hpp>
#include <missmeter/detail/base/text.hpp>
#include <missmeter/detail/isolation/child.hpp>

#if MISSMETER_DETAIL_TRACES

#include <algorithm>
#include <string>

namespace missmeter::detail::isolation {

// What the children of one run came to.
class results {
  public:
    // `status_of_skip` is how the framework exits when its only case was skipped.
    explicit results(int status_of_skip) noexcept : status_of_skip_(status_of_skip) {}

    // Returns how the case failed, or nothing.
    std::string add(const std::string& name, const child_report& child) {
        std::string failure;
        const bool ran = child.progress.begun && child.progress.ended;
        if (ran && child.ending.status == skip_exit_status) {
            ++skipped_;
            unmeasured_ = true;
        } else if (ran && child.progress.skipped && child.ending.status == status_of_skip_) {
            ++skipped_;
        } else if (ran && child.ending.status == 0) {
            ++passed_;
        } else {
            failed_names_.append(failed_++ == 0 ? ": \"" : ", \"").append(printable(name)).append("\"");
            failed_names_ += mishap_of(child);
            failure = "failed" + mishap_of(child);
        }
        failures_ += std::max(child.progress.failures, ran ? 0 : 1);
        return failure;
    }

    [[nodiscard]] int cases() const noexcept { return passed_ + failed_ + skipped_; }
    [[nodiscard]] int failures() const noexcept { return failures_; }
    [[nodiscard]] bool any_failed() const noexcept { return failed_ != 0; }
    [[nodiscard]] bool all_passed() const noexcept { return passed_ == cases() && failures_ == 0; }

    [[nodiscard]] int exit_status() const noexcept {
        if (any_failed()) return 1;
        if (unmeasured_) return skip_exit_status;
        return passed_ == 0 ? status_of_skip_ : 0;
    }

    [[nodiscard]] std::string closing_line() const {
        return "missmeter: test cases: " + std::to_string(cases()) + " | " + std::to_string(passed_) +
               " passed | " + std::to_string(failed_) + " failed" + failed_names_ + " | " +
               std::to_string(skipped_) + " skipped\n";
    }

  private:
    // Empty for a failure that the framework has explained.
    static std::string mishap_of(const child_report& child) {
        if (child.ending.signal) return " (killed by signal " + std::to_string(*child.ending.signal) + ")";
        if (!child.progress.begun) return " (did not start)";
        if (!child.ending.status) return " (its exit status was lost)";
        if (child.progress.ended && child.progress.failures != 0) return {};
        return " (exit status " + std::to_string(*child.ending.status) +
               (child.progress.ended ? ")" : " before its end)");
    }

    int status_of_skip_;
    int passed_ = 0;
    int failed_ = 0;
    int skipped_ = 0;
    int failures_ = 0;
    bool unmeasured_ = false;
    std::string failed_names_;
};

}  // namespace missmeter::detail::isolation

#endif
