#pragma once

// The definitions of reading.hpp: how the engines make readings, the words for what stands behind a number,
// and the arithmetic of counts.
#include <missmeter/reading.hpp>
#include <missmeter/detail/base/cause_text.hpp>
#include <missmeter/detail/base/event_names.hpp>
#include <missmeter/detail/base/text.hpp>

#include <array>

namespace missmeter {
MISSMETER_DETAIL_BEGIN_COLD
namespace detail {

// The difference of each event between a region's ends. An engine may use the rest as scratch space.
using differences = std::uint64_t[2 * max_events];

// In the order of the fields.
constexpr std::array<std::uint64_t, 20> figures_of(const core_model& core) noexcept {
    const auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t] = core;
    return {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r.value, s, t};
}

inline source_key key_of(const source& from) noexcept {
    if (from.engine == engine_kind::none) return 0;
    std::uint64_t hash = static_cast<std::uint64_t>(from.engine);
    const auto mix = [&hash](std::uint64_t value) {
        hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
        hash ^= hash >> 29U;
    };
    if (from.engine == engine_kind::simulated) {
        const cache_model& m = from.model;
        for (const cache_level& level : {m.l1d, m.l2, m.llc, m.l1i}) mix(level.size.value), mix(level.ways);
        for (const tlb_level& level : {m.l1_dtlb, m.l2_tlb}) mix(level.entries), mix(level.ways);
        mix(m.line_size.value);
        mix(m.page_size.value);
        mix(m.prefetch ? 1 : 0);
        for (const std::uint64_t each : figures_of(m.core)) mix(each);
    }
    for (const char* cpu : from.cpus) {
        for (; cpu != nullptr && *cpu != '\0'; ++cpu) mix(static_cast<unsigned char>(*cpu));
    }
    return static_cast<source_key>(hash >> 32U) | 1U;
}

// Whether the model's count depends on its core_model.
inline bool uses_core(const event& e) noexcept {
    return data_of(e).kind == event_kind::portable &&
           (meaning_of(e) == meaning::cycles || meaning_of(e) == meaning::memory_stall_cycles);
}

// Every count is labelled with its source, and absent. An engine marks those that it has counters for as
// planned, and gives the others their causes. This works in place, since a reading is too large for a small
// stack.
inline void make_blank(reading& result, const event_list& events, privilege group_mode,
                       const source& from) noexcept {
    reading_data& data = data_of(result);
    data.from = from;
    data.group_mode = group_mode;
    data.unlisted = events.overflowed() ? &reasons::too_many_events : &reasons::not_in_group;
    data.counts.truncate(0);
    for (const event& e : events) {
        data.from.uses_core = data.from.uses_core || (from.engine == engine_kind::simulated && uses_core(e));
        data.counts.emplace_back(count_data{.counted = e,
                                            .mode = mode_within(e, group_mode),
                                            .simulated = from.engine == engine_kind::simulated,
                                            .source = key_of(from)});
    }
}

inline bool is_planned(const count& blank) noexcept { return data_of(blank).planned; }

// A count that is absent for a cause of its own keeps that cause.
inline void make_absent(reading& result, const cause& why) noexcept {
    for (count_data& each : counts_of(result)) {
        if (!each.absent() || each.missing.is(reasons::never_measured)) each.set_absent(why);
    }
}

// A reading of these events, for which no engine was asked.
inline reading refused_reading(const event_list& events, privilege group_mode, const cause& why) noexcept {
    reading result;
    make_blank(result, events, group_mode, {});
    make_absent(result, why);
    return result;
}

// A reading with no counts, in which every event is absent for one reason.
inline reading empty_reading(const reason& why) noexcept {
    reading result;
    data_of(result).unlisted = &why;
    return result;
}

constexpr const char* describe(privilege mode) noexcept {
    if (mode == privilege::user_and_kernel) return "user and kernel mode";
    return mode == privilege::kernel ? "kernel mode" : "user mode";
}

// "loads, stores, prefetch, speculative"; empty when nothing is known.
inline own_string description_of(traits set) {
    own_string text;
    unsigned bit = 1;
    for (const char* name : {"loads", "stores", "prefetch", "code", "retired", "speculative", "misleading"}) {
        if (has(set, static_cast<traits>(bit))) add_item(text, ", ", name);
        bit <<= 1U;
    }
    return text;
}

// "MEM_LOAD_RETIRED.L3_MISS (loads, retired; errata HSD25)"
inline own_string description_of(const definition& defined) {
    own_string remarks = description_of(defined.includes);
    if (defined.note != nullptr) add_item(remarks, "; ", defined.note);
    if (defined.errata != nullptr) add_item(remarks, "; ", joined({"errata ", defined.errata}));
    return remarks.empty() ? joined({defined.name}) : joined({defined.name, " (", remarks, ")"});
}

// "32 KiB"; only exact multiples get a unit, so that a geometry is never rounded.
inline own_string description_of(bytes size) {
    if (size.value == 0 || size.value % kib(1).value != 0) return joined({size.value, " B"});
    if (size.value % mib(1).value != 0) return joined({size.value >> 10U, " KiB"});
    return joined({size.value >> 20U, " MiB"});
}

inline own_string description_of(const cache_model& model) {
    own_string text;
    const auto level = [&text](const char* name, std::string_view size, std::uint32_t ways) {
        append(text, {name, size, " ", ways, "-way, "});
    };
    if (model.l1d.size.value != 0) level("L1D ", description_of(model.l1d.size), model.l1d.ways);
    if (model.l1i != cache_model{}.l1i) level("L1I ", description_of(model.l1i.size), model.l1i.ways);
    if (model.l2.size.value != 0) level("L2 ", description_of(model.l2.size), model.l2.ways);
    if (model.llc.size.value != 0) level("LLC ", description_of(model.llc.size), model.llc.ways);
    append(text, {description_of(model.line_size), " lines, "});
    if (model.l1_dtlb.entries != 0) level("L1 TLB ", decimal(model.l1_dtlb.entries), model.l1_dtlb.ways);
    if (model.l2_tlb.entries != 0) level("L2 TLB ", decimal(model.l2_tlb.entries), model.l2_tlb.ways);
    append(text, {description_of(model.page_size), " pages", model.prefetch ? ", prefetchers" : ""});
    return text;
}

// "cycles estimated with width 5, window 256, queues 64/16, ..."
inline own_string description_of(const core_model& core) {
    constexpr struct {
        const char* label;
        unsigned fields;
    } groups[] = {{" width ", 1},          {", window ", 1},      {", queues ", 2}, {", latencies ", 8},
                  {", bytes a cycle ", 3}, {", prefetchers ", 3}, {", sets ", 2}};
    const auto figures = figures_of(core);
    own_string text = "cycles estimated with";
    for (std::size_t next = 0; const auto& [label, fields] : groups) {
        for (unsigned i = 0; i < fields; ++i) append(text, {i == 0 ? label : "/", figures[next++]});
    }
    return text;
}

// The names of the core types, or the model's geometry.
inline own_string cpus_or_geometry_of(const source& from) {
    if (from.uses_core) return joined({description_of(from.model), "; ", description_of(from.model.core)});
    if (from.engine == engine_kind::simulated) return description_of(from.model);
    own_string text;
    for (const char* cpu : from.cpus) {
        if (cpu != nullptr) add_item(text, " + ", cpu);
    }
    return text;
}

// "hardware: Zen 4", or "simulated: L1D 32 KiB 8-way, ..."
inline own_string description_of(const source& from) {
    if (from.engine == engine_kind::none) return "nothing measured";
    own_string text = from.engine == engine_kind::simulated ? "simulated" : "hardware";
    add_item(text, ": ", cpus_or_geometry_of(from));
    return text;
}

// "thread 4711 only", "all threads of the process", ...
inline own_string threads_covered_by(const source& from) {
    const target_data& covered = data_of(from.covers);
    switch (covered.kind) {
        case target_kind::all_threads: return "all threads of the process";
        case target_kind::one_cpu: return joined({"everything on CPU ", covered.cpu});
        case target_kind::whole_machine: return "everything on all CPUs";
        case target_kind::this_thread: break;
    }
    if (from.thread == 0) return "each call's own thread only";
    return joined({"thread ", from.thread, " only"});
}

// The same words for a report, which is on the program's heap.
template <class Value>
requires requires(const Value& value) { description_of(value); }
std::string describe(const Value& value) { return description_of(value); }

inline const char* dead_event_of(const caveat_set& caveats) noexcept {
    const char* const name = data_of(caveats).dead_event;
    return name != nullptr ? name : "the usual event";
}

// Why a count is narrowed or cheaper.
inline cause why_less_was_counted(const caveat_set& caveats, const reason& usually) noexcept {
    if (caveats.has(caveat::stand_in)) return cause(reasons::dead_event).with(dead_event_of(caveats));
    return usually;
}

// Calls visit(const char* label, const cause&) for each caveat that says that a number may be too low.
template <class Visit>
void for_each_doubt(const caveat_set& caveats, Visit visit) {
    if (caveats.has(caveat::narrowed)) visit("narrowed", why_less_was_counted(caveats, reasons::narrowed));
    if (caveats.has(caveat::cheaper_event))
        visit("cheaper event", why_less_was_counted(caveats, reasons::cheaper_event));
    if (caveats.has(caveat::unproven_zero)) visit("unproven zero", reasons::unproven_zero);
    if (caveats.has(caveat::shared_work)) {
        const reason* const with = data_of(caveats).shared_with;
        visit("shared work", with != nullptr ? *with : reasons::shared_with_others);
    }
}

// One thing that a reader must know before trusting a number.
struct note {
    const char* id;     // a stable key for JSON and CSV
    const char* label;  // a word or two, to stand beside the number
    std::string text;   // begins with the label, and may go on over further lines
};

inline note note_of(const char* label, const cause& why) {
    return {why.id(), label, joined({label, ": ", why.text()})};
}

// "llc_misses: not counted: ..."
inline own_string about(const event& subject, const own_string& text) {
    return data_of(subject).kind == event_kind::derived ? text
                                                        : joined({name_with_mode(subject), ": ", text});
}

// "narrowed; errata"
inline std::string labels_of(const std::vector<note>& notes) {
    std::string text;
    for (const note& each : notes) {
        if (text.find(each.label) == std::string::npos)
            text.append(text.empty() ? "" : "; ").append(each.label);
    }
    return text;
}

// This is the one place where caveats are worded. With the shares of a count, it names the vendor's events.
inline std::vector<note> notes_of(const caveat_set& caveats, std::span<const share> shares = {}) {
    std::vector<note> notes;
    for_each_doubt(caveats,
                   [&notes](const char* label, const cause& why) { notes.push_back(note_of(label, why)); });

    if (caveats.has(caveat::stand_in)) {
        own_string used;
        for (const share& part : shares) {
            if (part.defined != nullptr) add_item(used, " + ", part.defined->name);
        }
        notes.push_back({"stand_in", "stand-in",
                         joined({"stand-in: ", dead_event_of(caveats), " does not count on this machine, so ",
                                 used.empty() ? "another" : used, " was counted."})});
    }

    const auto add_vendor_notes = [&notes](const std::string& subject, bool misleads, const char* why,
                                           const char* errata) {
        if (why == nullptr) why = "it does not count what its name says";
        if (misleads)
            notes.push_back({"misleading", "misleading", joined({"misleading: ", subject, ": ", why, "."})});
        if (errata != nullptr)
            notes.push_back(
                {"errata", "errata", joined({"errata: the vendor lists ", errata, " for ", subject, "."})});
    };
    const std::size_t general_notes = notes.size();
    for (const share& part : shares) {
        if (part.defined == nullptr) continue;
        add_vendor_notes(joined({part.defined->name, " on ", part.cpu != nullptr ? part.cpu : "this CPU"}),
                         has(part.defined->includes, traits::trap), part.defined->note, part.defined->errata);
    }
    // A number that was made from others no longer knows their events.
    if (notes.size() == general_notes)
        add_vendor_notes("an event behind this number", caveats.has(caveat::misleading), nullptr,
                         caveats.has(caveat::errata) ? "some" : nullptr);
    return notes;
}

// The text of count::why().
inline own_string why_of(const count& measured) {
    const count_data& data = data_of(measured);
    own_string text;
    const auto add = [&text](std::string_view label, const cause& why) {
        add_paragraph(text, joined({label, ": ", why.own_text()}));
    };
    if (measured.complete()) {
        for_each_doubt(data.caveats, add);
    } else if (measured.absent()) {
        add("not counted", data.missing);
    } else if (const ratio seen = measured.coverage()) {
        add(joined({"partly counted (", decimal(static_cast<int>(data_of(seen).value * 100)), "%)"}),
            data.missing);
    } else {
        add("partly counted", data.missing);
    }
    return text.empty() ? text : about(data.counted, text);
}

// The text of count::meaning().
inline own_string description_of(const count& measured) {
    const count_data& data = data_of(measured);
    const own_string asked = name_with_mode(data.counted);
    own_string text;
    for (const share& part : data.shares) {
        if (part.cpu == nullptr) continue;
        add_item(text, " + ", part.defined != nullptr ? description_of(*part.defined) : asked);
        append(text, {" on ", part.cpu});
    }
    return joined({text.empty() ? asked : text, ", ", describe(data.mode)});
}

}  // namespace detail

