#pragma once

// From the data that the model told apart to the rows of explanation::data: one for each allocating line,
// with its element type, its size and its layout.
#include <missmeter/explain.hpp>
#include <missmeter/detail/explain/symbolizer.hpp>

#include <numeric>

namespace missmeter::detail {

struct block_sizes {
    std::uint64_t blocks = 0;
    std::uint64_t total = 0;
    std::uint64_t largest = 0;
    std::uint64_t divisor = 0;  // the greatest that they have in common

    static block_sizes of_one(std::uint64_t size) noexcept { return {1, size, size, size}; }
    bool differ() const noexcept { return total != blocks * largest; }

    void operator+=(const block_sizes& more) noexcept {
        *this = {blocks + more.blocks, total + more.total, std::max(largest, more.largest),
                 more.divisor != divisor ? std::gcd(divisor, more.divisor) : divisor};
    }
};

// Where in its blocks one instruction read, or wrote. A run is a series of accesses that each begin where the
// last ended, as those of an inner loop over a member array do.
struct data_use {
    std::span<const std::uint64_t> stack;  // at its first access
    bool in_runtime;
    bool writes;
    const data_use* next;      // of the same datum
    std::uint64_t begin;       // of the lowest run
    std::uint64_t end = 0;     // of the highest
    std::uint64_t stride = 0;  // divides every distance between the starts of runs; 0 if there is one start
    std::uint64_t longest_run = 0;
    std::uint64_t runs = 1;
    std::uint64_t accesses = 0;
    std::uint64_t bytes = 0;  // of all its accesses
};

// A global, a stack, a file, a named buffer, or all that one stack of calls allocated.
struct datum {
    data_kind kind = data_kind::other;
    std::string_view name{};                 // empty if it was allocated
    std::span<const std::uint64_t> calls{};  // that allocate it, the innermost first
    bool has_layout = false;
    bool by_array_new = false;
    std::int32_t thread = 0;         // whose stack it is
    std::uint64_t element_size = 0;  // of a named buffer, if that is known
    block_sizes sizes{};
    const data_use* uses = nullptr;
    std::span<std::uint32_t> counts{};  // of the accesses by their offset in the block, in large blocks
    std::uint64_t count_shift = 0;
};

// What the model found of the data that sites number by `buffer`.
struct found_data {
    // A line may allocate for many stacks, so its peak is found only once they have been located.
    struct size_change {
        std::uint32_t datum;
        std::int32_t bytes;
    };
    static constexpr std::size_t most_size_changes = std::size_t{1} << 25U;  // later ones are missing

