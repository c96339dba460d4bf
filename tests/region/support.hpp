#pragma once

#include <missmeter/region.hpp>

#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <initializer_list>
#include <string>
#include <string_view>

namespace mm = missmeter;

// A copy of the region at that path, as it is now.
inline mm::region region_at(std::initializer_list<std::string_view> path) {
    const mm::region_tree all = mm::regions();
    const mm::region_tree* level = &all;
    const mm::region* found = nullptr;
    for (const std::string_view name : path) {
        found = level->find(name);
        REQUIRE_MESSAGE(found != nullptr, name);
        level = &found->children;
    }
    return *found;
}

inline std::string cause_of(const mm::count& missing) { return mm::detail::data_of(missing).missing.id(); }

inline void count_events(const char* events) { ::setenv("MISSMETER_EVENTS", events, 1); }

// Whether check() returns true in a forked child, within ten seconds.
template <class Check>
bool holds_in_a_child(Check check) {
    const pid_t child = ::fork();
    if (child == 0) {
        ::alarm(10);
        ::_exit(check() ? 0 : 1);
    }
    int status = -1;
    return ::waitpid(child, &status, 0) == child && status == 0;
}