MISSMETER_DETAIL_INLINE std::string caveat_set::text() const {
    std::string all;
    for (const detail::note& each : detail::notes_of(*this))
        all.append(all.empty() ? "" : "\n").append(each.text);
    return all;
}

MISSMETER_DETAIL_INLINE caveat_set count::caveats() const noexcept {
    if (absent()) return {};
    caveat_set all = data_.caveats;
    for (const detail::share& part : data_.shares) {
        if (part.defined == nullptr) continue;
        if (has(part.defined->includes, detail::traits::trap)) all |= caveat::misleading;
        if (part.defined->errata != nullptr) all |= caveat::errata;
    }
    return all;
}

MISSMETER_DETAIL_INLINE ratio count::coverage() const noexcept {
    if (complete()) return quotient(1, 1, {});
    return quotient(static_cast<double>(data_.covered), static_cast<double>(data_.whole), why_unscalable());
}

MISSMETER_DETAIL_INLINE ratio count::estimate() const noexcept {
    if (complete()) return per(1);
    detail::cause refused = why_unscalable();
    if (!refused && !data_.covered_by_calls && data_.whole < 50 * detail::millisecond)
        refused = detail::reasons::too_short_to_estimate;
    const double scaled = static_cast<double>(data_.value) * static_cast<double>(data_.whole);
    return quotient(scaled, static_cast<double>(data_.covered), refused);
}

