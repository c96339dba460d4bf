#pragma once

// From the data that the model told apart to the rows of explanation::data: one for each allocating line,
// with its element type, its size and its layout.
#include <missmeter/explain.hpp>
#include <missmeter/detail/explain/symbolizer.hpp>

#include <functional>
#include <map>
#include <memory>
#include <numeric>
#include <vector>

namespace missmeter::detail {

struct block_sizes {
    std::uint64_t blocks = 0;
    std::uint64_t largest = 0;
    std::uint64_t divisor = 0;  // the greatest that they have in common
    bool differ = false;

    static block_sizes of_one(std::uint64_t size) noexcept { return {1, size, size}; }

    block_sizes& operator+=(const block_sizes& more) noexcept {
        if (more.blocks == 0) return *this;
        differ = differ || more.differ || (blocks != 0 && more.largest != largest);
        if (more.divisor != divisor) divisor = std::gcd(divisor, more.divisor);
        largest = std::max(largest, more.largest);
        blocks += more.blocks;
        return *this;
    }
};

// Where in its blocks one instruction read, or wrote. A run is a series of accesses that each begin where the
// last ended, as those of an inner loop over a member array do.
struct offset_pattern {
    std::uint64_t begin = 0;   // of the lowest run
    std::uint64_t end = 0;     // of the highest
    std::uint64_t stride = 0;  // divides every distance between the starts of runs; 0 if there is one start
    std::uint64_t longest_run = 0;
    std::uint64_t runs = 0;
    std::uint64_t accesses = 0;
    std::uint64_t bytes = 0;  // of all its accesses
    bool writes = false;
};

// A block of up to this size is taken to be one element, if the others of its line have that size too.
inline constexpr std::uint64_t largest_node = 512;

inline constexpr std::string_view older_heap = "(older heap)";

// What the model found of the data that sites number by `buffer`.
struct found_data {
    struct use {
        offset_pattern offsets;
        std::uint64_t code;
        bool in_runtime;
        std::size_t callers;  // among the stacks
    };
    struct hot_lines {
        hot_part part;  // without its share
        std::uint64_t accesses;
    };
    // A global, a stack, a file, a named buffer, or all that one stack of calls allocated.
    struct datum {
        data_kind kind = data_kind::other;
        std::string name{};            // empty if it was allocated
        std::size_t allocated_by = 0;  // among the stacks
        block_sizes sizes{};
        bool by_array_new = false;
        std::uint64_t element_size = 0;  // these two are of a named buffer
        std::uint64_t given_size = 0;
        std::uint64_t accesses = 0;
        std::optional<hot_lines> hot{};
        std::vector<use> uses{};
    };
    // A line may allocate for many stacks, so its peak is found only once they have been located.
    struct size_change {
        std::uint32_t datum;
        std::int32_t bytes;
    };

    std::vector<datum> data;
    std::vector<std::vector<std::uint64_t>> stacks{{}};  // of calls, the innermost first
    std::vector<size_change> size_changes{};
    bool has_all_size_changes = true;

