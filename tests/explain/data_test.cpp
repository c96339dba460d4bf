#include <missmeter/explain.hpp>
#include <missmeter/detail/explain/data_map.hpp>
#include <missmeter/detail/explain/data_text.hpp>
#include <missmeter/detail/measure/engine.hpp>

#include "data_code.hpp"
#include "helpers.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <random>
#include <thread>

using namespace explain_test;

namespace {

// "data_code.cpp:12", of the line that ends with this comment.
std::string at(const std::string& comment) {
    std::ifstream source(data_code::source_file());
    unsigned number = 1;
    for (std::string line; std::getline(source, line) && !line.ends_with("// " + comment);) ++number;
    REQUIRE(source.good());
    return "data_code.cpp:" + std::to_string(number);
}

const mm::data_details& details_of(const mm::explanation& found, const std::string& name) {
    return *named(found.data(), name).details();
}

// "0-7 r100 a.cpp:3; 8-63"
std::string layout_of(const mm::data_details& data) {
    std::ostringstream out;
    for (const mm::data_field& each : data.fields) {
        out << (each.offset != 0 ? "; " : "") << each.offset << '-' << each.offset + each.size - 1;
        if (each.is_estimate) out << " about";
        if (each.reads != 0) out << " r" << each.reads;
        if (each.writes != 0) out << " w" << each.writes;
        for (const std::string& line : each.lines) out << ' ' << line;
    }
    return out.str();
}

void check_data_adds_up(const mm::explanation& found) {
    for (const mm::count& total : found.totals()) {
        std::uint64_t sum = 0;
        for (const mm::hotspot& each : found.data()) sum += each[total.event()].value();
        CHECK(sum == total.value());
    }
}

constexpr std::size_t mebibyte = 1 << 20, its_lines = mebibyte / 64;

// As in mm::explain, the engine itself must not be traced.
MISSMETER_DETAIL_EDGE void run_observed(mm::detail::sim::observer& by, mm::detail::region_ref region) {
    namespace detail = mm::detail;
    const detail::untraced bookkeeping;
    const detail::on_model::data_map finds_allocators(detail::buffer_map({}), true);
    detail::sim::engine counters({{mm::l1d_misses}, detail::privilege::user}, {.covers = mm::all_threads});
    counters.observe(by);
    static_cast<void>(counters.trial(region, mm::start::warm));
}

}  // namespace

TEST_CASE("each way to allocate is named by its line") {
    NEEDS_SYMBOLIZER();
    // CTest runs this program with other allocators too, and names a symbol of theirs.
    if (const char* const symbol = std::getenv("PRELOADED_SYMBOL"))
        REQUIRE(dlsym(RTLD_DEFAULT, symbol) != nullptr);
    const auto& cases = data_code::allocator_cases();
    const mm::explanation found = explained({}, [&] {
        for (const auto& each : cases) each.run(mebibyte);
    });
    INFO(printed(found));
    check_data_adds_up(found);
    for (const auto& each : cases) {
        INFO(each.comment);
        const mm::hotspot& row = named(found.data(), at(each.comment));
        CHECK(row.file() == data_code::source_file());
        CHECK(row.details()->kind == mm::data_kind::allocated);
        CHECK(row.details()->size == mm::mib(1));
        CHECK(row[mm::l1d_misses] > its_lines - 100);
        // calloc may clear the block first.
        CHECK(row[mm::l1d_misses] < (each.comment == std::string("calloc") ? 2 : 1) * its_lines + 1000);
    }
}

TEST_CASE("memory that is used again goes to each line in turn, and a size is the peak") {
    NEEDS_SYMBOLIZER();
    const mm::explanation found = explained({.event = mm::l1d_stores}, [] {
        data_code::use_two_blocks_in_turn(1 << 16, 50);
        data_code::use_trimmed_mapping(mebibyte);
    });
    CHECK(details_of(found, at("first in turn")).size == mm::kib(64));
    CHECK(details_of(found, at("first in turn")).blocks == 50);
    CHECK(layout_of(details_of(found, at("first in turn"))) == "0-0 w51200 " + at("touch") + "; 1-63");
    CHECK(layout_of(details_of(found, at("second in turn"))) == "0-0 w25600 " + at("touch") + "; 1-63");
    CHECK(details_of(found, at("mmap")).size == mm::mib(3));
    CHECK(named(found.data(), at("mmap"))[mm::l1d_stores] == 2 * its_lines);
}

