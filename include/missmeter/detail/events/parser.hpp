#pragma once

#include <missmeter/event.hpp>
#include <missmeter/detail/base/event_names.hpp>
#include <missmeter/detail/base/text.hpp>
#include <missmeter/detail/events/cpu_table.hpp>
#include <missmeter/detail/events/machine.hpp>

#include <charconv>
#include <iterator>
#include <system_error>
#include <vector>

// Events from text: by any of their names, by raw code, or as perf's cpu/event=0x2e,umask=0x41/.
namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

struct known_name {
    std::string spelling;
    event named;
};

// Where two names fold to the same, the earlier one wins.
using name_list = std::vector<known_name>;

inline void add_name(name_list& names, std::string_view spelling, const event& named) {
    names.push_back({std::string(spelling), named});
}

inline void add_perf_names(name_list& names) {
    static constexpr std::pair<const char*, event> aliases[] = {
        {"cycles", generic(0)},  {"branches", generic(4)}, {"duration_time", wall_time},
        {"faults", page_faults}, {"cs", context_switches}, {"migrations", cpu_migrations}};
    for (const auto& [alias, named] : aliases) add_name(names, alias, named);
    for (std::uint32_t id = 0; id < std::size(generic_names); ++id)
        add_name(names, to_string(generic(id)), generic(id));
    for (std::uint32_t id = 0; id < std::size(software_names); ++id)
        add_name(names, to_string(software(id)), software(id));
    for (std::size_t cache = 0; cache < std::size(generic_cache_names); ++cache) {
        for (std::uint8_t operation = 0; operation < 3; ++operation) {
            for (std::uint8_t result = 0; result < 2; ++result) {
                add_name(names,
                         joined({generic_cache_names[cache], generic_cache_suffixes[operation][result]}),
                         generic_cache(static_cast<std::uint8_t>(cache), operation, result));
            }
        }
    }
}

// Lists the portable names, perf's, and every table's, since one configuration may serve several machines.
inline name_list all_names() {
    name_list names;
    for (std::size_t i = 0; i < meaning_count; ++i)
        add_name(names, meaning_names[i], portable(static_cast<meaning>(i)));
    add_perf_names(names);
    bounded_vector<const row*, 256> listed_blocks;  // tables share most of their blocks
    for (const cpu_table* table : tables::all) {
        for (const block<row>& rows : table->blocks) {
            if (listed_blocks.contains(rows.begin())) continue;
            listed_blocks.push_back(rows.begin());
            for (const row& r : rows) {
                if (r.is_hardware_event()) add_name(names, r.defined.name, r.as_event());
            }
        }
    }
    return names;
}

inline std::optional<event> find_name(const name_list& names, std::string_view typed) {
    // Our branch_misses would win over this, but stored reports know the event by perf's spelling.
    if (const event perfs = generic(5); trimmed(typed) == to_string(perfs)) return perfs;
    const folded_name folded(typed);
    for (const known_name& name : names) {
        if (folded.is(name.spelling)) return name.named;
    }
    return std::nullopt;
}

// Returns our name for a PAPI, callgrind, vendor's or informal event name, or null. It serves only as a
// suggestion, because the meanings are close but not equal.
inline const char* counterpart_of(std::string_view typed) {
    static constexpr std::string_view other_names[][5] = {
        {"l1d_misses", "l1_misses", "L1-dcache-misses", "PAPI_L1_DCM", "PAPI_L1_TCM"},
        {"l2_misses", "PAPI_L2_DCM", "PAPI_L2_TCM"},
        {"llc_misses", "l3_misses", "PAPI_L3_DCM", "PAPI_L3_TCM"},
        {"dtlb_misses", "tlb_misses", "PAPI_TLB_DM"},
        {"l1d_load_misses", "PAPI_L1_LDM", "D1mr"},
        {"l2_load_misses", "PAPI_L2_LDM"},
        {"llc_load_misses", "l3_load_misses", "PAPI_L3_LDM", "DLmr"},
        {"l1i_misses", "PAPI_L1_ICM", "I1mr"},
        {"itlb_misses", "PAPI_TLB_IM"},
        {"l1d_loads", "PAPI_LD_INS", "Dr"},
        {"l1d_stores", "PAPI_SR_INS", "Dw"},
        {"memory_stall_cycles", "stalls", "stall_cycles", "PAPI_MEM_RCY"},
        {"instructions", "PAPI_TOT_INS", "Ir"},
        {"cycles", "PAPI_TOT_CYC"},
        {"branches", "PAPI_BR_INS", "BR_INST_RETIRED.ALL_BRANCHES", "ex_ret_brn", "BR_RETIRED"},
        {"branch_misses", "PAPI_BR_MSP", "BR_MISP_RETIRED.ALL_BRANCHES", "ex_ret_brn_misp", "BR_MIS_PRED"},
        {"wall_time", "time", "elapsed", "real_time"}};
    const folded_name folded(typed);
    for (const auto& names : other_names) {
        for (const std::string_view name : names) {
            if (!name.empty() && folded.is(name)) return names[0].data();
        }
    }
    return nullptr;
}

