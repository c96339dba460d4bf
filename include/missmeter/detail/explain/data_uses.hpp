#pragma once

// Follows one thread's allocations, finds the data of each of its accesses, and notes where in its block each
// falls.
#include <missmeter/detail/base/os/memory_calls.hpp>
#include <missmeter/detail/explain/data_map.hpp>

namespace missmeter::detail::on_model {

// A prefetch or a flush uses none.
MISSMETER_DETAIL_HOT inline bool uses_bytes(sim::packed_access access) noexcept {
    return (access & sim::prefetch_bit) == 0 || sim::is_streaming_store(access);
}

class data_uses {
  public:
    // Without a map, it knows only the named buffers.
    data_uses(sim::arena& memory, data_map* map, buffer_map::stretches buffers, os::task_id thread) noexcept
        : memory_(memory), map_(map), buffers_(buffers), thread_(thread), calls_(memory) {}

    // For each whole batch, before its parts are asked about. Returns false if the model can skip it.
    MISSMETER_DETAIL_OPTIMISED bool preview(const sim::access_batch& whole) noexcept {
        const data_map::stage now = map_->now;
        const os::innermost_lock locked(map_->lock_holder);
        if (stack_datum_ == 0 && !map_->exhausted()) {
            if (thread_ == map_->own_thread) stack_ = map_->own_stack;
            if (whole.followed_stack.end != 0) stack_ = whole.followed_stack;
            if (stack_.end != 0) stack_datum_ = map_->add_stack(thread_, stack_);
        }
        first_access_ = whole.accesses;
        const bool finds_owners = now != data_map::stage::allocating && !exhausted();
        std::span<const std::uint16_t> rest =
            finds_owners ? take_stack_out(whole) : std::span<std::uint16_t>();
        if (std::exchange(looked_up_, 0) > rest.size() / 8) map_->prefetch(whole.accesses, rest);
        const auto advance_to = [&](unsigned end) {
            if (!rest.empty() && !exhausted())
                rest = rest.subspan(find_owners(whole, rest, end, now == data_map::stage::measuring));
        };
        for (const sim::allocator_event& each :
             std::span(whole.allocator_events, whole.allocator_event_count)) {
            advance_to(each.accesses_before);
            if (exhausted()) break;
            each.role != sim::allocator_role::none ? begin_call(each, whole.calls) : end_call(each.values[0]);
        }
        advance_to(whole.count);
        return now != data_map::stage::allocating;
    }
    bool skips_accesses() const noexcept {
        return map_ != nullptr && map_->now == data_map::stage::allocating;
    }
    bool exhausted() const noexcept { return memory_.exhausted() || (map_ != nullptr && map_->exhausted()); }

    // The number of the data of an access of the latest batch.
    MISSMETER_DETAIL_HOT word owner_of(const sim::line_accesses& part, word at) const noexcept {
        const word named = buffer_map::at(buffers_, part.accesses[at] >> sim::address_shift).buffer;
        if (named != buffer_map::elsewhere || map_ == nullptr) return named;
        return found_->owners[place_of(part, at)];
    }
    // The start of its block, or 0 if it has none. It is arbitrary for a stack.
    word origin_of(const sim::line_accesses& part, word at) const noexcept {
        const buffer_map::stretch& named = buffer_map::at(buffers_, part.accesses[at] >> sim::address_shift);
        if (named.buffer != buffer_map::elsewhere || map_ == nullptr) return named.origin;
        return found_->origins[place_of(part, at)];
    }

  private:
    // This puts the bits for a store and a prefetch below the marks of a site.
    static constexpr word kind_shift = 54;
    // It lies in the map's memory, and so outlives this thread's.
    struct use : data_use {
        // The code with its marks and the kind of its access; the datum, and whatever else keeps it apart.
        sim::table_key key;
        word run_begin;
        word run_end;
    };
    // Where an instruction's latest access went. The next one mostly goes to the same block.
    struct latest_block {
        word code;
        word begin;  // these two give the addresses for which the rest holds
        word size;
        word origin;
        use* used;
        std::uint32_t stack;
        std::uint32_t number;  // of the block
        std::uint32_t serial;
        std::uint32_t owner;
        std::uint32_t datum;  // the same, or a named buffer that lies there
        std::uint32_t guess;  // for data_map::global_at
        bool is_array;
    };
    struct per_access {
        static constexpr std::size_t capacity = sim::trace::record_buffer::capacity;
        std::uint32_t owners[capacity];
        word origins[capacity];             // not for the stack
        std::uint16_t off_stack[capacity];  // the places of the accesses that must be looked up
        latest_block latest[1024];          // by a hash of the instruction
    };

