#pragma once

// Which data lies at each address of the process, as blocks come and go. The tracer changes and reads this,
// so nothing here uses the program's heap until the region is over.
#include <missmeter/detail/explain/places.hpp>
#include <missmeter/detail/model/sites.hpp>
#include <missmeter/detail/trace/edge.hpp>

#include <cxxabi.h>

#include <atomic>

namespace missmeter::detail::on_model {

using sim::arena, sim::site_table, sim::sparse_table, sim::word;

// A number for each 8 bytes of the address space. It is a radix tree like a page table, in which an entry may
// give one number to all that it spans. So a large range costs little more than a small one.
class range_table {
  public:
    static constexpr std::uint32_t none = 0;
    static constexpr std::uint32_t any = ~std::uint32_t{0};

    explicit range_table(sim::arena& memory) noexcept : memory_(memory), top_(memory.take<word>(top_size)) {}

    MISSMETER_DETAIL_HOT std::uint32_t at(word address) const noexcept {
        const word entry = entry_for(address);
        return is_link(entry) ? *in_leaf(entry, address) : number_in(entry);
    }
    MISSMETER_DETAIL_HOT void prefetch(word address) const noexcept {
        __builtin_prefetch(in_leaf(entry_for(address), address));
    }

    // Gives the number to those parts of the range that now have `earlier`.
    MISSMETER_DETAIL_HOT void assign(const os::address_range& range, std::uint32_t number,
                                     std::uint32_t earlier = any) noexcept {
        const word end = std::min(range.end, top_size << gib_shift);
        if (range.begin < end && top_ != nullptr)
            assign_in<gib_shift>(top_, range.begin, end - 1, number, earlier);
    }

  private:
    static constexpr word bits = 9, fan_out = 1U << bits;
    static constexpr word grain_shift = 3, page_shift = grain_shift + bits, gib_shift = page_shift + 2 * bits;
    static constexpr word top_size = word{1} << (48 - gib_shift);

    // An entry is 0, the address of a node, or a number shifted left and made odd.
    MISSMETER_DETAIL_HOT static bool is_link(word entry) noexcept { return entry % 2 == 0 && entry != 0; }
    MISSMETER_DETAIL_HOT static std::uint32_t number_in(word entry) noexcept {
        return static_cast<std::uint32_t>(entry / 2);
    }

    // The entry of the address's page, or one above that is no link.
    MISSMETER_DETAIL_HOT word entry_for(word address) const noexcept {
        word entry = address >> gib_shift < top_size ? top_[address >> gib_shift] : 0;
        if (!is_link(entry)) return entry;
        entry = reinterpret_cast<const word*>(entry)[(address >> (page_shift + bits)) % fan_out];
        if (!is_link(entry)) return entry;
        return reinterpret_cast<const word*>(entry)[(address >> page_shift) % fan_out];
    }
    MISSMETER_DETAIL_HOT static const std::uint32_t* in_leaf(word entry, word address) noexcept {
        return reinterpret_cast<const std::uint32_t*>(entry + (address >> grain_shift) % fan_out *
                                                                  sizeof(std::uint32_t));
    }

    // Each of the node's entries spans 2^Shift bytes. `first` and `last` count from the node's start.
    template <word Shift>
    MISSMETER_DETAIL_OPTIMISED void assign_in(word* node, word first, word last, std::uint32_t number,
                                              std::uint32_t earlier) noexcept {
        constexpr word span = word{1} << Shift;
        for (word index = first / span; index <= last / span; ++index) {
            word& entry = node[index];
            const word from = index == first / span ? first % span : 0;
            const word to = index == last / span ? last % span : span - 1;
            const bool is_whole = to - from == span - 1;
            if (Shift == page_shift && is_whole && earlier == any && is_link(entry))
                *reinterpret_cast<word*>(entry) = std::exchange(spare_leaves_, entry), entry = 0;
            if (!is_link(entry)) {
                if (earlier != any && number_in(entry) != earlier) continue;
                if (is_whole) entry = 2 * word{number} + 1;
                if (is_whole || !split<Shift>(entry)) continue;
            }
            if constexpr (Shift != page_shift) {
                assign_in<Shift - bits>(reinterpret_cast<word*>(entry), from, to, number, earlier);
            } else {
                auto* const leaf = reinterpret_cast<std::uint32_t*>(entry);
                for (word at = from >> grain_shift; at <= to >> grain_shift; ++at)
                    leaf[at] = earlier == any || leaf[at] == earlier ? number : leaf[at];
            }
        }
    }

