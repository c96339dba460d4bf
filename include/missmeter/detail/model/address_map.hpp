#pragma once

#include <missmeter/options.hpp>
#include <missmeter/detail/base/os/address_space.hpp>
#include <missmeter/detail/base/os/proc.hpp>
#include <missmeter/detail/model/access.hpp>

#include <bit>

// Gives the model addresses that are the same on every run, whatever ASLR does.
namespace missmeter::detail::sim {

// A range of addresses whose distances from `origin` are the same on every run.
struct area {
    word begin = 0;
    word end = (word{1} << 56U) - 1;
    word origin = 0;
};

MISSMETER_DETAIL_PER_MODULE inline constinit word early_mappings_end = 0;

// The C++ runtime allocates before any constructor of the program runs. Only an executable can act earlier.
#if MISSMETER_DETAIL_TRACES && (defined(__PIE__) || !defined(__PIC__))
[[gnu::weakref("nallocx")]] static void function_of_jemalloc_and_tcmalloc();

MISSMETER_DETAIL_PER_MODULE inline void prepare_for_allocators() noexcept {
    os::align_unused_heap();
    // These index tables by an address's bits, up to bit 33. Other programs are spared the address space.
    if (function_of_jemalloc_and_tcmalloc != nullptr && early_mappings_end == 0)
        early_mappings_end = os::fill_mapping_holes(word{16} << 30U);
}
[[gnu::used, gnu::section(".preinit_array")]] static void (*before_constructors)() = prepare_for_allocators;
#endif

MISSMETER_DETAIL_BEGIN_COLD

// Where ASLR put the modules, stack, heap and mappings. It is noted before main, ahead of any allocation.
class address_layout {
  public:
    // A module that the program started with, which is never unloaded.
    struct startup_module {
        os::address_range range;
        os::address_range code;
        bool is_runtime = false;    // libc, the loader or the C++ runtime
        bool is_threading = false;  // the loader or OpenMP's runtime
    };

    void note() noexcept {
        heap = os::program_break();
        stack = reinterpret_cast<word>(__builtin_frame_address(0));
        // libc's record of the thread is next to the thread pointer, on one side or the other.
        constexpr word record_size = 1792;
        const auto thread = reinterpret_cast<word>(__builtin_thread_pointer());
#ifdef __x86_64__
        thread_block_ = {thread, thread + record_size};
#else
        thread_block_ = {thread - record_size, thread + 16};
#endif
        os::for_each_module([this](const os::loaded_module& each) {
            if (count_ < most_modules) modules_[count_++] = describe(each);
            const os::address_range& locals = each.thread_locals;
            if (locals.end + record_size >= thread_block_.begin &&
                locals.begin <= thread_block_.end + record_size)
                thread_block_ = {std::min(thread_block_.begin, locals.begin),
                                 std::max(thread_block_.end, locals.end)};
        });
        os::for_each_mapping([this](const os::mapping& each) {
            if (each.writable && each.is_anonymous) note_loose_pages(each.range);
        });
        constexpr word glibc_arena_size = word{64} << 20U;
        mappings_end =
            early_mappings_end != 0 ? early_mappings_end : os::fill_mapping_holes(glibc_arena_size);
    }

    std::span<const startup_module> modules() const noexcept { return {modules_, count_}; }
    // Its thread-local variables, and libc's record of it.
    const os::address_range& first_thread_block() const noexcept { return thread_block_; }

    // Returns the area that holds `address`: one of `apart`, a module, the stack, the heap, or the program's
    // own mappings.
    area area_of(word address, std::span<const os::address_range> apart) const noexcept {
        constexpr word far = word{1} << 40U;
        area result;
        bool found = false;
        // Where ranges overlap, the one that is claimed first wins.
        const auto claim = [&](word begin, word end, word origin) {
            if (found) return;
            begin = begin / page * page;
            end = (end + page - 1) / page * page;
            found = begin <= address && address < end;
            const word lower = found ? begin : (end <= address ? end : 0);
            const word upper = found ? end : (begin > address ? begin : result.end);
            result.begin = std::max(result.begin, lower);
            result.end = std::min(result.end, upper);
            result.origin = found ? origin / page * page : result.end - page;
        };
        for (const os::address_range& each : apart) claim(each.begin, each.end, each.end);
        for (const startup_module& each : modules())
            claim(each.range.begin, each.range.end, each.range.begin);
        claim(thread_block_.begin, thread_block_.end, thread_block_.begin);
        for (const word each : std::span(loose_pages_, loose_count_)) claim(each, each + page, each);
        claim(stack - (word{120} << 20U), stack + far, stack);  // the kernel leaves 128 MiB free
        claim(heap > far ? heap - far : 0, heap + far / 16, heap);
        claim(0, mappings_end, mappings_end);
        return result;
    }