// Returns the spelling that is closest to what was typed. `items` must not be empty.
template <class Item>
std::string_view nearest_of(const std::vector<Item>& items, std::string Item::*spelling,
                            std::string_view typed) {
    const folded_name folded(typed);
    std::string_view nearest;
    std::size_t least = SIZE_MAX;
    for (const Item& item : items) {
        const std::size_t distance = folded.distance_to(item.*spelling);
        if (distance >= least) continue;
        least = distance;
        nearest = item.*spelling;
    }
    return nearest;
}

// One file of a PMU's format/ directory, such as {"event", "config:0-7,32-35"}.
struct format_field {
    std::string name;
    std::string bits;
};

struct pmu_format {
    std::string name;  // the machine's only core PMU, whose name is accepted as well as "cpu"
    std::vector<format_field> fields;
};

// These fields are assumed when sysfs lists none.
inline std::vector<format_field> usual_fields(cpu_vendor vendor) {
    if (vendor == cpu_vendor::arm) return {{"event", "config:0-15"}};
    std::vector<format_field> fields = {
        {"event", vendor == cpu_vendor::amd ? "config:0-7,32-35" : "config:0-7"},
        {"umask", vendor == cpu_vendor::intel ? "config:8-15,40-47" : "config:8-15"},
        {"edge", "config:18"},
        {"inv", "config:23"},
        {"cmask", "config:24-31"}};
    if (vendor == cpu_vendor::intel) fields.push_back({"offcore_rsp", "config1:0-63"});
    return fields;
}

enum class placement : std::uint8_t { done, too_large, unsupported };

// Spreads the value over the field's ranges of bits, lowest first.
inline placement place(std::uint64_t value, std::string_view bits, encoding& code) noexcept {
    if (!bits.starts_with("config:") && !bits.starts_with("config1:")) return placement::unsupported;
    std::uint64_t& word = bits.starts_with("config:") ? code.config : code.config1;
    const char* const end = bits.data() + bits.size();
    for (const char* next = bits.data() + bits.find(':'); next != end && (*next == ':' || *next == ',');) {
        unsigned first = 0;
        std::from_chars_result read = std::from_chars(next + 1, end, first);
        unsigned last = first;
        if (read.ptr != end && *read.ptr == '-') read = std::from_chars(read.ptr + 1, end, last);
        if (read.ec != std::errc{} || last < first || last > 63) return placement::unsupported;
        for (unsigned bit = first; bit <= last; ++bit, value >>= 1U) word |= (value & 1U) << bit;
        next = read.ptr;
    }
    return value == 0 ? placement::done : placement::too_large;
}

// Splits at commas and line ends, but not between the slashes of cpu/.../. Empty items are dropped.
inline std::vector<std::string_view> list_items(std::string_view text) {
    std::vector<std::string_view> items;
    bool inside_slashes = false;
    for (std::size_t start = 0, end = 0; end <= text.size(); ++end) {
        if (end < text.size() && text[end] == '/') inside_slashes = !inside_slashes;
        if (end < text.size() && (inside_slashes || (text[end] != ',' && text[end] != '\n'))) continue;
        const std::string_view item = trimmed(text.substr(start, end - start));
        if (!item.empty()) items.push_back(item);
        start = end + 1;
    }
    return items;
}

