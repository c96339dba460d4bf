#pragma once

#include <missmeter/detail/base/build.hpp>

#include <dlfcn.h>
#include <link.h>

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

// Returns null if the segment has no note of ours.
inline anchor* anchor_in(const char* notes, std::size_t size, std::size_t alignment) noexcept {
    constexpr char owner_name[] = "missmeter";
    const auto aligned = [alignment](std::size_t offset) {
        return (offset + alignment - 1) / alignment * alignment;
    };
    for (std::size_t at = 0; at + sizeof(Elf64_Nhdr) <= size;) {
        Elf64_Nhdr header;
        std::memcpy(&header, notes + at, sizeof header);
        const char* const name = notes + at + sizeof header;
        const std::size_t content = aligned(at + sizeof header + header.n_namesz);
        at = aligned(content + header.n_descsz);
        if (at > size || header.n_namesz != sizeof owner_name ||
            std::memcmp(name, owner_name, sizeof owner_name) != 0)
            continue;
        std::uintptr_t offset = 0;
        std::memcpy(&offset, notes + content, sizeof offset);
        return reinterpret_cast<anchor*>(reinterpret_cast<std::uintptr_t>(notes + content) + offset);
    }
    return nullptr;
}

// Calls visit(anchor*, const char* path) for each loaded module that has one. The executable's path is
// empty.
template <class Visit>
void for_each_anchor(Visit visit) noexcept {
    const auto in_module = [](dl_phdr_info* loaded, std::size_t /*size*/, void* visitor) {
        for (const Elf64_Phdr* each = loaded->dlpi_phdr; each != loaded->dlpi_phdr + loaded->dlpi_phnum;
             ++each) {
            if (each->p_type != PT_NOTE) continue;
            const char* const notes = reinterpret_cast<const char*>(loaded->dlpi_addr + each->p_vaddr);
            if (anchor* const found = anchor_in(notes, each->p_memsz, each->p_align == 8 ? 8 : 4)) {
                (*static_cast<Visit*>(visitor))(found, loaded->dlpi_name);
            }
        }
        return 0;
    };
    ::dl_iterate_phdr(in_module, &visit);
}

// Returns the Shared of an earlier module with the same layout, or else the one that make() returns. No lock
// is needed, as modules first call this while they load, one at a time.
template <class Shared, class Make>
MISSMETER_DETAIL_PER_MODULE Shared& shared_by_modules(std::atomic<void*> anchor::*which, Make make) noexcept {
    std::atomic<void*>& own = missmeter_detail_anchor.*which;
    auto* found = static_cast<Shared*>(own.load(std::memory_order_acquire));
    if (found != nullptr) return *found;
    for_each_anchor([&](anchor* other, const char* /*path*/) {
        auto* const theirs = static_cast<Shared*>((other->*which).load(std::memory_order_acquire));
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
    for_each_anchor([&own_path](const anchor* found, const char* module_path) {
        if (found == &missmeter_detail_anchor && module_path != nullptr) own_path = module_path;
    });
    if (*own_path != '\0' && dlopen_if_linked != nullptr)
        dlopen_if_linked(own_path, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

#else

MISSMETER_DETAIL_PER_MODULE inline void keep_this_module_loaded() noexcept {}

#endif

}  // namespace missmeter::detail::os
