#pragma once

#include <missmeter/values/light.hpp>

#include <cstdint>
#include <string>

namespace missmeter::detail {

// What an event includes. A trait that is left out is either excluded or unknown.
enum class traits : std::uint8_t {
    none = 0,
    loads = 1U << 0U,
    stores = 1U << 1U,
    prefetch = 1U << 2U,
    code = 1U << 3U,
    retired = 1U << 4U,
    speculative = 1U << 5U,
    trap = 1U << 6U,  // known to mislead: never chosen, and flagged when asked for by name or number
};

[[nodiscard]] constexpr traits operator|(traits a, traits b) noexcept {
    return static_cast<traits>(static_cast<unsigned>(a) | static_cast<unsigned>(b));
}
[[nodiscard]] constexpr bool has(traits set, traits wanted) noexcept { return (set | wanted) == set; }

// What really stands behind a number. Always has static storage, so that counts can point to it.
struct definition {
    const char* name = nullptr;  // the vendor's; "A + B" for a sum
    traits includes = traits::none;
    const char* note = nullptr;    // a caveat, as a phrase
    const char* errata = nullptr;  // the vendor's ids
};

// "loads, stores, prefetch, speculative"; empty when nothing is known.
[[nodiscard]] inline std::string describe(traits set) {
    const char* const names[] = {"loads",   "stores",      "prefetch",  "code",
                                 "retired", "speculative", "misleading"};
    std::string text;
    unsigned bit = 1;
    for (const char* name : names) {
        if (has(set, static_cast<traits>(bit))) text = concat({text, text.empty() ? "" : ", ", name});
        bit <<= 1U;
    }
    return text;
}

// "MEM_LOAD_RETIRED.L3_MISS (loads, retired; errata HSD25)"
[[nodiscard]] inline std::string describe(const definition& defined) {
    std::string remarks = describe(defined.includes);
    if (defined.note != nullptr) remarks = concat({remarks, remarks.empty() ? "" : "; ", defined.note});
    if (defined.errata != nullptr)
        remarks = concat({remarks, remarks.empty() ? "errata " : "; errata ", defined.errata});
    return remarks.empty() ? defined.name : concat({defined.name, " (", remarks, ")"});
}

}  // namespace missmeter::detail
