#pragma once

#include <missmeter/detail/base/os/proc.hpp>
#include <missmeter/detail/model/totals.hpp>
#include <missmeter/detail/trace/block.hpp>
#include <missmeter/detail/trace/records.hpp>

#include <bitset>
#include <cstdio>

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

// Finds interactions in a thread's system calls. The tracer handles those that start a child.
class interaction_finder {
  public:
    void note(const system_call& call, interactions& found) noexcept {
        const word first = call.arguments[0], second = call.arguments[1];
        // EINTR means that a signal handler ran, unless the process was stopped.
        if (call.result == -EINTR) found.hand_over(peer::kind::signal_handler, 0);
        if (call.number == SYS_futex) return note_futex(second, call.result, found);
        if (call.result < 0) return;
        constexpr word futex_waitv = 449;
        switch (call.number) {
            case SYS_wait4:
                if (call.result > 0) found.hand_over(peer::kind::process, static_cast<word>(call.result));
                return;
            case SYS_waitid: return found.hand_over(peer::kind::process, second);
            case SYS_kill:
            case SYS_rt_sigqueueinfo:
                if (second != 0) note_signal(peer::kind::process, first, os::process_id(), found);
                return;
            case SYS_tkill:
            case SYS_tgkill:
            case SYS_rt_tgsigqueueinfo:
                return note_signal(peer::kind::thread, call.number == SYS_tkill ? first : second,
                                   os::thread_id(), found);
            case SYS_write:
            case SYS_writev:
            case SYS_sendto:
            case SYS_sendmsg:
            case SYS_sendmmsg:
                if (call.result > 0 && first > STDERR_FILENO) note_write(static_cast<int>(first), found);
                return;
            case SYS_read:
            case SYS_readv:
            case SYS_recvfrom:
            case SYS_recvmsg:
            case SYS_recvmmsg:
                if (first > STDERR_FILENO) note_read(static_cast<int>(first), found);
                return;
            case futex_waitv:
            case SYS_rt_sigtimedwait:
            case SYS_mq_timedsend:
            case SYS_mq_timedreceive:
            case SYS_msgsnd:
            case SYS_msgrcv:
            case SYS_semop:
            case SYS_semtimedop: ++found.attempts; return;
            default:
                if (call.result > 0 && waits_for_descriptors(call.number)) ++found.attempts;
        }
    }

  private:
    static bool waits_for_descriptors(word number) noexcept {
#ifdef __x86_64__
        if (number == SYS_poll || number == SYS_select || number == SYS_epoll_wait) return true;
#endif
        constexpr word epoll_pwait2 = 441;
        return number == SYS_ppoll || number == SYS_pselect6 || number == SYS_epoll_pwait ||
               number == epoll_pwait2;
    }

    static void note_futex(word operation, long result, interactions& found) noexcept {
        constexpr word command_bits = 0x7f, wait = 0, lock_pi = 6, wait_bitset = 9;
        const word command = operation & command_bits;
        const bool waits = command == wait || command == lock_pi || command == wait_bitset;
        if (waits ? result == 0 : result > 0) found.hand_over(peer::kind::thread, 0);
        // What the thread was to wait for has happened just before.
        if (waits && result == -EAGAIN) ++found.attempts;
    }

    static void note_signal(peer::kind to, word id, long own, interactions& found) noexcept {
        found.hand_over(static_cast<os::task_id>(id) == own ? peer::kind::signal_handler : to, id);
    }

    void note_write(int descriptor, interactions& found) noexcept {
        const os::channel to = os::channel_of(descriptor);
        if (to.is == os::channel::kind::none) return;
        unread_ = to == written_ ? unread_ + 1 : 1;
        written_ = to;
        ++found.attempts;
        if (to.is != os::channel::kind::socket) return;
        if (const auto other = os::other_end_of(descriptor))
            found.hand_over(peer::kind::process, static_cast<word>(*other));
    }

    void note_read(int descriptor, interactions& found) noexcept {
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
            found.hand_over(peer::kind::process, 0);
        unread_ = 0;
    }

    os::channel written_;
    word unread_ = 0;  // writes to it
};

// Two ways to find a wait by its effect, whatever its code looks like: memory has changed from one batch of
// accesses to the next, and none of them is a store to it.

// The thread reads a word again and again, or on both sides of a sleep, and another changes it.
class polled_words {
  public:
    // Why a batch has ended.
    enum class ending : std::uint8_t { other, full, sleep };

    // Returns whether another has changed a watched word. It then watches the words of the loop that a full
    // batch ends in, if that repeats the same accesses, or the latest words before a sleep.
    bool see(const access_batch& batch, ending why, word stack_pointer) noexcept {
        const std::span<const packed_access> all(batch.accesses, batch.count);
        const std::size_t period = why == ending::full ? period_of(all) : 0;
        if (period == 0 && why != ending::sleep && !watching()) return false;
        const word sum = sum_of(all.last(period));
        if (period != 0 && period == period_ && sum == sum_ &&
            std::equal(all.begin() + static_cast<std::ptrdiff_t>(period), all.end(), all.begin()))
            return false;
        const bool changed = std::any_of(words_, words_ + count_, [&](const watched& each) {
            return was_changed(each, all, stack_pointer);
        });
        watch(all.last(why == ending::sleep ? std::min(all.size(), longest_loop) : period), stack_pointer);
        period_ = period;
        sum_ = sum;
        return changed;
    }

