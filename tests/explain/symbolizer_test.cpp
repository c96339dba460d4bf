#include <missmeter/explain.hpp>
#include <missmeter/detail/explain/symbolizer.hpp>
#include <missmeter/detail/explain/text.hpp>

#include "helpers.hpp"
#include "sampled_code.hpp"

#include <sys/stat.h>

#include <csignal>

// This is code_without_lines.cpp again, compiled with -gsplit-dwarf.
void touch_pages_with_split_lines(char* start, std::size_t pages);

using namespace explain_test;

namespace {

// Makes PATH one folder, with only what the test puts there.
class own_path : public scratch_folder {
  public:
    own_path() { setenv("PATH", path().c_str(), 1); }
    own_path(const own_path&) = delete;
    own_path& operator=(const own_path&) = delete;
    ~own_path() { setenv("PATH", before_.c_str(), 1); }

    void link(const char* name, const std::string& target) {
        REQUIRE(symlink(target.c_str(), file(name).c_str()) == 0);
    }
    void script(const char* name, const std::string& body) {
        chmod(file(name, "#!/bin/sh\n" + body).c_str(), 0700);
    }

  private:
    std::string before_{mm::detail::os::trusted_variable("PATH")};
};

mm::explanation faults_of(void (*touch)(char*, std::size_t)) {
    const core_test::fresh_pages pages(200);
    return explained({.event = mm::page_faults}, [&] { touch(pages.data(), 200); });
}
mm::explanation faults_with_lines() {
    return faults_of([](char* start, std::size_t pages) { touch_pages(start, pages); });
}

void check_blame_with(const char* name) {
    NEEDS_PERF_EVENTS();
    const std::string tool = mm::detail::os::find_program(name);
    if (tool.empty()) MISSMETER_SKIP(std::string(name) + " is not installed");
    own_path folder;
    folder.link(name, tool);
    const core_test::fresh_pages page(1);
    unsigned line = 0;
    const mm::explanation found = explained({.event = mm::page_faults}, [&] {
        line = fill_through_the_library(reinterpret_cast<std::uint64_t*>(page.data()));
    });
    INFO(printed(found));
    CHECK(named(found.lines(), "sampled_code.cpp:" + std::to_string(line))
              .function()
              .starts_with("fill_through_the_library"));
}

}  // namespace

TEST_CASE("addr2line: the user's line is blamed, and not the header inlined into it") {
    check_blame_with("addr2line");
}
TEST_CASE("llvm-symbolizer: the user's line is blamed, and not the header inlined into it") {
    check_blame_with("llvm-symbolizer");
}

TEST_CASE("code with no debug information has a function, and the report says why") {
    NEEDS_PERF_EVENTS();
    NEEDS_SYMBOLIZER();
    const mm::explanation found = faults_of(touch_pages_without_lines);
    // The address stands in if this file has no lines either, or if the call has become a jump.
    const mm::hotspot& worst = found.lines().at(0);
    CHECK(
        worst.name().starts_with(worst.line() != 0 ? "symbolizer_test.cpp:" : "libcode_without_lines.so+0x"));
    CHECK(found.functions()[0].name().starts_with("touch_pages_without_lines"));
    CHECK(mentions(printed(found), "missing in libcode_without_lines.so: it has no debug information"));
}

TEST_CASE("addr2line: split debug information gives lines, or is named as the cause") {
    NEEDS_PERF_EVENTS();
    NEEDS_SYMBOLIZER();
    const std::string tool = mm::detail::os::find_program("addr2line");
    own_path folder;
    folder.link("addr2line", tool);
    const std::string report = printed(faults_of(touch_pages_with_split_lines));
    INFO(report);
    CHECK((mentions(report, "code_without_lines.cpp:") || mentions(report, "-gsplit-dwarf")));
}

TEST_CASE("with no symbolizer, the offset is one that addr2line understands") {
    NEEDS_PERF_EVENTS();
    NEEDS_SYMBOLIZER();
    const std::string tool = mm::detail::os::find_program("addr2line");
    const own_path empty;
    const mm::explanation found = faults_with_lines();
    CHECK(mentions(printed(found), "neither llvm-symbolizer nor addr2line"));
    const std::string& name = found.lines().at(0).name();
    REQUIRE(name.starts_with("explain_sampling+0x"));
    const std::string program = "/proc/" + std::to_string(getpid()) + "/exe";
    CHECK(mentions(
        mm::detail::os::output_of({tool, "-e", program}, name.substr(name.find('+') + 1) + '\n').value(),
        "sampled_code.cpp:"));
}

