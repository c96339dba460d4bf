#pragma once

#include <missmeter/detail/os/proc.hpp>
#include <missmeter/detail/sim/trace/code_writer.hpp>

#if MISSMETER_DETAIL_LINUX

#include <algorithm>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

// Two ways to find a wait by its effect, whatever its code looks like: memory has changed from one batch of
// accesses to the next, and none of them is a store to it.
namespace missmeter::detail::sim::trace {

// The thread reads a word again and again, or on both sides of a sleep, and another changes it.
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
    [[nodiscard]] bool watching() const noexcept { return begin_ != size; }

    // Returns whether the batch loads a word that another has written.
    [[nodiscard]] bool see(const access_batch& batch, word stack_pointer) noexcept {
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

    [[nodiscard]] word bottom() const noexcept { return top_ - size * sizeof(word); }
    [[nodiscard]] word index_of(word address) const noexcept { return (address - bottom()) / sizeof(word); }

    [[nodiscard]] bool find_top(word stack_pointer) noexcept {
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
    [[nodiscard]] bool loads_foreign(std::span<const packed_access> all) noexcept {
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

}  // namespace missmeter::detail::sim::trace

#endif