    // Returns false once memory has run out.
    template <word Shift>
    bool split(word& entry) noexcept {
        constexpr bool is_leaf = Shift == page_shift;
        const bool reuses = is_leaf && spare_leaves_ != 0;
        word* const node = reuses ? reinterpret_cast<word*>(spare_leaves_)
                                  : memory_.take<word>(is_leaf ? fan_out / 2 : fan_out);
        if (node == nullptr) return false;
        if (reuses) __builtin_memcpy(&spare_leaves_, node, sizeof(word));
        if (is_leaf) std::fill_n(reinterpret_cast<std::uint32_t*>(node), fan_out, number_in(entry));
        if (!is_leaf) std::fill_n(node, fan_out, entry);
        entry = reinterpret_cast<word>(node);
        return true;
    }

    sim::arena& memory_;
    word* top_;
    word spare_leaves_ = 0;  // each begins with the address of the next
};

// The numbers of the named buffers come first, as buffer_map gives them.
class data_map : public found_data {
  public:
    struct block {
        word start;
        word size;
        std::uint32_t datum;            // or `of_module`
        std::uint32_t serial : 30 = 0;  // changes whenever its addresses do
        bool has_holes : 1 = false;     // it is not the block at each of its addresses
        bool is_live : 1 = false;
    };
    static constexpr std::uint32_t of_module = ~std::uint32_t{0};

    enum class stage : std::uint8_t {
        allocating,  // a set-up step of which only the blocks matter
        warming,     // a set-up step whose accesses fill the caches
        measuring,
    };

    // With `is_shared`, threads deliver their accesses in an order of their own.
    data_map(const buffer_map& buffers, bool is_shared);
    data_map(const data_map&) = delete;
    data_map& operator=(const data_map&) = delete;
    ~data_map() {
        const os::process_lock locked;
        allocators().set_in_use(false);
    }

    // Call this again for those that a set-up step has loaded.
    void add_modules();
    // Call this once the region is over.
    void name_data(const reading& totals);

    // Returns a copy that lasts as long as the map, or `otherwise` once memory has run out.
    std::string_view keep(std::string_view text, std::string_view otherwise = {}) noexcept {
        char* const copy = memory.take<char>(text.size());
        return copy != nullptr ? std::string_view(copy, text.copy(copy, text.size())) : otherwise;
    }
    bool exhausted() const noexcept { return exhausted_ || memory.exhausted(); }

    MISSMETER_DETAIL_HOT datum& datum_of(word number) const noexcept { return data_[number]; }
    MISSMETER_DETAIL_HOT const block& operator[](std::uint32_t number) const noexcept {
        return blocks_[number];
    }
    MISSMETER_DETAIL_HOT std::uint32_t number_of_block_at(word address) const noexcept {
        return blocks_at_.at(address);
    }
    // For an address in a module. `guess` speeds up the search: keep one for each instruction.
    MISSMETER_DETAIL_HOT const block& global_at(word address, std::uint32_t& guess) noexcept {
        if (address - symbols_[guess].start >= symbols_[guess].size || symbols_[guess].datum == 0)
            guess = find_symbol(address);
        return symbols_[guess];
    }

    // Lets the CPU overlap the cache misses of looking these accesses up.
    MISSMETER_DETAIL_OPTIMISED void prefetch(const sim::packed_access* accesses,
                                             std::span<const std::uint16_t> places) const noexcept {
        constexpr std::size_t fit_l2 = 16'384;
        if (blocks_.size() <= fit_l2) return;
        // Most accesses are to a line that was used a moment before.
        word recent[256] = {}, addresses[4096];
        std::size_t count = 0;
        for (const word at : places) {
            const word address = addresses[count] = accesses[at] >> sim::address_shift, line = address / 64;
            count += std::exchange(recent[line % std::size(recent)], line) != line ? 1U : 0U;
            if (count == std::size(addresses)) break;
        }
        for (const word each : std::span(addresses, count)) blocks_at_.prefetch(each);
        for (const word each : std::span(addresses, count)) __builtin_prefetch(&blocks_[blocks_at_.at(each)]);
        asm volatile("");  // GCC would drop a function that only prefetches
    }