    word heap = 0;
    word mappings_end = 0;  // 0 if unknown
    word stack = 0;
    // The program's global offset table, if its slots are not to be counted. Their order is the linker's.
    os::address_range uncounted_slots;

  private:
    static constexpr std::size_t most_modules = 512;
    static constexpr word page = 4096;

    // The kernel may have joined a small mapping to the end of a module.
    void note_loose_pages(os::address_range mapping) noexcept {
        for (const startup_module& each : modules()) {
            if (each.range.holds(mapping.begin)) mapping.begin = (each.range.end + page - 1) / page * page;
        }
        if (mapping.end - mapping.begin > 32 * page) return;
        for (word at = mapping.begin; at < mapping.end && loose_count_ < std::size(loose_pages_); at += page)
            loose_pages_[loose_count_++] = at;
    }

    static startup_module describe(const os::loaded_module& loaded) noexcept {
        const std::string_view path = loaded.path, name = path.substr(path.rfind('/') + 1);
        return {loaded.range, loaded.code, os::is_runtime_module(path),
                name.starts_with("ld-linux") || name.starts_with("libgomp") || name.starts_with("libomp") ||
                    name.starts_with("libiomp")};
    }

    startup_module modules_[most_modules] = {};
    std::size_t count_ = 0;
    os::address_range thread_block_;  // of the first thread
    // Each page of the loader's small mappings is an area, because they land in random holes between modules.
    word loose_pages_[96] = {};
    std::size_t loose_count_ = 0;
};

MISSMETER_DETAIL_END_COLD

// Turns real addresses, which differ from run to run, into the model's, which do not. The kernel moves the
// heap, the mappings, the stack and each loaded file as a whole. So the model moves each such area too, by
// whole pages, until the page touched first is at a fixed place. Distances within an area are kept, and with
// them its conflicts. Only the GiBs in use get addresses, so that a line's number fits in 32 bits.
class address_map {
  public:
    // Real addresses that move together, shifted as in a packed access.
    struct alignas(32) span {
        word begin;
        word size;
        word shift;
    };

    address_map(const cache_model& shape, const address_layout& marks) noexcept
        : marks_(marks),
          page_size_(shape.page_size.value),
          capacity_(std::min(4 * shape.line_size.value - 2, max_spans)) {}

    // Makes a range an area of its own, as suits a new thread's stack and heap, whose places depend on what
    // other threads were mapping at the time. There can be two.
    void set_apart(const os::address_range& range) noexcept { apart_[apart_[0].end != 0 ? 1 : 0] = range; }

    void forget() noexcept {
        for (span& each : recent_) each = {};
        anchored_ = placed_ = 0;
    }

    // Whether the model has run out of addresses, so that distinct real ones may collide.
    MISSMETER_DETAIL_HOT bool overflowed() const noexcept { return overflowed_; }

    // Calls visit(const os::address_range&, word shift) for each part of the range that has addresses in the
    // model. The part is in those addresses, which are the real ones plus `shift`.
    template <class Visit>
    void for_each_part(const os::address_range& real, Visit visit) const noexcept {
        for (const span& each : std::span(spans_, placed_)) {
            const word begin = std::max(real.begin, each.begin >> address_shift);
            const word end = std::min(real.end, (each.begin + each.size) >> address_shift);
            const word shift = (((begin << address_shift) + each.shift) >> address_shift) - begin;
            if (begin < end) visit(os::address_range{begin + shift, end + shift}, shift);
        }
    }

    MISSMETER_DETAIL_HOT const span& span_of(packed_access access) noexcept {
        const span* const guess = &recent_[(access >> 30U) % recent_count];
        return *(__builtin_expect(access - guess->begin < guess->size, 1) ? guess : find(access));
    }

  private:
    static constexpr word gib = word{1} << 30U;
    static constexpr word max_spans = 254;
    static constexpr word recent_count = 256;

