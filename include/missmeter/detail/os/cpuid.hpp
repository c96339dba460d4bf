#pragma once

#include <missmeter/detail/os/platform.hpp>

#if MISSMETER_DETAIL_LINUX

#include <cstdint>

#ifdef __aarch64__
#include <sys/auxv.h>
#endif

// Each of these returns zeros on the other architecture.
namespace missmeter::detail::os {

struct cpuid_registers {
    std::uint32_t eax = 0;
    std::uint32_t ebx = 0;
    std::uint32_t ecx = 0;
    std::uint32_t edx = 0;
};

[[nodiscard]] inline cpuid_registers cpuid([[maybe_unused]] std::uint32_t leaf) noexcept {
    cpuid_registers r;
#ifdef __x86_64__
    asm volatile("cpuid" : "=a"(r.eax), "=b"(r.ebx), "=c"(r.ecx), "=d"(r.edx) : "a"(leaf), "c"(0));
#endif
    return r;
}

// The CPU must have the instructions, and the kernel must save their registers.
[[nodiscard]] inline bool runs_avx2_and_bmi2() noexcept {
    constexpr std::uint32_t osxsave = 1U << 27U;
    constexpr std::uint32_t bmi_avx2_bmi2 = 1U << 3U | 1U << 5U | 1U << 8U;
    constexpr std::uint32_t xmm_and_ymm = 6;
    if (cpuid(0).eax < 7 || (cpuid(1).ecx & osxsave) == 0) return false;
    std::uint32_t saved = 0;
#ifdef __x86_64__
    asm volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
#endif
    return (saved & xmm_and_ymm) == xmm_and_ymm && (cpuid(7).ebx & bmi_avx2_bmi2) == bmi_avx2_bmi2;
}

// Identifies the current core. The read traps, so it is made only if the kernel offers to emulate it.
[[nodiscard]] inline std::uint64_t midr() noexcept {
    std::uint64_t value = 0;
#ifdef __aarch64__
    constexpr unsigned long hwcap_cpuid = 1UL << 11U;
    if ((::getauxval(AT_HWCAP) & hwcap_cpuid) != 0) asm volatile("mrs %0, midr_el1" : "=r"(value));
#endif
    return value;
}

}  // namespace missmeter::detail::os

#endif