MISSMETER_DETAIL_INLINE count count::min() const noexcept {
    return data_.max != 0 ? with_value(data_.min) : *this;
}
MISSMETER_DETAIL_INLINE count count::max() const noexcept {
    return data_.max != 0 ? with_value(data_.max) : *this;
}

MISSMETER_DETAIL_INLINE count count::floor() const noexcept {
    count result = with_value(data_.floor);
    if (complete() && !data_.has_floor) result.data_.set_absent(detail::reasons::no_floor);
    if (partial()) result.data_.set_absent(data_.missing);
    return result;
}

MISSMETER_DETAIL_INLINE ratio operator/(const count& a, const count& b) noexcept {
    const count both = a.joined_with(b);
    return both.quotient(static_cast<double>(a.data_.value), static_cast<double>(b.data_.value),
                         both.data_.missing);
}

MISSMETER_DETAIL_INLINE count operator+(const count& a, const count& b) noexcept {
    return a.joined_with(b).with_value(a.data_.value + b.data_.value);
}

MISSMETER_DETAIL_INLINE count operator-(const count& a, const count& b) noexcept {
    count result = a.joined_with(b).with_value(a.data_.value - b.data_.value);
    if (result && b.data_.value > a.data_.value) result.data_.set_absent(detail::reasons::below_zero);
    return result;
}

