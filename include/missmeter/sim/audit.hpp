#pragma once

#include <missmeter/os/owner.hpp>
#include <missmeter/sim/feed.hpp>
#include <missmeter/sim/reasons.hpp>

#include <cstring>

// Finds memory work that the model did not see: the kernel marks each page that the process touches, and
// those are set against the pages that instrumented code reported.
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
};
MISSMETER_DETAIL_SHARED inline audit_books* the_audit_books;

// Of one region. All members are called backstage, with the thread's batch drained.
class audit {
  public:
    struct report {
        bool conclusive = false;
        cause blind_work;
        bool stores_hidden = false;
        bool faults_known = false;
        word faults = 0;
    };

    void open(bool probe_stores) noexcept {
        outer_probe_ = the_feed.probe;
        probing_ = probe_stores;
        if (probing_) use_probe(&probe_);
        marks_cleared_ = clear_marks();
        faults_known_ = os::thread_page_faults(faults_before_);
        faults_before_ -= faults_of_observers;
    }

    // `accesses` is how many the model saw.
    [[nodiscard]] report judge(word accesses) noexcept {
        report result;
        result.stores_hidden = probe_.stores_were_hidden();
        result.faults_known = faults_known_ && os::thread_page_faults(result.faults);
        result.faults = result.faults_known ? result.faults - faults_of_observers - faults_before_ : 0;
        if (!marks_cleared_) return result;

        const locked_books books;
        findings found = books->closed;
        if (!count_marks(*books, found)) return result;
        const word seen = found.seen - before_.seen;
        const word allowances[memory_kinds] = {
            10 * os::page_size(),  // malloc's records, stdio's buffers and the audit's own
            32 * os::page_size(),  // call frames
            word{1} << 20U};       // unwinding tables and constants, which the kernel maps in blocks
        word marked = 0;
        for (const memory_kind kind : {heap_memory, stack_memory, file_memory}) {
            const word unseen = found.unseen[kind] - before_.unseen[kind];
            if (unseen > allowances[kind] + seen / 16) marked += unseen;
        }
        // Memory that was unmapped again has lost its marks, but its page faults remain.
        const word faulted =
            result.faults > accesses + fault_allowance ? (result.faults - accesses) * os::page_size() : 0;
        const bool clean = faulted == 0 && marked == 0;
        result.conclusive = clean || faulted != 0 || !company_.has_run();
        if (clean || !result.conclusive) return result;
        result.blind_work =
            cause(reasons::blind_work)
                .with(static_cast<long long>(seen >> 10U))
                .with(static_cast<long long>((marked > faulted ? marked : faulted) >> 10U))
                .with(suspect(*books, found.unseen[stack_memory] - before_.unseen[stack_memory] == marked));
        return result;
    }

    void close() noexcept {
        if (probing_) use_probe(outer_probe_);
        if (!marks_cleared_) return;
        const locked_books books;
        --books->open_audits;
        the_feed.audited_pages = outer_pages_;
    }

  private:
    // For the first run of the region's code.
    static constexpr word fault_allowance = 128;

    class locked_books {
      public:
        locked_books() noexcept : process_(os::this_process()) {
            ::pthread_mutex_lock(&process_->mutex);
            if (the_audit_books == nullptr)
                the_audit_books =
                    static_cast<audit_books*>(os::map_aside(sizeof(audit_books), sizeof(audit_books)));
        }
        ~locked_books() { ::pthread_mutex_unlock(&process_->mutex); }
        locked_books(const locked_books&) = delete;
        locked_books& operator=(const locked_books&) = delete;

        explicit operator bool() const noexcept { return the_audit_books != nullptr; }
        audit_books& operator*() const noexcept { return *the_audit_books; }
        audit_books* operator->() const noexcept { return the_audit_books; }

      private:
        os::process_state* process_;
    };

    static void use_probe(store_probe* probe) noexcept {
        drain();
        the_feed.probe = probe;
        set_batch_length(probe != nullptr ? 0 : batch_size);
    }

    [[nodiscard]] bool clear_marks() noexcept {
        const locked_books books;
        if (!books || (books->open_audits != 0 && !count_marks(*books, books->closed))) return false;
        company_.note();
        books->pages.clear();
        if (!os::forget_touches(books->spare)) return false;
        ++books->open_audits;
        before_ = books->closed;
        outer_pages_ = the_feed.audited_pages;
        the_feed.audited_pages = &books->pages;
        for (fed_model* each = the_feed.models; each != nullptr; each = each->next)
            each->model.report_pages_afresh();
        return true;
    }

    [[nodiscard]] static const char* suspect(const audit_books& books, bool on_stack) noexcept {
        if (on_stack) return "deep recursion (call frames are invisible)";
        return books.library[0] != '\0' ? books.library : "plain object files, libc, malloc and system calls";
    }

    // What was mapped before main is the dynamic linker's and the libraries' own.
    [[nodiscard]] static memory_kind kind_of(const os::touched_mapping& mapping) noexcept {
        if (mapping.stack) return stack_memory;
        const word level = the_landmarks.mappings_end;
        return mapping.of_file || (level != 0 && mapping.range.begin >= level) ? file_memory : heap_memory;
    }

    // These run in any region, and the dynamic linker searches their tables.
    [[nodiscard]] static bool is_runtime(const char* file) noexcept {
        for (const char* prefix :
             {"libc.so", "libc-2", "ld-", "libm.so", "libgcc_s", "libstdc++", "libc++", "libpthread"}) {
            if (std::strncmp(file, prefix, std::strlen(prefix)) == 0) return true;
        }
        return false;
    }

    // Adds what has happened since the marks were cleared.
    [[nodiscard]] static bool count_marks(audit_books& books, findings& found) noexcept {
        found.seen += books.pages.size() * seen_pages::page_size;
        word most_code = 0;
        books.library[0] = '\0';
        return os::for_each_touched_mapping(books.text, [&](const os::touched_mapping& mapping) {
            if (is_runtime(mapping.name)) return;
            if (mapping.executable && !mapping.writable) {
                if (std::strstr(mapping.name, ".so") == nullptr || mapping.touched <= most_code) return;
                most_code = mapping.touched;
                std::memcpy(books.library, mapping.name, sizeof books.library);
                return;
            }
            // One access may make the kernel mark a whole huge page, or a file's neighbouring pages.
            const word grain =
                mapping.huge_pages || mapping.of_file ? seen_pages::block_size : os::page_size();
            const auto [begin, end] = mapping.range;
            const word explained =
                books.pages.bytes_in(begin, end, grain) + (mapping.huge_pages ? 2 * grain : 0);
            const word unseen = mapping.touched > explained ? mapping.touched - explained : 0;
            found.unseen[kind_of(mapping)] += unseen;
        });
    }

    bool marks_cleared_ = false;
    bool probing_ = false;
    bool faults_known_ = false;
    word faults_before_ = 0;
    store_probe probe_;
    store_probe* outer_probe_ = nullptr;
    findings before_;
    seen_pages* outer_pages_ = nullptr;
    os::company company_;
};

}  // namespace missmeter::detail::sim