    std::span<const datum> data{};
    std::span<const size_change> size_changes{};
};

// A block of up to this size is taken to be one element, if the others of its line have that size too.
inline constexpr std::uint64_t largest_node = 512;

inline constexpr std::string_view older_heap = "(older heap)";

// The hot lines are those with four times the mean of the accesses. Too few accesses prove nothing.
inline std::optional<hot_part> hot_part_of(const datum& array, std::uint64_t accesses_of_row) {
    if (array.counts.empty()) return std::nullopt;
    const std::uint64_t lines = ((array.sizes.largest - 1) >> array.count_shift) + 1;
    const std::uint64_t all = std::accumulate(array.counts.begin(), array.counts.end(), std::uint64_t{0});
    std::uint64_t hot = 0, accesses = 0, first = 0, last = 0;
    for (std::uint64_t line = 0, least = std::max<std::uint64_t>(4 * all / lines, 8);
         line != array.counts.size(); ++line) {
        if (array.counts[line] < least) continue;
        if (hot++ == 0) first = line;
        last = line;
        accesses += array.counts[line];
    }
    if (8 * hot > lines || 2 * accesses <= accesses_of_row) return std::nullopt;
    return hot_part{{hot << array.count_shift},
                    {(last - first + 1) << array.count_shift},
                    static_cast<double>(accesses) / static_cast<double>(accesses_of_row)};
}

MISSMETER_DETAIL_BEGIN_COLD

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
inline std::string as_in_source(std::string_view demangled) {
    own_string name = replaced(demangled, " >", ">");
    for (const char* const noise : {"(anonymous namespace)::", "[abi:cxx11]", "__cxx11::", "__1::", " []"})
        name = replaced(name, noise, "");
    return replaced(name, "basic_string<char, std::char_traits<char>, std::allocator<char>>", "string");
}

// What the standard library allocates, or "", from its functions in a call stack, the innermost first. Outer
// functions are trusted more, as a compiler may use the inner ones of one type for another of that size.
inline std::string element_type(const inline_chain& calls) {
    std::string type;
    for (const source_frame& frame : calls) {
        // Other code, such as an element's constructor, allocates for itself.
        if (!holds_any(frame.file, {"/include/c++/"})) break;
        const std::string function = as_in_source(frame.function), brief = short_function_name(function);
        if (type.empty() && holds_any(brief, {"_Construct", "construct"})) break;
        const auto argument_of = [&](std::string_view scope, std::size_t count = 1) {
            const std::string start = joined({"std::", scope, "<"});
            return std::string(brief.starts_with(start) ? template_arguments(function, start, count) : "");
        };
        if (holds_any(type, {"_node<", "_Sp_counted", "__shared_ptr_emplace"})) {
            if (const std::string held = argument_of("make_shared"); !held.empty()) return "shared " + held;
            for (const std::string_view owner :
                 {"map", "multimap", "unordered_map", "unordered_multimap", "set", "multiset",
                  "unordered_set", "unordered_multiset", "list", "forward_list"}) {
                const std::string held = argument_of(owner, owner.ends_with("map") ? 2 : 1);
                if (!held.empty()) return joined({"node of ", owner, "<", held, ">"});
            }
            continue;
        }
        const std::string shown =
            brief.ends_with("::allocate")
                ? std::string(template_arguments(function, "allocator<"))
                : argument_of("vector") + argument_of("_Vector_base") + argument_of("make_unique");
        // Further out are the functions of whatever holds the container.
        const bool holds_container = shown.empty()
                                         ? !holds_any(brief, {"allocate"})
                                         : shown != type && shown.find("vector<" + type) != shown.npos;
        if (!type.empty() && holds_container) break;
        if (!shown.empty()) type = shown;
    }
    return type;
}

// The uses of one row's data, each with the line that explanation::lines would blame.
using named_uses = std::vector<std::pair<const data_use*, std::string_view>>;

// How the instructions used each byte of an element.
class element_layout {
  public:
    // The elements follow a header. Accesses beyond `limit` are left out.
    element_layout(const named_uses& uses, std::uint64_t size, std::uint64_t header = 0,
                   std::uint64_t limit = UINT64_MAX)
        : bytes_(size) {
        for (const auto& [used, line] : uses) {
            const std::uint64_t end = std::min(used->end, limit);
            if (end > std::max(header, used->begin)) add(*used, end, size - header % size, line);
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
        for (std::size_t at = 0; at < bytes_.size(); ++at) {
            const byte_use& each = bytes_[at];
            const std::uint64_t reads = whole(each.reads), writes = whole(each.writes);
            if (at == 0 || !each.is_like(bytes_[at - 1]) || details.fields.back().reads != reads ||
                details.fields.back().writes != writes) {
                details.fields.push_back({at, 0, reads, writes});
                std::multimap<double, std::string_view> busiest;
                for (const auto& [line, accesses] : each.lines) busiest.emplace(-accesses, line);
                for (const auto& line : busiest) details.fields.back().lines.emplace_back(line.second);
            }
            ++details.fields.back().size;
            details.fields.back().is_estimate |= each.is_estimate;
        }
    }

  private:
    struct byte_use {
        double reads = 0;
        double writes = 0;
        bool is_estimate = false;
        const data_use* latest = nullptr;
        std::map<std::string_view, double> lines{};

        bool is_like(const byte_use& other) const {
            const auto same_line = [](const auto& a, const auto& b) { return a.first == b.first; };
            return (reads != 0) == (other.reads != 0) && (writes != 0) == (other.writes != 0) &&
                   std::equal(lines.begin(), lines.end(), other.lines.begin(), other.lines.end(), same_line);
        }
    };

    // Only a byte that was never touched has 0.
    static std::uint64_t whole(double accesses) noexcept {
        return accesses == 0 ? 0
                             : std::max<std::uint64_t>(static_cast<std::uint64_t>(2 * accesses + 1) / 2, 1);
    }

    // An instruction's accesses are spread evenly over the bytes that its pattern reaches.
    void add(const data_use& used, std::uint64_t end, std::uint64_t shift, std::string_view line) {
        const std::uint64_t size = bytes_.size();
        // Runs that overlap are taken for one.
        const bool is_dense = used.stride <= used.longest_run;
        const std::uint64_t length = is_dense ? size : std::min(used.longest_run, size);
        std::vector<std::uint64_t> reached;
        std::uint64_t start = used.begin;
        do {
            for (std::uint64_t at = start + shift; at < std::min(start + length, end) + shift; ++at) {
                if (std::exchange(bytes_[at % size].latest, &used) != &used) reached.push_back(at % size);
            }
            start += used.stride;
        } while (!is_dense && start < end && (start - used.begin) % size != 0);

        // That is exact if all runs have one length, and cover whole elements or the same bytes of each.
        const bool runs_are_alike =
            used.bytes == used.runs * used.longest_run || used.bytes == used.accesses * used.longest_run;
        // Runs from one start all lose the same part to the limit.
        const std::uint64_t run = used.stride == 0 ? end - used.begin : used.longest_run;
        const bool is_exact =
            runs_are_alike && (used.stride == 0 || end == used.end) &&
            (run % size == 0 ? reached.size() == size : used.stride % size == 0 && reached.size() == run);
        const std::uint64_t within = is_exact ? used.bytes / used.longest_run * run : used.bytes;
        const double each = static_cast<double>(within) / static_cast<double>(reached.size());
        for (const std::uint64_t at : reached) {
            (used.writes ? bytes_[at].writes : bytes_[at].reads) += each;
            bytes_[at].lines[line] += each;
            bytes_[at].is_estimate |= !is_exact;
        }
    }

    std::vector<byte_use> bytes_;
};

inline bool is_scalar(std::string_view type) noexcept {
    const std::string_view last_word = type.substr(type.rfind(' ') + 1);
    for (const char* const each : {"char", "short", "int", "long", "float", "double", "bool"}) {
        if (last_word == each) return true;
    }
    return type.ends_with('*');
}

// The stride that most runs keep to, among those of instructions that leave gaps. Returns 0 if none do.
inline std::uint64_t likeliest_stride(const named_uses& uses, std::uint64_t most) {
    constexpr std::uint64_t least_runs = 8;
    std::map<std::uint64_t, std::uint64_t> runs_by_stride;
    for (const auto& [used, line] : uses) {
        // The strides of memset and memcpy are those of their own loops.
        const bool leaves_gaps = used->longest_run < used->stride && !used->in_runtime;
        if (leaves_gaps && used->runs >= least_runs) runs_by_stride[used->stride] += used->runs;
    }
    std::pair<std::uint64_t, std::uint64_t> best{};  // runs and stride
    for (const auto& candidate : runs_by_stride) {
        if (candidate.first > most) break;
        std::uint64_t kept = 0;
        for (const auto& [stride, runs] : runs_by_stride) kept += stride % candidate.first == 0 ? runs : 0;
        best = std::max(best, std::pair(kept, candidate.first));
    }
    return best.second;
}

// Fills in the element's size and fields, if there is one size. `all` has the sizes of the row's blocks.
inline void find_layout(data_details& details, const datum& all, const named_uses& uses) {
    constexpr std::uint64_t largest_element = 4096;
    const block_sizes& sizes = all.sizes;
    if (uses.empty() || all.element_size > largest_element || is_scalar(details.type)) return;
    if (all.element_size != 0) return element_layout(uses, all.element_size).write_to(details);

    std::uint64_t stride = likeliest_stride(uses, largest_element);
    const bool is_one_element =
        sizes.largest <= (sizes.blocks > 1 || stride == 0 ? largest_element : largest_node);
    // String functions may read beyond a block.
    if (!sizes.differ() && sizes.largest != 0 && is_one_element)
        return element_layout(uses, sizes.largest, 0, sizes.largest).write_to(details);
    if (stride == 0) return;

    // new[] puts the count before elements that have a destructor. A pool need not fill its blocks.
    const std::uint64_t rest = sizes.largest % stride;
    const std::uint64_t header = all.by_array_new && (rest == 8 || rest == 16) ? rest : 0;
    const bool is_pool = details.type.empty() && !sizes.differ();
    if (header == 0 && !is_pool) stride = std::gcd(stride, sizes.divisor);
    if (stride < 8) return;
    element_layout(uses, element_layout(uses, stride, header).unrolled_period(), header).write_to(details);
}

inline code_place place_of(const located_code& code, const source_frame& frame) {
    return {code.module, frame.function, frame.file, frame.line};
}

// Puts each datum into a row, and describes the rows. Their figures are left to the caller.
class data_rows {
  public:
    data_rows(const found_data& found, const code_map& code)
        : row_of(found.data.size()), found_(found), code_(code) {
        std::vector<origin> origins(found.data.size());
        std::map<std::string, group> files;
        group allocations;
        for (std::size_t number = 0; number < origins.size(); ++number) {
            const datum& each = *(origins[number].data = &found.data[number]);
            if (each.kind == data_kind::allocated) {
                allocations.push_back(&with_frames(origins[number]));
            } else if (each.kind == data_kind::mapped_file) {
                files[std::string(each.name)].push_back(&origins[number]);
            } else {
                add_row({&origins[number]}, std::string(each.name));
            }
        }
        for (const auto& [path, parts] : files) add_row(parts, base_name(path));
        for (const auto& [key, of_line] : grouped_by_frame(allocations, 0)) add_allocations(of_line, 0);
        if (found.size_changes.size() < found.most_size_changes) find_peaks();
    }