    MISSMETER_DETAIL_HOT word place_of(const sim::line_accesses& part, word at) const noexcept {
        return static_cast<word>(part.batch.accesses - first_access_) + part.wholes[at];
    }

    // Gives the thread's stack its accesses, and returns the places of the others.
    MISSMETER_DETAIL_OPTIMISED std::span<std::uint16_t> take_stack_out(
        const sim::access_batch& whole) noexcept {
        per_access& found = *found_;
        const sim::packed_access* const accesses = whole.accesses;
        // A named buffer may lie on the stack.
        const word stack_begin = stack_.begin,
                   stack_size = buffers_.size() > 1 ? 0 : stack_.end - stack_.begin;
        const std::uint32_t stack_datum = stack_datum_;
        word kept = 0;
        for (word at = 0, end = whole.count; at != end; ++at) {
            found.owners[at] = stack_datum;
            found.off_stack[kept] = static_cast<std::uint16_t>(at);
            kept += (accesses[at] >> sim::address_shift) - stack_begin >= stack_size ? 1U : 0U;
        }
        return {found.off_stack, kept};
    }

    // For the places before `end`. Returns their number.
    MISSMETER_DETAIL_OPTIMISED std::size_t find_owners(const sim::access_batch& whole,
                                                       std::span<const std::uint16_t> places, word end,
                                                       bool in_region) noexcept {
        per_access& found = *found_;
        const data_map& map = *map_;
        const sim::packed_access* const accesses = whole.accesses;
        const word *const sites = whole.sites, *const stacks = whole.stacks;
        const bool notes_uses = in_region && call_.role == sim::allocator_role::none;
        std::size_t done = 0;
        for (; done != places.size() && places[done] < end; ++done) {
            const word at = places[done];
            const sim::packed_access access = accesses[at];
            const word address = access >> sim::address_shift;
            const word code = sites[at] ^ (access & (sim::store_bit | sim::prefetch_bit)) << kind_shift;
            latest_block& latest = found.latest[code * sim::golden_ratio >> 54U];
            if (!notes_uses || latest.code != code || address - latest.begin >= latest.size ||
                ((code & sim::in_runtime) != 0 && latest.stack != stacks[at]) ||
                latest.serial != map[latest.number].serial) {
                if (!look_up(whole, at, code, notes_uses, latest)) continue;
            }
            found.owners[at] = latest.owner;
            found.origins[at] = latest.origin;
            const word offset = address - latest.origin, size = (access & sim::size_bits) + 1;
            extend(*latest.used, offset, size);
            if (!latest.is_array) continue;
            const datum& array = map.datum_of(latest.datum);
            std::uint32_t& accessed = array.counts[offset >> array.count_shift];
            accessed += accessed != ~std::uint32_t{0} ? 1 : 0;
        }
        return done;
    }

