#pragma once

// From code addresses to source lines, by llvm-symbolizer or addr2line, and from a call stack to the line
// that is to blame. A failed check uses this too, so it includes nothing else of explain.
#include <missmeter/detail/base/cause.hpp>
#include <missmeter/detail/base/os/programs.hpp>

#include <map>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

constexpr bool is_in_identifier(char c) noexcept {
    return c == '_' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

// Up to the end of the first parentheses, and of the " const &" or the like that follows. An expression in
// them may have angle brackets that do not pair.
inline std::size_t parameters_length(std::string_view text) noexcept {
    std::size_t length = 0;
    for (std::size_t depth = 0; length < text.size();) {
        if (text[length] == '(') ++depth;
        if (text[length++] == ')' && --depth == 0) break;
    }
    for (const std::string_view each : {" const", " volatile", " &&", " &"}) {
        const std::size_t end = length + each.size();
        if (text.substr(length).starts_with(each) && (end == text.size() || !is_in_identifier(text[end])))
            length = end;
    }
    return length;
}

// The length of the "operator<<" or the like that a name starts with, or 0. Its brackets open and close
// nothing.
inline std::size_t operator_length(std::string_view name) noexcept {
    constexpr std::string_view keyword = "operator";
    if (!name.starts_with(keyword)) return 0;
    name.remove_prefix(keyword.size());
    for (const std::string_view each : {"()", "<=>", "<<=", ">>=", "->", "<<", ">>", "<=", ">=", "<", ">"}) {
        // LLVM puts no space between operator< and its template arguments.
        const bool opens_arguments = each == "<<" && name.size() > 2 && is_in_identifier(name[2]);
        if (name.starts_with(each) && !opens_arguments) return keyword.size() + each.size();
    }
    return name.empty() || is_in_identifier(name[0]) ? 0 : keyword.size() + 1;
}

// "std::vector<int, std::allocator<int>>::size() const" becomes "std::vector<>::size".
inline std::string short_function_name(std::string_view name) {
    constexpr std::string_view unnamed = "(anonymous namespace)::";
    // Such as "(PLT stub)", which is a description.
    if (name.starts_with('(') && !name.starts_with(unnamed)) return std::string(name);
    std::string text;
    std::size_t depth = 0;
    bool in_operator = false;  // whose name may have spaces
    for (char previous = ' '; !name.empty() && !name.starts_with(" [clone");) {
        std::size_t length = is_in_identifier(previous) ? 0 : operator_length(name);
        if (length != 0) {
            in_operator = in_operator || depth == 0;
            if (depth == 0) text += name.substr(0, length);
        } else if (name.starts_with(unnamed)) {
            length = unnamed.size();
        } else if (name[0] == '(' || (name.starts_with(" (") && !name.substr(1).starts_with(unnamed))) {
            length = parameters_length(name);
        } else if (name[0] == '<') {
            if (depth++ == 0) text += "<>";
        } else if (name[0] == '>') {
            depth -= depth != 0 ? 1 : 0;
        } else if (depth == 0 && name[0] == ' ' && !in_operator) {
            // What stands before a template's name is its return type.
            text.clear();
        } else if (depth == 0) {
            text += name[0];
        }
        length = std::max<std::size_t>(length, 1);
        previous = name[length - 1];
        name.remove_prefix(length);
    }
    return text;
}

inline bool holds_any(std::string_view text, std::initializer_list<const char*> parts) noexcept {
    return std::any_of(parts.begin(), parts.end(),
                       [text](const char* part) { return text.find(part) != std::string_view::npos; });
}

inline bool is_own_header(std::string_view file) noexcept {
    return holds_any(file, {"/missmeter/detail/", "include/missmeter/"});
}

// Whether the header belongs to the standard library, the compiler, the system or missmeter.
inline bool is_library_header(std::string_view file) noexcept {
    return is_own_header(file) || holds_any(file, {"/include/c++/", "/usr/include/", "/usr/local/include/",
                                                   "/lib/gcc/", "/lib/gcc-cross/", "/lib/clang/"});
}

// The maps, sets and lists of libstdc++ and libc++.
inline bool is_node_container_header(std::string_view file) noexcept {
    return holds_any(file, {"/bits/stl_tree.h", "/bits/hashtable", "/bits/stl_list.h", "/bits/forward_list.",
                            "/v1/__tree", "/v1/__hash_table", "/v1/list", "/v1/forward_list"});
}

inline own_string base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

inline std::string hexadecimal(std::uint64_t value) {
    char digits[16];
    return std::string("0x").append(digits, std::to_chars(digits, digits + sizeof digits, value, 16).ptr);
}

struct source_frame {
    std::string function{};
    std::string file{};  // empty exactly when line is 0
    std::uint32_t line = 0;
    bool compiled_with_lines = false;  // even so, code that the compiler made up has none
};

// One address's frames: the innermost first, then each that it was inlined into.
using inline_chain = std::vector<source_frame>;

inline constexpr std::string_view thread_runtime = "(thread runtime)";

// All that is known of one code address.
struct located_code {
    // These stand where there is no address.
    static constexpr std::uint64_t in_kernel = 0;
    static constexpr std::uint64_t unattributed = 1;

    std::uint64_t address = 0;
    std::string module{};      // empty in the kernel, and in code that no file holds
    std::uint64_t offset = 0;  // the address that the module's file uses
    bool in_runtime = false;   // of the module
    inline_chain frames{};
    cause no_lines{};  // what the user could do something about
    // The innermost frame that is the user's, or else the outermost with a line, or else the outermost.
    std::size_t blamed = 0;
    bool is_users = false;
    bool in_node_container = false;
    std::string name{};  // of the blamed line

    bool in_system_module() const noexcept {
        return in_runtime || module.starts_with("/lib/") || module.starts_with("/lib64/") ||
               module.starts_with("/usr/lib/") || module.starts_with("/usr/lib64/");
    }
    source_frame blamed_frame() const { return frames.empty() ? source_frame{} : frames[blamed]; }

    // "grid.cpp:42", or "libz.so.1+0x3f10"
    std::string line_name(const source_frame& frame) const {
        if (frame.line != 0) return joined({base_name(frame.file), ":", frame.line});
        if (frame.function == thread_runtime) return frame.function;
        if (!module.empty()) return joined({base_name(module), "+", hexadecimal(offset)});
        if (address == in_kernel) return "(kernel)";
        return address == unattributed ? "(not attributed)" : hexadecimal(address);
    }
    std::string function_name(const source_frame& frame) const {
        if (!frame.function.empty()) return frame.function;
        return module.empty() ? line_name(frame) : std::string(joined({"(in ", base_name(module), ")"}));
    }

    void choose_frame() {
        blamed = frames.empty() ? 0 : frames.size() - 1;
        bool in_users_file = false;
        for (std::size_t i = 0; i < frames.size(); ++i) {
            in_node_container = in_node_container || is_node_container_header(frames[i].file);
            if (frames[i].line == 0 || in_users_file) continue;
            blamed = i;
            in_users_file = !is_library_header(frames[i].file);
        }
        is_users = in_users_file && !in_system_module();
        name = line_name(blamed_frame());
    }
};

#if MISSMETER_DETAIL_LINUX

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

// `location` is "file:12", "file:12 (discriminator 3)", "file:?" or "??:0".
inline source_frame frame_of(std::string_view function, std::string_view location) {
    // GCC's specialised copies of a function are that function to the user.
    function = function.substr(0, std::min(function.find(" [clone ."), function.find(" (.")));
    source_frame frame{std::string(function != "??" ? function : "")};
    const std::size_t colon = location.rfind(':');
    if (colon == std::string_view::npos || location.starts_with("??")) return frame;
    std::from_chars(location.data() + colon + 1, location.data() + location.size(), frame.line);
    // The symbol table knows files too, but not their folders.
    frame.compiled_with_lines = frame.line != 0 || location.find('/') != std::string_view::npos;
    if (frame.line != 0) frame.file = location.substr(0, colon);
    return frame;
}

// Gives each place its frames, from the first tool that answers for all. Returns the cause if none does.
inline cause look_up(const own_string& file, std::span<located_code> places) {
    if (file.empty()) return reasons::no_module_file;
    own_string offsets;
    for (const located_code& each : places) append(offsets, {hexadecimal(each.offset), "\n"});
    cause why = reasons::no_symbolizer;
    // LLVM's comes first: older binutils lose inlined frames in Clang's DWARF 5.
    for (const std::string_view tool : {"llvm-symbolizer", "addr2line"}) {
        std::vector<std::string> command{os::find_program(tool), "-a", "-f", "-i", "-C", "-e", file};
        if (command[0].empty()) continue;
        if (tool != "addr2line") command.emplace_back("--output-style=GNU");
        const std::string output = os::output_of(command, offsets).value_or("");
        // It has each address, then two lines for each of its frames.
        std::size_t answers = 0;
        for (std::string_view rest = output; !rest.empty() && answers <= places.size();) {
            const std::string_view first = take_until(rest, '\n');
            if (first.starts_with("0x")) {
                ++answers;
            } else if (answers != 0 && !first.empty()) {
                places[answers - 1].frames.push_back(frame_of(first, take_until(rest, '\n')));
            }
        }
        if (answers == places.size()) return {};
        for (located_code& each : places) each.frames.clear();
        why = reasons::symbolizer_failed;
    }
    return why;
}

// Clang gives no line to an instruction that it has moved or merged, which may be a loop's hottest load. Such
// an instruction takes the next line of its function.
inline void fill_missing_lines(const own_string& file, std::span<located_code> places) {
    constexpr std::size_t bytes_ahead = 32;
    std::vector<located_code> later;  // the `address` of each is the index of its place
    for (std::size_t i = 0; i < places.size(); ++i) {
        const inline_chain& frames = places[i].frames;
        if (frames.empty() || frames[0].line != 0 || !frames[0].compiled_with_lines) continue;
        for (std::size_t ahead = 1; ahead <= bytes_ahead; ++ahead)
            later.push_back({i, {}, places[i].offset + ahead});
    }
    if (later.empty() || look_up(file, later)) return;
    for (const located_code& next : later) {
        inline_chain& gap = places[next.address].frames;
        if (gap[0].line == 0 && !next.frames.empty() && next.frames[0].line != 0 &&
            next.frames.back().function == gap.back().function)
            gap = next.frames;
    }
}

// "memcmp@plt", or empty if the code is not in the PLT. Its stubs have no symbols, so a symbolizer takes them
// for the function before.
inline std::string stub_at(const located_code& code, const os::module_file& module,
                           const os::elf_file& file) {
    for (const char* const name : {".plt", ".plt.got", ".plt.sec", ".iplt"}) {
        const Elf64_Shdr table = file.section(name);
        const std::uint64_t within = code.offset - table.sh_addr;
        if (within >= table.sh_size) continue;
        const std::uint64_t slot = os::slot_of_stub(code.address - within % (table.sh_entsize == 8 ? 8 : 16));
        const std::string_view target = os::dynamic_section(module.range.begin).function_for(slot);
        // A mangled name would be of less use than the caller's line.
        return target.empty() || target.starts_with("_Z") ? "(PLT stub)" : joined({target, "@plt"});
    }
    return {};
}

inline void find_lines(const os::module_file& module, std::span<located_code> places) {
    const os::elf_file file(module.readable_at.c_str());
    // GCC and Clang both add this section under -gsplit-dwarf.
    const bool is_split =
        file.section(".debug_gnu_pubnames").sh_size != 0 && os::find_program("llvm-symbolizer").empty();
    cause why = look_up(module.readable_at, places);
    if (!why) why = is_split ? reasons::split_debug_information : reasons::no_debug_information;
    fill_missing_lines(module.readable_at, places);
    for (located_code& code : places) {
        inline_chain& frames = code.frames;
        const auto has_lines = [](const source_frame& each) { return each.compiled_with_lines; };
        // The model starts each thread that it follows, and so calls what libc and OpenMP do there.
        if (!frames.empty() && holds_any(frames.back().function, {"missmeter::detail::sim::run_followed("})) {
            frames = {{std::string(thread_runtime)}};
        } else if (std::none_of(frames.begin(), frames.end(), has_lines)) {
            const std::string stub = stub_at(code, module, file);
            if (stub.empty()) code.no_lines = why.with(base_name(module.path));
            if (!stub.empty()) frames = {{stub}};
        }
    }
}

#endif

// The addresses of many call stacks, each looked up once. Add the stacks, locate, and then ask.
class code_map {
  public:
    // An instruction, then each call from the innermost.
    using call_stack = std::span<const std::uint64_t>;

    void add(call_stack stack) {
        for (const std::uint64_t address : stack) numbers_.try_emplace(address);
    }
    // The model blames the runtime's callers, so its large debug files are left until an export needs them.
    void locate(bool is_modelled) {
        for (auto& [address, number] : numbers_) {
            number = code_.size();
            code_.push_back({address});
        }
        lacks_runtime_ = is_modelled;
        find_frames(true);
    }
    // A copy with names in the runtime too.
    code_map with_runtime() const {
        code_map all = *this;
        if (std::exchange(all.lacks_runtime_, false)) all.find_frames(false);
        return all;
    }

    const located_code& at(std::uint64_t address) const { return code_[numbers_.find(address)->second]; }

    // The code that ran, or the caller that stands for the runtime.
    const located_code& running(call_stack stack, bool in_runtime) const {
        for (std::size_t i = 1; in_runtime && i < stack.size(); ++i) {
            if (const located_code& caller = at(stack[i]); !caller.in_runtime) return caller;
        }
        return at(stack[0]);
    }

    struct blame {
        const located_code* code;
        bool in_node_container;
    };
    // The innermost line of the stack that is the user's, or else the code that ran.
    blame blamed(call_stack stack, bool in_runtime) const {
        bool in_node_container = false;
        for (const std::uint64_t address : stack) {
            const located_code& code = at(address);
            in_node_container = in_node_container || code.in_node_container;
            if (code.is_users) return {&code, in_node_container};
        }
        return {&running(stack, in_runtime), in_node_container};
    }

  private:
    void find_frames([[maybe_unused]] bool of_program) {
#if MISSMETER_DETAIL_LINUX
        const os::no_cancellation held;
        const auto code_from = [this](std::uint64_t address) {
            const auto first = numbers_.lower_bound(address);
            return code_.data() + (first != numbers_.end() ? first->second : code_.size());
        };
        for (const os::module_file& module : os::module_files()) {
            const std::span<located_code> places(code_from(module.range.begin), code_from(module.range.end));
            const bool in_runtime = os::is_runtime_module(module.path);
            // Another library may have taken the place of one of the program's since.
            if (places.empty() || (!in_runtime && !of_program)) continue;
            for (located_code& each : places)
                each = {each.address, module.path, each.address - module.bias, in_runtime};
            // The kernel's own module, the vDSO, never had a file.
            if (!(in_runtime && lacks_runtime_) && !module.path.starts_with("linux-vdso"))
                find_lines(module, places);
        }
#endif
        for (located_code& each : code_) each.choose_frame();
    }

    std::vector<located_code> code_;  // in the order of their addresses
    std::map<std::uint64_t, std::size_t> numbers_;
    bool lacks_runtime_ = false;
};

enum class group_by : bool { line, function };

// Numbers the source lines, or the functions, in the order in which they are first seen.
class code_groups {
  public:
    struct group {
        std::string name;
        const located_code* first;
    };

    explicit code_groups(group_by by) : by_(by) {}

    std::size_t number_of(const located_code& code) {
        // Many sites share an address, and a name is made only for the first.
        const auto [entry, is_new] = by_address_.try_emplace(code.address);
        if (!is_new) return entry->second;
        const source_frame frame = code.blamed_frame();
        const std::string name = by_ == group_by::line ? code.name : code.function_name(frame);
        const std::string key = joined({frame.line != 0 ? frame.file : code.module, "\n", name});
        entry->second = by_name_.try_emplace(key, groups_.size()).first->second;
        if (entry->second == groups_.size()) groups_.push_back({name, &code});
        if (by_ == group_by::line && files_.try_emplace(frame.file).second)
            ++files_named_[base_name(frame.file)];
        return entry->second;
    }

    // Lines in two files of one name are told apart by their paths.
    std::vector<group> finish() {
        for (group& each : groups_) {
            const source_frame frame = each.first->blamed_frame();
            if (files_named_[base_name(frame.file)] > 1) each.name = joined({frame.file, ":", frame.line});
        }
        return std::move(groups_);
    }

  private:
    group_by by_;
    std::vector<group> groups_;
    std::map<std::uint64_t, std::size_t> by_address_;
    std::map<std::string, std::size_t> by_name_, files_, files_named_;
};

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
