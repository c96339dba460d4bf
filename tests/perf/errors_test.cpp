#include <perf/helpers.hpp>

using core_test::cause_of;
using core_test::mentions;
using perf_test::cpu;
using perf_test::exact;
using perf_test::expected;
using perf_test::raw_events;
using perf_test::run_for;

TEST_CASE("every errno of perf_event_open gets its own cause, with the errno's name") {
    struct failure {
        int error;
        const char* name;
        const char* cause;
    };
    for (const failure& each : std::initializer_list<failure>{{ENOENT, "ENOENT", "no_pmu"},
                                                              {EACCES, "EACCES", "security_policy"},
                                                              {EPERM, "EPERM", "security_policy"},
                                                              {ENOSYS, "ENOSYS", "no_perf_events"},
                                                              {EINVAL, "EINVAL", "invalid_event"},
                                                              {EOPNOTSUPP, "EOPNOTSUPP", "unsupported_mode"},
                                                              {ENXIO, "ENXIO", "no_extra_register"},
                                                              {ENODEV, "ENODEV", "no_device"},
                                                              {EBUSY, "EBUSY", "counters_reserved"},
                                                              {EMFILE, "EMFILE", "descriptor_limit"},
                                                              {ENFILE, "ENFILE", "descriptor_limit"},
                                                              {E2BIG, "E2BIG", "group_too_big"},
                                                              {ENOSPC, "ENOSPC", "group_too_big"},
                                                              {ENODATA, "ENODATA", "needs_auxiliary_event"},
                                                              {ESRCH, "ESRCH", "thread_gone"},
                                                              {EBADF, "EBADF", "bad_call"},
                                                              {EFAULT, "EFAULT", "bad_call"},
                                                              {EINTR, "EINTR", "interrupted"},
                                                              {ENOMEM, "ENOMEM", "out_of_memory"}}) {
        CAPTURE(each.name);
        const cpu host({.refusals = {{each.error}}});
        for (const mm::count& missing : run_for(mm::group{}, 10)) {
            CHECK(cause_of(missing) == each.cause);
            CHECK(
                mentions(missing.why(), (std::string("(perf_event_open: ") + each.name + ").\n  ").c_str()));
        }
    }
}

TEST_CASE("a missing PMU, the paranoid level and a seccomp filter are told apart") {
    const auto why = [](const fakepmu::options& options, const mm::group_options& how = {}) {
        const cpu host(options);
        return mm::group({mm::llc_misses}, how).why();
    };
    const std::pair<const std::string, std::string> filtered{"/proc/self/status", "Name:\tx\nSeccomp:\t2\n"};
    CHECK(mentions(why({.refusals = {{ENOENT}}, .files = {filtered}}), "has no PMU"));
    CHECK(mentions(why({.paranoid = 3}), "perf_event_paranoid is 3"));
    CHECK(mentions(why({}, {.kernel = true}), "perf_event_paranoid=1"));
    CHECK(mentions(why({.refusals = {{EPERM, fakepmu::opens::all}}, .files = {filtered}}), "seccomp"));
    CHECK(mentions(why({.refusals = {{EACCES, fakepmu::opens::kernel_mode}, {ENOENT}}}, {.kernel = true}),
                   "has no PMU"));
    CHECK(mentions(why({.paranoid = 3, .files = {{"/sys/bus/event_source/devices/software/type", "1\n"}}}),
                   "has no PMU"));
}

TEST_CASE("a CPU that has a table but no PMU is not called available") {
    const cpu host({.refusals = {{ENOENT}}}, "skl");
    const mm::group counters;
    CHECK((!counters && counters.path() == mm::read_path::none));
    for (const mm::count& each : counters.measure([] { fakepmu::advance(10); })) {
        CHECK((each.absent() && !counters.counts(each.event())));
        CHECK(mentions(each.why(), "has no PMU"));
    }
}

TEST_CASE("a wrong MISSMETER_CPU is reported even where there is no PMU") {
    const cpu host({.refusals = {{ENOENT}}}, "zen44");
    CHECK(mentions(mm::group{}.why(), "MISSMETER_CPU"));
}

TEST_CASE("whichever member is refused, the others count") {
    const mm::event_list events = raw_events(3);
    for (const int error : {ENOENT, EINVAL, ENXIO}) {
        for (const mm::event& refused : events) {
            const cpu host({.refusals = {{.error = error, .config = mm::detail::data_of(refused).config}}});
            for (const mm::count& each : run_for(mm::group(events), 10)) {
                CHECK((each.event() == refused ? each.absent() : each == expected(each.event(), 10)));
                CHECK(cause_of(each) != "no_pmu");
            }
        }
    }
}

TEST_CASE("members that opened keep counting when later opens fail") {
    for (const int error : {ENOENT, EACCES}) {
        const cpu host({.refusals = {{.error = error, .after = 2}}});
        const mm::event_list events = raw_events(4);
        const mm::reading r = run_for(mm::group(events), 10);
        CHECK((r[events[1]] == expected(events[1], 10) && r[events[2]].absent() && r[events[3]].absent()));
        CHECK(cause_of(r[events[2]]) != "no_pmu");
    }
}

TEST_CASE("a group that runs out of descriptors gives back those it had") {
    const cpu host({.refusals = {{.error = EMFILE, .after = 2}}});
    const mm::group counters(raw_events(4));
    CHECK(fakepmu::stats().descriptors == 0);
    for (const mm::count& each : run_for(counters, 10)) CHECK(cause_of(each) == "descriptor_limit");
}

TEST_CASE("a PMU that demands exclude_guest counts") {
    const cpu host({.needs_exclude_guest = true});
    CHECK(exact(run_for(mm::group(raw_events(2)), 10), 10));
}
