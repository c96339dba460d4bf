#pragma once

#include <missmeter/detail/base/os/process.hpp>

#if MISSMETER_DETAIL_LINUX
#include <elf.h>
#include <link.h>
#endif

// The loaded modules, and the parts of the address space that ASLR moves.
namespace missmeter::detail::os {
MISSMETER_DETAIL_BEGIN_COLD

#if MISSMETER_DETAIL_LINUX

// The program, whose path is empty, or a library.
struct loaded_module {
    address_range range;
    address_range code;
    address_range thread_locals;  // the calling thread's; empty if it has none yet
    std::uint64_t bias;           // subtract this from an address to get the one in the file
    const char* path;
    std::span<const Elf64_Phdr> segments;
};

inline loaded_module module_of(const dl_phdr_info& loaded) noexcept {
    constexpr address_range none{~std::uint64_t{0}, 0};
    const char* const path = loaded.dlpi_name != nullptr ? loaded.dlpi_name : "";
    loaded_module found{none, none, {}, loaded.dlpi_addr, path, {loaded.dlpi_phdr, loaded.dlpi_phnum}};
    for (const Elf64_Phdr& part : found.segments) {
        const auto locals = reinterpret_cast<std::uint64_t>(loaded.dlpi_tls_data);
        if (part.p_type == PT_TLS && locals != 0) found.thread_locals = {locals, locals + part.p_memsz};
        if (part.p_type != PT_LOAD) continue;
        const std::uint64_t begin = found.bias + part.p_vaddr, end = begin + part.p_memsz;
        found.range = {std::min(found.range.begin, begin), std::max(found.range.end, end)};
        if ((part.p_flags & PF_X) != 0) found.code = {begin, end};
    }
    return found;
}

// Calls visit(const loaded_module&) for each, the program first.
template <class Visit>
void for_each_module(Visit visit) noexcept {
    const auto each = [](dl_phdr_info* loaded, std::size_t /*size*/, void* context) {
        const loaded_module found = module_of(*loaded);
        if (found.range.end != 0) (*static_cast<Visit*>(context))(found);
        return 0;
    };
    ::dl_iterate_phdr(each, &visit);
}

inline std::uint64_t program_break() noexcept { return static_cast<std::uint64_t>(::syscall(SYS_brk, 0)); }

inline std::uint64_t vdso_address() noexcept { return ::getauxval(AT_SYSINFO_EHDR); }
// An address on the first thread's stack that lies above all its frames.
inline std::uint64_t above_first_frame() noexcept { return ::getauxval(AT_RANDOM); }

// This makes the system call itself, as the model replaces libc's mprotect.
MISSMETER_DETAIL_HOT inline int protect(void* start, std::size_t size, int rights) noexcept {
    return static_cast<int>(::syscall(SYS_mprotect, start, size, rights));
}

// Where a recent glibc uses huge pages, it ends the heap on one. The room left then depends on where the heap
// began, and decides which blocks are mapped instead. In a static program, the heap is in use before this can
// be called.
inline void align_unused_heap() noexcept {
    constexpr std::uint64_t huge_page = std::uint64_t{2} << 20U;
    const std::uint64_t gap = -program_break() % huge_page / page_size() * page_size();
    if (::getauxval(AT_BASE) != 0 && gap != 0) static_cast<void>(::sbrk(static_cast<std::intptr_t>(gap)));
}

// Probes with a futex call that reads the word and wakes nobody, so a bad address cannot cause a signal.
inline bool is_readable(std::uint64_t address) noexcept {
    constexpr long private_compare_and_requeue = 128 + 4;
    std::uint32_t other = 0;
    return ::syscall(SYS_futex, address / 4 * 4, private_compare_and_requeue, 0L, 0L, &other, 0L) == 0 ||
           errno == EAGAIN;
}

// The kernel and malloc align some mappings, which leaves holes of random size that later mappings may or may
// not fit. This fills the holes with inaccessible mappings, down to an aligned address that it returns: all
// later mappings lie at the same distances below that on every run. Returns 0 if mappings do not grow down.
inline std::uint64_t fill_mapping_holes(std::uint64_t alignment) noexcept {
    const auto reserve = [](std::uint64_t size) {
        void* const at = ::mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        return at == MAP_FAILED ? 0 : reinterpret_cast<std::uint64_t>(at);
    };
    const auto release = [](std::uint64_t at, std::uint64_t size) {
        if (at != 0) unmap(reinterpret_cast<void*>(at), size);
    };
    const std::uint64_t upper = reserve(alignment);
    const std::uint64_t lower = reserve(alignment);
    release(lower, alignment);
    if (lower == 0 || lower > upper) {
        release(upper, alignment);
        return 0;
    }
    const std::uint64_t level = (upper + alignment - 1) / alignment * alignment;
    release(upper, level - upper);
    for (std::uint64_t size = alignment / 2; size >= page_size(); size /= 2) {
        std::uint64_t filler = reserve(size);
        while (filler >= level) filler = reserve(size);
        release(filler, size);
    }
    return level;
}

// Reads a loaded module's dynamic section. It takes none of the loader's locks.
class dynamic_section {
  public:
    // `start` is the module's lowest address, where its ELF header is.
    explicit dynamic_section(std::uint64_t start) noexcept {
        const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(start);
        if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return;
        std::uint64_t dynamic = 0;
        for (const Elf64_Phdr& part :
             std::span(reinterpret_cast<const Elf64_Phdr*>(start + header.e_phoff), header.e_phnum)) {
            // A segment with nothing from the file may have offset 0 too.
            if (part.p_type == PT_LOAD && part.p_offset == 0 && part.p_filesz != 0)
                bias_ = start - part.p_vaddr;
            if (part.p_type == PT_DYNAMIC) dynamic = part.p_vaddr;
        }
        if (dynamic != 0) entries_ = reinterpret_cast<const Elf64_Dyn*>(bias_ + dynamic);
    }