    void add_code_to(code_map& code) const {
        for (const std::vector<std::uint64_t>& each : stacks) code.add(each);
        for (const datum& each : data) {
            for (const use& used : each.uses) code.add({&used.code, 1});
        }
    }
};

// The first template arguments that follow `start` in a function's name, or "".
inline std::string_view template_arguments(std::string_view function, std::string_view start,
                                           std::size_t count = 1) {
    const std::size_t found = function.find(start);
    if (found == std::string_view::npos) return {};
    function.remove_prefix(found + start.size());
    std::size_t depth = 0;
    for (std::size_t i = 0; i < function.size(); ++i) {
        if (depth == 0 && (function[i] == '>' || (function[i] == ',' && --count == 0)))
            return trimmed(function.substr(0, i));
        if (function[i] == '<' || function[i] == '(') ++depth;
        if (function[i] == '>' || function[i] == ')') --depth;
    }
    return {};
}

// A demangled name without what only a compiler would write.
MISSMETER_DETAIL_COLD inline std::string as_in_source(std::string_view demangled) {
    const std::pair<std::string_view, std::string_view> respellings[] = {
        {"(anonymous namespace)::", ""},
        {"[abi:cxx11]", ""},
        {"__cxx11::", ""},
        {"__1::", ""},
        {"> >", ">>"},
        {"basic_string<char, std::char_traits<char>, std::allocator<char>>", "string"},
        {" []", ""}};
    std::string name(demangled);
    for (const auto& [from, to] : respellings) {
        for (std::size_t at = 0; (at = name.find(from)) != std::string::npos;)
            name.replace(at, from.size(), to);
    }
    return name;
}

// Finds what the standard library allocates, from its functions in a call stack, the innermost first. Outer
// functions are trusted more, as a compiler may use the inner ones of one type for another of that size.
class element_type {
  public:
    MISSMETER_DETAIL_COLD void see(const source_frame& frame) {
        // Other code, such as an element's constructor, allocates for itself.
        is_settled_ =
            is_settled_ || !holds_any(frame.file, {"/include/c++/"}) ||
            (name.empty() && holds_any(short_function_name(frame.function), {"_Construct", "construct"}));
        if (is_settled_) return;
        const std::string function = as_in_source(frame.function), brief = short_function_name(function);
        const auto argument_of = [&](std::string_view scope, std::size_t count = 1) {
            const std::string start = joined({"std::", scope, "<"});
            return std::string(brief.starts_with(start) ? template_arguments(function, start, count) : "");
        };
        if (holds_any(name, {"_node<", "_Sp_counted", "__shared_ptr_emplace"})) {
            for (const std::string_view owner :
                 {"map", "multimap", "unordered_map", "unordered_multimap", "set", "multiset",
                  "unordered_set", "unordered_multiset", "list", "forward_list", "make_shared"}) {
                const std::string held = argument_of(owner, owner.ends_with("map") ? 2 : 1);
                if (held.empty()) continue;
                name = owner == "make_shared" ? joined({"shared ", held})
                                              : joined({"node of ", owner, "<", held, ">"});
                is_settled_ = true;
            }
            return;
        }
        const std::string shown =
            brief.ends_with("::allocate")
                ? std::string(template_arguments(function, "allocator<"))
                : argument_of("vector") + argument_of("_Vector_base") + argument_of("make_unique");
        // Further out are the functions of whatever holds the container.
        is_settled_ = !name.empty() &&
                      (shown.empty() ? brief.find("allocate") == std::string::npos
                                     : shown != name && shown.find("vector<" + name) != std::string::npos);
        if (!is_settled_ && !shown.empty()) name = shown;
    }

    std::string name;  // empty if the stack does not show it

  private:
    bool is_settled_ = false;
};

// Builds the fields of an element from the patterns of the instructions that used it.
class layout_builder {
  public:
    struct named_use {
        const found_data::use* used;
        const std::string* line;
    };

    // Fills in the element's size and fields, if there is one size.
    static void describe(data_details& details, const found_data::datum& all,
                         std::span<const named_use> uses) {
        constexpr std::uint64_t largest_element = 4096;
        const block_sizes& sizes = all.sizes;
        if (uses.empty() || all.element_size > largest_element) return;
        if (all.element_size != 0) return layout_builder(all.element_size, 0, uses).write_to(details);

        std::uint64_t stride = is_scalar(details.type) ? 0 : likeliest_stride(uses, largest_element);
        const bool is_one_element = sizes.largest <= largest_node ||
                                    (sizes.largest <= largest_element && (sizes.blocks > 1 || stride == 0));
        if (!sizes.differ && sizes.largest != 0 && is_one_element && !is_scalar(details.type))
            return layout_builder(sizes.largest, 0, uses, true).write_to(details);
        if (stride == 0) return;

        // new[] puts the count before elements that have a destructor. A pool need not fill its blocks.
        const std::uint64_t rest = sizes.largest % stride;
        const std::uint64_t header = all.by_array_new && (rest == 8 || rest == 16) ? rest : 0;
        const bool is_pool = details.type.empty() && !sizes.differ;
        if (header == 0 && !is_pool) stride = std::gcd(stride, sizes.divisor);
        if (stride < 8) return;
        const layout_builder found(stride, header, uses);
        const std::uint64_t period = found.unrolled_period();
        (period != stride ? layout_builder(period, header, uses) : found).write_to(details);
    }

  private:
    struct byte_use {
        double reads = 0;
        double writes = 0;
        std::map<std::string_view, double> lines{};

        bool is_like(const byte_use& other) const {
            const auto same_line = [](const auto& a, const auto& b) { return a.first == b.first; };
            return (reads != 0) == (other.reads != 0) && (writes != 0) == (other.writes != 0) &&
                   std::equal(lines.begin(), lines.end(), other.lines.begin(), other.lines.end(), same_line);
        }
    };

