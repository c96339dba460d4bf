#include <rates/helpers.hpp>

TEST_CASE("one reading has user mode, kernel mode and both") {
    const mm::event user = mm::page_faults.user(), kernel = mm::page_faults.kernel();
    const mm::event both = mm::page_faults.user_and_kernel();
    const mm::group counters{user, kernel, both};
    const auto fault = [&] {
        fresh_pages mine(300), kernels(700);
        return counters.measure([&] {
            mine.touch(300);
            fault_in_kernel_mode(kernels, 700);
        });
    };
    static_cast<void>(fault());  // the code's own pages
    const mm::reading r = fault();
    if (refusal_of(-1, false) == 0) CHECK((r[user] >= 300 && r[user] < 320));
    if (is_refused(r[kernel], -1, true)) {
        CHECK(r[both].absent());
        return;
    }
    CHECK(r[kernel] == 700);
    CHECK(r[both] == r[user] + r[kernel]);
}

// Other programs fault too, so each group is held between two monitors, inside and around its time.
TEST_CASE("one CPU's group sees that CPU's work, and the machine's sees all of it") {
    const std::vector<int> cpus = allowed_cpus();
    const mm::event faults = mm::page_faults;
    const mm::group last({faults}, {.covers = mm::on_cpu(cpus.back())});
    const mm::group machine({faults}, {.covers = mm::whole_machine});
    if (is_refused(last.measure([] {})[faults], cpus.back(), false)) return;

    mm::monitor outer({faults}, {.covers = mm::each_cpu});
    const mm::snapshot last_start = last.now(), machine_start = machine.now();
    mm::monitor inner({faults}, {.covers = mm::each_cpu});
    for (const int cpu : cpus) {
        move_to(cpu);
        fresh_pages(3'000).touch(3'000);
    }
    const mm::interval within = inner.lap();
    const mm::count on_last = last.since(last_start)[faults], on_all = machine.since(machine_start)[faults];
    const mm::interval around = outer.lap();

    CHECK(within[faults] >= 3'000 * cpus.size());
    CHECK((within[faults] <= on_all && on_all <= around[faults]));
    REQUIRE(within.cpus().size() == static_cast<std::size_t>(sysconf(_SC_NPROCESSORS_ONLN)));
    const auto on_last_cpu = [&](const mm::interval& lap) {
        const auto is_last = [&](const mm::interval& part) { return part.cpu() == cpus.back(); };
        const auto found = std::find_if(lap.cpus().begin(), lap.cpus().end(), is_last);
        return found != lap.cpus().end() ? (*found)[faults] : mm::count{};
    };
    CHECK(on_last_cpu(within) >= 3'000);
    CHECK((on_last_cpu(within) <= on_last && on_last <= on_last_cpu(around)));
}

TEST_CASE("without privilege a monitor of CPUs gives the kernel's answer, and says it once") {
    CHECK(holds_in_child([] {
        if (geteuid() == 0) static_cast<void>(setuid(65534) == 0);  // a user namespace may have no such user
        const int cpu = allowed_cpus().front();
        const int error = refusal_of(cpu, false);
        bool agrees = true;
        for (const mm::monitor_options& how : {mm::monitor_options{.covers = mm::each_cpu},
                                               {.covers = mm::whole_machine},
                                               {.covers = mm::on_cpu(cpu)}}) {
            mm::monitor watch({mm::page_faults}, how);
            const mm::interval lap = watch.lap();
            const std::string text = printed(lap);
            agrees = agrees &&
                     (error == 0 ? watch && lap[mm::page_faults]
                                 : !watch && watch.why() == lap[mm::page_faults].why() &&
                                       explains(lap[mm::page_faults], error, true) &&
                                       !lap.per_second(mm::page_faults) && mentions(text, "not counted") &&
                                       text.find('\n') == text.size() - 1);
        }
        return agrees;
    }));
}