    // Returns its number, or buffer_map::elsewhere once memory has run out.
    std::uint32_t add(const datum& added) noexcept {
        const bool has_room = push(data_, added);
        data = {data_.begin(), data_.size()};
        return has_room ? static_cast<std::uint32_t>(data_.size() - 1) : 0;
    }
    std::uint32_t add_stack(os::task_id thread, const os::address_range& range) noexcept {
        if (exhausted()) return 0;
        const block& known = blocks_[blocks_at_.at(range.begin)];
        if (known.datum != of_module && data_[known.datum].thread == thread) return known.datum;
        return add_whole({.kind = data_kind::stack, .name = "(stack of another thread)", .thread = thread},
                         range);
    }

    // The block hides any that lie there, as the objects of a pool hide the pool.
    MISSMETER_DETAIL_OPTIMISED void add_block(std::uint32_t owner, word start, word size) noexcept {
        if (exhausted() || (spare_ == range_table::none && !push(blocks_, {}))) return;
        const auto number = spare_ != range_table::none ? std::exchange(spare_, blocks_[spare_].datum)
                                                        : static_cast<std::uint32_t>(blocks_.size() - 1);
        make_hole(blocks_[blocks_at_.at(start)]);
        blocks_[number] = {start, size, owner, blocks_[number].serial, false, true};
        blocks_at_.assign(range_of(blocks_[number]), number);
        if (owner == of_module) return;
        data_[owner].sizes += block_sizes::of_one(size);
        if (data_[owner].kind != data_kind::stack) note_size(owner, static_cast<std::int64_t>(size));
    }
    MISSMETER_DETAIL_OPTIMISED void end_block(std::uint32_t number) noexcept {
        block& ended = blocks_[number];
        if (!ended.is_live) return;
        ended.is_live = false;
        note_size(ended.datum, -static_cast<std::int64_t>(ended.size));
        // Another thread may have yet to deliver its last accesses, so the block stays for a while.
        if (!just_ended_.empty()) std::swap(number, just_ended_[ended_count_++ % just_ended_.size()]);
        if (number == range_table::none) return;
        blocks_at_.assign(range_of(blocks_[number]), range_table::none, number);
        make_hole(blocks_[number]);
        blocks_[number].datum = std::exchange(spare_, number);
    }
    // A mapping may lose its start or its end, as one that is being aligned does.
    MISSMETER_DETAIL_COLD void unmap(const os::address_range& range) noexcept {
        for (word at = range.begin; at < range.end;) {
            const std::uint32_t number = blocks_at_.at(at);
            block& cut = blocks_[number];
            if (!cut.is_live || cut.datum == of_module || data_[cut.datum].kind == data_kind::stack) break;
            const word end = cut.start + cut.size, lost = std::min(end, range.end) - at;
            if (at >= end) break;
            const bool had_holes = cut.has_holes;
            make_hole(cut);
            cut.has_holes = had_holes || (at != cut.start && range.end < end);
            if (lost == cut.size) {
                end_block(number);
            } else if (at == cut.start || range.end >= end) {
                note_size(cut.datum, -static_cast<std::int64_t>(lost));
                cut.start += at == cut.start ? lost : 0;
                cut.size -= lost;
            }
            at = (end + page - 1) / page * page;
        }
        blocks_at_.assign(range, range_table::none);
    }

    // The thread that made the map, and the stack that it was on. That is empty if it is the program's
    // memory.
    const os::task_id own_thread = os::thread_id();
    os::address_range own_stack;
    std::atomic<stage> now = stage::allocating;
    sim::arena memory;
    std::atomic<std::int32_t> lock_holder = 0;  // see os::innermost_lock

  private:
    // Its datum is made at its first access.
    struct symbol : block {
        std::string_view name{};
    };
    static constexpr word page = 4096;

    static sim::trace::allocator_table& allocators() noexcept { return sim::the_process().allocators; }
    // Even an empty block must be found when it is freed.
    static os::address_range range_of(const block& whole) noexcept {
        return {whole.start, whole.start + std::max<word>(whole.size, 1)};
    }
    MISSMETER_DETAIL_HOT void make_hole(block& changed) noexcept {
        if (&changed == blocks_.begin()) return;
        changed.serial = (changed.serial + 1U) % (1U << 30U);
        changed.has_holes = true;
    }
    template <class T>
    MISSMETER_DETAIL_HOT bool push(os::far_vector<T>& all, const T& value) noexcept {
        exhausted_ = exhausted_ || !all.add(value);
        return !exhausted_;
    }