    layout_builder(std::uint64_t size, std::uint64_t header, std::span<const named_use> uses,
                   bool is_whole_block = false)
        : bytes_(size) {
        for (const named_use& each : uses) {
            offset_pattern offsets = each.used->offsets;
            // String functions may read beyond a block.
            if (is_whole_block) offsets.end = std::min(offsets.end, size);
            if (offsets.end > std::max(header, offsets.begin)) add(offsets, size - header % size, *each.line);
        }
    }

    static bool is_scalar(std::string_view type) noexcept {
        const std::string_view last_word = type.substr(type.rfind(' ') + 1);
        for (const char* const each : {"char", "short", "int", "long", "float", "double", "bool"}) {
            if (last_word == each) return true;
        }
        return type.ends_with('*');
    }

    // The stride that most runs keep to, among those of instructions that leave gaps. Returns 0 if none do.
    static std::uint64_t likeliest_stride(std::span<const named_use> uses, std::uint64_t most) {
        constexpr std::uint64_t least_runs = 8;
        std::map<std::uint64_t, std::uint64_t> runs_by_stride;
        for (const named_use& each : uses) {
            const offset_pattern& offsets = each.used->offsets;
            // The strides of memset and memcpy are those of their own loops.
            const bool leaves_gaps = offsets.longest_run < offsets.stride && !each.used->in_runtime;
            if (leaves_gaps && offsets.runs >= least_runs) runs_by_stride[offsets.stride] += offsets.runs;
        }
        std::pair<std::uint64_t, std::uint64_t> best{};  // runs and stride
        for (const auto& candidate : runs_by_stride) {
            std::uint64_t kept = 0;
            for (const auto& [stride, runs] : runs_by_stride)
                kept += stride % candidate.first == 0 ? runs : 0;
            if (candidate.first <= most) best = std::max(best, std::pair(kept, candidate.first));
        }
        return best.second;
    }

    // An instruction's accesses are spread evenly over the bytes that its pattern reaches.
    void add(const offset_pattern& offsets, std::uint64_t shift, std::string_view line) {
        const std::uint64_t size = bytes_.size();
        const std::uint64_t step = std::max(offsets.stride, offsets.longest_run);
        const std::uint64_t length = std::min(offsets.longest_run, size);
        // Runs that overlap are taken for one.
        const bool is_dense = offsets.stride <= offsets.longest_run;
        std::vector<std::uint64_t> reached;
        std::vector<bool> is_reached(size);
        std::uint64_t start = offsets.begin;
        do {
            const std::uint64_t end = std::min(start + (is_dense ? size : length), offsets.end);
            for (std::uint64_t at = start; at < end; ++at) {
                if (!is_reached[(at + shift) % size]) reached.push_back((at + shift) % size);
                is_reached[(at + shift) % size] = true;
            }
            start += step;
        } while (!is_dense && start < offsets.end && (start - offsets.begin) % size != 0);

        const double each = static_cast<double>(offsets.bytes) / static_cast<double>(reached.size());
        for (const std::uint64_t at : reached) {
            (offsets.writes ? bytes_[at].writes : bytes_[at].reads) += each;
            bytes_[at].lines[line] += each;
        }
    }

    // An unrolled loop has the stride of several elements. Two like halves may well be one element.
    std::uint64_t unrolled_period() const {
        constexpr std::uint64_t least_copies = 4;
        const std::uint64_t size = bytes_.size();
        for (std::uint64_t period = 1; period <= size / least_copies; ++period) {
            bool repeats = size % period == 0;
            for (std::uint64_t at = period; repeats && at < size; ++at)
                repeats = bytes_[at].is_like(bytes_[at - period]);
            // Bytes that are all alike have no period.
            if (repeats) return period > 1 ? period : size;
        }
        return size;
    }

    void write_to(data_details& details) const {
        details.element_size = {bytes_.size()};
        for (auto first = bytes_.begin(); first != bytes_.end();) {
            const auto last = std::find_if(first, bytes_.end(), [&](const byte_use& each) {
                return !each.is_like(*first) || whole(each.reads) != whole(first->reads) ||
                       whole(each.writes) != whole(first->writes);
            });
            data_field field{static_cast<std::uint64_t>(first - bytes_.begin()),
                             static_cast<std::uint64_t>(last - first), whole(first->reads),
                             whole(first->writes)};
            std::multimap<double, std::string_view, std::greater<>> busiest;
            for (const auto& [line, accesses] : first->lines) busiest.emplace(accesses, line);
            for (const auto& each : busiest) field.lines.emplace_back(each.second);
            details.fields.push_back(std::move(field));
            first = last;
        }
    }
    // Only a byte that was never touched has 0.
    static std::uint64_t whole(double accesses) noexcept {
        return accesses == 0 ? 0
                             : std::max<std::uint64_t>(static_cast<std::uint64_t>(2 * accesses + 1) / 2, 1);
    }

