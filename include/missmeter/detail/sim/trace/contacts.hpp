#pragma once

#include <missmeter/detail/os/proc.hpp>
#include <missmeter/detail/sim/trace/sink.hpp>

#if MISSMETER_DETAIL_LINUX

#include <cstdint>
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
    // The thread read what another had changed, in a way that shows a wait.
    word foreign_writes = 0;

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

}  // namespace missmeter::detail::sim::trace

#endif
