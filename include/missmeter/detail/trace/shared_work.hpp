#pragma once

#include <missmeter/detail/base/os/memory_calls.hpp>
#include <missmeter/detail/model/totals.hpp>
#include <missmeter/detail/trace/block.hpp>

// Finds a traced thread's interactions with other threads, processes and signal handlers.
namespace missmeter::detail::sim::trace {

// A thread, process or signal handler with which the traced thread has interacted.
struct peer {
    enum class kind : std::uint8_t { thread, process, signal_handler };
    kind is = kind::thread;
    os::task_id id = 0;  // 0 if unknown
};

// Running counts of a thread's interactions with peers.
struct interactions {
    // The thread started, woke, signalled or waited for a peer.
    word handovers = 0;
    peer latest{};
    word handovers_beyond_threads = 0;
    // The thread did what would wake or wait for a peer. A process without any has lost no work by that.
    word attempts = 0;
    // The thread read what another had changed, in a way that shows a wait.
    word foreign_writes = 0;

    void hand_over(peer::kind to, word id) noexcept {
        ++handovers;
        if (to != peer::kind::thread) ++handovers_beyond_threads;
        latest = {to, static_cast<os::task_id>(id)};
    }
};

// Why a batch has ended.
enum class batch_end : std::uint8_t { other, full, sleep };

// Returns what an access of up to a word would find now, or nothing if that is no longer mapped.
inline std::optional<word> value_at(packed_access access) noexcept {
    if (!os::is_readable(access >> address_shift)) return std::nullopt;
    word value = 0;
    std::memcpy(&value, reinterpret_cast<const void*>(access >> address_shift), (access & 7U) + 1);
    return value;
}

// A loop that retries an atomic exchange takes a word. That word is a lock if the thread gives it back, by
// storing to it. Otherwise the thread has waited for another to set it.
class taken_words {
  public:
    // Returns whether a word was taken again without having been given back, as by a loop that goes round.
    bool see(std::span<const packed_access> records) noexcept {
        bool again = false;
        for (const packed_access each : records) {
            const bool exchanges = std::exchange(latest_, each) == (each ^ store_bit);
            retries_ = retries_ || each == special::retry;
            if ((each & (store_bit | prefetch_bit)) != store_bit) continue;
            const bool takes = exchanges && std::exchange(retries_, false);
            for (packed_access& taken : taken_) {
                // A wider store is to another object, which has the word's place now.
                if (taken - each > (taken & size_bits)) continue;
                again = again || takes;
                taken = 0;
            }
            if (takes) *std::min_element(taken_, std::end(taken_)) = each;
        }
        watching = retries_ || *std::max_element(taken_, std::end(taken_)) != 0;
        return again;
    }
    // Returns whether a word that is still taken is no lock. A lock that is held is not zero.
    bool stop() noexcept {
        bool waited = false;
        for (packed_access& taken : taken_)
            waited = (taken != 0 && value_at(std::exchange(taken, 0)).value_or(0) == 0) || waited;
        watching = retries_ = false;
        return waited;
    }

    bool watching = false;

  private:
    packed_access taken_[4] = {};  // stores, or 0
    packed_access latest_ = 0;
    bool retries_ = false;  // the next exchange takes its word
};

// Two ways to find a wait by its effect, whatever its code looks like: memory has changed from one batch of
// accesses to the next, and none of them is a store to it.

// The thread reads a word again and again, or on both sides of a sleep, and another changes it.
class polled_words {
  public:
    bool stack_was_written = false;  // without a record, since the words were read

    // Returns whether another has changed a watched word. It then watches the words of the loop that a full
    // batch ends in, if that repeats the same accesses, or the latest words before a sleep.
    bool see(std::span<const packed_access> all, batch_end why, word stack_pointer) noexcept {
        const std::size_t period = why == batch_end::full ? period_of(all) : 0;
        if (period == 0 && why != batch_end::sleep && !watching()) return false;
        const word sum = sum_of(all.last(period));
        if (period != 0 && period == period_ && sum == sum_ &&
            std::equal(all.begin() + static_cast<std::ptrdiff_t>(period), all.end(), all.begin()))
            return false;
        const bool changed = std::any_of(words_, words_ + count_, [&](const watched& each) {
            return was_changed(each, all, stack_pointer);
        });
        watch(all.last(why == batch_end::sleep ? std::min(all.size(), longest_loop) : period), stack_pointer);
        period_ = period;
        sum_ = sum;
        return changed;
    }

