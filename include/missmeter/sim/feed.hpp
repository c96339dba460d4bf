#pragma once

#include <missmeter/sim/model.hpp>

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

struct feed {
    fed_model* models;
    unsigned pauses;
    // What the tap is set to between pauses.
    unsigned limit;
    decltype(tap::overflow) overflow;
};

MISSMETER_DETAIL_SHARED inline __thread feed the_feed;

inline constexpr std::size_t batch_bytes = batch_size * sizeof(packed_access);

// While one lives, the calling thread's accesses are the library's own, and no model sees them.
class backstage {
  public:
    MISSMETER_DETAIL_UNINSTRUMENTED backstage() noexcept {
        the_tap.overflow = nullptr;
        the_tap.limit = 0;
        ++the_feed.pauses;
    }
    MISSMETER_DETAIL_UNINSTRUMENTED ~backstage() {
        if (--the_feed.pauses != 0) return;
        the_tap.limit = the_feed.limit;
        the_tap.overflow = the_feed.overflow;
    }
    backstage(const backstage&) = delete;
    backstage& operator=(const backstage&) = delete;
};

inline void let_go(fed_model* held) noexcept {
    if (__atomic_sub_fetch(&held->holders, 1, __ATOMIC_ACQ_REL) == 0) os::unmap(held, held->mapped_size);
}

// Brings the thread's models up to date. This and all below must be called backstage.
MISSMETER_DETAIL_UNINSTRUMENTED inline void drain() noexcept {
    for (fed_model* each = the_feed.models; each != nullptr; each = each->next) {
        each->model.run(the_tap.batch, the_tap.used);
    }
    the_tap.used = 0;
}

MISSMETER_DETAIL_UNINSTRUMENTED inline void overflow(packed_access access, const void* /*caller*/) noexcept {
    const backstage modelling;
    drain();
    the_tap.batch[the_tap.used++] = access;
}

inline void stop_feeding(bool all) noexcept;

// Unlike a thread_local's destructor, a key's runs after those of the thread's own groups.
MISSMETER_DETAIL_SHARED inline void call_at_thread_exit(bool wanted) noexcept {
    static pthread_key_t key;
    static const bool usable = ::pthread_key_create(&key, [](void*) {
                                   const backstage leaving;
                                   stop_feeding(true);
                               }) == 0;
    if (usable) ::pthread_setspecific(key, wanted ? &key : nullptr);
}

// Drops the thread's models whose groups are gone, or all of them.
inline void stop_feeding(bool all) noexcept {
    for (fed_model** link = &the_feed.models; *link != nullptr;) {
        fed_model* const each = *link;
        if (all || __atomic_load_n(&each->holders, __ATOMIC_ACQUIRE) == 1) {
            *link = each->next;
            let_go(each);
        } else {
            link = &each->next;
        }
    }
    if (the_feed.models != nullptr || the_tap.batch == nullptr) return;
    os::unmap(the_tap.batch, batch_bytes);
    the_tap = {};
    the_feed.limit = 0;
    the_feed.overflow = nullptr;
    call_at_thread_exit(false);
}

// Null if there is no memory for it.
[[nodiscard]] inline fed_model* start_feeding(const cache_model& shape) noexcept {
    constexpr std::size_t header_size = (sizeof(fed_model) + 127) / 128 * 128;
    drain();
    stop_feeding(false);
    if (the_tap.batch == nullptr) the_tap.batch = static_cast<packed_access*>(os::map_memory(batch_bytes));
    const std::size_t size = header_size + model::storage_size(shape);
    void* const memory = the_tap.batch != nullptr ? os::map_memory(size) : nullptr;
    if (memory == nullptr) {
        stop_feeding(false);
        return nullptr;
    }
    word* const storage = static_cast<word*>(memory) + header_size / sizeof(word);
    the_feed.models = ::new (memory) fed_model{model(shape, storage), size, the_feed.models};
    the_feed.limit = batch_size;
    the_feed.overflow = overflow;
    call_at_thread_exit(true);
    __atomic_store_n(&ever_listened, true, __ATOMIC_RELAXED);
    return the_feed.models;
}

}  // namespace missmeter::detail::sim
