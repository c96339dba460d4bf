#pragma once

#include <missmeter/sim/audit_books.hpp>
#include <missmeter/sim/feed.hpp>
#include <missmeter/sim/reasons.hpp>

#include <cerrno>
#include <cstdlib>
#include <utility>

namespace missmeter::detail::sim {

class audit;
MISSMETER_DETAIL_SHARED inline __thread audit* innermost_audit;

// Finds a region's memory work that the model did not see. All members are called backstage, with the
// thread's batch drained.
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
        if (innermost_audit == nullptr) settle_heap();
        marks_cleared_ = clear_marks();
        faults_known_ = os::thread_page_faults(faults_before_);
        faults_before_ -= faults_of_observers;
        growth_before_ = the_tap.freed->growth();
    }

    // `accesses` is how many the model saw.
    [[nodiscard]] report judge(word accesses) noexcept {
        report result;
        result.stores_hidden = probe_.stores_were_hidden();
        result.faults_known = faults_known_ && os::thread_page_faults(result.faults);
        result.faults = result.faults_known ? result.faults - faults_of_observers - faults_before_ : 0;
        result.faults_known = result.faults_known && the_tap.freed->growth() == growth_before_;
        if (!marks_cleared_) return result;

        const locked_books books;
        findings found = books->closed;
        if (!count_marks(*books, found)) return result;
        const word seen = found.seen - before_.seen;
        const word sorted = the_tap.sorted_unseen - sorted_before_;
        word marked = sorted > seen / 16 ? sorted : 0;
        for (const memory_kind kind : {heap_memory, stack_memory, file_memory}) {
            const word unseen = found.unseen[kind] - before_.unseen[kind];
            if (unseen > allowance_for(kind) + seen / 16) marked += unseen;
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
                .with(sorted > seen / 16
                          ? "qsort (std::sort is modelled)"
                          : suspect(*books,
                                    found.unseen[stack_memory] - before_.unseen[stack_memory] == marked));
        return result;
    }

    void close() noexcept {
        if (probing_) use_probe(outer_probe_);
        if (!marks_cleared_) return;
        const locked_books books;
        --books->open_audits;
        // With fibers, regions need not end in the order that they began.
        for (audit** link = &innermost_audit; *link != nullptr; link = &(*link)->outer_) {
            if (*link != this) continue;
            *link = outer_;
            break;
        }
        if (innermost_audit != nullptr) return innermost_audit->plan_checkpoint();
        the_feed.audited_pages = nullptr;
        the_tap.checkpoint = the_feed.checkpoint = nullptr;
    }

  private:
    // For the first run of the region's code.
    static constexpr word fault_allowance = 128;

    // glibc merges and files freed blocks at the next large malloc, 10,000 at a time. In a region, that would
    // be blind work which an earlier test left behind.
    static void settle_heap() noexcept {
        for (int round = 0; round < 64; ++round) {
            void* const block = std::malloc(4096);
            asm volatile("" : : "r"(block) : "memory");
            std::free(block);
        }
        the_tap.freed->forget();
    }

    static void use_probe(store_probe* probe) noexcept {
        drain();
        the_feed.probe = probe;
        set_batch_length(probe != nullptr ? 0 : batch_size);
    }

    [[nodiscard]] bool clear_marks() noexcept {
        other_libraries_ = has_other_libraries();
        // A checkpoint visits every page of the process.
        for (const word pages = os::resident_pages(); 2 * shortest_gap_ <= pages;) shortest_gap_ *= 2;
        const locked_books books;
        if (!books || (books->open_audits != 0 && !count_marks(*books, books->closed))) return false;
        company_.note();
        books->pages.clear();
        if (!os::forget_touches(books->spare)) return false;
        ++books->open_audits;
        before_ = books->closed;
        books->library[0] = '\0';
        books->library_code = 0;
        outer_ = std::exchange(innermost_audit, this);
        the_feed.audited_pages = &books->pages;
        drained_before_ = the_feed.drained;
        filled_before_ = the_feed.lines_filled;
        sorted_before_ = the_tap.sorted_unseen;
        plan_checkpoint();
        return true;
    }

    [[nodiscard]] static const char* suspect(const audit_books& books, bool on_stack) noexcept {
        if (on_stack) return "deep recursion (call frames are invisible)";
        return books.library[0] != '\0' ? books.library : "plain object files, libc, malloc and system calls";
    }

    // Marks cannot show unseen work on a page that the model saw too. So they are counted and cleared
    // each time the accesses have grown by half: work on what the region filled earlier then stands out.
    void plan_checkpoint() noexcept {
        const word half = (the_feed.drained - drained_before_) / 2;
        the_feed.checkpoint_due = the_feed.drained + (half > shortest_gap_ ? half : shortest_gap_);
        the_feed.checkpoint = [] {
            const backstage auditing;
            const int error = errno;
            innermost_audit->checkpoint();
            errno = error;
        };
        the_tap.checkpoint = nullptr;
    }

    void checkpoint() noexcept {
        drain();
        plan_checkpoint();
        // It takes as long as 100,000 accesses or more, so there must be a reason.
        if (!other_libraries_ && the_feed.lines_filled - filled_before_ < 4096) return;
        word faults = 0, faults_after = 0;
        const bool faults_known = os::thread_page_faults(faults);
        // The region may hold the lock itself.
        const locked_books books(locked_books::if_free);
        if (!books || books->open_audits != 1) return;
        findings found = books->closed;
        if (!count_marks(*books, found) || !os::forget_touches(books->spare)) return;
        for (const memory_kind kind : {heap_memory, stack_memory, file_memory}) {
            const word unseen = found.unseen[kind] - books->closed.unseen[kind];
            const word usual = allowance_for(kind) / (kind == heap_memory ? 2 : 1);
            if (unseen > usual) books->closed.unseen[kind] += unseen - usual;
        }
        books->pages.set_aside();
        if (faults_known && os::thread_page_faults(faults_after)) faults_before_ += faults_after - faults;
    }

    bool marks_cleared_ = false;
    bool probing_ = false;
    bool faults_known_ = false;
    word faults_before_ = 0;
    word growth_before_ = 0;
    store_probe probe_;
    store_probe* outer_probe_ = nullptr;
    findings before_;
    word drained_before_ = 0;
    word sorted_before_ = 0;
    word shortest_gap_ = 4096;  // accesses between checkpoints
    word filled_before_ = 0;
    bool other_libraries_ = false;
    audit* outer_ = nullptr;
    os::company company_;
};

}  // namespace missmeter::detail::sim
