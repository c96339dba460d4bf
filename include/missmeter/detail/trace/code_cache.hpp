#pragma once

#include <missmeter/detail/base/os/far_memory.hpp>
#include <missmeter/detail/base/os/proc.hpp>
#include <missmeter/detail/model/address_map.hpp>
#include <missmeter/detail/model/block_summary.hpp>
#include <missmeter/detail/trace/block.hpp>

// A thread's translated code, and what tells when the original may have changed.
namespace missmeter::detail::sim::trace {

// The translations, and the tables that find them. The cache grows a chunk at a time.
//
// A block keeps the address of its first translation for good, so no jump to it is ever undone. When the
// block is dropped or translated again, a jump is written there instead.
class code_cache {
    struct block {
        block_key key;
        word code;
        std::uint32_t next_by_key;
        std::uint32_t next_by_page;
        bool dropped;  // and so in no chain by page
    };
    struct chain {
        std::uint32_t by_key;
        std::uint32_t by_page;
    };
    static constexpr word page = 4096;

  public:
    static constexpr std::size_t chunk_size = std::size_t{3} << 20U;
    // Generated code picks a chain of entries by this many low bits of a branch's target.
    static constexpr unsigned few_entry_bits = 14, many_entry_bits = 22;

    // These serve until they are outgrown.
    struct tables {
        std::uint32_t entries[1U << few_entry_bits];
        chain chains[1 << 12];
        block blocks[1 << 14];
        origin origins[1 << 16];
        summary_part summaries[1 << 16];
    };

    // The first chunk is mapped at `start`.
    code_cache(word start, tables& memory) noexcept
        : summaries(memory.summaries),
          start_(start),
          tables_(memory),
          entries_(memory.entries),
          chains_(memory.chains),
          blocks_(memory.blocks),
          origins_(memory.origins) {}

    // Blocks go in the first, and the exits that they seldom take in the second.
    code_writer hot;
    code_writer cold;
    // Of the blocks, if the core model wants them. Records refer to these, so they must be delivered first
    // when the cache is cleared.
    os::far_vector<summary_part> summaries;

    // Makes the first chunk executable. Returns false on failure, with errno set.
    [[nodiscard]] bool open() noexcept {
        const word writable = os::make_executable(start_, size_ = chunk_size);
        to_writable_ = writable != 0 ? writable - start_ : 0;
        return writable != 0;
    }
    // Unmaps all but so many bytes of the chunks.
    void shrink_to(word kept) noexcept {
        if (size_ <= kept) return;
        os::unmap(reinterpret_cast<void*>(start_ + kept), size_ - kept);
        if (to_writable_ != 0) os::unmap(reinterpret_cast<void*>(start_ + kept + to_writable_), size_ - kept);
        size_ = kept;
    }

    // Each is the distance from trampoline_addresses::no_entry to the first entry of a chain.
    std::uint32_t* entries() const noexcept { return entries_; }
    unsigned entry_bits() const noexcept {
        return entries_ == tables_.entries ? few_entry_bits : many_entry_bits;
    }
    std::uint32_t& add_entry(word number) noexcept {
        ++entry_count_;
        return entries_[number % (word{1} << entry_bits())];
    }

    // Returns 0 if it has not been translated.
    word find(const block_key& key) const noexcept { return blocks_[number_of(key)].code; }
    bool is_dropped(const block_key& key) const noexcept { return blocks_[number_of(key)].dropped; }
    word latest_block() const noexcept { return latest_block_; }

    // A translation of the block begins at hot.at().
    void add(const block_key& key) noexcept {
        latest_block_ = hot.at();
        const std::uint32_t known = number_of(key);
        if (known == 0) {
            blocks_.push_back({key, hot.at(), 0, 0, false});
            return link(static_cast<std::uint32_t>(blocks_.size() - 1));
        }
        ++replaced_;
        if (std::exchange(blocks_[known].dropped, false)) link_by_page(known);
    }

    // The code from hot.at() on stands for this.
    void add(origin stands_for) noexcept {
        stands_for.code = static_cast<std::uint32_t>(hot.at() - start_);
        origins_.push_back(stands_for);
    }
    // Returns null outside the cache.
    const origin* origin_of(word code) const noexcept {
        const origin* const after = std::partition_point(
            origins_.begin(), origins_.end(), [&](const origin& each) { return each.code <= code - start_; });
        return code - start_ < size_ && after != origins_.begin() ? after - 1 : nullptr;
    }

    // Calls redirect(const block_key&, word code) for each block that may have bytes in the range. Returns
    // false as soon as that does.
    template <class Redirect>
    bool drop(const os::address_range& range, Redirect redirect) noexcept {
        // A block can reach into the page after its own. So many pages in a row have every chain among them.
        const word first = range.begin / page - 1, count = (range.end - 1) / page + 1 - first;
        for (word i = 0; i < count && i < chains_.size(); ++i) {
            for (std::uint32_t* link = &chain_of(first + i).by_page; *link != 0;) {
                block& each = blocks_[*link];
                if (each.key.pc / page - first >= count) {
                    link = &each.next_by_page;
                    continue;
                }
                *link = each.next_by_page;
                each.dropped = true;
                if ((!has_room() && !add_chunk()) || !redirect(each.key, each.code)) return false;
            }
        }
        return true;
    }

