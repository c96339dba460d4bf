#include <missmeter/detail/base/os/programs.hpp>

#include <rates/helpers.hpp>

#include <cstdio>
#include <map>
#include <utility>

// Others work on this machine too, so two counts agree only if they cover the same time. Nesting needs no
// tolerance: perf's count lies between those of a monitor inside its time and one around it.
namespace {

// perf stat -I, which counts only when told to.
class perf_stat {
  public:
    using totals = std::map<std::pair<int, std::string>, std::uint64_t>;  // by CPU, or -1, and event

    explicit perf_stat(const std::string& arguments) : output_(std::tmpfile()) {
        int commands[2] = {};
        int answers[2] = {};
        REQUIRE((output_ != nullptr && pipe(commands) == 0 && pipe(answers) == 0));
        const std::string command =
            "LC_ALL=C exec perf stat -I 20 -x ' ' -D -1 --control fd:" + std::to_string(commands[0]) + ',' +
            std::to_string(answers[1]) + " --log-fd " + std::to_string(fileno(output_)) + ' ' + arguments +
            " -- cat";
        process_ = popen(command.c_str(), "w");
        close(commands[0]);
        close(answers[1]);
        commands_ = commands[1];
        answers_ = answers[0];
    }

    void order(std::string_view command) const {
        char answer[8];
        REQUIRE(write(commands_, command.data(), command.size()) > 0);
        REQUIRE(read(answers_, answer, sizeof answer) > 0);
    }

    // The sums over all the intervals.
    totals finish() {
        await_next_interval();  // perf drops the one that it is in when it exits
        REQUIRE(pclose(process_) == 0);
        close(commands_);
        close(answers_);
        std::rewind(output_);
        totals sums;
        for (char line[256], event[64]; std::fgets(line, sizeof line, output_) != nullptr;) {
            int cpu = -1;
            unsigned long count = 0;
            if (std::sscanf(line, "%*f CPU%d %lu %63s", &cpu, &count, event) == 3 ||
                std::sscanf(line, "%*f %lu %63s", &count, event) == 2) {
                sums[{cpu, event}] += count;
            }
        }
        std::fclose(output_);
        return sums;
    }

  private:
    void await_next_interval() const {
        const auto bytes_written = [this] { return lseek(fileno(output_), 0, SEEK_CUR); };
        const off_t before = bytes_written();
        for (int waits = 0; bytes_written() == before && waits < 10'000; ++waits) usleep(1'000);
        REQUIRE(bytes_written() > before);
    }

    std::FILE* output_;
    std::FILE* process_;
    int commands_;
    int answers_;
};

const std::pair<mm::event, std::string> compared[] = {{mm::page_faults.user(), "page-faults:u"},
                                                      {mm::page_faults.kernel(), "page-faults:k"},
                                                      {mm::context_switches, "context-switches"}};

// At least `pages` of each page fault, and 10 context switches.
void fault_and_sleep(std::size_t pages) {
    fresh_pages(pages).touch(pages);
    fault_in_kernel_mode(fresh_pages(pages), pages);
    for (int i = 0; i < 10; ++i) usleep(1'000);
}

void compare_with_perf(const mm::monitor_options& how, const std::string& perf_target) {
    const std::vector<int> cpus = allowed_cpus();
    const mm::event_list events{compared[0].first, compared[1].first, compared[2].first};
    mm::monitor outer(events, how), inner(events, how);
    if (is_refused(outer.lap()[compared[1].first],
                   mm::detail::data_of(how.covers).cpus_apart ? cpus.front() : -1, true))
        return;
    if (std::system("perf --version >/dev/null 2>&1") != 0) MISSMETER_SKIP("perf is not installed");

    perf_stat perf(perf_target + " -e page-faults:u,page-faults:k,context-switches");
    perf.order("ping\n");
    static_cast<void>(outer.lap());
    perf.order("enable\n");
    static_cast<void>(inner.lap());
    std::vector<mm::interval> steps;
    for (const int cpu : cpus) {
        move_to(cpu);
        fault_and_sleep(3'000 * (steps.size() + 1));
        steps.push_back(inner.next(20ms));
    }
    perf.order("disable\n");
    const mm::interval around = outer.lap();
    const perf_stat::totals theirs = perf.finish();

    const std::size_t parts = std::max<std::size_t>(around.cpus().size(), 1);
    REQUIRE(theirs.size() == parts * std::size(compared));
    for (std::size_t i = 0; i < parts; ++i) {
        const auto part = [i](const mm::interval& lap) { return lap.cpus().empty() ? lap : lap.cpus()[i]; };
        const int cpu = part(around).cpu().value_or(-1);
        const bool worked_here = cpu < 0 || std::count(cpus.begin(), cpus.end(), cpu) != 0;
        for (const auto& [event, name] : compared) {
            std::uint64_t within = 0;
            for (const mm::interval& step : steps) within += part(step)[event].value();
            const std::uint64_t by_perf = theirs.at({cpu, name});
            std::printf("CPU %d %s: %lu <= perf %lu <= %lu\n", cpu, name.c_str(), within, by_perf,
                        part(around)[event].value());
            CHECK(within <= by_perf);
            CHECK(part(around)[event] >= by_perf);
            if (worked_here) CHECK(within >= (event == mm::context_switches ? 5U : 3'000U));
        }
    }
}

}  // namespace

TEST_CASE("each CPU's intervals agree with perf stat -a -A -I") {
    compare_with_perf({.covers = mm::each_cpu}, "-a -A");
}

TEST_CASE("a thread's intervals agree with perf stat -t -I") {
    compare_with_perf({}, "-t " + std::to_string(mm::detail::os::thread_id()));
}
