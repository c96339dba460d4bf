#pragma once

#include <missmeter/detail/explain/source_frames.hpp>
#include <missmeter/detail/os/linkage_stubs.hpp>
#include <missmeter/detail/os/loaded_code.hpp>
#include <missmeter/detail/os/runtime_modules.hpp>
#include <missmeter/detail/os/shared_file.hpp>

#if MISSMETER_DETAIL_LINUX

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

// Maps code addresses to source lines, with llvm-symbolizer or addr2line.
namespace missmeter::detail {

namespace reasons {
inline constexpr reason no_symbolizer{
    "no_symbolizer", "no source lines: neither llvm-symbolizer nor addr2line is on PATH",
    "Install LLVM or binutils, or give the offsets to `addr2line -i -e <module>` on another machine."};
inline constexpr reason symbolizer_failed{"symbolizer_failed", "no source lines in {}: the symbolizer failed",
                                          "Try `addr2line -i -e <module> <offset>`, to see its error."};
inline constexpr reason no_module_file{"no_module_file",
                                       "no source lines in {}: its file is gone or replaced",
                                       "Keep libraries in place while the program runs, and mount /proc."};
inline constexpr reason no_debug_information{
    "no_debug_information", "source lines are missing in {}: it has no debug information for them",
    "Compile with -g, which changes no code, and do not strip; for a system library, install its symbols."};
inline constexpr reason split_debug_information{
    "split_debug_information",
    "source lines are missing in {}: addr2line cannot read its split debug information",
    "Install llvm-symbolizer, or compile without -gsplit-dwarf."};
}  // namespace reasons

// For a tool that has answered without a line. GCC and Clang both add this section under -gsplit-dwarf.
[[nodiscard]] inline cause why_no_lines(const std::string& file) {
    const bool is_split =
        os::find_program("llvm-symbolizer").empty() && os::has_section(file, ".debug_gnu_pubnames");
    return is_split ? reasons::split_debug_information : reasons::no_debug_information;
}

// Returns an empty result if no tool gave an answer for every address. The cause is then in `why`.
[[nodiscard]] inline std::vector<inline_chain> look_up(const std::string& file,
                                                       const std::vector<std::uint64_t>& offsets,
                                                       cause& why) {
    std::string addresses;
    for (const std::uint64_t each : offsets) addresses.append(hexadecimal(each)) += '\n';
    why = reasons::no_symbolizer;
    // LLVM's comes first: older binutils lose inlined frames in Clang's DWARF 5.
    for (const std::string_view tool : {"llvm-symbolizer", "addr2line"}) {
        std::vector<std::string> command{os::find_program(tool), "-a", "-f", "-i", "-C", "-e", file};
        if (command[0].empty()) continue;
        if (tool != "addr2line") command.emplace_back("--output-style=GNU");
        std::vector<inline_chain> chains = parse_chains(os::output_of(command, addresses).value_or(""));
        why = chains.size() == offsets.size() ? cause{} : reasons::symbolizer_failed;
        if (!why) return chains;
    }
    return {};
}

// Clang gives no line to an instruction that it has moved or merged, which may be a loop's hottest load. Such
// an instruction takes the next line of its function.
inline void fill_missing_lines(const std::string& file, const std::vector<std::uint64_t>& offsets,
                               std::vector<inline_chain>& chains) {
    constexpr std::size_t bytes_ahead = 32;
    std::vector<inline_chain*> gaps;
    std::vector<std::uint64_t> later;
    for (std::size_t i = 0; i < chains.size(); ++i) {
        if (chains[i].empty() || chains[i][0].line != 0 || !chains[i][0].compiled_with_lines) continue;
        gaps.push_back(&chains[i]);
        for (std::size_t ahead = 1; ahead <= bytes_ahead; ++ahead) later.push_back(offsets[i] + ahead);
    }
    if (gaps.empty()) return;
    cause ignored;
    std::vector<inline_chain> found = look_up(file, later, ignored);
    for (std::size_t i = 0; i < found.size(); ++i) {
        inline_chain& gap = *gaps[i / bytes_ahead];
        if (gap[0].line == 0 && !found[i].empty() && found[i][0].line != 0 &&
            found[i].back().function == gap.back().function)
            gap = std::move(found[i]);
    }
}

inline void find_lines(const os::code_segment& code, const std::vector<located_code*>& places) {
    cause why = reasons::no_module_file;
    std::vector<inline_chain> chains;
    std::vector<std::uint64_t> offsets;
    offsets.reserve(places.size());
    for (const located_code* each : places) offsets.push_back(each->offset);
    if (!code.readable_at.empty()) chains = look_up(code.readable_at, offsets, why);
    fill_missing_lines(code.readable_at, offsets, chains);
    chains.resize(places.size());
    std::optional<os::linkage_stubs> stubs;
    for (std::size_t i = 0; i < places.size(); ++i) {
        inline_chain& chain = chains[i];
        // The model starts each thread that it follows, and so is the caller of what libc and OpenMP do
        // there.
        if (!chain.empty() && holds_any(chain.back().function, {"missmeter::detail::sim::run_followed("})) {
            chain = {{std::string(thread_runtime)}};
        } else if (std::none_of(chain.begin(), chain.end(),
                                [](const source_frame& each) { return each.compiled_with_lines; })) {
            if (!stubs) stubs.emplace(code.readable_at);
            if (std::string stub = stubs->name_at(places[i]->offset); !stub.empty()) {
                chain = {{std::move(stub)}};
            } else {
                if (!why) why = why_no_lines(code.readable_at);
                places[i]->no_lines = why.with(base_name(code.path));
            }
        }
        places[i]->take(std::move(chain));
    }
}

enum class which_modules : std::uint8_t { all, runtime, all_but_runtime };

// Gives each address its module, and those in the chosen modules their frames.
inline void locate_code(std::vector<located_code>& all, which_modules chosen) {
    const os::no_cancellation held;
    for (const os::code_segment& code : os::loaded_code()) {
        const bool in_runtime = os::is_runtime_module(code.path);
        if (chosen == which_modules::runtime && !in_runtime) continue;
        std::vector<located_code*> within;
        for (located_code& each : all) {
            if (!code.range.holds(each.address)) continue;
            each = {.address = each.address,
                    .module = code.path,
                    .offset = each.address - code.bias,
                    .in_runtime = in_runtime};
            within.push_back(&each);
        }
        if (chosen == which_modules::all_but_runtime && in_runtime) continue;
        // The kernel's own module, the vDSO, never had a file.
        if (!within.empty() && !code.path.starts_with("linux-vdso")) find_lines(code, within);
    }
}

}  // namespace missmeter::detail

#endif
