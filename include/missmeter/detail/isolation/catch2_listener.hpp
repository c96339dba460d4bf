#pragma once

#include <missmeter/detail/isolation/isolation.hpp>

// Catch2's header comes first. Version 2 declares its listeners only with CATCH_CONFIG_EXTERNAL_INTERFACES.
#if MISSMETER_DETAIL_ISOLATES && !defined(CATCH_CONFIG_DISABLE)

#if defined(CATCH_TEST_MACROS_HPP_INCLUDED) && !defined(CATCH_AMALGAMATED_HPP_INCLUDED)
#include <catch2/catch_test_case_info.hpp>
#include <catch2/interfaces/catch_interfaces_config.hpp>
#include <catch2/interfaces/catch_interfaces_tag_alias_registry.hpp>
#include <catch2/interfaces/catch_interfaces_testcase.hpp>
#include <catch2/internal/catch_sharding.hpp>
#include <catch2/internal/catch_test_case_registry_impl.hpp>
#include <catch2/internal/catch_test_spec_parser.hpp>
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>
#endif

#include <cstdlib>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace missmeter::detail::isolation {

// What differs between the versions.
namespace catch2 {
#ifdef CATCH_TEST_MACROS_HPP_INCLUDED

using listener = Catch::EventListenerBase;
using test = Catch::TestCaseHandle;
inline bool has_bad_filter(const Catch::IConfig& config) {
    return !config.testSpec().getInvalidSpecs().empty();
}
inline unsigned shard_count(const Catch::IConfig& config) { return config.shardCount(); }
inline std::set<const test*> own_shard(const std::set<const test*>& all, const Catch::IConfig& config) {
    return Catch::createShard(all, config.shardCount(), config.shardIndex());
}

#else

using listener = Catch::TestEventListenerBase;
using test = Catch::TestCase;
inline bool has_bad_filter(const Catch::IConfig& config) {
    return !config.testSpec().getInvalidArgs().empty();
}
inline unsigned shard_count(const Catch::IConfig& /*config*/) { return 1; }
inline std::set<const test*> own_shard(std::set<const test*> all, const Catch::IConfig& /*config*/) {
    return all;
}

#endif
}  // namespace catch2

// A filter cannot name every case, as it ignores letter case and cannot quote a wildcard. So a child takes
// the other cases out of Catch2's sorted list, before Catch2 selects from it.
class catch2_listener final : public catch2::listener {
  public:
    using catch2::listener::listener;

    void testRunStarting(const Catch::TestRunInfo& /*run*/) override {
        const assignment job = take_assignment();
        if (job.part == role::leader) lead(this_program, selected_cases(*m_config));
        if (job.part == role::case_runner) keep_only(job.key, *m_config);
    }

    void testCaseStarting(const Catch::TestCaseInfo& /*test*/) override { begin_case(); }
    void testCaseEnded(const Catch::TestCaseStats& test) override {
        const Catch::Counts& cases = test.totals.testCases;
        end_case({.skipped = cases.passed + cases.failed + cases.failedButOk == 0,
                  .failures = static_cast<int>(test.totals.assertions.failed)});
    }

    // main may run the session again.
    void testRunEnded(const Catch::TestRunStats& /*run*/) override {
        if (!all_cases_.empty()) swap_selection(*m_config);
    }

  private:
    // Catch2 refuses two cases that have all of these in common.
    static std::string key_of(const catch2::test& test) {
        const Catch::TestCaseInfo& info = test.getTestCaseInfo();
        return info.name + "\n" + std::string(info.className) + "\n" + info.tagsAsString();
    }

    void keep_only(const std::string& key, const Catch::IConfig& config) {
        for (const catch2::test& each : Catch::getAllTestCasesSorted(config)) {
            // Whichever shard the user asked for gets a copy.
            if (key_of(each) == key) all_cases_.assign(catch2::shard_count(config), each);
        }
        if (all_cases_.empty()) give_up();
        filter_ = Catch::TestSpecParser(Catch::ITagAliasRegistry::get()).parse("*").testSpec();
        swap_selection(config);
    }

    // Neither object is const to its owner.
    void swap_selection(const Catch::IConfig& config) {
        const_cast<std::vector<catch2::test>&>(Catch::getAllTestCasesSorted(config)).swap(all_cases_);
        std::swap(const_cast<Catch::TestSpec&>(config.testSpec()), filter_);
    }

    static suite selected_cases(const Catch::IConfig& config) {
        suite selected{.stop_after = config.abortAfter(), .status_of_skip = 4};
        const std::vector<catch2::test>& all = Catch::getAllTestCasesSorted(config);
        std::set<const catch2::test*> wanted;
        for (const auto& filter : config.testSpec().matchesByFilter(all, config)) {
            wanted.insert(filter.tests.begin(), filter.tests.end());
            // Catch2 then says which.
            if (filter.tests.empty()) selected.obstacle = obstacle_kind::unmatched_filter;
        }
        for (const catch2::test& each : all) {
            if (!config.testSpec().hasFilters() && !each.getTestCaseInfo().isHidden()) wanted.insert(&each);
        }
        for (const catch2::test* const each : catch2::own_shard(wanted, config))
            selected.cases.push_back({each->getTestCaseInfo().name, key_of(*each)});

        selected.leaves_some_out =
            selected.cases.size() != all.size() ||
            !option_values({"-c", "--section", "-g", "--generator-index", "-p", "--path-filter"}).empty();
        if (selected.obstacle == obstacle_kind::none) note_reports(selected);
        if (catch2::has_bad_filter(config)) selected.obstacle = obstacle_kind::invalid_filter;
        return selected;
    }

    static void note_reports(suite& selected) {
        const std::vector<std::string> files = option_values({"-o", "--out"});
        std::vector<std::string> reporters = option_values({"-r", "--reporter"});
        std::erase_if(reporters,
                      [](const std::string& each) { return each == "console" || each == "compact"; });
        const bool under_bazel = std::getenv("XML_OUTPUT_FILE") != nullptr;
        if (!files.empty() || !reporters.empty() || under_bazel)
            selected.obstacle = obstacle_kind::one_report;
        if (reporters.size() != 1 || under_bazel) return;

        const std::string& reporter = reporters.front();
        if (!reporter.starts_with("junit") && !reporter.starts_with("JUnit")) return;
        const std::string options = reporter.substr(5);
        if (options.empty() && !files.empty()) selected.junit_file = files.back();
        if (options.starts_with("::out=") && options.rfind("::") == 0 && files.empty())
            selected.junit_file = options.substr(6);
        // These name the standard streams.
        if (selected.junit_file == "-" || selected.junit_file.starts_with('%')) selected.junit_file.clear();
    }

    // While a child's case runs, these hold what Catch2 had.
    std::vector<catch2::test> all_cases_;
    Catch::TestSpec filter_;
};

#ifdef CATCH_TEST_MACROS_HPP_INCLUDED
inline const Catch::ListenerRegistrar<catch2_listener> catch2_registration("missmeter isolation");
#else
inline const Catch::ListenerRegistrar<catch2_listener> catch2_registration;
#endif

}  // namespace missmeter::detail::isolation

#endif