TEST_CASE("an allocation that fails makes no block") {
    NEEDS_SYMBOLIZER();
    // mimalloc's operator new ends the program instead.
    if (dlsym(RTLD_DEFAULT, "mi_malloc") != nullptr) return;
    const mm::explanation found = explained({}, [] { data_code::fail_to_allocate_then_go_on(mebibyte); });
    for (const mm::hotspot& each : found.data()) {
        if (each.name() == at("null") || each.name() == at("throws")) CHECK(each.details()->blocks == 0);
    }
    CHECK(named(found.data(), at("after failure"))[mm::l1d_misses] > its_lines - 100);
}

TEST_CASE("a wrapper's blocks are named by its callers") {
    NEEDS_SYMBOLIZER();
    const mm::explanation found = explained({}, data_code::use_wrapped_blocks);
    CHECK(details_of(found, at("small wrapped") + " via " + at("wrapper")).size == mm::kib(64));
    CHECK(details_of(found, at("large wrapped") + " via " + at("wrapper")).size == mm::kib(256));
}

TEST_CASE("containers have the type of their elements") {
    NEEDS_SYMBOLIZER();
    data_code::containers all;
    const mm::explanation found = explained({.event = mm::l1d_stores}, [&] { data_code::fill(all); });
    std::string names;
    for (const mm::hotspot& each : found.data()) names += each.name() + '\n';
    INFO(names);
    for (const auto& [comment, type] : {std::pair("longs", "long"),
                                        {"doubles", "double"},
                                        {"rows", "short"},
                                        {"rows", "std::vector<short, std::allocator<short>>"},
                                        {"tree", "node of map<int, long>"},
                                        {"queue", "node of list<data_code::particle>"},
                                        {"shared", "shared data_code::particle"},
                                        {"floats", "float"}})
        CHECK(details_of(found, at(comment) + " <" + type + '>').type == type);
    // The characters are no std::string.
    for (const mm::hotspot& each : found.data()) {
        if (each.details()->type == "std::string") CHECK(each.details()->size->value == sizeof(std::string));
    }
}

TEST_CASE("the set-up step's blocks are named, warm or cold, and its accesses are no uses") {
    NEEDS_SYMBOLIZER();
    for (const mm::start start : {mm::start::cold, mm::start::warm}) {
        std::vector<data_code::particle> all;
        const mm::explanation found =
            explained({.event = mm::l1d_misses,
                       .start = start,
                       .set_up = [&] { data_code::make_particles(all, its_lines); }},
                      [&] { data_code::move(all); });
        INFO(printed(found));
        const mm::hotspot& row = named(found.data(), at("particles") + " <data_code::particle>");
        CHECK(row[mm::l1d_misses] >= its_lines - 512);
        CHECK(row[mm::llc_misses] == (start == mm::start::cold ? row[mm::l1d_misses].value() : 0));
        CHECK(row.line_use() < 21.0 / 64);
        CHECK(row.details()->element_size.value == 64);
        CHECK(layout_of(*row.details()) ==
              "0-7 r16384 " + at("position") + "; 8-47; 48-59 w16384 " + at("speeds") + "; 60-63");
        CHECK(mentions(with_single_spaces(printed(found)), "\n 8-47 never touched\n"));
    }
}

TEST_CASE("finding the data moves no count") {
    const auto totals = [](bool find_data) {
        std::vector<data_code::particle> all(its_lines);
        const mm::explanation found = explained(
            {.set_up = [&] { data_code::move(all); }, .find_data = find_data}, [&] { data_code::move(all); });
        CHECK(found.data().empty() == !find_data);
        return found.lines().at(0)[mm::llc_misses].value() + found.lines().at(1)[mm::llc_misses].value();
    };
    const std::uint64_t with = totals(true), without = totals(false);
    CHECK(with >= its_lines);
    // The vector may begin elsewhere in its line.
    CHECK(std::max(with, without) - std::min(with, without) <= 2);
}

