#pragma once

#include <missmeter/os/owner.hpp>
#include <missmeter/os/referenced_pages.hpp>
#include <missmeter/sim/areas.hpp>
#include <missmeter/sim/seen_pages.hpp>

#include <cstring>

// Sets the pages that the kernel has marked as touched against those that instrumented code reported.
namespace missmeter::detail::sim {

enum memory_kind : std::uint8_t { heap_memory, stack_memory, file_memory, memory_kinds };

// What the audit has found so far, in bytes of pages.
struct findings {
    word seen = 0;
    word unseen[memory_kinds] = {};
};

// The marks are the whole process's, so audits that overlap, on one thread or several, share this.
struct audit_books {
    os::spare_pages spare;
    seen_pages pages;
    char text[16384];
    findings closed;  // before the marks were last cleared
    word open_audits;
    char library[64];  // the one whose code was touched most
    word library_code;
};
MISSMETER_DETAIL_SHARED inline audit_books* the_audit_books;

class locked_books {
  public:
    enum patience : std::uint8_t { waiting, if_free };

    explicit locked_books(patience how = waiting) noexcept : mutex_(&os::this_process()->mutex) {
        if ((how == waiting ? ::pthread_mutex_lock(mutex_) : ::pthread_mutex_trylock(mutex_)) != 0) {
            mutex_ = nullptr;
        } else if (the_audit_books == nullptr) {
            the_audit_books =
                static_cast<audit_books*>(os::map_aside(sizeof(audit_books), sizeof(audit_books)));
        }
    }
    ~locked_books() {
        if (mutex_ != nullptr) ::pthread_mutex_unlock(mutex_);
    }
    locked_books(const locked_books&) = delete;
    locked_books& operator=(const locked_books&) = delete;

    explicit operator bool() const noexcept { return mutex_ != nullptr && the_audit_books != nullptr; }
    audit_books& operator*() const noexcept { return *the_audit_books; }
    audit_books* operator->() const noexcept { return the_audit_books; }

  private:
    pthread_mutex_t* mutex_;
};

// What was mapped before main is the dynamic linker's and the libraries' own.
[[nodiscard]] inline memory_kind kind_of(const os::touched_mapping& mapping) noexcept {
    if (mapping.stack) return stack_memory;
    const word level = the_landmarks.mappings_end;
    return mapping.of_file || (level != 0 && mapping.range.begin >= level) ? file_memory : heap_memory;
}

// These run in any region, and the dynamic linker searches their tables.
[[nodiscard]] inline bool is_runtime(const char* file) noexcept {
    for (const char* prefix : {"libc.so", "libc-2", "ld-", "libm.so", "libgcc_s", "libstdc++", "libc++",
                               "libpthread", "libdl.so", "librt.so"}) {
        if (std::strncmp(file, prefix, std::strlen(prefix)) == 0) return true;
    }
    return false;
}

[[nodiscard]] inline bool has_other_libraries() noexcept {
    bool any = false;
    os::for_each_module([&any](const os::address_range& /*range*/, const char* path) {
        const char* const slash = std::strrchr(path, '/');
        any = any || (slash != nullptr && !is_runtime(slash + 1));
    });
    return any;
}

// The unseen work that any region has.
[[nodiscard]] inline word allowance_for(memory_kind kind) noexcept {
    if (kind == heap_memory)
        return 10 * os::page_size();  // malloc's records, stdio's buffers and the audit's own
    if (kind == stack_memory) return 32 * os::page_size();  // call frames
    return word{1} << 20U;  // unwinding tables and constants, which the kernel maps in blocks
}

// Adds what has happened since the marks were cleared.
[[nodiscard]] inline bool count_marks(audit_books& books, findings& found) noexcept {
    found.seen += books.pages.size() * seen_pages::page_size;
    return os::for_each_touched_mapping(books.text, [&](const os::touched_mapping& mapping) {
        if (is_runtime(mapping.name)) return;
        if (mapping.executable && !mapping.writable) {
            if (std::strstr(mapping.name, ".so") == nullptr || mapping.touched <= books.library_code) return;
            books.library_code = mapping.touched;
            std::memcpy(books.library, mapping.name, sizeof books.library);
            return;
        }
        // One access may make the kernel mark a whole huge page, or a file's neighbouring pages.
        const word grain = mapping.huge_pages || mapping.of_file ? seen_pages::block_size : os::page_size();
        const auto [begin, end] = mapping.range;
        const word explained = books.pages.bytes_in(begin, end, grain) + (mapping.huge_pages ? 2 * grain : 0);
        const word unseen = mapping.touched > explained ? mapping.touched - explained : 0;
        found.unseen[kind_of(mapping)] += unseen;
    });
}

}  // namespace missmeter::detail::sim