    bool watching() const noexcept { return count_ != 0 || period_ != 0; }
    void forget() noexcept { count_ = period_ = 0; }

  private:
    static constexpr std::size_t longest_loop = 256;
    static constexpr word red_zone = 128, longest_stack = 1 << 20;

    struct watched {
        packed_access load;
        word value;
    };

    // The length of the loop that the accesses end with, or 0.
    static std::size_t period_of(std::span<const packed_access> all) noexcept {
        if (all.size() < 3 * longest_loop) return 0;
        const packed_access* const sample = all.last(2 * longest_loop).data();
        for (const packed_access* earlier = sample - 1; earlier != sample - longest_loop; --earlier) {
            if (*earlier == *sample && earlier[longest_loop] == sample[longest_loop] &&
                std::equal(sample, sample + 2 * longest_loop, earlier))
                return static_cast<std::size_t>(sample - earlier);
        }
        return 0;
    }
    static word sum_of(std::span<const packed_access> loop) noexcept {
        word sum = 0;
        for (const packed_access each : loop) sum += each * each;
        return sum;
    }

    static bool stores_to(packed_access load, std::span<const packed_access> all) noexcept {
        return std::any_of(all.begin(), all.end(), [load](packed_access each) {
            return (each & store_bit) != 0 &&
                   (load >> address_shift) + (load & size_bits) - (each >> address_shift) <=
                       (load & size_bits) + (each & size_bits);
        });
    }

    void watch(std::span<const packed_access> latest, word stack_pointer) noexcept {
        stack_was_written = false;
        watched* next = words_;
        for (auto each = latest.rbegin(); each != latest.rend() && next != std::end(words_); ++each) {
            const word address = *each >> address_shift, size = (*each & 0xff) + 1;
            const bool is_word = size <= sizeof(word) && address % size == 0;
            const bool is_dead_stack = stack_pointer - red_zone - 1 - address < longest_stack;
            const auto is_same = [&](const watched& other) { return other.load == *each; };
            if (!is_word || is_dead_stack || std::any_of(words_, next, is_same) || stores_to(*each, latest))
                continue;
            if (const std::optional<word> value = value_at(*each)) *next++ = {*each, *value};
        }
        count_ = static_cast<std::size_t>(next - words_);
    }

    bool was_changed(const watched& before, std::span<const packed_access> since,
                     word stack_pointer) const noexcept {
        const word address = before.load >> address_shift;
        // The tracer leaves out the store of a return address into the library.
        const bool unrecorded =
            address - stack_pointer < sizeof(word) ||
            (stack_was_written && address - stack_pointer + longest_stack < 2 * longest_stack);
        if (unrecorded || value_at(before.load).value_or(before.value) == before.value ||
            stores_to(before.load, since) ||
            (period_ == 0 && std::find(since.begin(), since.end(), before.load) == since.end()))
            return false;
        // The kernel keeps the time in a page that the program can only read.
        const auto within = os::mapping_at(address);
        return within && (within->writable || within->shared);
    }

    watched words_[64] = {};
    std::size_t count_ = 0;
    std::size_t period_ = 0;  // of the loop that is watched
    word sum_ = 0;            // of its accesses
};

// Another thread writes to the region's stack frames, and the region then loads that. Most waits are for such
// an object, and this finds them even if they are over before they begin.
class shared_stack {
  public:
    // The frames of the code that is traced from here on, and a little of their callers', are watched.
    void start_at(word stack_pointer) noexcept {
        constexpr word of_callers = 2048;
        top_ = stack_pointer / sizeof(word) * sizeof(word) + of_callers;
        begin_ = size;
        probed_ = false;
        foreign_count_ = 0;
    }
    // The stack may change without a record in the next batch, as the kernel or a signal handler makes it.
    void doubt() noexcept { doubted_ = true; }
    bool watching() const noexcept { return begin_ != size; }

