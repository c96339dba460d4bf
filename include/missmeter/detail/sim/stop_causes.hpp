#pragma once

#include <missmeter/detail/os/switch.hpp>
#include <missmeter/detail/sim/reasons.hpp>
#include <missmeter/detail/sim/trace/tracer.hpp>

#if MISSMETER_DETAIL_LINUX

#include <cinttypes>
#include <cstdio>
#include <cstring>

// Why a thread is not traced, in the user's terms.
namespace missmeter::detail::sim {

[[nodiscard]] inline cause why_not_traceable() noexcept {
    const os::switch_state turned_off = os::read_switch("MISSMETER_NO_TRACING");
    if (turned_off == os::switch_state::on) return reasons::tracing_off;
    if (turned_off == os::switch_state::mistaken)
        return cause(reasons::bad_tracing_switch).with(os::switch_rule);
    if (const char* const sanitizer = os::linked_sanitizer())
        return cause(reasons::sanitized).with(sanitizer);
    return os::has_shadow_stack() ? reasons::shadow_stack : cause{};
}

// Adds "libz.so.1+0x3f20", with the address that the file itself uses.
[[nodiscard]] inline cause with_place(const cause& why, word pc) noexcept {
    char place[64];
    std::snprintf(place, sizeof place, "0x%" PRIx64 " (in no module)", pc);
    os::for_each_module([&](const os::loaded_module& each) {
        if (!each.range.holds(pc)) return;
        const char* const path = *each.path != '\0' ? each.path : program_invocation_name;
        const char* const slash = std::strrchr(path, '/');
        std::snprintf(place, sizeof place, "%.36s+0x%" PRIx64, slash != nullptr ? slash + 1 : path,
                      pc - each.bias);
    });
    return why.with(place);
}

// Adds an instruction as a disassembler shows it. On x86-64 its length is unknown, so five bytes are shown.
[[nodiscard]] inline cause with_instruction(const cause& why, word first_bytes) noexcept {
    const auto part = [first_bytes](unsigned shift, word bits) {
        return static_cast<unsigned>(first_bytes >> shift & bits);
    };
    char text[32];
#ifdef __x86_64__
    std::snprintf(text, sizeof text, "%02x %02x %02x %02x %02x...", part(0, 0xff), part(8, 0xff),
                  part(16, 0xff), part(24, 0xff), part(32, 0xff));
#else
    std::snprintf(text, sizeof text, "%08x", part(0, 0xffffffff));
#endif
    return why.with(text);
}

[[nodiscard]] inline cause cause_of(const trace::stop& stopped) noexcept {
    using kind = trace::stop::kind;
    switch (stopped.why) {
        case kind::unknown_instruction:
            return with_place(with_instruction(reasons::unknown_instruction, stopped.code), stopped.pc);
        case kind::restartable_sequence: return with_place(reasons::restartable_sequence, stopped.pc);
        case kind::no_code: return with_place(reasons::no_code, stopped.pc);
        case kind::redirected_by_handler: return with_place(reasons::redirected_by_handler, stopped.pc);
        case kind::too_many_handlers: return reasons::too_many_handlers;
        case kind::asynchronous_cancellation: return reasons::asynchronous_cancellation;
        case kind::system_call:
            return with_place(cause(reasons::unfollowed_call).with(static_cast<long long>(stopped.code)),
                              stopped.pc);
        case kind::none: break;
    }
    return {};
}

}  // namespace missmeter::detail::sim

#endif