    std::vector<hotspot_data> rows;
    std::vector<std::size_t> row_of;  // each datum

  private:
    struct frame {
        std::string name;
        code_place place;
    };
    struct origin {
        const datum* data = nullptr;
        std::string type;
        std::vector<frame> frames;  // of an allocation: the innermost few of the user's; at least one

        const frame& at(std::size_t depth) const noexcept {
            return frames[std::min(depth, frames.size() - 1)];
        }
    };
    using group = std::vector<const origin*>;

    origin& with_frames(origin& made) const {
        constexpr std::size_t most_frames = 8;
        const code_map::call_stack stack = made.data->calls;
        inline_chain below_user;
        for (std::size_t i = 0; i < stack.size() && made.frames.size() < most_frames; ++i) {
            const located_code& code = code_.at(stack[i]);
            if (code.frames.empty() && made.frames.empty()) below_user.emplace_back();
            for (const source_frame& each : code.frames) {
                if (code.is_users && each.line != 0 && !is_library_header(each.file))
                    made.frames.push_back({code.line_name(each), place_of(code, each)});
                if (made.frames.empty()) below_user.push_back(each);
            }
        }
        made.type = element_type(below_user);
        if (stack.empty()) made.frames.push_back({"(unknown line)", {}});
        if (made.frames.empty()) {
            const located_code& caller = code_.running(stack, code_.at(stack[0]).in_runtime);
            made.frames.push_back({caller.name, place_of(caller, caller.blamed_frame())});
        }
        return made;
    }