    bool watching() const noexcept { return count_ != 0 || period_ != 0; }
    void forget() noexcept { count_ = period_ = 0; }
    // A signal's frame, and its handler's, are written without a record.
    void note_signal() noexcept { stack_was_written_ = true; }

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
    // Returns false if it is no longer mapped.
    [[nodiscard]] static bool read(packed_access load, word& value) noexcept {
        if (!os::is_readable(load >> address_shift)) return false;
        value = 0;
        std::memcpy(&value, reinterpret_cast<const void*>(load >> address_shift), (load & size_bits) + 1);
        return true;
    }

    void watch(std::span<const packed_access> latest, word stack_pointer) noexcept {
        stack_was_written_ = false;
        watched* next = words_;
        for (auto each = latest.rbegin(); each != latest.rend() && next != std::end(words_); ++each) {
            const word address = *each >> address_shift, size = (*each & 0xff) + 1;
            const bool is_word = size <= sizeof(word) && address % size == 0;
            const bool is_dead_stack = stack_pointer - red_zone - 1 - address < longest_stack;
            const auto is_same = [&](const watched& other) { return other.load == *each; };
            if (!is_word || is_dead_stack || std::any_of(words_, next, is_same) || stores_to(*each, latest))
                continue;
            if (read(*each, next->value)) next++->load = *each;
        }
        count_ = static_cast<std::size_t>(next - words_);
    }

    bool was_changed(const watched& before, std::span<const packed_access> since,
                     word stack_pointer) const noexcept {
        const word address = before.load >> address_shift;
        word value = 0;
        // The tracer leaves out the store of a return address into the library.
        const bool unrecorded =
            address - stack_pointer < sizeof(word) ||
            (stack_was_written_ && address - stack_pointer + longest_stack < 2 * longest_stack);
        if (unrecorded || !read(before.load, value) || value == before.value ||
            stores_to(before.load, since) ||
            (period_ == 0 && std::find(since.begin(), since.end(), before.load) == since.end()))
            return false;
        // The kernel keeps the time in a page that the program can only read.
        const auto within = os::mapping_at(address);
        return within && (within->writable || within->shared);
    }

    watched words_[64] = {};
    std::size_t count_ = 0;
    bool stack_was_written_ = false;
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
    bool see(const access_batch& batch, word stack_pointer) noexcept {
        const std::span<const packed_access> all(batch.accesses, batch.count);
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

    void find_foreign(std::span<const packed_access> all, const word* now, word stack_pointer) noexcept {
        std::bitset<size> changed;
        word left = 0;
        for (word i = begin_; i != size; ++i) {
            // The tracer leaves out the store of a return address into the library.
            if (now[i] != copy_[i] && i != index_of(stack_pointer)) changed[i] = true, ++left;
        }
        for (auto each = all.rbegin(); each != all.rend() && left != 0; ++each) {
            const word last = index_of((*each >> address_shift) + (*each & size_bits));
            if ((*each & store_bit) == 0 || last >= size + longest_access / sizeof(word)) continue;
            for (word i = last - std::min(last, last - index_of(*each >> address_shift));
                 i <= last && i < size; ++i)
                if (changed[i]) changed[i] = false, --left;
        }
        for (word i = begin_; left != 0 && i != size; ++i) {
            const word address = bottom() + i * sizeof(word);
            if (changed[i] && foreign_count_ < std::size(foreign_) &&
                std::find(foreign_, foreign_ + foreign_count_, address) == foreign_ + foreign_count_)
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

// Finds whether others did part of a region's work. That depends on what the region did: it started, woke or
// waited for a thread, a process or a signal handler. What the others were doing meanwhile does not matter.
class shared_work {
    using kind = peer::kind;

  public:
    // Returns an empty cause if the thread did all the work itself.
    cause between(const interactions& start, const interactions& end) const noexcept {
        const peer& latest = end.latest;
        const bool handed_over = end.handovers != start.handovers;
        if (handed_over && (latest.id != 0 || latest.is == kind::signal_handler)) return naming(latest);
        const bool polled = end.foreign_writes != start.foreign_writes;
        if (!handed_over && !polled && end.attempts == start.attempts) return {};

        const os::errno_keeper kept;
        if (handed_over && latest.is == kind::process) return naming({kind::process, os::only_child()});
        if (const std::optional<peer> thread = other_thread()) return naming(*thread);
        if (handed_over || had_other_threads_) return naming({kind::thread});
        if (os::has_children()) return naming({kind::process, os::only_child()});
        return polled ? cause(reasons::shared_work).with("a signal handler or another process") : cause{};
    }

  private:
    // It has an id if it is the only one.
    static std::optional<peer> other_thread() noexcept {
        const os::errno_keeper kept;
        std::optional<peer> found;
        const auto visit = [&found, own = os::thread_id()](os::task_id thread) {
            if (thread != own && !os::is_exiting(thread)) found = {kind::thread, found ? 0 : thread};
            return !found || found->id != 0;
        };
        if (os::may_have_other_threads() && !os::for_each_thread(visit)) found = {kind::thread};
        return found;
    }

    static cause naming(const peer& other) noexcept {
        const cause shared(reasons::shared_work);
        if (other.is == kind::signal_handler) return shared.with("a signal handler");
        const char* const noun = other.is == kind::thread ? "thread" : "process";
        char text[48];
        std::snprintf(text, sizeof text, other.id > 0 ? "another %s (%d)" : "another %s", noun, other.id);
        return shared.with(text);
    }

    // A thread may have done its part, and have ended, by the end of the region.
    bool had_other_threads_ = other_thread().has_value();
};

}  // namespace missmeter::detail::sim::trace
