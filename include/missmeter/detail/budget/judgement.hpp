#pragma once

#include <missmeter/detail/budget/budget_data.hpp>
#include <missmeter/detail/text/own_text.hpp>

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

namespace missmeter::detail {

// One count, held to one limit or baseline: a row of the summary.
struct comparison {
    const baseline_request* baseline = nullptr;  // null for a limit
    unsigned occurrence = 0;                     // the earlier checks with that baseline's name
    own_string event{};
    count measured{};
    std::optional<double> reference{};  // the stored count, or the limit as a count
    own_string limit{};                 // "l1d_misses <= 5000"
    outcome result = outcome::passed;
    const char* word = "passed";
};

// What a check has found so far.
struct judgement {
    outcome result = outcome::passed;
    own_string text{};
    own_string remarks{};
    own_vector<comparison> comparisons{};

    void add(outcome found, std::string_view account) {
        result = std::max(result, found);
        add_paragraph(text, account);
    }

    // For when the baseline file could not be written after all.
    void retract_recordings() {
        for (std::size_t at = 0; (at = text.find(": recorded\n", at)) != own_string::npos;)
            text.insert(at + 1, " not");
    }

    // Whether the machine gave no count, for the same cause as with the count before.
    [[nodiscard]] bool repeats_cause(const count& measured, outcome found) {
        const bool lacking = measured.absent() && found == outcome::unmeasured;
        const cause now = lacking ? data_of(measured).missing : cause();
        return std::exchange(last_cause_, now) == now && lacking;
    }
    void forget_cause() noexcept { last_cause_ = {}; }

  private:
    cause last_cause_;
};

[[nodiscard]] inline const char* engine_name(engine_kind engine) noexcept {
    if (engine == engine_kind::none) return "none";
    return engine == engine_kind::simulated ? "simulated" : "hardware";
}

}  // namespace missmeter::detail