    // Makes room for the longest block. If this returns false, the cache must be cleared.
    [[nodiscard]] bool make_room() noexcept {
        constexpr std::size_t most_origins = 128;
        if (blocks_.size() > chains_.size() && !add_chains()) return false;
        if (entry_bits() == few_entry_bits && entry_count_ > std::size(tables_.entries) && add_entries())
            return false;
        return (has_room() || add_chunk()) && blocks_.make_room(1) && origins_.make_room(most_origins) &&
               summaries.make_room(summariser::most_parts);
    }

    void clear() noexcept {
        if (entry_bits() == few_entry_bits) std::memset(tables_.entries, 0, sizeof tables_.entries);
        if (entry_bits() != few_entry_bits) os::discard(entries_, many_entries_size);
        entry_count_ = replaced_ = 0;
        drop_growth();
        chains_.assign(std::size(tables_.chains), {});
        blocks_.push_back({});  // number 0 ends the chains
        summaries.push_back({});
        use_chunk(start_);
    }

    // Gives the memory back. The next call must be clear.
    void release() noexcept {
        drop_growth();
        if (entry_bits() != few_entry_bits)
            os::unmap(std::exchange(entries_, tables_.entries), many_entries_size);
        os::discard(reinterpret_cast<void*>(start_), chunk_size);
    }

  private:
    // x86-64 reaches the tracer's own memory by 32-bit distances.
    static constexpr std::size_t most_size = 512 * chunk_size;
    static constexpr std::size_t many_entries_size = sizeof(std::uint32_t) << many_entry_bits;
    static_assert(most_size < os::room_to_grow / 2);

    chain& chain_of(word number) const noexcept { return chains_[number & (chains_.size() - 1)]; }
    std::uint32_t& first_by_key(word pc) const noexcept {
        return chain_of(pc ^ pc >> 12U ^ pc >> 24U).by_key;
    }
    std::uint32_t number_of(const block_key& key) const noexcept {
        std::uint32_t number = first_by_key(key.pc);
        while (number != 0 && blocks_[number].key != key) number = blocks_[number].next_by_key;
        return number;
    }
    void link(std::uint32_t number) noexcept {
        blocks_[number].next_by_key = std::exchange(first_by_key(blocks_[number].key.pc), number);
        if (!blocks_[number].dropped) link_by_page(number);
    }
    void link_by_page(std::uint32_t number) noexcept {
        blocks_[number].next_by_page = std::exchange(chain_of(blocks_[number].key.pc / page).by_page, number);
    }

    [[nodiscard]] bool add_chains() noexcept {
        const std::size_t count = 4 * chains_.size();
        chains_.clear();
        if (!chains_.make_room(count)) return false;
        chains_.assign(count, {});
        for (std::uint32_t number = 1; number < blocks_.size(); ++number) link(number);
        return true;
    }
    // The large table is sparse, and would cost a small program page faults.
    [[nodiscard]] bool add_entries() noexcept {
        void* const larger = os::map_far(many_entries_size);
        if (larger != nullptr) entries_ = static_cast<std::uint32_t*>(larger);
        return larger != nullptr;
    }

    word cold_start() const noexcept { return start_ + size_ - chunk_size / 3; }
    bool has_room() const noexcept {
        constexpr word margin = 1 << 16;
        return hot.at() + margin < cold_start() && cold.at() + margin < start_ + size_;
    }
    void use_chunk(word start) noexcept {
        size_ = start + chunk_size - start_;
        hot = {start, to_writable_};
        cold = {cold_start(), to_writable_};
    }
    [[nodiscard]] bool add_chunk() noexcept {
        const word start = start_ + size_;
        const bool mostly_unused = replaced_ > blocks_.size();
        if (mostly_unused || size_ == most_size || !os::map_at(start, chunk_size)) return false;
        const word writable = os::make_executable(start, chunk_size);
        if (writable == start + to_writable_) return use_chunk(start), true;
        os::unmap(reinterpret_cast<void*>(start), chunk_size);
        if (writable != 0 && writable != start) os::unmap(reinterpret_cast<void*>(writable), chunk_size);
        return false;
    }
    void drop_growth() noexcept {
        summaries.clear();
        origins_.clear();
        blocks_.clear();
        chains_.clear();
        shrink_to(chunk_size);
    }

    word start_;
    word size_ = chunk_size;
    word to_writable_ = 0;
    word latest_block_ = 0;
    tables& tables_;
    std::uint32_t* entries_;
    std::size_t entry_count_ = 0;
    std::size_t replaced_ = 0;  // translations that a later one has made useless
    os::far_vector<chain> chains_;
    os::far_vector<block> blocks_;
    os::far_vector<origin> origins_;  // by their code
};

// The pages of the startup modules' code that the program has remapped or protected, as it does to patch
// them. Distant pages share a bit, which costs only speed. Any thread or signal handler may use this.
class patched_pages {
  public:
    // Returns whether any of the pages is new.
    bool add(const os::address_range& range, const address_layout& marks) noexcept {
        bool added = false;
        for (const address_layout::startup_module& each : marks.modules()) {
            const word end = std::min(range.end, each.code.end);
            for (word at = std::max(range.begin, each.code.begin / page * page); at < end; at += page)
                added = (bits_[index_of(at)].fetch_or(bit_of(at)) & bit_of(at)) == 0 || added;
        }
        if (added) ++version;
        return added;
    }
    bool has(word pc) const noexcept { return (bits_[index_of(pc)] & bit_of(pc)) != 0; }