    // Returns true if the access is a use that is still to be noted, and `latest` then describes it.
    MISSMETER_DETAIL_HOT bool look_up(const sim::access_batch& whole, word at, word code, bool notes_uses,
                                      latest_block& latest) noexcept {
        const sim::packed_access access = whole.accesses[at];
        const word address = access >> sim::address_shift;
        ++looked_up_;
        const std::uint32_t number = map_->number_of_block_at(address);
        const data_map::block& found = (*map_)[number];
        const data_map::block& below = __builtin_expect(found.datum != data_map::of_module, 1)
                                           ? found
                                           : map_->global_at(address, latest.guess);
        // What an allocator does in its own memory counts for the block that it works on.
        found_->owners[at] = below.datum != buffer_map::elsewhere ? below.datum : working_on_;
        found_->origins[at] = below.start;
        if (!notes_uses || !uses_bytes(access)) return false;

        const buffer_map::stretch& named = buffer_map::at(buffers_, address);
        const data_map::block owner =
            named.buffer != buffer_map::elsewhere
                ? data_map::block{named.origin, named.size, static_cast<std::uint32_t>(named.buffer)}
                : data_map::block{below.start, below.size, below.datum};
        datum& owned = map_->datum_of(owner.datum);
        const word offset = address - owner.start;
        if (!owned.has_layout || offset >= owner.size) return false;

        // The runtime's code serves many lines. In a node, each offset has a use of its own, which is exact.
        const word caller = (code & sim::in_runtime) != 0 ? whole.stacks[at] : 0;
        const bool in_node = owner.size <= largest_node && !owned.sizes.differ();
        const sim::table_key key{code, word{owner.datum} << 32U | caller << 10U | (in_node ? offset + 1 : 0)};
        use* used = uses_.find(key);
        if (used == nullptr) used = add_use(key, owned, offset, whole, at);
        if (used == nullptr) return false;
        // A small block is worth remembering only once an instruction has come back to it.
        if (const word place = in_node ? address : owner.start;
            owner.size <= largest_node && latest.begin != place) {
            latest.begin = place;
            latest.size = 0;
            const word size = (access & sim::size_bits) + 1;
            in_node ? count(*used, offset, offset, size) : extend(*used, offset, size);
            return false;
        }

        const bool is_array = owner.size >= smallest_array;
        if (is_array && (owner.size - 1) >> owned.count_shift >= owned.counts.size() &&
            !cover(owned, owner.size))
            return false;
        const word begin = in_node ? address : std::max(owner.start, named.start),
                   end = in_node ? address + 1 : std::min(owner.start + owner.size, named.end);
        latest = {code,        begin,        found.has_holes ? 0 : end - begin,
                  owner.start, used,         static_cast<std::uint32_t>(whole.stacks[at]),
                  number,      found.serial, below.datum,
                  owner.datum, latest.guess, is_array};
        return true;
    }

    MISSMETER_DETAIL_HOT static void extend(use& used, word offset, word size) noexcept {
        if (offset != used.run_end) {
            const word distance = offset > used.run_begin ? offset - used.run_begin : used.run_begin - offset;
            const word stride = used.stride;
            // The first two tests save most divisions.
            const bool keeps_stride =
                distance == stride ||
                ((stride & (stride - 1)) == 0 ? (distance & (stride - 1)) == 0 : distance % stride == 0);
            if (!keeps_stride) used.stride = std::gcd(stride, distance);
            used.begin = std::min(used.begin, offset);
            ++used.runs;
            used.run_begin = offset;
        }
        used.run_end = offset + size;
        count(used, used.run_begin, offset, size);
    }
    MISSMETER_DETAIL_HOT static void count(use& used, word run_begin, word offset, word size) noexcept {
        used.end = std::max(used.end, offset + size);
        used.longest_run = std::max(used.longest_run, offset + size - run_begin);
        used.bytes += size;
        ++used.accesses;
    }

    // Returns null once memory has run out.
    MISSMETER_DETAIL_COLD use* add_use(sim::table_key key, datum& of, word offset,
                                       const sim::access_batch& whole, word at) noexcept {
        const std::span<const word> stack = sim::copy_stack(
            map_->memory, whole.sites[at], static_cast<std::uint32_t>(whole.stacks[at]), whole.calls);
        if (stack.empty()) return nullptr;
        const bool in_runtime = (key.code & sim::in_runtime) != 0,
                   writes = (whole.accesses[at] & sim::store_bit) != 0;
        use* const added = uses_.add({{stack, in_runtime, writes, of.uses, offset}, key, offset, offset});
        if (added != nullptr) of.uses = added;
        return added;
    }

    // A smaller one fits any L1 cache, so its hot part is of no interest.
    static constexpr word smallest_array = word{64} << 10U;