    // Returns whether the batch loads a word that another has written.
    bool see(std::span<const packed_access> all, word stack_pointer) noexcept {
        // The thread may be on another stack for now.
        const bool on_stack = top_ - stack_pointer < deepest;
        if (!on_stack || (!probed_ && !find_top(stack_pointer))) return begin_ = size, false;

        const word live = stack_pointer < bottom() ? 0 : index_of(stack_pointer) + 1;
        const word* const now = reinterpret_cast<const word*>(bottom());
        if (!std::exchange(doubted_, false) && !std::equal(now + begin_, now + size, copy_ + begin_))
            find_foreign(all, now, stack_pointer);
        begin_ = std::min(live, size);
        std::copy(now + begin_, now + size, copy_ + begin_);
        return foreign_count_ != 0 && loads_foreign(all);
    }

  private:
    static constexpr word size = 1024;  // in words
    static constexpr word deepest = 1 << 20;

    word bottom() const noexcept { return top_ - size * sizeof(word); }
    word index_of(word address) const noexcept { return (address - bottom()) / sizeof(word); }

    bool find_top(word stack_pointer) noexcept {
        if (!os::is_readable(top_ - 1)) top_ = top_ / 4096 * 4096;
        return probed_ = stack_pointer < top_;
    }

    // Takes the thread's own stores into the copy. What still differs is foreign.
    void find_foreign(std::span<const packed_access> all, const word* now, word stack_pointer) noexcept {
        word left = 0;
        for (word i = begin_; i != size; ++i) left += now[i] != copy_[i] ? 1 : 0;
        const auto take_in = [&](word address, word last_byte) {
            const word last = index_of(last_byte);
            if (last >= size + longest_access / sizeof(word)) return;
            for (word i = std::max(begin_, last - std::min(last, last - index_of(address)));
                 i <= last && i < size; ++i)
                left -= std::exchange(copy_[i], now[i]) != now[i] ? 1U : 0U;
        };
        // The tracer leaves out the store of a return address into the library.
        take_in(stack_pointer, stack_pointer);
        for (auto each = all.rbegin(); each != all.rend() && left != 0; ++each) {
            if ((*each & store_bit) != 0)
                take_in(*each >> address_shift, (*each >> address_shift) + (*each & size_bits));
        }
        for (word i = begin_; left != 0 && i != size && foreign_count_ < std::size(foreign_); ++i) {
            const word address = bottom() + i * sizeof(word);
            if (now[i] != copy_[i] && std::count(foreign_, foreign_ + foreign_count_, address) == 0)
                foreign_[foreign_count_++] = address;
        }
    }

    // An update in place, such as of a counter, is no wait. After it, the word is the thread's own again.
    bool loads_foreign(std::span<const packed_access> all) noexcept {
        for (std::size_t i = 0; i != all.size(); ++i) {
            const word first = all[i] >> address_shift;
            if (top_ - first > size * sizeof(word)) continue;
            word* const found = std::find_if(foreign_, foreign_ + foreign_count_, [&](word address) {
                return address + sizeof(word) - 1 - first < sizeof(word) + (all[i] & size_bits);
            });
            if (found == foreign_ + foreign_count_) continue;
            *found = foreign_[--foreign_count_];
            if ((all[i] & store_bit) == 0 && (i + 1 == all.size() || all[i + 1] != (all[i] | store_bit)))
                return true;
        }
        return false;
    }

    word top_ = 0;
    word begin_ = size;  // of the part that was in use when it was copied
    bool probed_ = false;
    bool doubted_ = false;
    word copy_[size] = {};
    word foreign_[16] = {};
    std::size_t foreign_count_ = 0;
};

MISSMETER_DETAIL_BEGIN_COLD

// Counts a thread's interactions, from its system calls and its accesses.
class interaction_watch {
    using kind = peer::kind;