// Reads a number as perf does: in hexadecimal after 0x, and otherwise in `base`.
inline std::optional<std::uint64_t> number_in(std::string_view text, int base) noexcept {
    if (text.starts_with("0x") || text.starts_with("0X")) {
        text.remove_prefix(2);
        base = 16;
    }
    std::uint64_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
    return error == std::errc{} && end == text.data() + text.size() ? std::optional{number} : std::nullopt;
}

class event_parser {
  public:
    // The format is asked for only if the text has a cpu/.../ in it.
    using format_source = pmu_format (*)();

    explicit event_parser(format_source format) noexcept : format_(format) {}

    // Returns an empty list on failure, and error() then says why.
    event_list parse(std::string_view text) {
        if (text.size() > max_event_text) {
            fail({"the list of events is ", decimal(text.size()), " bytes long, and the limit is ",
                  decimal(max_event_text)});
            return {};
        }
        names_ = all_names();
        event_list events;
        for (const std::string_view item : list_items(text)) {
            const result parsed = item.find('/') != npos ? parse_slashed(item) : parse_named(item);
            if (!parsed) return {};
            events.push_back(*parsed);
        }
        if (events.empty())
            fail({"the list of events is empty; try l1d_misses,l2_misses,llc_misses,dtlb_misses"});
        if (events.overflowed()) fail({"the list has more than ", decimal(max_events), " events"});
        return error_.empty() ? events : event_list{};
    }

    const std::string& error() const noexcept { return error_; }

  private:
    using result = std::optional<event>;
    static constexpr std::size_t npos = std::string_view::npos;

    std::nullopt_t fail(std::initializer_list<text_part> why) {
        error_ = joined(why);
        return std::nullopt;
    }

    static std::optional<privilege> mode_named(std::string_view modifier) noexcept {
        const folded_name folded(modifier);
        if (folded.is("u")) return privilege::user;
        if (folded.is("k")) return privilege::kernel;
        if (folded.is("uk") || folded.is("ku")) return privilege::user_and_kernel;
        return std::nullopt;
    }

    std::nullopt_t fail_on_modifier(std::string_view modifier, std::string_view item) {
        return fail(
            {"unknown modifier ", quotation_of(modifier), " in ", quotation_of(item), "; use :u, :k or :uk"});
    }

    static result raw_code(std::string_view text) noexcept {
        const folded_name folded(text);
        if (folded.text().size() == folded_name::capacity) return std::nullopt;  // its last digits may be cut
        const auto code =
            folded.text().starts_with('r') ? number_in(folded.text().substr(1), 16) : std::nullopt;
        return code ? result{raw(*code)} : std::nullopt;
    }

    // libpfm4 and PAPI write a colon where the vendors write a dot.
    static std::string dotted(std::string_view name) {
        std::string text(name);
        std::replace(text.begin(), text.end(), ':', '.');
        return text;
    }

    result look_up(std::string_view name) const {
        const result known = find_name(names_, dotted(name));
        return known ? known : raw_code(name);
    }

    result parse_named(std::string_view item) {
        const std::size_t colon = item.rfind(':');
        const auto mode = colon != npos ? mode_named(item.substr(colon + 1)) : std::nullopt;
        const std::string_view name = mode ? item.substr(0, colon) : item;
        if (const result found = look_up(name)) return with_mode(*found, mode.value_or(privilege::as_group));
        if (!mode && colon != npos && look_up(item.substr(0, colon)))
            return fail_on_modifier(item.substr(colon + 1), item);

        constexpr const char* by_code =
            "give its raw code, as r412e or cpu/event=0x2e,umask=0x41/, which `perf list --details` shows";
        const std::string unknown = joined({"unknown event ", quotation_of(name), "; "});
        const std::string meant = suggestion_for(name);
        if (meant.empty()) return fail({unknown, "for a vendor's event that no table has, ", by_code});
        // The tables hold few of a vendor's events, so a name with a dot may be right although another is
        // near.
        if (name.find('.') != npos && counterpart_of(name) == nullptr)
            return fail({unknown, "did you mean ", meant, "? If not, ", by_code});
        return fail({unknown, "did you mean ", meant, "?"});
    }