    // There is a count for each cache line, or for several in a huge block. Returns false if there is no
    // memory.
    MISSMETER_DETAIL_COLD bool cover(datum& array, word size) noexcept {
        constexpr word line_shift = 6, most_counts = word{1} << 20U;
        const word counts = std::min(std::bit_ceil(size) >> line_shift, most_counts);
        const auto shift = static_cast<word>(std::countr_zero(std::bit_ceil(size) / counts));
        auto* const larger = map_->memory.take<std::uint32_t>(counts);
        if (larger == nullptr) return false;
        for (word i = 0; i != array.counts.size(); ++i)
            larger[i << array.count_shift >> shift] += array.counts[i];
        array.counts = {larger, counts};
        array.count_shift = shift;
        return true;
    }

    MISSMETER_DETAIL_OPTIMISED void begin_call(const sim::allocator_event& start,
                                               const sim::call_node* nodes) noexcept {
        using enum sim::allocator_role;
        data_map& map = *map_;
        call_ = start;
        const bool ends_block = start.role == frees || start.role == reallocates || start.role == remaps;
        old_block_ = ends_block ? map.number_of_block_at(start.values[0]) : range_table::none;
        const data_map::block old = map[old_block_];
        if (old.start != start.values[0] || !old.is_live || old.datum == data_map::of_module)
            old_block_ = range_table::none;
        working_on_ = map[old_block_].datum;
        if (start.role == frees) return map.end_block(old_block_);
        if (start.role == unmaps) return map.unmap({start.values[0], start.values[0] + start.values[1]});
        if (map.data[working_on_].kind == data_kind::mapped_file) return;

        if (start.role == maps && (start.values[3] & MAP_ANONYMOUS) == 0) {
            working_on_ = file_of(static_cast<int>(start.values[4]));
        } else if (std::uint32_t* const allocated = calls_.find(start.stack)) {
            if (*allocated == 0)
                *allocated = map.add({.kind = data_kind::allocated,
                                      .calls = sim::copy_stack(map.memory, {}, start.stack, nodes),
                                      .has_layout = true,
                                      .by_array_new = start.role == allocates_array});
            working_on_ = *allocated;
        }
    }

    MISSMETER_DETAIL_OPTIMISED void end_call(word result) noexcept {
        using enum sim::allocator_role;
        const sim::allocator_role role = std::exchange(call_.role, none);
        const std::uint32_t owner = std::exchange(working_on_, 0);
        // MAP_FAILED has the same value.
        if (role == none || role == frees || role == unmaps || result == sim::allocator_event::thrown) return;
        const word* const arguments = call_.values;
        const word size = role == allocates || role == allocates_array   ? arguments[0]
                          : role == allocates_zeroed                     ? arguments[0] * arguments[1]
                          : role == allocates_at_first || role == remaps ? arguments[2]
                                                                         : arguments[1];
        if (role == allocates_at_first)
            result = static_cast<int>(result) == 0 ? sim::trace::read_at<word>(arguments[0]) : 0;
        if (result != 0 || size == 0) map_->end_block(old_block_);
        if (result != 0) map_->add_block(owner, result, size);
    }

    // The descriptor is still open, as records are delivered before each system call.
    std::uint32_t file_of(int descriptor) noexcept {
        char path[1024];
        const std::string_view name = os::path_of_descriptor(descriptor, path);
        if (latest_file_ != 0 && map_->data[latest_file_].name == name) return latest_file_;
        return latest_file_ = map_->add({.kind = data_kind::mapped_file, .name = map_->keep(name)});
    }

    sim::arena& memory_;
    data_map* map_;
    buffer_map::stretches buffers_;
    os::task_id thread_;
    os::address_range stack_;
    std::uint32_t stack_datum_ = 0;
    per_access* found_ = map_ != nullptr ? memory_.take<per_access>(1) : nullptr;
    const sim::packed_access* first_access_ = nullptr;  // of the latest whole batch
    sim::sparse_table<std::uint32_t> calls_;            // the datum that each node of calls allocates
    sim::keyed_table<use> uses_{map_ != nullptr ? map_->memory : memory_};
    word looked_up_ = 0;            // the latest accesses for which latest_block did not hold
    sim::allocator_event call_{};   // of an allocator, while it is in progress
    std::uint32_t working_on_ = 0;  // the datum of that call
    std::uint32_t old_block_ = range_table::none;
    std::uint32_t latest_file_ = 0;
};

}  // namespace missmeter::detail::on_model
