#pragma once

#include <missmeter/detail/os/address_space.hpp>

#if MISSMETER_DETAIL_LINUX

#include <elf.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

namespace missmeter::detail::os {

[[nodiscard]] inline bool fills_offset_table(const Elf64_Rela& relocation) noexcept {
    const auto type = ELF64_R_TYPE(relocation.r_info);
#ifdef __x86_64__
    return type == R_X86_64_GLOB_DAT || type == R_X86_64_JUMP_SLOT;
#else
    return type == R_AARCH64_GLOB_DAT || type == R_AARCH64_JUMP_SLOT;
#endif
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
            if (part.p_type == PT_LOAD && part.p_offset == 0) bias_ = start - part.p_vaddr;
            if (part.p_type == PT_DYNAMIC) dynamic = part.p_vaddr;
        }
        if (dynamic != 0) entries_ = reinterpret_cast<const Elf64_Dyn*>(bias_ + dynamic);
    }

    [[nodiscard]] address_range offset_table() const noexcept {
        address_range table{~std::uint64_t{0}, 0};
        for (const auto part : {relocations(DT_RELA, DT_RELASZ), relocations(DT_JMPREL, DT_PLTRELSZ)}) {
            for (const Elf64_Rela& each : part) {
                const std::uint64_t slot = bias_ + each.r_offset;
                if (fills_offset_table(each))
                    table = {std::min(table.begin, slot), std::max(table.end, slot + sizeof slot)};
            }
        }
        return table.end != 0 ? table : address_range{};
    }

    // The function that the loader will bind a slot of the PLT to, or "".
    [[nodiscard]] std::string_view function_for(std::uint64_t slot) const noexcept {
        for (const Elf64_Rela& each : relocations(DT_JMPREL, DT_PLTRELSZ)) {
            if (bias_ + each.r_offset == slot)
                return table<char>(DT_STRTAB) + table<Elf64_Sym>(DT_SYMTAB)[ELF64_R_SYM(each.r_info)].st_name;
        }
        return {};
    }

  private:
    [[nodiscard]] std::uint64_t value_of(Elf64_Sxword tag) const noexcept {
        for (const Elf64_Dyn* entry = entries_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
            if (entry->d_tag == tag) return entry->d_un.d_val;
        }
        return 0;
    }
    template <class Entry>
    [[nodiscard]] const Entry* table(Elf64_Sxword tag) const noexcept {
        // glibc has added the bias, and musl has not.
        const std::uint64_t address = value_of(tag);
        return reinterpret_cast<const Entry*>(address < bias_ ? address + bias_ : address);
    }
    [[nodiscard]] std::span<const Elf64_Rela> relocations(Elf64_Sxword tag,
                                                          Elf64_Sxword size) const noexcept {
        return {table<Elf64_Rela>(tag), value_of(size) / sizeof(Elf64_Rela)};
    }

    std::uint64_t bias_ = 0;
    const Elf64_Dyn* entries_ = nullptr;
};

// The slots of the executable's global offset table, through which it reaches shared libraries. The range is
// empty in a static executable.
[[nodiscard]] inline address_range program_offset_table() noexcept {
    std::uint64_t start = 0;
    for_each_module([&start](const loaded_module& each) { start = start != 0 ? start : each.range.begin; });
    return dynamic_section(start).offset_table();
}

}  // namespace missmeter::detail::os

#endif