    std::uint32_t add_whole(const datum& owner, const os::address_range& range) noexcept {
        const std::uint32_t number = add(owner);
        add_block(number, range.begin, range.end - range.begin);
        return number;
    }

    MISSMETER_DETAIL_HOT void note_size(std::uint32_t owner, std::int64_t change) noexcept {
        constexpr std::int64_t most = 1 << 30;
        while (change != 0 && changes_.size() < most_size_changes) {
            const auto part = static_cast<std::int32_t>(std::clamp(change, -most, most));
            change -= part;
            // Changes in one direction can be added up without losing the peak.
            size_change* const last = changes_.size() != 0 ? changes_.end() - 1 : nullptr;
            if (last != nullptr && last->datum == owner && (last->bytes < 0) == (part < 0) &&
                std::abs(last->bytes) < most) {
                last->bytes += part;
            } else if (!push(changes_, {owner, part})) {
                return;
            }
        }
    }

    void add_module(const os::module_file& module);
    own_vector<symbol>::iterator symbol_after(word address) noexcept {
        return std::partition_point(symbols_.begin(), symbols_.end(),
                                    [address](const symbol& each) { return each.start <= address; });
    }
    MISSMETER_DETAIL_OPTIMISED std::uint32_t find_symbol(word address) noexcept {
        symbol& found = symbol_after(address)[-1];
        if (found.datum == 0) {
            found.datum = add({.kind = data_kind::global,
                               .name = found.name,
                               .has_layout = true,
                               .sizes = block_sizes::of_one(found.size)});
            note_size(found.datum, static_cast<std::int64_t>(found.size));
        }
        return static_cast<std::uint32_t>(&found - symbols_.data());
    }