    std::atomic<word> version = 0;
    // Whether the library's mprotect is the one that the program calls. Otherwise changes go unnoticed.
    bool sees_every_change = false;

  private:
    static constexpr word page = 4096;
    static constexpr word size = 256;
    static word index_of(word address) noexcept { return address / page / 64 % size; }
    static word bit_of(word address) noexcept { return word{1} << address / page % 64; }

    std::atomic<word> bits_[size] = {};
};

// Where the functions of the program's allocators begin. While the table is in use, their calls are recorded
// along with sites. Any thread may read it, and the process's lock must be held to change it.
class allocator_table {
  public:
    std::atomic<word> version = 0;

    void add(word pc, allocator_role role) noexcept {
        if (count_ == std::size(functions_) || role_at(pc) != allocator_role::none) return;
        functions_[count_] = {pc, role};
        ++count_;
    }
    void set_in_use(bool used) noexcept {
        used ? ++users_ : --users_;
        // Their modules may be unloaded before the next use.
        if (users_ == 0) count_ = 0;
        ++version;
    }

    bool is_in_use() const noexcept { return users_ != 0; }
    allocator_role role_at(word pc) const noexcept {
        for (std::size_t i = 0, count = count_; i != count; ++i) {
            if (functions_[i].pc == pc) return functions_[i].role;
        }
        return allocator_role::none;
    }

  private:
    struct function {
        word pc;
        allocator_role role;
    };

    function functions_[256] = {};
    std::atomic<std::size_t> count_ = 0;
    std::atomic<word> users_ = 0;
};

// The executable memory that a thread has run. Only the unpatched code of a module that the program started
// with is taken to stay as it is: another thread may unload or rewrite any other without our seeing it.
class code_map {
  public:
    code_map(const address_layout& marks, const patched_pages& patched) noexcept
        : marks_(marks), patched_(patched) {}

    // Returns null if no module that the program started with holds the address.
    MISSMETER_DETAIL_HOT const address_layout::startup_module* module_at(word address) const noexcept {
        for (const address_layout::startup_module& each : marks_.modules()) {
            if (each.range.holds(address)) return &each;
        }
        return nullptr;
    }

    code_traits traits_at(word pc) noexcept {
        const address_layout::startup_module* const startup = module_at(pc);
        const bool in_code = startup != nullptr && startup->code.holds(pc);
        // A block can reach into the next page.
        const bool fixed = in_code && !patched_.has(pc) && !patched_.has(pc + longest_reach);
        code_traits traits{.executable = true, .may_change = !fixed};
        if (!fixed || !patched_.sees_every_change) {
            const os::mapping* const found = find(pc);
            traits.executable = found != nullptr;
            traits.writable = found != nullptr && (found->writable || found->shared);
            traits.may_change = !fixed || traits.writable;
        }
        traits.runtime = in_code && startup->is_runtime;
        traits.threading = in_code && startup->is_threading;
        // The PLT may be in another segment than the rest of the code.
        if (startup != nullptr && startup->range.holds(marks_.uncounted_slots.begin))
            traits.uncounted_slots = marks_.uncounted_slots;
        return traits;
    }

    // Assumes the worst of the mapping that holds an address, which may have been made anew.
    void doubt(word pc) noexcept {
        for (os::mapping& each : known_) each.writable = each.writable || each.range.holds(pc);
    }
    void forget(const os::address_range& range) noexcept {
        known_.erase_if([&range](const os::mapping& each) {
            return each.range.begin < range.end && range.begin < each.range.end;
        });
    }
    void clear() noexcept { known_.clear(); }

  private:
    static constexpr word page = 4096;
    static constexpr word longest_reach = 1024;

    // Returns null if no code can be read there.
    const os::mapping* find(word pc) noexcept {
        for (const os::mapping& each : known_) {
            if (each.range.holds(pc)) return &each;
        }
        // Without /proc, assume the worst: that any readable page is writable code.
        const word start = pc / page * page;
        const os::mapping found = os::mapping_at(pc).value_or(
            os::mapping{{start, start + page}, os::is_readable(pc), true, true, false, false});
        if (!found.readable || !found.executable) return nullptr;
        if (known_.size() == std::size(storage_)) clear();
        known_.push_back(found);
        return known_.end() - 1;
    }

    os::mapping storage_[256];
    os::far_vector<os::mapping> known_{storage_};  // these spare questions to the kernel
    const address_layout& marks_;
    const patched_pages& patched_;
};

}  // namespace missmeter::detail::sim::trace