    static std::map<std::string, group> grouped_by_frame(const group& all, std::size_t depth) {
        std::map<std::string, group> groups;
        for (const origin* const each : all)
            groups[joined({each->at(depth).name, "\n", each->at(depth).place.file, "\n", each->type})]
                .push_back(each);
        return groups;
    }
    static block_sizes sizes_of(const group& all) noexcept {
        block_sizes sum;
        for (const origin* const each : all) sum += each->data->sizes;
        return sum;
    }
    // The blocks of those callers, up to some levels above, that each ask for one size.
    // NOLINTNEXTLINE(misc-no-recursion): no deeper than the levels
    static std::uint64_t blocks_sized_by_callers(const group& all, std::size_t depth, std::size_t levels) {
        if (const block_sizes sizes = sizes_of(all); !sizes.differ()) return sizes.blocks;
        if (levels == 0) return 0;
        std::uint64_t sum = 0;
        for (const auto& each : grouped_by_frame(all, depth + 1))
            sum += blocks_sized_by_callers(each.second, depth + 1, levels - 1);
        return sum;
    }

    // A wrapper such as xmalloc allocates for its callers. It is told by its name, or by sizes that depend on
    // the caller.
    static bool is_wrapper(const group& all, std::size_t depth) {
        const block_sizes sizes = sizes_of(all);
        if (!holds_any(short_function_name(all[0]->at(depth).place.function), {"alloc", "Alloc"}))
            return sizes.differ() && 16 * blocks_sized_by_callers(all, depth, 2) >= sizes.blocks;
        // Two calls on one line do not count as two stacks.
        const auto has_other_stack = [&first = all[0]->frames](const origin* each) {
            return !std::equal(first.begin(), first.end(), each->frames.begin(), each->frames.end(),
                               [](const frame& a, const frame& b) { return a.name == b.name; });
        };
        return depth != 0 || (sizes.differ() && std::any_of(all.begin(), all.end(), has_other_stack));
    }