    range_table blocks_at_{memory};
    os::far_vector<datum> data_;
    os::far_vector<block> blocks_;
    std::uint32_t spare_ = range_table::none;  // its `datum` leads to the next
    os::far_vector<size_change> changes_;
    own_vector<std::uint32_t> just_ended_;  // a ring; empty unless the map is shared
    word ended_count_ = 0;
    own_vector<symbol> symbols_{symbol{}};  // by address
    own_vector<std::pair<word, sim::allocator_role>> allocator_functions_;
    bool exhausted_ = false;
};

MISSMETER_DETAIL_BEGIN_COLD

// The role of a function of glibc, the C++ runtime, jemalloc, mimalloc or tcmalloc, by its symbol.
inline sim::allocator_role allocator_role_of(std::string_view name) noexcept {
    using enum sim::allocator_role;
    const auto skip = [&name](std::string_view start) {
        const bool found = name.starts_with(start);
        if (found) name.remove_prefix(start.size());
        return found;
    };
    const sim::allocator_role of_operator = skip("_Znwm")                      ? allocates
                                            : skip("_Znam")                    ? allocates_array
                                            : skip("_ZdlPv") || skip("_ZdaPv") ? frees
                                                                               : none;
    if (of_operator != none) {
        // Any further parameter makes it a placement form.
        for (const char* const parameter : {"m", "St11align_val_t", "RKSt9nothrow_t"}) skip(parameter);
        return name.empty() ? of_operator : none;
    }
    static_cast<void>(skip("je_") || skip("mi_") || skip("tc_"));
    // clang-format off
    static constexpr std::pair<std::string_view, sim::allocator_role> functions[] = {
        {"malloc", allocates}, {"valloc", allocates}, {"mallocx", allocates}, {"zalloc", allocates},
        {"malloc_aligned", allocates}, {"calloc", allocates_zeroed}, {"new_n", allocates_zeroed},
        {"aligned_alloc", allocates_aligned}, {"memalign", allocates_aligned},
        {"posix_memalign", allocates_at_first}, {"realloc", reallocates}, {"rallocx", reallocates},
        {"free", frees}, {"free_sized", frees}, {"dallocx", frees}, {"sdallocx", frees},
        {"mmap", maps}, {"mmap64", maps}, {"mremap", remaps}, {"munmap", unmaps}};
    // clang-format on
    for (const auto& [known, role] : functions) {
        if (name == known) return role;
    }
    return none;
}

inline data_map::data_map(const buffer_map& buffers, bool is_shared) : just_ended_(is_shared ? 1024 : 0) {
    for (const datum& each : buffers.data) add(each);
    push(blocks_, {});  // range_table::none
    const auto frame = reinterpret_cast<word>(__builtin_frame_address(0));
    const auto record = reinterpret_cast<word>(__builtin_thread_pointer());
    word previous_end = 0;
    for (auto& [range, name] : os::named_mappings()) {
        // libc's record of any thread but the first lies at the top of its stack.
        if (range.holds(frame) && frame <= record && range.holds(record))
            own_stack = {range.begin, (record / page + 1) * page};
        if (range.holds(os::above_first_frame())) {
            // The first thread's stack grows, into room that the kernel leaves for it.
            constexpr word room = word{128} << 20U;
            range.begin = std::max(previous_end, range.begin - std::min(range.begin, room));
            add_stack(static_cast<os::task_id>(os::process_id()), range);
            if (range.holds(frame)) own_stack = range;
        } else if (name.starts_with('/') || name.starts_with("[v")) {
            add_whole({data_kind::mapped_file, keep(name)}, range);
        }
        previous_end = range.end;
    }
    add_whole({.name = "(thread-local storage)"}, sim::the_process().marks.first_thread_block());
    add_modules();
    const os::process_lock locked;
    for (const auto& [address, role] : allocator_functions_) allocators().add(address, role);
    allocators().set_in_use(true);
}

inline void data_map::add_modules() {
    const own_vector<os::module_file> loaded = os::module_files();
    const os::innermost_lock locked(lock_holder);
    for (const os::module_file& each : loaded) {
        if (!exhausted() && blocks_[blocks_at_.at(each.range.begin)].datum != of_module) add_module(each);
    }
}

inline void data_map::add_module(const os::module_file& module) {
    const os::address_range& whole = module.range;
    add_block(of_module, whole.begin, whole.end - whole.begin);
    own_vector<symbol> found, all;
    os::elf_file(module.readable_at.c_str())
        .for_each_symbol([&](std::string_view name, const Elf64_Sym& entry) {
            const word address = module.bias + entry.st_value;
            if (ELF64_ST_TYPE(entry.st_info) == STT_OBJECT && entry.st_size != 0 && whole.holds(address))
                found.push_back({{address, entry.st_size, 0}, keep(name)});
            if (ELF64_ST_TYPE(entry.st_info) != STT_FUNC) return;
            const sim::allocator_role role = allocator_role_of(name);
            if (role != sim::allocator_role::none) allocator_functions_.emplace_back(address, role);
            // Without its symbol, no call of malloc is seen.
            if (name == "malloc") data_[buffer_map::elsewhere].name = older_heap;
        });
    std::sort(found.begin(), found.end(), [](const symbol& a, const symbol& b) {
        return std::tuple(a.start, b.size, a.name.size()) < std::tuple(b.start, a.size, b.name.size());
    });
    // The gaps between them have a module's literals, its offset table, and whatever else has no symbol.
    const std::uint32_t unnamed =
        add({data_kind::global, keep(joined({"(other data of ", base_name(module.path), ")"}))});
    word end = whole.begin;
    for (const symbol& each : found) {
        // Of aliases, and of symbols within others, the first stays.
        if (each.start < end) continue;
        if (each.start != end) all.push_back({{end, each.start - end, unnamed}});
        all.push_back(each);
        end = each.start + each.size;
    }
    if (end < whole.end) all.push_back({{end, whole.end - end, unnamed}});
    symbols_.insert(symbol_after(whole.begin), all.begin(), all.end());
}

inline void data_map::name_data(const reading& totals) {
    size_changes = {changes_.begin(), changes_.size()};
    std::map<os::task_id, std::string_view> stacks{{own_thread, "(stack)"}};
    for (std::size_t number = 0; !just_ended_.empty() && number < totals.threads(); ++number) {
        const reading part = totals.thread(number);
        stacks[data_of(part).from.thread] = keep(joined({"(stack of thread ", number, ")"}), "(stack)");
    }
    for (datum& each : data_) {
        if (each.kind == data_kind::stack && stacks.contains(each.thread)) each.name = stacks[each.thread];
        if (each.kind != data_kind::global || !each.has_layout) continue;
        // A symbol may end in a version, or in a number that keeps statics apart.
        each.name = each.name.substr(0, each.name.find_first_of("@.", 1));
        if (!each.name.starts_with("_Z")) continue;
        char* const readable = abi::__cxa_demangle(own_string(each.name).c_str(), nullptr, nullptr, nullptr);
        if (readable != nullptr) each.name = keep(as_in_source(readable), each.name);
        std::free(readable);
    }
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::on_model
