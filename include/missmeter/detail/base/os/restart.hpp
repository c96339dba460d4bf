#pragma once

// With MISSMETER_ISOLATED, a program starts again before main, unless glibc already has the settings that
// make its counts the same on every machine.
#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/base/text.hpp>

#if MISSMETER_DETAIL_TRACES && defined(MISSMETER_ISOLATED) && defined(__GLIBC__)

namespace missmeter::detail::os {

// glibc picks its string routines, and the sizes at which they change method, by CPU. These settings leave
// the AVX2 routines on every x86-64 CPU that has them, and no vendor's own on arm64. glibc ignores what it
// does not know.
inline constexpr std::string_view steady_tunables =
    "glibc.cpu.x86_data_cache_size=0x8000:glibc.cpu.x86_shared_cache_size=0x800000:"
    "glibc.cpu.x86_non_temporal_threshold=0x600000:glibc.cpu.x86_memset_non_temporal_threshold=0x600000:"
    "glibc.cpu.name=generic:"
    // Huge pages, the default on arm64 from glibc 2.43, change how the heap grows.
    "glibc.malloc.hugetlb=0:"
    // The model counts nothing with a shadow stack, which a distribution may turn on.
    "glibc.cpu.x86_shstk=off:glibc.cpu.aarch64_gcs=0:"
    // Taking RTM away does not undo Prefer_No_VZEROUPPER. The list is last, for the user's features to
    // follow.
    "glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX512BW,-AVX512DQ,-AVX512CD,-RTM,-ERMS,-FSRM,-Prefer_ERMS,"
    "-Prefer_FSRM,-Prefer_No_VZEROUPPER,Fast_Unaligned_Load,-SHSTK";

extern "C" [[gnu::weak, gnu::visibility("hidden")]] const char __ehdr_start[];  // NOLINT: the linker's name

// Allocates nothing in a program that is to carry on.
MISSMETER_DETAIL_PER_MODULE inline void restart_steadily(int /*count*/, char** arguments,
                                                         char** environment) {
    if (environ == nullptr) environ = environment;  // libc has not started yet
    std::string_view own = trusted_variable("GLIBC_TUNABLES");
    const bool is_steady = own.starts_with(steady_tunables);
    // A library may be loaded long after main began, glibc drops the settings of a set-user-id program, and
    // Valgrind would not follow.
    if ((is_steady && !trusted_variable("LD_BIND_NOW").empty()) ||
        ::getauxval(AT_PHDR) - reinterpret_cast<unsigned long>(__ehdr_start) >= 4096 ||
        ::getauxval(AT_SECURE) != 0 || trusted_variable("LD_PRELOAD").find("vgpreload") != own.npos)
        return;

    // The user's settings come last, and so win. Of two lists of CPU features, glibc heeds only one.
    constexpr std::string_view list = "glibc.cpu.hwcaps=";
    std::string features(steady_tunables);
    std::string others;
    while (!own.empty()) {
        const std::string_view each = take_until(own, ':');
        if (each.starts_with(list)) features.append(",").append(each.substr(list.size()));
        if (!each.starts_with(list)) others.append(":").append(each);
    }
    if (!is_steady) ::setenv("GLIBC_TUNABLES", (features + others).c_str(), 1);
    // Without this, the first call of a function would pay for looking it up.
    ::setenv("LD_BIND_NOW", "1", 1);
    ::execv(reinterpret_cast<const char*>(::getauxval(AT_EXECFN)), arguments);
}

// Only an executable can act before the constructors of its libraries, so that none of them runs twice.
#if defined(__PIE__) || !defined(__PIC__)
[[gnu::used, gnu::section(".preinit_array")]]
#else
[[gnu::used, gnu::section(".init_array.00100")]]
#endif
static auto* restart_at_start = restart_steadily;

}  // namespace missmeter::detail::os

#endif