    // Empty if no name is near.
    std::string suggestion_for(std::string_view name) const {
        if (const char* const ours = counterpart_of(name)) return ours;
        if (const auto code = number_in(trimmed(name), 16)) return to_string(raw(*code));
        const std::size_t space = name.find(' ');
        if (space != npos && look_up(name.substr(0, space)))
            return joined({"a comma after ", quotation_of(name.substr(0, space))});
        const std::string_view nearest = nearest_of(names_, &known_name::spelling, dotted(name));
        const folded_name typed(dotted(name));
        return std::string(typed.distance_to(nearest) <= 1 + typed.text().size() / 3 ? nearest : "");
    }

    result parse_slashed(std::string_view item) {
        const std::size_t open = item.find('/');
        const std::size_t close = item.find('/', open + 1);
        if (close == npos) return fail({quotation_of(item), " lacks its closing /"});
        std::string_view modifier = trimmed(item.substr(close + 1));
        if (modifier.starts_with(':')) modifier.remove_prefix(1);
        const auto mode = modifier.empty() ? privilege::as_group : mode_named(modifier);
        if (!mode) return fail_on_modifier(modifier, item);

        const result parsed = parse_pmu(item.substr(0, open), item.substr(open + 1, close - open - 1));
        if (parsed) return with_mode(*parsed, *mode);
        return fail({"in ", quotation_of(item), ": ", error_});
    }

    result parse_pmu(std::string_view pmu, std::string_view terms) {
        // The spellings that to_string gives to events that perf has no name for.
        struct plain_kind {
            const char* name;
            event_kind kind;
            const char* bits;
        };
        constexpr plain_kind plain_kinds[] = {{"generic", event_kind::generic, "config:0-31"},
                                              {"generic_cache", event_kind::generic_cache, "config:0-23"},
                                              {"software", event_kind::software, "config:0-31"},
                                              {"breakpoint", event_kind::breakpoint, "config:0-63"}};
        const folded_name folded(pmu);
        for (const plain_kind& plain : plain_kinds) {
            if (folded.is(plain.name)) return parse_terms(terms, plain.kind, {{"config", plain.bits}});
        }

        pmu_format format = format_();
        if (!folded.is("cpu") && (format.name.empty() || !folded.is(format.name))) {
            return fail(
                {"write cpu/.../; a group counts on every kind of core that its thread may use, and never "
                 "on a PMU that cores share"});
        }
        if (const result code = raw_code(terms)) return code;
        name_list perf_names;
        add_perf_names(perf_names);
        if (const result named = find_name(perf_names, terms)) return named;
        format.fields.push_back({"config", "config:0-63"});
        format.fields.push_back({"config1", "config1:0-63"});
        return parse_terms(terms, event_kind::raw, format.fields);
    }

    result parse_terms(std::string_view terms, event_kind kind, const std::vector<format_field>& fields) {
        encoding code;
        std::vector<bool> given(fields.size());
        const std::vector<std::string_view> items = list_items(terms);
        if (items.empty()) return fail({"there is nothing between the slashes"});
        for (const std::string_view term : items) {
            const std::size_t equals = term.find('=');
            const std::string_view key = term.substr(0, equals);
            std::size_t index = 0;
            while (index < fields.size() && !folded_name(key).is(fields[index].name)) ++index;
            if (index == fields.size()) {
                return fail({"unknown term ", quotation_of(key), "; did you mean ",
                             nearest_of(fields, &format_field::name, key), "?"});
            }
            const format_field& field = fields[index];
            if (given[index]) return fail({field.name, " is given twice"});
            given[index] = true;

            const std::string_view text = equals == npos ? "1" : trimmed(term.substr(equals + 1));
            const auto value = number_in(text, 10);
            if (!value)
                return fail(
                    {quotation_of(text), " is not a 64-bit number; write it in decimal, or after 0x"});
            const placement placed = place(*value, field.bits, code);
            if (placed == placement::too_large)
                return fail({quotation_of(text), " is too large for ", field.name});
            if (placed == placement::unsupported) return fail({field.name, " is not in config or config1"});
        }
        return event{{.kind = kind, .config = code.config, .config1 = code.config1}};
    }

    format_source format_;
    name_list names_;
    std::string error_;
};

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