MISSMETER_DETAIL_INLINE detail::cause count::why_unscalable() const noexcept {
    if (absent()) return data_.missing;
    return data_.whole == 0 ? detail::reasons::coverage_unknown : detail::cause{};
}

MISSMETER_DETAIL_INLINE ratio count::quotient(double dividend, double divisor,
                                              const detail::cause& refused) const noexcept {
    detail::ratio_data result{0, refused, data_.counted, data_.source, caveats(), data_.simulated};
    if (refused) return ratio{result};
    const double value = detail::is_finite(divisor) && divisor > 0 ? detail::divided(dividend, divisor) : -1;
    if (detail::is_finite(value) && value >= 0 && value <= 1e300 && divisor <= 1e300) {
        result.value = value;
    } else {
        result.missing = detail::reasons::zero_denominator;
    }
    return ratio{result};
}

MISSMETER_DETAIL_INLINE count count::with_value(std::uint64_t value) const noexcept {
    count result = *this;
    if (!absent()) result.data_.value = value;
    result.data_.runs = 1;
    result.data_.min = result.data_.max = 0;
    result.data_.split_known = false;
    return result;
}

MISSMETER_DETAIL_INLINE count count::only(const detail::share& part) const noexcept {
    count alone = with_value(part.value);
    std::fill(std::begin(alone.data_.shares), std::end(alone.data_.shares), detail::share{});
    alone.data_.shares[0] = part;
    return alone;
}