TEST_CASE("nodes, pools, unrolled loops and new[] have the layout of one element") {
    NEEDS_SYMBOLIZER();
    data_code::link* first = nullptr;
    std::vector<data_code::particle> particles;
    const auto set_up = [&] {
        first = data_code::make_links(5000);
        data_code::make_particles(particles, 4096);
    };
    const mm::explanation found = explained({.set_up = set_up}, [&] {
        data_code::walk(first);
        data_code::use_pool(5000);
        data_code::sum_unrolled(particles);
        data_code::use_sessions(5000);
    });
    data_code::free_links(first);
    const std::string rest = "; 8-31; 32-39 r5000 " + at("weight") + "; 40-47 w5000 " + at("visits");
    CHECK(layout_of(details_of(found, at("links"))) == "0-7 r5000 " + at("next") + rest);
    CHECK(details_of(found, at("links")).size->value == 5000 * sizeof(data_code::link));
    CHECK(layout_of(details_of(found, at("pool"))).ends_with(rest));
    CHECK(layout_of(details_of(found, at("particles") + " <data_code::particle>")) ==
          "0-7 r4096 " + at("unrolled") + "; 8-63");
    const std::string sessions = layout_of(details_of(found, at("sessions")));
    CHECK(sessions.starts_with("0-15; 16-23 "));
    CHECK(sessions.ends_with("; 24-39"));
}

TEST_CASE("reads that were shared out among an array's fields show as estimates") {
    NEEDS_SYMBOLIZER();
    std::vector<data_code::particle> all(4096);
    const mm::explanation found = explained({.buffers = {{"all", all}}}, [&] {
        data_code::sum_unrolled(all);
        data_code::sum_speeds(all);
    });
    // One instruction reads two speeds, which are 8 bytes apart. That stride reaches other fields too.
    const std::string layout = layout_of(details_of(found, "all"));
    INFO(layout);
    CHECK(mentions(layout, "; 4-7 r4096 "));
    CHECK(mentions(layout, "; 48-51 about r"));
    CHECK(mentions(printed(found), " ~"));
    CHECK(mentions(mm::to_json(found), "\"is_estimate\": true"));
}

TEST_CASE("a read that goes beyond its block counts once") {
    NEEDS_SYMBOLIZER();
    const mm::explanation found = explained({}, [] { data_code::read_beyond_blocks(100); });
    CHECK(layout_of(details_of(found, at("short"))) == "0-3 r100 " + at("wide"));
}

TEST_CASE("a hint names the data, and its cold bytes") {
    NEEDS_SYMBOLIZER();
    std::vector<data_code::particle> all;
    const mm::explanation found =
        explained({.set_up = [&] { data_code::make_particles(all, 4 * its_lines); }},
                  [&] { data_code::sum_unrolled(all); });
    INFO(printed(found));
    CHECK(mentions(found.lines().at(0).hint(), at("particles").c_str()));
    CHECK(mentions(printed(found), "; never touched: bytes 8-63\n"));
}

TEST_CASE("a small hot part of an array is found, and none is where there is none") {
    NEEDS_SYMBOLIZER();
    const auto hot_part = [](std::size_t hot, std::size_t gap, const char* words) {
        const mm::explanation found =
            explained({.event = mm::l1d_misses}, [=] { data_code::read_skewed(mebibyte, hot, gap); });
        CHECK(mentions(printed(found), words));
        return details_of(found, at("skewed")).hot;
    };
    const mm::hot_part spread = hot_part(1024, 1024, "go to 64 KiB, spread over").value();
    CHECK(spread.size == mm::kib(64));
    CHECK(spread.share == doctest::Approx(0.9).epsilon(0.01));
    CHECK(hot_part(1024, 1, "go to 8 KiB that lie together").value().span == mm::kib(8));
    CHECK_FALSE(hot_part(mebibyte, 1, ""));
}