  public:
    interactions found;
    shared_stack stack;
    bool has_children = false;
    bool may_retry = false;  // a block that retries has been translated

    MISSMETER_DETAIL_HOT bool is_watching() const noexcept {
        return polled_.watching() || stack.watching() || taken_.watching;
    }
    // The thread is about to run code whose stores have no records.
    void stop() noexcept {
        if (taken_.watching && taken_.stop()) ++found.attempts;
        polled_.forget();
        stack.start_at(0);
    }
    // A signal's frame, and its handler's, are written without a record.
    void note_signal() noexcept {
        polled_.stack_was_written = true;
        stack.doubt();
    }

    // The first sees the records before they become a batch. Only other threads can write to the stack.
    MISSMETER_DETAIL_HOT void preview(const record_buffer& records) noexcept {
        if (((records.has_special && may_retry) || taken_.watching) &&
            taken_.see({records.begin(), records.size()}))
            ++found.attempts;
    }
    MISSMETER_DETAIL_HOT void see(const access_batch& batch, batch_end why, word stack_pointer,
                                  bool has_peers) noexcept {
        const std::span<const packed_access> all(batch.accesses, batch.count);
        if ((polled_.watching() || why != batch_end::other) && polled_.see(all, why, stack_pointer))
            ++found.foreign_writes;
        // A region that fills no batch is not worth a copy of the stack.
        if (has_peers && (stack.watching() || why == batch_end::full) && stack.see(all, stack_pointer))
            ++found.foreign_writes;
    }

    // For a call that has returned. Returns whether it made a thread.
    bool note(const os::system_call& call) noexcept {
        stack.doubt();
        // EINTR means that a signal handler ran, unless the process was stopped.
        if (call.result == -EINTR) found.hand_over(kind::signal_handler, 0);
        if (call.number == SYS_futex) note_futex(call.arguments[1], call.result);
        if (call.result < 0) return false;
        const std::optional<os::system_call::child> child = call.starts();
        if (child)
            found.hand_over(child->is_thread ? kind::thread : kind::process, static_cast<word>(call.result));
        has_children = has_children || (child && !child->is_thread);
        const os::transfer* const moves = call.as_transfer();
        if (moves == nullptr) {
            note_wake_or_wait(call);
        } else if (moves->through != os::transfer::descriptor::file && call.arguments[0] > STDERR_FILENO) {
            if (call.number == moves->reading) note_read(static_cast<int>(call.arguments[0]));
            if (call.number == moves->writing && call.result > 0)
                note_write(static_cast<int>(call.arguments[0]));
        }
        return child && child->is_thread;
    }

  private:
    void note_wake_or_wait(const os::system_call& call) noexcept {
        const word first = call.arguments[0], second = call.arguments[1];
        const auto signal = [this](kind to, word id, long own) {
            found.hand_over(static_cast<os::task_id>(id) == own ? kind::signal_handler : to, id);
        };
        constexpr word epoll_pwait2 = 441, futex_waitv = 449;
        switch (call.number) {
            case SYS_wait4:
                if (call.result > 0) found.hand_over(kind::process, static_cast<word>(call.result));
                return;
            case SYS_waitid: return found.hand_over(kind::process, second);
            case SYS_kill:
            case SYS_rt_sigqueueinfo:
                if (second != 0) signal(kind::process, first, os::process_id());
                return;
            case SYS_tkill: return signal(kind::thread, first, os::thread_id());
            case SYS_tgkill:
            case SYS_rt_tgsigqueueinfo: return signal(kind::thread, second, os::thread_id());
            default: break;
        }
        const auto is_among = [&call](std::initializer_list<word> numbers) {
            return std::find(numbers.begin(), numbers.end(), call.number) != numbers.end();
        };
        bool polls = is_among({SYS_ppoll, SYS_pselect6, SYS_epoll_pwait, epoll_pwait2});
#ifdef __x86_64__
        polls = polls || is_among({SYS_poll, SYS_select, SYS_epoll_wait});
#endif
        if ((polls && call.result > 0) ||
            is_among({futex_waitv, SYS_rt_sigtimedwait, SYS_mq_timedsend, SYS_mq_timedreceive, SYS_msgsnd,
                      SYS_msgrcv, SYS_semop, SYS_semtimedop}))
            ++found.attempts;
    }

