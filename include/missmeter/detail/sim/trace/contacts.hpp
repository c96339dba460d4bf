#pragma once

#include <missmeter/detail/os/proc.hpp>
#include <missmeter/detail/sim/trace/code_writer.hpp>
#include <missmeter/detail/sim/trace/sink.hpp>

#if MISSMETER_DETAIL_LINUX

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

namespace missmeter::detail::sim::trace {

// A thread, process or signal handler with which the traced thread has interacted.
struct peer {
    enum class kind : std::uint8_t { thread, process, signal_handler };
    kind is = kind::thread;
    os::task_id id = 0;  // 0 if unknown
};

// Running counts of a thread's interactions with peers.
struct contacts {
    // The thread started, woke, signalled or waited for a peer.
    word handovers = 0;
    peer latest{};
    word handovers_beyond_threads = 0;
    // The thread did what would wake or wait for a peer. A process without any has lost no work by that.
    word attempts = 0;
    // A word that the thread was polling was changed by another.
    word polls = 0;

    void hand_over(peer::kind to, word id) noexcept {
        ++handovers;
        if (to != peer::kind::thread) ++handovers_beyond_threads;
        latest = {to, static_cast<os::task_id>(id)};
    }
};

// Finds interactions in a thread's system calls. The tracer handles those that start a child.
class contact_finder {
  public:
    void note(const system_call& call, contacts& found) noexcept {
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
                if (second != 0) note_signal(peer::kind::process, first, ::getpid(), found);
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
    [[nodiscard]] static bool waits_for_descriptors(word number) noexcept {
#ifdef __x86_64__
        if (number == SYS_poll || number == SYS_select || number == SYS_epoll_wait) return true;
#endif
        constexpr word epoll_pwait2 = 441;
        return number == SYS_ppoll || number == SYS_pselect6 || number == SYS_epoll_pwait ||
               number == epoll_pwait2;
    }

    static void note_futex(word operation, long result, contacts& found) noexcept {
        constexpr word command_bits = 0x7f, wait = 0, lock_pi = 6, wait_bitset = 9;
        const word command = operation & command_bits;
        const bool waits = command == wait || command == lock_pi || command == wait_bitset;
        if (waits ? result == 0 : result > 0) found.hand_over(peer::kind::thread, 0);
        // What the thread was to wait for has happened just before.
        if (waits && result == -EAGAIN) ++found.attempts;
    }

    static void note_signal(peer::kind to, word id, os::task_id own, contacts& found) noexcept {
        found.hand_over(static_cast<os::task_id>(id) == own ? peer::kind::signal_handler : to, id);
    }

    void note_write(int descriptor, contacts& found) noexcept {
        const os::channel to = os::channel_of(descriptor);
        if (to.is == os::channel::kind::none) return;
        unread_ = to == written_ ? unread_ + 1 : 1;
        written_ = to;
        ++found.attempts;
        if (to.is != os::channel::kind::socket) return;
        if (const auto other = os::other_end_of(descriptor))
            found.hand_over(peer::kind::process, static_cast<word>(*other));
    }

    void note_read(int descriptor, contacts& found) noexcept {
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

// Finds a wait by its effect, whatever its code looks like: the thread reads a word again and again, or on
// both sides of a sleep, and someone else changes it.
class polled_words {
  public:
    // Why a batch has ended.
    enum class ending : std::uint8_t { other, full, sleep };

    // Returns whether another has changed a watched word. It then watches the words of the loop that a full
    // batch ends in, if that repeats the same accesses, or the latest words before a sleep.
    [[nodiscard]] bool see(const access_batch& batch, ending why, word stack_pointer) noexcept {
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

    [[nodiscard]] bool watching() const noexcept { return count_ != 0 || period_ != 0; }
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
    [[nodiscard]] static std::size_t period_of(std::span<const packed_access> all) noexcept {
        if (all.size() < 3 * longest_loop) return 0;
        const packed_access* const sample = all.last(2 * longest_loop).data();
        for (const packed_access* earlier = sample - 1; earlier != sample - longest_loop; --earlier) {
            if (*earlier == *sample && earlier[longest_loop] == sample[longest_loop] &&
                std::equal(sample, sample + 2 * longest_loop, earlier))
                return static_cast<std::size_t>(sample - earlier);
        }
        return 0;
    }
    [[nodiscard]] static word sum_of(std::span<const packed_access> loop) noexcept {
        word sum = 0;
        for (const packed_access each : loop) sum += each * each;
        return sum;
    }

    [[nodiscard]] static bool stores_to(packed_access load, std::span<const packed_access> all) noexcept {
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

    [[nodiscard]] bool was_changed(const watched& before, std::span<const packed_access> since,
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

}  // namespace missmeter::detail::sim::trace

#endif
