#pragma once

#include <missmeter/detail/os/build.hpp>
#include <missmeter/detail/os/proc.hpp>
#include <missmeter/detail/sim/access.hpp>

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <span>
#include <string_view>

namespace missmeter::detail::sim {

// A range of addresses whose distances from `origin` are the same on every run.
struct area {
    word begin = 0;
    word end = (word{1} << 56U) - 1;
    word origin = 0;
};

MISSMETER_DETAIL_PER_MODULE inline constinit word early_mappings_end = 0;

// The C++ runtime allocates before any constructor of the program runs. Only an executable can act earlier.
#if MISSMETER_DETAIL_TRACES && (defined(__PIE__) || !defined(__PIC__))
[[gnu::weakref("nallocx")]] static void function_of_jemalloc_and_tcmalloc();

MISSMETER_DETAIL_PER_MODULE inline void prepare_for_allocators() noexcept {
    os::align_unused_heap();
    // These index tables by an address's bits, up to bit 33. Other programs are spared the address space.
    if (function_of_jemalloc_and_tcmalloc != nullptr && early_mappings_end == 0)
        early_mappings_end = os::fill_mapping_holes(word{16} << 30U);
}
[[gnu::used, gnu::section(".preinit_array")]] static void (*before_constructors)() = prepare_for_allocators;
#endif

// Where ASLR put the modules, stack, heap and mappings. It is noted before main, ahead of any allocation.
class landmarks {
  public:
    // A module that the program started with, which is never unloaded.
    struct startup_module {
        os::address_range range;
        os::address_range code;
        bool is_runtime = false;    // libc, the loader or the C++ runtime
        bool is_threading = false;  // the loader or OpenMP's runtime
    };

    void note() noexcept {
        heap = os::program_break();
        stack = reinterpret_cast<word>(__builtin_frame_address(0));
        // libc's record of the thread is next to the thread pointer, on one side or the other.
        constexpr word record_size = 1792;
        const auto thread = reinterpret_cast<word>(__builtin_thread_pointer());
#ifdef __x86_64__
        thread_block_ = {thread, thread + record_size};
#else
        thread_block_ = {thread - record_size, thread + 16};
#endif
        os::for_each_module([this](const os::loaded_module& each) {
            if (count_ < most_modules) modules_[count_++] = describe(each);
            const os::address_range& locals = each.thread_locals;
            if (locals.end + record_size >= thread_block_.begin &&
                locals.begin <= thread_block_.end + record_size)
                thread_block_ = {std::min(thread_block_.begin, locals.begin),
                                 std::max(thread_block_.end, locals.end)};
        });
        os::for_each_mapping([this](const os::mapping& each) {
            if (each.writable && each.is_anonymous) note_loose_pages(each.range);
        });
        constexpr word glibc_arena_size = word{64} << 20U;
        mappings_end =
            early_mappings_end != 0 ? early_mappings_end : os::fill_mapping_holes(glibc_arena_size);
    }

    [[nodiscard]] std::span<const startup_module> modules() const noexcept { return {modules_, count_}; }

    // Returns the area that holds `address`: one of `apart`, a module, the stack, the heap, or the program's
    // own mappings.
    [[nodiscard]] area area_of(word address, std::span<const os::address_range> apart) const noexcept {
        constexpr word far = word{1} << 40U;
        area result;
        bool found = false;
        // Where ranges overlap, the one that is claimed first wins.
        const auto claim = [&](word begin, word end, word origin) {
            if (found) return;
            begin = begin / page * page;
            end = (end + page - 1) / page * page;
            found = begin <= address && address < end;
            const word lower = found ? begin : (end <= address ? end : 0);
            const word upper = found ? end : (begin > address ? begin : result.end);
            result.begin = std::max(result.begin, lower);
            result.end = std::min(result.end, upper);
            result.origin = found ? origin / page * page : result.end - page;
        };
        for (const os::address_range& each : apart) claim(each.begin, each.end, each.end);
        for (const startup_module& each : modules())
            claim(each.range.begin, each.range.end, each.range.begin);
        claim(thread_block_.begin, thread_block_.end, thread_block_.begin);
        for (const word each : std::span(loose_pages_, loose_count_)) claim(each, each + page, each);
        claim(stack - (word{120} << 20U), stack + far, stack);  // the kernel leaves 128 MiB free
        claim(heap > far ? heap - far : 0, heap + far / 16, heap);
        claim(0, mappings_end, mappings_end);
        return result;
    }

    word heap = 0;
    word mappings_end = 0;  // 0 if unknown
    word stack = 0;
    // The program's global offset table, if its slots are not to be counted. Their order is the linker's.
    os::address_range uncounted_slots;

  private:
    static constexpr std::size_t most_modules = 512;
    static constexpr word page = 4096;

    // The kernel may have joined a small mapping to the end of a module.
    void note_loose_pages(os::address_range mapping) noexcept {
        for (const startup_module& each : modules()) {
            if (each.range.holds(mapping.begin)) mapping.begin = (each.range.end + page - 1) / page * page;
        }
        if (mapping.end - mapping.begin > 32 * page) return;
        for (word at = mapping.begin; at < mapping.end && loose_count_ < std::size(loose_pages_); at += page)
            loose_pages_[loose_count_++] = at;
    }

    static startup_module describe(const os::loaded_module& loaded) noexcept {
        const std::string_view path = loaded.path;
        const auto is_among =
            [name = path.substr(path.rfind('/') + 1)](std::initializer_list<const char*> starts) {
                return std::any_of(starts.begin(), starts.end(),
                                   [name](const char* each) { return name.starts_with(each); });
            };
        return {loaded.range, loaded.code,
                is_among({"libc.so", "libm.so", "libpthread.", "ld-", "libgcc_s.", "libstdc++.", "libc++"}),
                is_among({"ld-linux", "libgomp", "libomp", "libiomp"})};
    }

    startup_module modules_[most_modules] = {};
    std::size_t count_ = 0;
    os::address_range thread_block_;  // of the first thread
    // Each page of the loader's small mappings is an area, because they land in random holes between modules.
    word loose_pages_[96] = {};
    std::size_t loose_count_ = 0;
};

}  // namespace missmeter::detail::sim
