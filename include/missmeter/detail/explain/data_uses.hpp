#pragma once

// Follows one thread's allocations, finds the data of each of its accesses, and notes where in its block each
// falls.
#include <missmeter/detail/explain/data_map.hpp>

#include <missmeter/detail/base/os/memory_calls.hpp>

#include <cxxabi.h>

#include <bit>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <unordered_map>

namespace missmeter::detail::on_model {

// A prefetch or a flush uses none.
MISSMETER_DETAIL_HOT inline bool uses_bytes(sim::packed_access access) noexcept {
    return (access & sim::prefetch_bit) == 0 || sim::is_streaming_store(access);
}

class data_uses {
  public:
    // Without a map, it knows only the named buffers.
    data_uses(sim::arena& memory, data_map* map, buffer_map::finder buffers, os::task_id thread) noexcept
        : memory_(memory),
          map_(map),
          buffers_(buffers),
          thread_(thread),
          found_(map != nullptr ? memory.take<per_access>(1) : nullptr),
          calls_(memory) {
        if (map != nullptr) grow();
    }

    // Call this before the first batch. A followed thread's batches tell of its stack instead.
    void set_stack(const os::address_range& range) noexcept { stack_ = range; }

    // For each whole batch, before its parts are asked about. Returns false if the model can skip it.
    MISSMETER_DETAIL_OPTIMISED bool preview(const sim::access_batch& whole) noexcept {
        const data_map::stage now = map_->now;
        const os::innermost_lock locked(map_->lock_holder);
        if (stack_datum_ == 0 && !map_->exhausted()) {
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
        const word named = buffers_(part.accesses[at] >> sim::address_shift).buffer;
        if (named != buffer_map::elsewhere || map_ == nullptr) return named;
        return found_->owners[place_of(part, at)];
    }
    // The start of its block, or 0 if it has none. It is arbitrary for a stack.
    word origin_of(const sim::line_accesses& part, word at) const noexcept {
        const buffer_map::stretch& named = buffers_(part.accesses[at] >> sim::address_shift);
        if (named.buffer != buffer_map::elsewhere || map_ == nullptr) return named.origin;
        return found_->origins[place_of(part, at)];
    }

    // Calls visit(std::uint32_t datum, const offset_pattern&, word site, std::span<const word> callers).
    template <class Visit>
    void for_each(Visit visit) const {
        for (const use* const each : uses_) {
            if (each != nullptr)
                visit(static_cast<std::uint32_t>(each->where >> 32U), each->offsets,
                      each->code & ~((sim::store_bit | sim::prefetch_bit) << kind_shift), each->callers);
        }
    }

  private:
    static constexpr word golden = 0x9e3779b97f4a7c15U;
    // This puts the bits for a store and a prefetch below the marks of a site.
    static constexpr word kind_shift = 54;
    struct use {
        word code;   // with its marks, and the kind of its access
        word where;  // the datum, and whatever else keeps it apart from the instruction's other uses
        word run_begin;
        word run_end;
        offset_pattern offsets;
        std::span<const word> callers;  // at its first access
    };
    struct call {
        std::span<const word> stack;
        std::uint32_t datum;  // that it allocates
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
        std::uint32_t guess;  // for data_map::find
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
        const word stack_begin = stack_.begin, stack_size = buffers_.size > 1 ? 0 : stack_.end - stack_.begin;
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
            latest_block& latest = found.latest[code * golden >> 54U];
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
            const data_map::datum& array = map.data()[latest.datum];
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
        const data_map::extent below = map_->find(found, address, latest.guess);
        // What an allocator does in its own memory counts for the block that it works on.
        found_->owners[at] = below.datum != buffer_map::elsewhere ? below.datum : working_on_;
        found_->origins[at] = below.start;
        if (!notes_uses || ((access & sim::prefetch_bit) != 0 && !sim::is_streaming_store(access)))
            return false;

        const buffer_map::stretch& named = buffers_(address);
        const bool is_named = named.buffer != buffer_map::elsewhere;
        const data_map::extent owner =
            is_named ? data_map::extent{named.origin, named.size, static_cast<std::uint32_t>(named.buffer)}
                     : below;
        data_map::datum& datum = map_->data()[owner.datum];
        const word offset = address - owner.start;
        if (!datum.is_described || offset >= owner.size) return false;

        // The runtime's code serves many lines. In a node, each offset has a use of its own, which is exact.
        const word caller = (code & sim::in_runtime) != 0 ? whole.stacks[at] : 0;
        const bool in_node = owner.size <= largest_node && !datum.sizes.differ;
        const word where = word{owner.datum} << 32U | caller << 10U | (in_node ? offset + 1 : 0);
        use* used = slot_of(code, where);
        if (used == nullptr) used = add_use(code, where, offset, whole, at);
        if (used == nullptr) return false;
        // A small block is worth remembering only once an instruction has come back to it.
        if (const word place = in_node ? address : owner.start;
            owner.size <= largest_node && latest.begin != place) {
            latest.begin = place;
            latest.size = 0;
            const word size = (access & sim::size_bits) + 1;
            in_node ? count(used->offsets, offset, offset, size) : extend(*used, offset, size);
            return false;
        }

        const bool is_array = owner.size >= smallest_array;
        if (is_array && (owner.size - 1) >> datum.count_shift >= datum.counts.size() &&
            !cover(datum, owner.size))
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
        offset_pattern& offsets = used.offsets;
        if (offset != used.run_end) {
            const word distance = offset > used.run_begin ? offset - used.run_begin : used.run_begin - offset;
            const word stride = offsets.stride;
            // The first two tests save most divisions.
            const bool keeps_stride =
                distance == stride ||
                ((stride & (stride - 1)) == 0 ? (distance & (stride - 1)) == 0 : distance % stride == 0);
            if (!keeps_stride) offsets.stride = std::gcd(stride, distance);
            offsets.begin = std::min(offsets.begin, offset);
            ++offsets.runs;
            used.run_begin = offset;
        }
        used.run_end = offset + size;
        count(offsets, used.run_begin, offset, size);
    }
    MISSMETER_DETAIL_HOT static void count(offset_pattern& offsets, word run_begin, word offset,
                                           word size) noexcept {
        offsets.end = std::max(offsets.end, offset + size);
        offsets.longest_run = std::max(offsets.longest_run, offset + size - run_begin);
        offsets.bytes += size;
        ++offsets.accesses;
    }

    MISSMETER_DETAIL_HOT use*& slot_of(word code, word where) noexcept {
        for (word at = (code + where * golden) * golden >> 36U;; ++at) {
            use*& slot = uses_[at & (uses_.size() - 1)];
            if (slot == nullptr || (slot->code == code && slot->where == where)) return slot;
        }
    }
    // These three return null, or false, once memory has run out.
    MISSMETER_DETAIL_OPTIMISED use* add_use(word code, word where, word offset,
                                            const sim::access_batch& whole, word at) noexcept {
        const call* const by = call_at(static_cast<std::uint32_t>(whole.stacks[at]), whole.calls);
        use* const added = memory_.take<use>(1);
        if (memory_.exhausted() || (++use_count_ > uses_.size() / 4 && !grow())) return nullptr;
        *added = {code,
                  where,
                  offset,
                  offset,
                  {.begin = offset, .runs = 1, .writes = (code >> kind_shift & sim::store_bit) != 0},
                  by->stack};
        return slot_of(code, where) = added;
    }
    MISSMETER_DETAIL_OPTIMISED bool grow() noexcept {
        const std::size_t size = std::max<std::size_t>(4 * uses_.size(), 1024);
        use** const larger = memory_.take<use*>(size);
        if (larger == nullptr) return false;
        for (use* const each : std::exchange(uses_, {larger, size})) {
            if (each != nullptr) slot_of(each->code, each->where) = each;
        }
        return true;
    }
    MISSMETER_DETAIL_HOT call* call_at(std::uint32_t node, const sim::call_node* nodes) noexcept {
        call* const found = calls_.find(node);
        if (found != nullptr && found->stack.empty())
            found->stack = sim::copy_stack(memory_, {}, node, nodes);
        return found;
    }

    // A smaller one fits any L1 cache, so its hot part is of no interest.
    static constexpr word smallest_array = word{64} << 10U;

    // There is a count for each cache line, or for several in a huge block.
    MISSMETER_DETAIL_OPTIMISED bool cover(data_map::datum& datum, word size) noexcept {
        constexpr word line_shift = 6, most_counts = word{1} << 20U;
        const word counts = std::min(std::bit_ceil(size) >> line_shift, most_counts);
        const auto shift = static_cast<word>(std::countr_zero(std::bit_ceil(size) / counts));
        auto* const larger = map_->memory.take<std::uint32_t>(counts);
        if (larger == nullptr) return false;
        for (word i = 0; i != datum.counts.size(); ++i)
            larger[i << datum.count_shift >> shift] += datum.counts[i];
        datum.counts = {larger, counts};
        datum.count_shift = shift;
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
        if (map.data()[working_on_].kind == data_kind::mapped_file) return;

        call* const by = call_at(start.stack, nodes);
        if (by == nullptr) return;
        if (start.role == maps && (start.values[3] & MAP_ANONYMOUS) == 0) {
            working_on_ = file_of(static_cast<int>(start.values[4]));
            return;
        }
        if (by->datum == 0)
            by->datum = map.add({.kind = data_kind::allocated,
                                 .is_described = true,
                                 .by_array_new = start.role == allocates_array,
                                 .calls = by->stack});
        working_on_ = by->datum;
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
        if (latest_file_ != 0 && map_->data()[latest_file_].name == name) return latest_file_;
        return latest_file_ = map_->add({.kind = data_kind::mapped_file, .name = map_->keep(name)});
    }

    sim::arena& memory_;
    data_map* map_;
    buffer_map::finder buffers_;
    os::task_id thread_;
    os::address_range stack_;
    std::uint32_t stack_datum_ = 0;
    per_access* found_;
    const sim::packed_access* first_access_ = nullptr;  // of the latest whole batch
    sim::sparse_table<call> calls_;                     // by their nodes
    std::span<use*> uses_;                              // a hash table
    word use_count_ = 0;
    word looked_up_ = 0;            // the latest accesses for which latest_block did not hold
    sim::allocator_event call_{};   // of an allocator, while it is in progress
    std::uint32_t working_on_ = 0;  // the datum of that call
    std::uint32_t old_block_ = range_table::none;
    std::uint32_t latest_file_ = 0;
};

// Copies what the model found into plain values, once the region is over.
class data_collector {
  public:
    // `threads` has the ids in the order of reading::thread, or is empty if only one thread counts.
    data_collector(const data_map& map, const buffer_map& buffers, const std::vector<os::task_id>& threads) {
        found_->data = buffers.data();
        for (std::size_t number = 0; number < map.data().size(); ++number) {
            const data_map::datum& each = map.data()[number];
            if (number >= buffers.data().size())
                found_->data.push_back({each.kind, name_of(each, threads), number_of(each.calls), each.sizes,
                                        each.by_array_new});
            found_->data[number].hot = hot_part_of(each);
        }
        // Without its symbol, no call of malloc is seen.
        if (map.knows_allocator()) found_->data[buffer_map::elsewhere].name = older_heap;
        found_->size_changes.assign(map.size_changes().begin(), map.size_changes().end());
        found_->has_all_size_changes = map.has_all_size_changes();
    }