    // NOLINTNEXTLINE(misc-no-recursion): no deeper than an allocation has frames
    void add_allocations(const group& all, std::size_t depth) {
        const auto& [data, type, frames] = *all[0];
        if (type.empty() && depth + 1 < frames.size() && is_wrapper(all, depth)) {
            for (const auto& each : grouped_by_frame(all, depth + 1)) add_allocations(each.second, depth + 1);
            return;
        }
        const frame& at = all[0]->at(depth);
        add_row(all,
                joined({at.name, text_if(at.name != frames[0].name, {" via ", frames[0].name}),
                        text_if(!type.empty(), {" <", type, ">"})}),
                at.place);
    }

    void add_row(const group& all, const std::string& name, const code_place& place = {}) {
        datum sum = *all.back()->data;
        sum.sizes = sizes_of(all);
        named_uses uses;
        std::uint64_t accesses = 0;
        for (const origin* const each : all) {
            row_of[static_cast<std::size_t>(each->data - found_.data.data())] = rows.size();
            for (const data_use* used = each->data->uses; used != nullptr; used = used->next) {
                uses.emplace_back(used, code_.blamed(used->stack, used->in_runtime).code->name);
                accesses += used->accesses;
            }
        }
        const auto details = std::make_shared<data_details>(data_details{sum.kind, all[0]->type});
        if (sum.kind == data_kind::buffer) details->size = bytes{sum.sizes.total};
        if (sum.kind == data_kind::allocated) details->blocks = sum.sizes.blocks;
        for (std::size_t i = 0; i < all.size() && !details->hot; ++i)
            details->hot = hot_part_of(*all[i]->data, accesses);
        find_layout(*details, sum, uses);
        details_.push_back(details.get());
        rows.push_back({.name = name, .place = place, .details = details});
    }

    void find_peaks();

    const found_data& found_;
    const code_map& code_;
    std::vector<data_details*> details_;  // of the rows
};

MISSMETER_DETAIL_END_COLD

inline void data_rows::find_peaks() {
    std::vector<std::uint64_t> in_use(rows.size());
    for (const auto& [number, change] : found_.size_changes) {
        std::optional<bytes>& peak = details_[row_of[number]]->size;
        const std::uint64_t now = in_use[row_of[number]] += static_cast<std::uint64_t>(std::int64_t{change});
        if (!peak || peak->value < now) peak = bytes{now};
    }
}

}  // namespace missmeter::detail