TEST_CASE("globals, the stack, files and older memory have rows, and a named buffer wins") {
    scratch_folder folder;
    const auto map = [&folder](const char* name) {
        const int file = open((folder.path() + '/' + name).c_str(), O_RDONLY);
        void* const start = mmap(nullptr, mebibyte, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
        close(file);
        return static_cast<char*>(start);
    };
    folder.file("early.bin", std::string(mebibyte, 'x'));
    folder.file("late.bin", std::string(mebibyte, 'x'));
    char* const early = map("early.bin");
    std::vector<char> older(mebibyte);
    auto* const table = reinterpret_cast<char*>(data_code::table);
    const mm::explanation found =
        explained({.event = mm::l1d_misses, .buffers = {{"head", table, mm::kib(32)}}}, [&] {
            data_code::touch(table, sizeof data_code::table);
            data_code::touch_static();
            data_code::touch_stack();
            data_code::touch(early, mebibyte);
            data_code::touch(map("late.bin"), mebibyte / 2);
            data_code::touch(older.data(), mebibyte);
        });
    INFO(printed(found));
    check_data_adds_up(found);
    const auto check_row = [&](const char* name, mm::data_kind kind, std::uint64_t misses,
                               std::uint64_t slack) {
        INFO(name);
        CHECK(details_of(found, name).kind == kind);
        CHECK(named(found.data(), name)[mm::l1d_misses].value() - misses <= slack);
    };
    check_row("head", mm::data_kind::buffer, 512, 0);
    check_row("data_code::table", mm::data_kind::global, 1536, 0);
    check_row("data_code::touch_static()::cache", mm::data_kind::global, 1023, 1);
    check_row("(stack)", mm::data_kind::stack, 1024, 300);
    check_row("early.bin", mm::data_kind::mapped_file, its_lines, 0);
    check_row("late.bin", mm::data_kind::mapped_file, its_lines / 2, 0);
    check_row("(older heap)", mm::data_kind::other, its_lines - 10, 300);
    CHECK(details_of(found, "data_code::table").size == mm::kib(128));
    CHECK(details_of(found, "late.bin").size == mm::mib(1));
    CHECK(mentions(printed(found), "(older heap): to get it named, allocate it in .set_up"));
    CHECK(named(found.buffers(), "(other memory)")[mm::l1d_misses] ==
          found.totals()[mm::l1d_misses].value() - 512);
}

TEST_CASE("a library that the set-up step loads has its globals named") {
    char* table = nullptr;
    const auto load = [&] {
        table = static_cast<char*>(dlsym(dlopen(DATA_PLUGIN, RTLD_NOW), "plugin_table"));
    };
    const mm::explanation found = explained({.set_up = load}, [&] { data_code::touch(table, 1 << 16); });
    CHECK(named(found.data(), "plugin_table")[mm::l1d_misses] == 1024);
}

TEST_CASE("false sharing names both globals, and each thread has its stack") {
    const mm::explanation found = explained({.covers = mm::all_threads}, [] {
        std::thread other([] {
            data_code::count_in_global(1);
            data_code::touch_stack();
        });
        data_code::count_in_global(0);
        other.join();
    });
    const std::string text = with_single_spaces(printed(found));
    INFO(text);
    CHECK(mentions(text, " (first_counter+0): up to 5,000 transfers\n"));
    CHECK(mentions(text, "thread 1 wrote bytes 4-7 of second_counter 5,000 times"));
    CHECK(named(found.data(), "(stack of thread 1)")[mm::l1d_misses] >= 1000);
    CHECK(named(found.data(), "(stack of thread 0)")[mm::l1d_misses] < 500);
}

TEST_CASE("a block that is handed to another thread is named there") {
    NEEDS_SYMBOLIZER();
    const mm::explanation found = explained({.covers = mm::all_threads}, [&] {
        void* const block = data_code::make_block();
        std::thread(data_code::use_and_free, block).join();
    });
    CHECK(layout_of(details_of(found, at("handed"))) == "0-0 w16 " + at("touch") + "; 1-63");
}

// Otherwise another thread's accesses could reach the model first.
TEST_CASE("with all_threads, the model hears of a block before the program gets it") {
    namespace detail = mm::detail;
    struct listener : detail::sim::observer {
        std::atomic<std::uintptr_t> latest_block = 0;

        bool preview(const detail::sim::access_batch& whole) noexcept override {
            for (const auto& each : std::span(whole.allocator_events, whole.allocator_event_count)) {
                if (each.role == detail::sim::allocator_role::none) latest_block = each.values[0];
            }
            return true;
        }
        void see(const detail::sim::line_accesses& /*part*/) noexcept override {}
    } heard;
    std::thread([] {}).join();
    std::vector<void*> blocks(20);
    std::size_t known = 0;
    const auto allocate = [&] {
        for (void*& each : blocks) {
            each = data_code::make_block();
            known += heard.latest_block == reinterpret_cast<std::uintptr_t>(each) ? 1U : 0U;
        }
    };
    run_observed(heard, detail::region_ref::to(allocate));
    CHECK(known == blocks.size());
    for (void* const each : blocks) std::free(each);
}

TEST_CASE("a block that one thread has freed is still there for the late accesses of another") {
    using mm::detail::on_model::data_map;
    constexpr std::uint64_t start = 0x1000;
    for (const bool is_shared : {false, true}) {
        data_map map(mm::detail::buffer_map({}), is_shared);
        const std::uint32_t owner = map.add({mm::data_kind::allocated});
        map.add_block(owner, start, 64);
        map.end_block(map.number_of_block_at(start));
        CHECK((map[map.number_of_block_at(start)].datum == owner) == is_shared);
    }
}

TEST_CASE("a map of data that got no memory leaves the misses without an address") {
    CHECK(core_test::holds_in_child([] {
        const mm::explain_options options{.buffers = {{"table", data_code::table}}};
        const mm::detail::buffer_map buffers(options.buffers);
        mm::detail::region_profile profile = profile_without_sites(options);
        profile.sites = {{{mm::detail::located_code::unattributed},
                          mm::detail::buffer_map::no_address,
                          mm::detail::site_figures::of_samples(7)}};
        rlimit before{};
        getrlimit(RLIMIT_AS, &before);
        const rlimit none{0, before.rlim_max};
        setrlimit(RLIMIT_AS, &none);
        profile.data = std::make_shared<mm::detail::on_model::data_map>(buffers, false);
        setrlimit(RLIMIT_AS, &before);
        const mm::explanation found = mm::detail::explanation_of(profile, options, buffers);
        return found.buffers().size() == 1 && named(found.data(), "(no address)")[mm::l1d_misses] == 7;
    }));
}

TEST_CASE("sharing shows a writer, however busy the readers are") {
    const mm::explain_options options{.top = 2, .find_data = false};
    mm::detail::region_profile profile = profile_without_sites(options);
    const mm::detail::region_profile::site by{{reinterpret_cast<std::uintptr_t>(&data_code::touch)}};
    profile.sharing = {
        {false, 1, 2000, 0x1040, {{1, false, 1, 9000, by}, {2, false, 1, 8000, by}, {3, true, 1, 2000, by}}}};
    const mm::explanation found = mm::detail::explanation_of(profile, options, mm::detail::buffer_map({}));
    CHECK(mentions(printed(found), "thread 1 read byte 0"));
    CHECK(mentions(printed(found), "thread 3 wrote byte 0"));
}

TEST_CASE("a long function loses its scopes first, and any other name its middle") {
    CHECK(mm::detail::function_text("void geo::detail::tree<int>::search_level<3>(int)", 24) ==
          "tree<>::search_level<>");
    CHECK(mm::detail::elided("compute_all_the_distances_in_parallel", 21) == "compute_a..._parallel");
    CHECK(mm::detail::elided("\u00e4\u00e4\u00e4\u00e4\u00e4\u00e4", 9) == "\u00e4...\u00e4");
}

TEST_CASE("a range table gives the number that was last assigned to each address") {
    using mm::detail::on_model::range_table;
    struct assignment {
        mm::detail::os::address_range range;
        std::uint32_t number, earlier;
    };
    std::mt19937_64 random(7);
    mm::detail::sim::arena memory;
    range_table table(memory);
    std::vector<assignment> made;
    // Addresses of every scale, around the end of a GiB.
    const auto any_address = [&] {
        const std::uint64_t distance = random() % (std::uint64_t{1} << random() % 32) / 8 * 8;
        return (std::uint64_t{8} << 30U) + (random() % 2 != 0 ? distance : -distance);
    };
    for (int step = 0; step < 300; ++step) {
        const std::uint64_t a = any_address(), b = any_address();
        made.push_back({{std::min(a, b), std::max(a, b)},
                        static_cast<std::uint32_t>(random() % 5),
                        step % 3 == 0 ? static_cast<std::uint32_t>(random() % 5) : range_table::any});
        table.assign(made.back().range, made.back().number, made.back().earlier);
        for (const std::uint64_t address : {a - 1, a, b - 1, b, any_address(), any_address()}) {
            std::uint32_t expected = range_table::none;
            for (const auto& [range, number, earlier] : made) {
                if (range.holds(address) && (earlier == range_table::any || earlier == expected))
                    expected = number;
            }
            REQUIRE(table.at(address) == expected);
        }
    }
}