    std::vector<byte_use> bytes_;
};

// Puts each datum into a row, and describes the rows. Their figures are left to the caller.
class data_rows {
  public:
    data_rows(const found_data& found, const code_map& code)
        : found_(found), code_(code), row_of_(found.data.size()) {
        std::vector<allocation> allocations;
        std::map<std::string_view, std::size_t> files;
        for (std::size_t number = 0; number < found.data.size(); ++number) {
            const found_data::datum& each = found.data[number];
            if (each.kind == data_kind::allocated) {
                allocations.push_back(allocation_of(number));
                continue;
            }
            const bool is_file = each.kind == data_kind::mapped_file;
            row_of_[number] = is_file ? files.try_emplace(each.name, rows.size()).first->second : rows.size();
            if (row_of_[number] == rows.size()) add_row(is_file ? base_name(each.name) : each.name, {}, {});
        }
        for (const auto& [key, of_line] : grouped_by_frame(allocations, 0)) add_allocations(of_line, 0);
        describe_rows();
    }

    std::size_t row_of(std::size_t datum) const noexcept { return row_of_[datum]; }

    std::vector<hotspot_data> rows;

  private:
    struct frame {
        std::string name;
        code_place place;
    };
    struct allocation {
        std::size_t datum;
        std::string type;
        std::vector<frame> frames;  // the innermost few of the user's; at least one
    };
    using allocation_groups = std::map<std::string, std::vector<allocation>>;

    allocation allocation_of(std::size_t datum) const {
        constexpr std::size_t most_frames = 8;
        const std::vector<std::uint64_t>& stack = found_.stacks[found_.data[datum].allocated_by];
        allocation made{datum, {}, {}};
        element_type type;
        const auto add = [&made](const located_code& code, const source_frame& at) {
            made.frames.push_back({code.line_name(at), {code.module, at.function, at.file, at.line}});
        };
        for (const std::uint64_t address : stack) {
            const located_code& code = code_.at(address);
            if (code.frames.empty()) type.see({});
            for (const source_frame& each : code.frames) {
                if (code.is_users && each.line != 0 && !is_library_header(each.file)) add(code, each);
                if (made.frames.empty()) type.see(each);
            }
            if (made.frames.size() >= most_frames) break;
        }
        made.type = type.name;
        if (stack.empty()) made.frames.push_back({"(unknown line)", {}});
        if (made.frames.empty()) {
            const located_code& caller = code_.running(stack, code_.at(stack[0]).in_runtime);
            add(caller, caller.blamed_frame());
        }
        return made;
    }

    static const frame& frame_at(const allocation& made, std::size_t depth) noexcept {
        return made.frames[std::min(depth, made.frames.size() - 1)];
    }
    static allocation_groups grouped_by_frame(const std::vector<allocation>& all, std::size_t depth) {
        allocation_groups groups;
        for (const allocation& each : all) {
            const frame& at = frame_at(each, depth);
            groups[joined({at.name, "\n", at.place.file, "\n", each.type})].push_back(each);
        }
        return groups;
    }
    block_sizes sizes_of(const std::vector<allocation>& all) const noexcept {
        block_sizes sum;
        for (const allocation& each : all) sum += found_.data[each.datum].sizes;
        return sum;
    }
    // The blocks of those callers, up to some levels above, that each ask for one size.
    // NOLINTNEXTLINE(misc-no-recursion): no deeper than the levels
    std::uint64_t blocks_sized_by_callers(const std::vector<allocation>& all, std::size_t depth,
                                          std::size_t levels) const {
        if (const block_sizes sizes = sizes_of(all); !sizes.differ) return sizes.blocks;
        if (levels == 0) return 0;
        std::uint64_t sum = 0;
        for (const auto& each : grouped_by_frame(all, depth + 1))
            sum += blocks_sized_by_callers(each.second, depth + 1, levels - 1);
        return sum;
    }

    // Two calls on one line do not count as two stacks.
    static bool has_several_stacks(const std::vector<allocation>& all) {
        const std::vector<frame>& first = all.front().frames;
        return std::any_of(all.begin(), all.end(), [&first](const allocation& each) {
            return !std::equal(first.begin(), first.end(), each.frames.begin(), each.frames.end(),
                               [](const frame& a, const frame& b) { return a.name == b.name; });
        });
    }