    void add(const data_uses& of_thread) {
        of_thread.for_each([this](std::uint32_t datum, const offset_pattern& offsets, word site,
                                  std::span<const word> callers) {
            found_->data[datum].accesses += offsets.accesses;
            found_->data[datum].uses.push_back(
                {offsets, site & ~sim::site_marks, (site & sim::in_runtime) != 0, number_of(callers)});
        });
    }
    const std::shared_ptr<found_data>& found() const noexcept { return found_; }

  private:
    std::size_t number_of(std::span<const word> stack) {
        if (stack.empty()) return 0;
        const auto [entry, is_new] = stacks_.try_emplace(stack.data(), found_->stacks.size());
        if (is_new) found_->stacks.emplace_back(stack.begin(), stack.end());
        return entry->second;
    }

    static std::string name_of(const data_map::datum& named, const std::vector<os::task_id>& threads) {
        if (named.kind == data_kind::stack) {
            if (threads.empty() && named.thread == os::thread_id()) return "(stack)";
            const auto found = std::find(threads.begin(), threads.end(), named.thread);
            return found != threads.end()
                       ? joined({"(stack of thread ", decimal(found - threads.begin()), ")"})
                       : "(stack of another thread)";
        }
        if (named.kind != data_kind::global) return std::string(named.name);
        if (!named.is_described) return joined({"(other data of ", base_name(named.name), ")"});
        // A symbol may end in a version, or in a number that keeps statics apart.
        std::string name(named.name.substr(0, named.name.find_first_of("@.", 1)));
        const std::unique_ptr<char, void (*)(void*)> readable(
            name.starts_with("_Z") ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr) : nullptr,
            std::free);
        return readable != nullptr ? as_in_source(readable.get()) : name;
    }

    // The hot lines are those with four times the mean of the accesses. Too few accesses prove nothing.
    static std::optional<found_data::hot_lines> hot_part_of(const data_map::datum& array) {
        if (array.counts.empty()) return std::nullopt;
        const word lines = ((array.sizes.largest - 1) >> array.count_shift) + 1;
        const word least =
            std::max<word>(4 * std::accumulate(array.counts.begin(), array.counts.end(), word{0}) / lines, 8);
        word hot = 0, accesses = 0, first = 0, last = 0;
        for (word line = 0; line != array.counts.size(); ++line) {
            if (array.counts[line] < least) continue;
            if (hot++ == 0) first = line;
            last = line;
            accesses += array.counts[line];
        }
        if (hot == 0 || 8 * hot > lines) return std::nullopt;
        return found_data::hot_lines{
            {{hot << array.count_shift}, {(last - first + 1) << array.count_shift}, 0}, accesses};
    }

    std::shared_ptr<found_data> found_ = std::make_shared<found_data>();
    std::unordered_map<const word*, std::size_t> stacks_;
};

}  // namespace missmeter::detail::on_model