TEST_CASE("a symbolizer that fails gives way to the other, or is reported") {
    NEEDS_PERF_EVENTS();
    NEEDS_SYMBOLIZER();
    const std::string tool = mm::detail::os::find_program("addr2line");
    own_path folder;
    folder.script("llvm-symbolizer", "echo nonsense; exit 1");
    const mm::explanation failed = faults_with_lines();
    CHECK(samples_in(failed.lines()) >= 200);
    CHECK(mentions(printed(failed), "the symbolizer failed"));
    folder.link("addr2line", tool);
    CHECK(faults_with_lines().lines().at(0).line() != 0);
}

TEST_CASE("lines are found in a host that ignores its children and has closed its streams") {
    NEEDS_PERF_EVENTS();
    NEEDS_SYMBOLIZER();
    CHECK(core_test::holds_in_child([] {
        std::signal(SIGCHLD, SIG_IGN);
        for (const int stream : {0, 1, 2}) close(stream);
        return faults_with_lines().lines().at(0).line() != 0;
    }));
}

TEST_CASE("a program gets its arguments as they are and no debuginfod server, and is ended if it hangs") {
    namespace os = mm::detail::os;
    own_path folder;
    folder.script("show", R"(read -r input; echo "$1|$input|$DEBUGINFOD_URLS")");
    folder.script("hang", "exec /bin/sleep 60");
    setenv("DEBUGINFOD_URLS", "set", 1);
    CHECK(os::output_of({os::find_program("show"), "$HOME; *"}, "in\n") == "$HOME; *|in|\n");
    unsetenv("DEBUGINFOD_URLS");
    CHECK_FALSE(os::output_of({os::find_program("hang")}, "", 20));
    CHECK(waitpid(-1, nullptr, WNOHANG) == -1);
}

TEST_CASE("a library that was replaced since it was loaded is not asked for lines") {
    namespace os = mm::detail::os;
    const mm::detail::own_vector<os::named_mapping> maps{{{0x1000, 0x2000}, "/lib/a b.so"},
                                                         {{0x2000, 0x3000}, "/lib/c.so (deleted)"}};
    const os::module_file kept = os::file_of({{0x1000, 0x2000}, {}, {}, 0, "./a b.so", {}}, maps);
    const os::module_file replaced = os::file_of({{0x2000, 0x3000}, {}, {}, 0, "c.so", {}}, maps);
    CHECK(kept.readable_at == "/lib/a b.so");
    CHECK(replaced.path == "/lib/c.so");
    CHECK(replaced.readable_at.empty());
}

TEST_CASE("function names are shortened for the table") {
    const char* const cases[][2] = {
        {"std::vector<int, std::allocator<int> >::size() const", "std::vector<>::size"},
        {"void std::sort<int*>(int*, int*)", "std::sort<>"},
        {"(anonymous namespace)::grid::operator()(int) const &", "grid::operator()"},
        {"bool operator< <int>(box<int>, box<int>)", "operator< <>"},
        {"operator new(unsigned long)", "operator new"},
        {"bits::operator&(bits)", "bits::operator&"},
        {"void constrain<int>(int)", "constrain<>"},
        {"bool operator==<box<int>, int>(box<int>, int)", "operator==<>"},
        {"bool operator<<box>(box, box)", "operator<<>"},
        {"cooperator<int> make<int>()", "make<>"},
        {"decltype ({parm#1}->size) size_of<box*>(box*)", "size_of<>"},
        {"void box::walk<int>(int) const &&::{lambda(int)#1}::operator()(int) const",
         "box::walk<>::{lambda#1}::operator()"},
        {"void (anonymous namespace)::fill<2>(int) [clone .cold]", "fill<>"},
        {"main", "main"}};
    CHECK(mm::detail::short_function_name("(PLT stub)") == "(PLT stub)");
    for (const auto& [full, brief] : cases) CHECK(mm::detail::short_function_name(full) == brief);
}