    void note_futex(word operation, long result) noexcept {
        constexpr word command_bits = 0x7f, wait = 0, lock_pi = 6, wait_bitset = 9;
        const word command = operation & command_bits;
        const bool waits = command == wait || command == lock_pi || command == wait_bitset;
        if (waits ? result == 0 : result > 0) found.hand_over(kind::thread, 0);
        // What the thread was to wait for has happened just before.
        if (waits && result == -EAGAIN) ++found.attempts;
    }

    void note_write(int descriptor) noexcept {
        const os::channel to = os::channel_of(descriptor);
        if (to.is == os::channel::kind::none) return;
        unread_ = to == written_ ? unread_ + 1 : 1;
        written_ = to;
        ++found.attempts;
        if (to.is != os::channel::kind::socket) return;
        if (const auto other = os::other_end_of(descriptor))
            found.hand_over(kind::process, static_cast<word>(*other));
    }

    void note_read(int descriptor) noexcept {
        const os::channel from = os::channel_of(descriptor);
        if (from.is == os::channel::kind::none) return;
        // What a thread writes to itself wakes nobody. The two ends of a socket cannot be matched.
        const bool sockets = from.is == os::channel::kind::socket && written_.is == from.is;
        if (sockets ? from != written_ && unread_ != 0 && !os::other_end_of(descriptor) : from == written_) {
            found.attempts -= std::exchange(unread_, 0);
            return;
        }
        ++found.attempts;
        // A read from one pipe after a write to another is taken to be a reply, perhaps from no child of
        // ours.
        if (from.is == os::channel::kind::pipe && written_.is == from.is && unread_ != 0)
            found.hand_over(kind::process, 0);
        unread_ = 0;
    }

    polled_words polled_;
    taken_words taken_;
    os::channel written_;
    word unread_ = 0;  // writes to it
};

// Another thread of this process. It has an id if it is the only one.
inline std::optional<peer> other_thread() noexcept {
    const os::errno_keeper kept;
    std::optional<peer> found;
    const auto visit = [&found, own = os::thread_id()](os::task_id thread) {
        if (thread != own && !os::is_exiting(thread)) found = {peer::kind::thread, found ? 0 : thread};
        return !found || found->id != 0;
    };
    if (os::may_have_other_threads() && !os::for_each_thread(visit)) found = {peer::kind::thread};
    return found;
}

inline cause shared_with(const peer& other) noexcept {
    const cause shared(reasons::shared_work);
    if (other.is == peer::kind::signal_handler) return shared.with("a signal handler");
    const char* const noun = other.is == peer::kind::thread ? "thread" : "process";
    char text[48];
    std::snprintf(text, sizeof text, other.id > 0 ? "another %s (%d)" : "another %s", noun, other.id);
    return shared.with(text);
}

// Returns an empty cause if the thread did all the work itself. That depends on what it did: it started, woke
// or waited for a thread, a process or a signal handler. What the others were doing meanwhile does not
// matter.
inline cause shared_work(const interactions& start, const interactions& end,
                         bool had_other_threads) noexcept {
    using enum peer::kind;
    const bool handed_over = end.handovers != start.handovers;
    if (handed_over && (end.latest.id != 0 || end.latest.is == signal_handler))
        return shared_with(end.latest);
    const bool polled = end.foreign_writes != start.foreign_writes;
    if (!handed_over && !polled && end.attempts == start.attempts) return {};

    const os::errno_keeper kept;
    if (handed_over && end.latest.is == process) return shared_with({process, os::only_child()});
    if (const std::optional<peer> other = other_thread()) return shared_with(*other);
    if (handed_over || had_other_threads) return shared_with({thread});
    if (os::has_children()) return shared_with({process, os::only_child()});
    return polled ? cause(reasons::shared_work).with("a signal handler or another process") : cause{};
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::sim::trace