    // A wrapper such as xmalloc allocates for its callers, so they get the rows. It is told by its name, or
    // by sizes that depend on the caller.
    // NOLINTNEXTLINE(misc-no-recursion): no deeper than an allocation has frames
    void add_allocations(const std::vector<allocation>& all, std::size_t depth) {
        const allocation& first = all.front();
        const frame& at = frame_at(first, depth);
        const bool is_named_so = holds_any(short_function_name(at.place.function), {"alloc", "Alloc"});
        const bool is_wrapper = !sizes_of(all).differ ? is_named_so && depth != 0
                                : is_named_so
                                    ? depth != 0 || has_several_stacks(all)
                                    : 16 * blocks_sized_by_callers(all, depth, 2) >= sizes_of(all).blocks;
        if (is_wrapper && first.type.empty() && depth + 1 < first.frames.size()) {
            for (const auto& each : grouped_by_frame(all, depth + 1)) add_allocations(each.second, depth + 1);
            return;
        }
        for (const allocation& each : all) row_of_[each.datum] = rows.size();
        std::string name = at.name;
        if (at.name != first.frames[0].name) name += " via " + first.frames[0].name;
        if (!first.type.empty()) name += " <" + first.type + '>';
        add_row(std::move(name), at.place, first.type);
    }

    void add_row(std::string name, const code_place& place, const std::string& type) {
        details_.push_back(std::make_shared<data_details>(data_details{.type = type}));
        rows.push_back({.name = std::move(name), .place = place, .details = details_.back()});
    }

    void describe_rows() {
        std::vector<found_data::datum> sums(rows.size());
        std::vector<std::vector<layout_builder::named_use>> uses(rows.size());
        for (std::size_t number = 0; number < found_.data.size(); ++number) {
            const found_data::datum& each = found_.data[number];
            found_data::datum& sum = sums[row_of_[number]];
            sum.kind = each.kind;
            sum.sizes += each.sizes;
            sum.by_array_new = each.by_array_new;
            sum.element_size = each.element_size;
            if (each.kind == data_kind::buffer) details_[row_of_[number]]->size = bytes{each.given_size};
            sum.accesses += each.accesses;
            for (const found_data::use& used : each.uses)
                uses[row_of_[number]].push_back({&used, &line_of(used)});
        }
        for (std::size_t number = 0; number < found_.data.size(); ++number) {
            const found_data::datum& each = found_.data[number];
            if (!each.hot) continue;
            hot_part part = each.hot->part;
            part.share =
                static_cast<double>(each.hot->accesses) / static_cast<double>(sums[row_of_[number]].accesses);
            if (part.share > 0.5) details_[row_of_[number]]->hot = part;
        }
        for (std::size_t row = 0; row < rows.size(); ++row) {
            data_details& details = *details_[row];
            details.kind = sums[row].kind;
            if (details.kind == data_kind::allocated) details.blocks = sums[row].sizes.blocks;
            layout_builder::describe(details, sums[row], uses[row]);
        }
        if (found_.has_all_size_changes) find_peaks();
    }

    void find_peaks() {
        std::vector<std::uint64_t> in_use(rows.size());
        for (const auto& [datum, change] : found_.size_changes) {
            std::optional<bytes>& peak = details_[row_of_[datum]]->size;
            const std::uint64_t now = in_use[row_of_[datum]] +=
                static_cast<std::uint64_t>(std::int64_t{change});
            if (!peak || peak->value < now) peak = bytes{now};
        }
    }

    // The line that explanation::lines would blame.
    const std::string& line_of(const found_data::use& used) {
        std::vector<std::uint64_t> stack{used.code};
        if (!code_.at(used.code).is_users)
            stack.insert(stack.end(), found_.stacks[used.callers].begin(), found_.stacks[used.callers].end());
        const located_code& blamed = *code_.blamed(stack, used.in_runtime).code;
        std::string& name = line_names_[blamed.address];
        if (name.empty()) name = blamed.line_name(blamed.blamed_frame());
        return name;
    }

    const found_data& found_;
    const code_map& code_;
    std::vector<std::size_t> row_of_;
    std::vector<std::shared_ptr<data_details>> details_;  // of the rows
    std::map<std::uint64_t, std::string> line_names_;     // by address
};

}  // namespace missmeter::detail
