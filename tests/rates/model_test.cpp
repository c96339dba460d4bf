#include <missmeter/interval.hpp>
#include <missmeter/missmeter.hpp>
#include <missmeter/traffic.hpp>
#include <missmeter/detail/rates/monitor.hpp>
#include <missmeter/detail/rates/traffic.hpp>

#include <doctest/doctest.h>

#include <thread>
#include <vector>

namespace {

namespace mm = missmeter;

constexpr mm::cache_model small{.l2 = {mm::kib(64), 8}, .llc = {mm::kib(256), 16}};
constexpr std::size_t elements = std::size_t{1} << 19U;
constexpr double array_bytes = elements * sizeof(double);

struct arrays {
    void copy() {
        for (std::size_t i = 0; i < elements; ++i) to[i] = from[i];
    }
    std::vector<double> from = std::vector<double>(elements, 1);
    std::vector<double> to = std::vector<double>(elements, 2);
};

bool is_arrays(const mm::count& moved, double times) {
    return moved >= 0.99 * times * array_bytes && moved <= 1.01 * times * array_bytes;
}
bool says(const std::string& text, const char* words) { return text.find(words) != std::string::npos; }

}  // namespace

TEST_CASE("a copy far beyond the LLC reads two lines and writes back one, whatever their size") {
    arrays data;
    for (const std::uint64_t line : {32U, 64U, 128U}) {
        mm::cache_model model = small;
        model.line_size = {line};
        const mm::traffic moved = mm::measure_traffic({.model = model}, [&] { data.copy(); });
        CHECK(is_arrays(moved.read_bytes(), 2));
        CHECK(is_arrays(moved.written_bytes(), 1));
        CHECK(is_arrays(moved.total_bytes(), 3));
        CHECK(says(moved.total_bytes_per_second().why(), "no clock"));
        CHECK_FALSE(moved.elapsed());
    }
}

TEST_CASE("a line is written back once for each stay in the cache, and never if it is only read") {
    arrays data;
    const auto twice = [&](const mm::cache_model& model) {
        return mm::measure_traffic({.model = model}, [&] {
            data.copy();
            mm::keep(data);
            data.copy();
        });
    };
    CHECK(is_arrays(twice(small).written_bytes(), 2));
    CHECK(is_arrays(twice({.llc = {mm::mib(32), 16}}).written_bytes(), 1));

    const mm::traffic summed = mm::measure_traffic({.model = small}, [&] {
        double sum = 0;
        for (const double each : data.from) sum += each;
        return sum;
    });
    CHECK(is_arrays(summed.read_bytes(), 1));
    CHECK(summed.written_bytes() <= 4 * 64);  // the stack
}

TEST_CASE("an update in place has all its write-backs") {
    arrays data;
    const mm::traffic moved = mm::measure_traffic({.model = small}, [&] {
        for (double& each : data.to) each += 1;
    });
    CHECK(is_arrays(moved.read_bytes(), 1));
    CHECK(is_arrays(moved.total_bytes(), 2));
}

TEST_CASE("a monitor on the model has counts but no rates, and none of its own accesses") {
    arrays data;
    mm::monitor watch({mm::memory_reads, mm::l1d_loads}, {.model = small});
    data.copy();
    const mm::interval busy = watch.lap();
    const mm::interval idle = watch.lap();
    CHECK(is_arrays(mm::traffic(busy).read_bytes(), 2));
    CHECK(idle[mm::l1d_loads] == 0);
    CHECK(says(busy.per_second(mm::memory_reads).why(), "no clock"));
    CHECK(says(mm::detail::text_of(busy), "SIMULATED"));
    CHECK_FALSE(says(mm::detail::text_of(busy), "/s"));
    CHECK(says(mm::monitor({mm::llc_misses}, {.covers = mm::each_cpu}).why(), "threads only"));
}

TEST_CASE("laps keep their threads' parts to themselves, unless the counts leave no room") {
    mm::event_list crowded{mm::l1d_misses};
    for (std::uint64_t code = 1; crowded.size() < mm::max_events; ++code) crowded.push_back(mm::raw(code));
    for (const mm::event_list& events : {mm::event_list{mm::l1d_misses}, crowded}) {
        arrays data;
        mm::monitor watch(events, {.covers = mm::all_threads});
        std::thread([&data] { data.copy(); }).join();
        mm::interval latest = watch.lap();
        const mm::reading kept = latest.counts();
        latest = watch.lap();

        REQUIRE(kept.threads() == 2);
        CHECK(kept.thread(1)[mm::l1d_misses] >= 2 * array_bytes / 64);
        CHECK(kept.thread(0)[mm::l1d_misses] + kept.thread(1)[mm::l1d_misses] == kept[mm::l1d_misses]);
        CHECK((mm::detail::data_of(kept).counts.far_rows == nullptr) == (events.size() == 1));
    }
}