// The description of a number that is made from both counts.
MISSMETER_DETAIL_INLINE count count::joined_with(const count& other) const noexcept {
    const detail::count_data& theirs = other.data_;
    detail::count_data joined{
        .mode = data_.mode == theirs.mode ? data_.mode : detail::privilege::user_and_kernel,
        .simulated = data_.simulated || theirs.simulated,
        .source = data_.source != 0 ? data_.source : theirs.source,
        .caveats = caveats() | other.caveats()};
    if (!complete() || !other.complete()) {
        const detail::count_data& gap = complete() ? theirs : data_;
        joined.counted = gap.counted;
        joined.set_absent(gap.missing);
    } else if (!detail::comparable(data_.source, theirs.source)) {
        joined.set_absent(detail::reasons::different_sources);
    } else {
        joined.set_complete(0);
    }
    return count{joined};
}

MISSMETER_DETAIL_INLINE std::string count::why() const { return detail::why_of(*this); }
MISSMETER_DETAIL_INLINE std::string count::meaning() const { return detail::description_of(*this); }

MISSMETER_DETAIL_INLINE std::string ratio::why() const {
    if (!data_.missing) return {};
    return detail::about(data_.subject, detail::joined({"no value: ", data_.missing.own_text()}));
}

MISSMETER_DETAIL_INLINE reading reading::thread(std::size_t number) const noexcept {
    reading part;
    part.data_.unlisted = &detail::reasons::no_such_thread;
    if (number >= threads()) return part;
    const std::uint64_t* value = data_.counts.rows() + number * (1 + size());
    part = *this;
    part.data_.counts.threads = 0;
    part.data_.run.faults_known = false;
    part.data_.run.page_faults = part.data_.run.copied_by_kernel = 0;
    part.data_.from.covers = this_thread;
    part.data_.from.thread = static_cast<std::int32_t>(*value);
    for (detail::count_data& each : detail::counts_of(part)) {
        ++value;
        if (!each.absent()) each.value = each.shares[0].value = *value;
        each.has_floor = false;
    }
    return part;
}

MISSMETER_DETAIL_INLINE std::string reading::source() const { return description_of(data_.from); }
MISSMETER_DETAIL_INLINE std::string reading::covers() const { return threads_covered_by(data_.from); }

MISSMETER_DETAIL_END_COLD

MISSMETER_DETAIL_INLINE count reading::operator[](const event& wanted) const noexcept {
    if (const std::size_t index = data_.find(wanted); index < size()) return data_.counts[index];
    return count{{.counted = wanted, .simulated = simulated(), .missing = *data_.unlisted}};
}

MISSMETER_DETAIL_INLINE bool reading::complete() const noexcept {
    bool all = data_.lists_all_events();
    for (const count& each : *this) all &= each.complete();
    return all;
}

}  // namespace missmeter
