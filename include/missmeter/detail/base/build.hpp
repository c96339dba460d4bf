#pragma once

#include <missmeter/version.hpp>

// Every header reaches this one, and so need not name these again.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <new>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

// 1 where missmeter can count. Elsewhere the same code compiles, and every count is absent.
#ifndef MISSMETER_DETAIL_LINUX
#if defined(__linux__) && (defined(__x86_64__) || defined(__aarch64__)) && defined(__LP64__)
#define MISSMETER_DETAIL_LINUX 1
#else
#define MISSMETER_DETAIL_LINUX 0
#endif
#endif

// One object for the whole process, even under -fvisibility=hidden.
#define MISSMETER_DETAIL_SHARED [[gnu::visibility("default")]]
// Gives each executable or shared library its own copy, whatever its visibility flags.
#define MISSMETER_DETAIL_PER_MODULE [[gnu::visibility("hidden")]]

// These go around code that opens counters, judges or writes text. Optimising it fully would be most of what
// the library costs to compile. GCC inlines none of it into other code, so nothing hot may be in there.
// Before GCC 12, the pragma also drops flags of the command line.
#if !defined(__clang__) && __GNUC__ >= 12 && defined(__OPTIMIZE__)
#define MISSMETER_DETAIL_BEGIN_COLD _Pragma("GCC push_options") _Pragma("GCC optimize(\"Og\")")
#define MISSMETER_DETAIL_END_COLD _Pragma("GCC pop_options")
#else
#define MISSMETER_DETAIL_BEGIN_COLD
#define MISSMETER_DETAIL_END_COLD
#endif

// For a rare path of hot code, which must not take its caller's registers.
#define MISSMETER_DETAIL_COLD [[gnu::cold, gnu::noinline]]
#define MISSMETER_DETAIL_HOT [[gnu::always_inline]]

// What the user's macros make of the library.

// Whatever depends on the engine is declared in the inline namespace MISSMETER_DETAIL_BUILD, so that
// differently built files can share a program.
#if defined(MISSMETER_DISABLE)
#define MISSMETER_DETAIL_BUILD disabled_build
#elif !MISSMETER_DETAIL_LINUX
#define MISSMETER_DETAIL_BUILD unsupported_build
#elif defined(MISSMETER_SIMULATED)
#define MISSMETER_DETAIL_BUILD simulated_build
#else
#define MISSMETER_DETAIL_BUILD hardware_build
#endif

#if MISSMETER_DETAIL_LINUX && !defined(MISSMETER_DISABLE)
#define MISSMETER_DETAIL_COUNTS 1
#else
#define MISSMETER_DETAIL_COUNTS 0
#endif

#if MISSMETER_DETAIL_COUNTS && defined(MISSMETER_SIMULATED)
#define MISSMETER_DETAIL_TRACES 1
#else
#define MISSMETER_DETAIL_TRACES 0
#endif

#define MISSMETER_DETAIL_HAS_PMU (MISSMETER_DETAIL_COUNTS && !MISSMETER_DETAIL_TRACES)

// The optimiser treats such a function as if it were in another file.
#ifdef __clang__
#define MISSMETER_DETAIL_OPAQUE gnu::noinline
#else
#define MISSMETER_DETAIL_OPAQUE gnu::noipa
#endif

// This makes the compiler emit an inline function for other files to call. Without gnu::weak, Clang leaves
// out the symbol by which they call a constructor or a destructor.
#ifdef __clang__
#define MISSMETER_DETAIL_EMITTED gnu::used, gnu::weak
#else
#define MISSMETER_DETAIL_EMITTED gnu::used
#endif

#if MISSMETER_DETAIL_COUNTS && defined(MISSMETER_COMPILED)
#define MISSMETER_DETAIL_HEADER_ONLY 0
#else
#define MISSMETER_DETAIL_HEADER_ONLY 1
#endif

// MISSMETER_DETAIL_INLINE begins the definition of each function that a public header declares.
// - A build that counts nothing is always header-only, so that it can compile to nothing.
// - Compiled definitions stay inline, and so weak, which lets one program hold both engines and both modes.
// - They are opaque so that the user's code comes out the same in both modes, and is never taken to be cold.
// - A test of missmeter_add_test links the library in parts. For each feature that it does not link, it has a
//   macro such as MISSMETER_DETAIL_INLINE_EXPLAIN, and compiles what it calls of that feature.
#if !MISSMETER_DETAIL_COUNTS
#define MISSMETER_DETAIL_INLINE inline
#elif MISSMETER_DETAIL_HEADER_ONLY || defined(MISSMETER_DETAIL_IN_PARTS)
#define MISSMETER_DETAIL_INLINE [[MISSMETER_DETAIL_OPAQUE]] inline
#else
#define MISSMETER_DETAIL_INLINE [[MISSMETER_DETAIL_OPAQUE, MISSMETER_DETAIL_EMITTED]] inline
#endif

// This marks a function that a traced program can call, and that begins by making an `untraced`. The tracer
// finds the mark of that in the function's first block, and leaves out the call and the whole function. It is
// hidden so that no PLT comes between, and aligned so that no page boundary ends that block early.
#define MISSMETER_DETAIL_TRACED_EDGE [[MISSMETER_DETAIL_OPAQUE, gnu::visibility("hidden"), gnu::aligned(256)]]

// These are the same for code that every engine shares. The second is for the ends of a scope, which must
// cost no call of their own.
#if MISSMETER_DETAIL_TRACES
#define MISSMETER_DETAIL_EDGE MISSMETER_DETAIL_TRACED_EDGE
#define MISSMETER_DETAIL_THIN_EDGE MISSMETER_DETAIL_TRACED_EDGE
#else
#define MISSMETER_DETAIL_EDGE
#define MISSMETER_DETAIL_THIN_EDGE MISSMETER_DETAIL_HOT
#endif

// A disabled build prints no colour, since <iostream> would leave its static initialiser there.
#ifdef MISSMETER_DISABLE
#define MISSMETER_DETAIL_STREAMS plain_streams
#else
#define MISSMETER_DETAIL_STREAMS coloured_streams
#endif

namespace missmeter::detail {

// A public class names this as its friend, so that the library can reach the class's data.
struct access {
    template <class Value>
    MISSMETER_DETAIL_HOT static constexpr auto& data(Value& value) noexcept {
        return value.data_;
    }
};

template <class Value>
[[nodiscard]] MISSMETER_DETAIL_HOT constexpr auto& data_of(Value& value) noexcept {
    return access::data(value);
}

}  // namespace missmeter::detail