    address_range offset_table() const noexcept {
        address_range table{~std::uint64_t{0}, 0};
        for (const auto part : {relocations(DT_RELA, DT_RELASZ), relocations(DT_JMPREL, DT_PLTRELSZ)}) {
            for (const Elf64_Rela& each : part) {
                const std::uint64_t slot = bias_ + each.r_offset;
                if (ELF64_R_TYPE(each.r_info) == data_slot || ELF64_R_TYPE(each.r_info) == jump_slot)
                    table = {std::min(table.begin, slot), std::max(table.end, slot + sizeof slot)};
            }
        }
        return table.end != 0 ? table : address_range{};
    }

    // The function that the loader will bind a slot of the PLT to, or "".
    std::string_view function_for(std::uint64_t slot) const noexcept {
        // The relocations are in the order of their slots, but for those of indirect functions.
        const std::span<const Elf64_Rela> all = relocations(DT_JMPREL, DT_PLTRELSZ);
        const std::uint64_t usual = all.empty() ? 0 : (slot - bias_ - all[0].r_offset) / sizeof slot;
        for (std::size_t i = 0; i < all.size(); ++i) {
            const Elf64_Rela& each = all[(usual + all.size() - i) % all.size()];
            if (bias_ + each.r_offset == slot)
                return table<char>(DT_STRTAB) + table<Elf64_Sym>(DT_SYMTAB)[ELF64_R_SYM(each.r_info)].st_name;
        }
        return {};
    }

  private:
#ifdef __x86_64__
    static constexpr Elf64_Xword data_slot = R_X86_64_GLOB_DAT, jump_slot = R_X86_64_JUMP_SLOT;
#else
    static constexpr Elf64_Xword data_slot = R_AARCH64_GLOB_DAT, jump_slot = R_AARCH64_JUMP_SLOT;
#endif

    std::uint64_t value_of(Elf64_Sxword tag) const noexcept {
        for (const Elf64_Dyn* entry = entries_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
            if (entry->d_tag == tag) return entry->d_un.d_val;
        }
        return 0;
    }
    template <class Entry>
    const Entry* table(Elf64_Sxword tag) const noexcept {
        // glibc has added the bias, and musl has not.
        const std::uint64_t address = value_of(tag);
        return reinterpret_cast<const Entry*>(address < bias_ ? address + bias_ : address);
    }
    std::span<const Elf64_Rela> relocations(Elf64_Sxword tag, Elf64_Sxword size) const noexcept {
        return {table<Elf64_Rela>(tag), value_of(size) / sizeof(Elf64_Rela)};
    }

    std::uint64_t bias_ = 0;
    const Elf64_Dyn* entries_ = nullptr;
};

// The slots of the executable's global offset table, through which it reaches shared libraries. The range is
// empty in a static executable.
inline address_range program_offset_table() noexcept {
    std::uint64_t start = 0;
    for_each_module([&start](const loaded_module& each) { start = start != 0 ? start : each.range.begin; });
    return dynamic_section(start).offset_table();
}

#endif

// Whether the file is libc, the loader or the C++ runtime.
inline bool is_runtime_module(std::string_view path) noexcept {
    const std::string_view name = path.substr(path.rfind('/') + 1);
    for (const char* start :
         {"libc.so", "libm.so", "libpthread.", "ld-", "libgcc_s.", "libstdc++.", "libc++"}) {
        if (name.starts_with(start)) return true;
    }
    return false;
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::os
