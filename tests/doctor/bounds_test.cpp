#include <doctor/helpers.hpp>
#include <missmeter/detail/events/machine.hpp>

#include <doctest/doctest.h>

namespace doctor_test {
namespace {

// In KiB.
constexpr capacities real_part(std::uint64_t l1, std::uint64_t l2, std::uint64_t l3, std::uint64_t page = 4) {
    return {mm::kib(l1),
            mm::kib(l2),
            mm::kib(l1 + l2 + l3),
            mm::kib(4096 * std::max<std::uint64_t>(page, 32)),
            {64},
            mm::kib(page),
            most_memory};
}

constexpr capacities skylake = real_part(32, 256, 32 << 10);
constexpr capacities granite_rapids = real_part(48, 2048, 504 << 10);
constexpr capacities neoverse_with_large_pages = real_part(64, 1024, 32 << 10, 64);

// Whether the loops make the event both count and keep quiet.
bool is_pinned_down(subject watched, mm::detail::traits includes, const capacities& room) {
    bool must_count = false;
    bool must_be_quiet = false;
    for (const test_loop which : all_loops) {
        const auto expected = expectation{includes, which, room, true}.of(watched);
        if (!expected) continue;
        must_count = must_count || expected->least >= 0.25;
        must_be_quiet = must_be_quiet || expected->most <= 0.05;
    }
    return must_count && must_be_quiet;
}

}  // namespace

TEST_CASE("every recipe for a miss event, on every CPU, has a floor in one loop and a ceiling in another") {
    for (const mm::detail::cpu_table* table : mm::detail::tables::all) {
        table->for_each_row([&](const mm::detail::row& r) {
            if (r.serves == mm::detail::tables::by_name) return;
            const subject watched = subject_of(portable(r.serves));
            if (watched == subject::untested || watched == subject::accesses) return;
            INFO(std::string(table->id), " ", std::string(r.defined.name));
            for (const capacities& room : {skylake, granite_rapids, neoverse_with_large_pages})
                CHECK(is_pinned_down(watched, r.defined.includes, room));
        });
    }
}

TEST_CASE("a floor is half of the share that the caches cannot hold") {
    const auto floor_in = [](const capacities& room) {
        return expectation{mm::detail::traits::loads, test_loop::beyond_llc, room, true}
            .of(subject::llc_fills)
            ->least;
    };
    CHECK(floor_in(skylake) == doctest::Approx(0.484).epsilon(0.001));
    CHECK(floor_in(granite_rapids) == doctest::Approx(0.253).epsilon(0.001));
}

TEST_CASE("a loop that cannot do what its name says is not run") {
    const auto obstacle = [](test_loop which, const capacities& room) {
        return std::string(obstacle_to(which, room).id());
    };
    for (const test_loop which : all_loops) CHECK(obstacle(which, skylake).empty());
    CHECK(obstacle(test_loop::in_l2, real_part(64, 256, 4096)) == "small_l2");
    CHECK(obstacle(test_loop::in_l2, real_part(0, 0, 4096)) == "caches_unlisted");
    CHECK(obstacle(test_loop::beyond_llc, real_part(32, 1024, 768 << 10)) == "too_little_memory");
    for (const test_loop which : all_loops)
        CHECK(obstacle(which, {.all_caches = mm::mib(32)}) == "too_little_memory");
}

}  // namespace doctor_test
