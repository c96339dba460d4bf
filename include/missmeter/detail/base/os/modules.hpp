#pragma once

#include <missmeter/detail/base/os/address_space.hpp>

#include <dlfcn.h>

#include <atomic>

// Lets the executable and the shared libraries of a process find the objects that they share.
namespace missmeter::detail::os {

struct anchor {
    std::atomic<void*> regions;
    std::atomic<void*> model;
};
}  // namespace missmeter::detail::os

// Other modules find this through an ELF note that holds its offset. A symbol would not do, because an
// executable exports none to what it loads with dlopen, and a version script hides a library's.
extern "C" {
MISSMETER_DETAIL_PER_MODULE
[[gnu::used]] inline constinit missmeter::detail::os::anchor missmeter_detail_anchor{};
}
asm(".pushsection .note.missmeter, \"a\", %note\n"
    ".balign 4\n"
    ".long 10, 8, 1\n"
    ".asciz \"missmeter\"\n"
    ".balign 4\n"
    ".quad missmeter_detail_anchor - .\n"
    ".popsection");

namespace missmeter::detail::os {

MISSMETER_DETAIL_BEGIN_COLD

// Returns null if the module has no note of ours.
inline anchor* anchor_in(const loaded_module& loaded) noexcept {
    constexpr char owner_name[] = "missmeter";
    for (const Elf64_Phdr& part : loaded.segments) {
        const std::uint64_t alignment = part.p_align == 8 ? 8 : 4;
        const auto aligned = [alignment](std::uint64_t at) {
            return (at + alignment - 1) / alignment * alignment;
        };
        const std::uint64_t end = loaded.bias + part.p_vaddr + (part.p_type == PT_NOTE ? part.p_memsz : 0);
        for (std::uint64_t at = loaded.bias + part.p_vaddr; at + sizeof(Elf64_Nhdr) <= end;) {
            const auto* const note = reinterpret_cast<const Elf64_Nhdr*>(at);
            const std::uint64_t content = aligned(at + sizeof *note + note->n_namesz);
            at = aligned(content + note->n_descsz);
            if (at <= end && note->n_namesz == sizeof owner_name &&
                std::memcmp(note + 1, owner_name, sizeof owner_name) == 0) {
                std::uint64_t offset = 0;
                std::memcpy(&offset, reinterpret_cast<const void*>(content), sizeof offset);
                return reinterpret_cast<anchor*>(content + offset);
            }
        }
    }
    return nullptr;
}

MISSMETER_DETAIL_END_COLD

// Returns the Shared of an earlier module with the same layout, or else the one that make() returns. No lock
// is needed, as modules first call this while they load, one at a time.
template <class Shared, class Make>
MISSMETER_DETAIL_PER_MODULE Shared& shared_by_modules(std::atomic<void*> anchor::*which, Make make) noexcept {
    std::atomic<void*>& own = missmeter_detail_anchor.*which;
    auto* found = static_cast<Shared*>(own.load(std::memory_order_acquire));
    if (found != nullptr) return *found;
    for_each_module([&](const loaded_module& each) {
        const anchor* const other = anchor_in(each);
        auto* const theirs = other != nullptr ? static_cast<Shared*>((other->*which).load()) : nullptr;
        if (found == nullptr && theirs != nullptr && theirs->has_our_layout()) found = theirs;
    });
    if (found == nullptr) found = make();
    own.store(found, std::memory_order_release);
    return *found;
}

// Only PIC code can be in a shared library, and a static link warns of any mention of dlopen.
#if defined(__PIC__) && !defined(__PIE__)

// The reference is weak, so that no program needs -ldl. One without dlopen has nothing to unload.
[[gnu::weakref("dlopen")]] static void* dlopen_if_linked(const char* path, int flags);

// Makes dlclose leave the calling module's code and constants in place.
MISSMETER_DETAIL_PER_MODULE inline void keep_this_module_loaded() noexcept {
    static constinit std::atomic<bool> kept = false;
    if (kept.exchange(true, std::memory_order_relaxed)) return;
    const char* own_path = "";
    for_each_module([&own_path](const loaded_module& each) {
        if (anchor_in(each) == &missmeter_detail_anchor) own_path = each.path;
    });
    if (*own_path != '\0' && dlopen_if_linked != nullptr)
        dlopen_if_linked(own_path, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

#else

MISSMETER_DETAIL_PER_MODULE inline void keep_this_module_loaded() noexcept {}

#endif

}  // namespace missmeter::detail::os