    MISSMETER_DETAIL_OPTIMISED const span* find(packed_access access) noexcept {
        span& found = recent_[(access >> 30U) % recent_count];
        for (word i = 0; i < placed_; ++i) {
            if (access - spans_[i].begin < spans_[i].size) return &(found = spans_[i]);
        }
        const word address = access >> address_shift;
        // A prefetch may be of any number at all, and must not use up the model's addresses.
        const bool is_wild = (access & prefetch_bit) != 0 && !os::is_readable(address);
        if (!is_wild && placed_ != capacity_) return &(found = place(address));
        overflowed_ = overflowed_ || !is_wild;
        return &(found = {0, 0, (gib - address / 4096 * 4096) << address_shift});
    }

    MISSMETER_DETAIL_COLD span place(word address) noexcept {
        const area around = marks_.area_of(address, apart_);
        word known = 0;
        while (known < anchored_ && anchors_[known].area != around.origin) ++known;
        if (known == anchored_) {
            const word first_page = address - (address - around.origin) % page_size_;
            // The areas' first pages are staggered, or they would all compete for one set.
            const word pages_before = gib / 2 / page_size_ + 37 * anchored_;
            anchors_[anchored_++] = {around.origin, first_page - pages_before * page_size_};
        }
        const word offset = (address - anchors_[known].boundary) % gib;
        const word begin = address - around.begin < offset ? around.begin : address - offset;
        const word end = around.end - address < gib - offset ? around.end : address + (gib - offset);
        ++placed_;
        return spans_[placed_ - 1] = {begin << address_shift, (end - begin) << address_shift,
                                      (placed_ * gib + offset - address) << address_shift};
    }

    struct anchor {
        word area;      // its origin
        word boundary;  // a real address at which one of its GiBs begins
    };

    const address_layout& marks_;
    os::address_range apart_[2];
    word page_size_;
    word capacity_;
    word anchored_ = 0;
    word placed_ = 0;
    bool overflowed_ = false;
    anchor anchors_[max_spans] = {};
    span spans_[max_spans] = {};
    span recent_[recent_count] = {};
};

// A bit for each 4 KiB of the model's addresses, so that unmapping costs time only for what was accessed.
class touched_pages {
  public:
    static constexpr word page = 4096;
    static constexpr std::size_t storage_words = std::size_t{1} << 20U;
    static constexpr std::size_t storage_size = storage_words * sizeof(word);

    // The storage is zeroed, and aligned to a page. Only the part that stands for memory in use is touched.
    explicit touched_pages(word* storage) noexcept : bits_(storage) {}

    MISSMETER_DETAIL_HOT void add(word address) noexcept {
        const word number = address / page;
        if (__builtin_expect(!in_use_[number / per_block], 0)) start_block(number / per_block);
        bits_[number / 64] |= word{1} << number % 64;
    }

    // Calls visit(const os::address_range&) for each run of touched pages, cut to the range.
    template <class Visit>
    void for_each_run(const os::address_range& range, bool clear, Visit visit) noexcept {
        const word end = (range.end + page - 1) / page;
        for (word at = range.begin / page; (at = next_touched(at, end)) < end;) {
            const word first = at;
            for (; at != end && next_touched(at, at + 1) == at; ++at) {
                if (clear) bits_[at / 64] &= ~(word{1} << at % 64);
            }
            visit(os::address_range{std::max(first * page, range.begin), std::min(at * page, range.end)});
        }
    }

    // The page faults that the bits have cost the thread.
    word own_faults() const noexcept { return own_faults_; }

  private:
    static constexpr word per_block = 8 * page;  // a block is a page of bits

    // Returns `end` or more if there is none.
    word next_touched(word at, word end) const noexcept {
        while (at < end) {
            const bool in_use = in_use_[at / per_block];
            const word rest = in_use ? bits_[at / 64] >> at % 64 : 0;
            if (rest != 0) return at + static_cast<word>(std::countr_zero(rest));
            at = (at | ((in_use ? 64 : per_block) - 1)) + 1;
        }
        return at;
    }

    MISSMETER_DETAIL_COLD void start_block(word block) noexcept {
        word before = 0, after = 0;
        const bool known = os::thread_page_faults(before);
        static_cast<volatile word*>(bits_)[block * per_block / 64] = 0;
        if (known && os::thread_page_faults(after)) own_faults_ += after - before;
        in_use_[block] = true;
    }

    word* bits_;
    word own_faults_ = 0;
    bool in_use_[storage_size / page] = {};
};

}  // namespace missmeter::detail::sim
