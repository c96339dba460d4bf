#pragma once

#include <missmeter/os/referenced_pages.hpp>
#include <missmeter/sim/fast_bins.hpp>
#include <missmeter/sim/model.hpp>
#include <missmeter/sim/store_probe.hpp>

#include <pthread.h>

#include <new>

// Takes a thread's accesses from its tap to each of its models.
namespace missmeter::detail::sim {

// A model, in a mapping of its own. Its group and its thread each hold it, as either may end first.
struct fed_model {
    sim::model model;
    std::size_t mapped_size;
    fed_model* next = nullptr;
    int holders = 2;
};

struct batch_buffer {
    packed_access accesses[batch_size];
    const void* callers[batch_size];
    fast_bins freed;
};

struct feed {
    fed_model* models;
    batch_buffer* buffer;
    seen_pages* audited_pages;  // null unless an audit is open
    store_probe* probe;
    word drained;         // accesses so far
    word lines_filled;    // stores that missed the first cache of the newest model
    word checkpoint_due;  // when `checkpoint`, if there is one, is passed to the tap
    decltype(tap::checkpoint) checkpoint;
    unsigned length;  // of this batch
    unsigned pauses;
    // What the tap is set to between pauses.
    packed_access* limit;
    packed_access* observed_limit;
    decltype(tap::overflow) overflow;
};

MISSMETER_DETAIL_SHARED inline __thread feed the_feed;

// While one lives, the calling thread's accesses are the library's own, and no model sees them.
class backstage {
  public:
    MISSMETER_DETAIL_UNINSTRUMENTED backstage() noexcept {
        the_tap.overflow = nullptr;
        the_tap.limit = the_tap.observed_limit = nullptr;
        ++the_feed.pauses;
    }
    MISSMETER_DETAIL_UNINSTRUMENTED ~backstage() {
        if (--the_feed.pauses != 0) return;
        the_tap.limit = the_feed.limit;
        the_tap.observed_limit = the_feed.observed_limit;
        the_tap.overflow = the_feed.overflow;
    }
    backstage(const backstage&) = delete;
    backstage& operator=(const backstage&) = delete;
};

// Brings the thread's models up to date. This, and all that follows overflow, must be called backstage.
MISSMETER_DETAIL_UNINSTRUMENTED inline void drain() noexcept {
    batch_buffer* const buffer = the_feed.buffer;
    if (buffer == nullptr || the_tap.next == buffer->accesses) return;
    const auto count = static_cast<unsigned>(the_tap.next - buffer->accesses);
    if (the_feed.probe != nullptr) the_feed.probe->end_batch(buffer->accesses, count);
    for (fed_model* each = the_feed.models; each != nullptr; each = each->next) {
        const word filled = each->model.counted().at[past_l1d][1];
        each->model.run(buffer->accesses, buffer->callers, count, the_feed.audited_pages);
        if (each == the_feed.models) the_feed.lines_filled += each->model.counted().at[past_l1d][1] - filled;
    }
    the_tap.next = buffer->accesses;
    the_feed.drained += count;
    if (the_feed.drained >= the_feed.checkpoint_due) the_tap.checkpoint = the_feed.checkpoint;
}

// The kernel's marks move with the pages, and the audit must not take them for unseen work.
MISSMETER_DETAIL_UNINSTRUMENTED inline void note_remapped(const void* start, word size) noexcept {
    for (word done = 0; the_feed.audited_pages != nullptr && done < size; done += seen_pages::page_size)
        the_feed.audited_pages->add(reinterpret_cast<word>(start) + done);
}

inline void set_batch_length(unsigned length) noexcept {
    the_feed.length = length;
    if (the_feed.limit != nullptr) the_feed.limit = the_feed.buffer->accesses + length;
    if (the_feed.observed_limit != nullptr) the_feed.observed_limit = the_feed.buffer->accesses + length;
}

// Takes the access that finds the batch full.
MISSMETER_DETAIL_UNINSTRUMENTED inline void overflow(packed_access access, const void* caller) noexcept {
    batch_buffer& buffer = *the_feed.buffer;
    auto used = the_tap.next - buffer.accesses;
    if (used >= the_feed.length) {
        const backstage modelling;
        drain();
        if (the_feed.probe != nullptr) {
            the_feed.probe->begin_batch(access);
            set_batch_length(the_feed.probe->next_batch_length());
        }
        used = 0;
    }
    buffer.accesses[used] = access;
    buffer.callers[used] = caller;
    the_tap.next = buffer.accesses + used + 1;
}

inline void let_go(fed_model* held) noexcept {
    if (__atomic_sub_fetch(&held->holders, 1, __ATOMIC_ACQ_REL) == 0) os::unmap(held, held->mapped_size);
}

inline void update_feed() noexcept;

// Unlike a thread_local's destructor, a key's runs after those of the thread's own groups.
MISSMETER_DETAIL_SHARED inline void let_go_at_thread_exit(bool wanted) noexcept {
    const auto at_exit = [](void* /*key*/) {
        const backstage leaving;
        while (fed_model* const first = the_feed.models) {
            the_feed.models = first->next;
            let_go(first);
        }
        update_feed();
    };
    static pthread_key_t key;
    static const bool usable = ::pthread_key_create(&key, at_exit) == 0;
    if (usable) ::pthread_setspecific(key, wanted ? &key : nullptr);
}

// Drops the models whose groups are gone, and sets the tap for the rest.
inline void update_feed() noexcept {
    bool observed = false;
    for (fed_model** link = &the_feed.models; *link != nullptr;) {
        fed_model* const each = *link;
        if (__atomic_load_n(&each->holders, __ATOMIC_ACQUIRE) == 1) {
            *link = each->next;
            let_go(each);
        } else {
            observed = observed || each->model.observed();
            link = &each->next;
        }
    }
    const bool any = the_feed.models != nullptr;
    the_feed.limit = any && !observed ? the_feed.buffer->accesses + the_feed.length : nullptr;
    the_feed.observed_limit = observed ? the_feed.buffer->accesses + the_feed.length : nullptr;
    the_feed.overflow = any ? overflow : nullptr;
    the_tap.remapped = note_remapped;
    let_go_at_thread_exit(any);
    if (any || the_feed.buffer == nullptr) return;
    os::unmap(the_feed.buffer, sizeof(batch_buffer));
    the_feed.buffer = nullptr;
    the_tap = {};
}

// Null if there is no memory for it.
[[nodiscard]] inline fed_model* start_feeding(const cache_model& shape, bool write_backs) noexcept {
    constexpr std::size_t header_size = (sizeof(fed_model) + 63) / 64 * 64;
    const std::size_t in_use = header_size + model::storage_size(shape);
    const std::size_t size = in_use + (write_backs ? model::dirty_bits_size : 0);
    drain();
    if (the_feed.buffer == nullptr) {
        constexpr std::size_t resident = sizeof(batch_buffer) - sizeof(fast_bins) + fast_bins::resident_size;
        the_feed.buffer = static_cast<batch_buffer*>(os::map_aside(sizeof(batch_buffer), resident));
        the_tap.freed = the_feed.buffer != nullptr ? &the_feed.buffer->freed : nullptr;
        the_feed.length = batch_size;
        the_tap.next = reinterpret_cast<packed_access*>(the_feed.buffer);
    }
    char* const memory =
        the_feed.buffer != nullptr ? static_cast<char*>(os::map_aside(size, in_use)) : nullptr;
    fed_model* made = nullptr;
    if (memory != nullptr) {
        auto* const storage = reinterpret_cast<std::uint32_t*>(memory + header_size);
        auto* const dirty_bits = write_backs ? reinterpret_cast<word*>(memory + in_use) : nullptr;
        the_feed.models = made =
            ::new (memory) fed_model{model(shape, storage, dirty_bits), size, the_feed.models};
        __atomic_store_n(&ever_listened, true, __ATOMIC_RELAXED);
    }
    update_feed();
    return made;
}

}  // namespace missmeter::detail::sim
