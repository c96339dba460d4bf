#pragma once

#include <missmeter/detail/model/access.hpp>
#include <missmeter/detail/model/dataflow.hpp>

// Reduces a block to its accesses and results, and the longest path to each from what it waits for. This is
// done once, when the block is translated, so the core model's work does not go by instructions.
namespace missmeter::detail::sim {

// The core keeps the time at which each value is ready in a table, and has another of each delay in cycles.
// Steps name the entries by their offsets in bytes, which spares the core a shift for each.
using table_offset = std::uint16_t;
inline constexpr unsigned table_entries = 256, table_entry_size = 16;
constexpr table_offset offset_of(unsigned entry) noexcept {
    return static_cast<table_offset>(entry * table_entry_size);
}

// The registers' values come first, and then these.
inline constexpr table_offset no_value = offset_of(registers::count);  // always ready
inline constexpr table_offset first_temporary = offset_of(registers::count + 1);

// Finds when one value is ready: at the latest of its inputs, each with its delay.
struct timing_step {
    enum class kind : std::uint8_t {
        compute,
        load,      // the inputs are those of its address. Prefetches and flushes are loads too
        store,     // the last input is its data, and the others are those of its address
        expanded,  // an instruction whose accesses were recorded before its block
    };
    struct input {
        table_offset value = no_value;
        table_offset delay = 0;
        friend bool operator==(input, input) = default;
    };
    static constexpr unsigned most_inputs = 3;

    kind does;
    bool has_more_inputs;  // than the first
    table_offset result;
    input inputs[most_inputs];  // the longest delay is first
};

enum class branch_kind : std::uint8_t { none, conditional, indirect };  // a return is always predicted

struct summary_header {
    std::uint16_t steps;
    table_offset issue;      // of the time that it takes to dispatch so many instructions
    table_offset busy;       // of the delay for which it occupies units that are not pipelined
    table_offset condition;  // of the value that the branch waits for
    branch_kind branch;
};

// A summary is a header and then its steps.
union summary_part {
    summary_header header;
    timing_step step;
};

// The records that one instruction makes. Its loads come before its stores.
struct access_counts {
    unsigned loads = 0;
    unsigned stores = 0;
    bool expanded = false;

    void add(word record) noexcept { ++((record & store_bit) != 0 ? stores : loads); }
};

// The order of calls is begin, add for each instruction, and finish.
class summariser {
  public:
    // This is ample for 64 instructions. Any further steps are dropped.
    static constexpr std::size_t most_parts = 1024;

    // Nothing waits for the stack pointer, which real cores track apart.
    void begin(summary_part* room, unsigned stack_pointer) noexcept {
        first_ = room;
        end_ = room + 1;
        header_ = {};
        instructions_ = accesses_ = busy_ = 0;
        stack_pointer_ = stack_pointer;
        temporaries_ = 0;
        written_.reset();
    }

    void add(const dataflow& flow, const access_counts& made, branch_kind branch) noexcept {
        const cost work = cost_of(flow.latency);
        ++instructions_;
        accesses_ += made.loads + made.stores;
        busy_ += work.busy;
        paths address = paths_from(flow.address), result = paths_from(flow.reads);
        for (unsigned i = 0; i < made.loads; ++i)
            join(result, only(add_step(timing_step::kind::load, address)));
        if (made.expanded) join(result, only(add_step(timing_step::kind::expanded, address)));
        if (branch != branch_kind::none) {
            header_.branch = branch;
            condition_ = result;
        }
        delay(result, work.latency);
        if (made.stores != 0) {
            shorten(address, timing_step::most_inputs - 1);
            shorten(result, 1);
            for (unsigned i = 0; i < made.stores; ++i) {
                add_step(timing_step::kind::store, address);
                end_[-1].step.has_more_inputs = true;
                end_[-1].step.inputs[timing_step::most_inputs - 1] = result.from[0];
            }
        }
        delay(address, 1);
        write(flow.written_back, address);
        write(flow.writes, result);
    }

    // Returns the number of parts. `jumps` says that the block is likely to end with a taken branch.
    std::size_t finish(bool jumps) noexcept {
        // Half of a core's width can be accesses, and it follows one jump in a cycle.
        header_.issue = offset_of(std::min(std::max(instructions_, 2 * accesses_), table_entries - 1));
        header_.busy = offset_of(std::clamp(busy_, jumps ? 1U : 0U, table_entries - 1));
        // Later blocks hardly ever read the flags, except those of a branch.
        written_.reset(registers::carry);
        if (header_.branch != branch_kind::conditional) written_.reset(registers::flags);
        if (header_.branch != branch_kind::none) find_condition();
        // A register's new value must not replace its old one while another's still needs that.
        while (written_.any()) {
            const register_set before = written_;
            table_offset blocked = 0;
            for_each_in(before, [&](unsigned each) {
                if (is_needed(each)) return void(blocked = offset_of(each));
                written_.reset(each);
                assign(offset_of(each), pending_[each]);
            });
            // They need each other's, as after a swap. So one old value moves to a temporary.
            if (written_ == before) rename_pending(blocked, computed(only(blocked)));
        }
        header_.steps = static_cast<std::uint16_t>(end_ - first_ - 1);
        first_->header = header_;
        return static_cast<std::size_t>(end_ - first_);
    }

  private:
    using input = timing_step::input;

    // In cycles. Cores differ little in these, so they are the same for every model.
    struct cost {
        std::uint8_t latency;
        std::uint8_t busy;
    };
    static cost cost_of(latency_class work) noexcept {
        using enum latency_class;
        switch (work) {
            case move: return {0, 0};
            case integer:
            case vector: return {1, 0};
            case multiply:
            case transfer:
            case float_add:
            case float_multiply: return {3, 0};
            case vector_multiply:
            case float_multiply_add:
            case float_convert: return {4, 0};
            case divide: return {14, 5};
            case float_divide: return {13, 4};
            case atomic: return {10, 10};
            case microcoded: break;
        }
        return {30, 25};
    }

    // What a value waits for. A constant waits for nothing.
    struct paths {
        input from[timing_step::most_inputs]{};
        unsigned count = 0;
        friend bool operator==(const paths&, const paths&) = default;
    };
    static paths only(table_offset value) noexcept { return {{{value, 0}}, 1}; }

    template <class Visit>
    void for_each_in(const register_set& chosen, Visit visit) const noexcept {
        const register_set low_half{~word{0}};
        for (const unsigned first : {0U, 64U}) {
            for (word bits = (chosen >> first & low_half).to_ullong(); bits != 0; bits &= bits - 1) {
                const unsigned each = first + static_cast<unsigned>(__builtin_ctzll(bits));
                if (each != stack_pointer_) visit(each);
            }
        }
    }

    paths paths_from(const register_set& chosen) noexcept {
        paths all;
        for_each_in(chosen, [&](unsigned each) {
            if (!written_[each])
                return join(all, only(offset_of(each == registers::carry ? registers::flags : each)));
            paths& value = pending_[each];
            const auto is_new = [&all](input one) { return !has(all.from, one.value); };
            // Done here, the step also serves the register's later readers.
            if (all.count + std::count_if(value.from, value.from + value.count, is_new) >
                timing_step::most_inputs)
                shorten(value, 1);
            join(all, value);
        });
        return all;
    }
    void write(const register_set& chosen, const paths& value) noexcept {
        for_each_in(chosen, [&](unsigned each) {
            pending_[each] = value;
            written_.set(each);
        });
    }

    static bool has(std::span<const input> inputs, table_offset value) noexcept {
        return std::any_of(inputs.begin(), inputs.end(), [=](input each) { return each.value == value; });
    }
    static void rename(std::span<input> inputs, table_offset from, table_offset to) noexcept {
        for (input& each : inputs) each.value = each.value == from ? to : each.value;
    }
    void rename_pending(table_offset from, table_offset to) noexcept {
        for_each_in(written_, [&](unsigned each) { rename(pending_[each].from, from, to); });
    }

    void join(paths& all, const paths& more) noexcept {
        for (const input added : std::span(more.from, more.count)) {
            if (!has(all.from, added.value)) {
                shorten(all, timing_step::most_inputs - 1);
                all.from[all.count++] = added;
            }
            for (input& each : all.from) {
                if (each.value == added.value) each.delay = std::max(each.delay, added.delay);
            }
        }
    }
    void delay(paths& all, unsigned cycles) noexcept {
        const auto overflows = [=](input each) { return each.delay >= offset_of(table_entries - cycles); };
        if (std::any_of(all.from, all.from + all.count, overflows)) shorten(all, 0);
        for (input& each : std::span(all.from, all.count))
            each.delay = static_cast<table_offset>(each.delay + offset_of(cycles));
    }
    // Where there are more paths than `most`, a step makes them one.
    void shorten(paths& all, unsigned most) noexcept {
        if (all.count > most) all = only(computed(all));
    }

    // Returns the step's result, which by default is a new temporary.
    table_offset add_step(timing_step::kind does, paths inputs, table_offset result = no_value) noexcept {
        if (result == no_value) result = offset_of(registers::count + 1 + temporaries_++ % most_temporaries);
        for (input& each : inputs.from) {
            if (each.delay > inputs.from[0].delay) std::swap(each, inputs.from[0]);
        }
        if (end_ == first_ + most_parts) --end_;
        end_++->step = {does, inputs.count > 1, result, {inputs.from[0], inputs.from[1], inputs.from[2]}};
        return result;
    }
    table_offset computed(const paths& inputs) noexcept {
        return add_step(timing_step::kind::compute, inputs);
    }

    // Most conditions are the flags as the block leaves them, and then need no step of their own.
    void find_condition() noexcept {
        const table_offset first = condition_.from[0].value;
        const bool lasts = first >= no_value || !written_[first / table_entry_size];
        if (condition_.count == 0 || (condition_ == only(first) && lasts)) {
            header_.condition = first;
        } else if (written_[registers::flags] && condition_ == pending_[registers::flags]) {
            header_.condition = offset_of(registers::flags);
        } else {
            header_.condition = computed(condition_);
        }
    }

    // Whether the new value of any other register waits for the old value of this one.
    bool is_needed(unsigned old) const noexcept {
        bool needed = false;
        for_each_in(written_, [&](unsigned each) {
            needed = needed || (each != old && has(pending_[each].from, offset_of(old)));
        });
        return needed;
    }

    // A register that only takes over a temporary needs no step, if it can stand for that from the start.
    void assign(table_offset to, const paths& value) noexcept {
        const table_offset source = value.from[0].value;
        const bool is_copy = value == only(source) && source >= first_temporary;
        for (summary_part* maker = end_ - 1; is_copy && maker != first_; --maker) {
            if (maker->step.result == source) {
                maker->step.result = to;
                while (++maker != end_) rename(maker->step.inputs, source, to);
                if (header_.condition == source) header_.condition = to;
                return rename_pending(source, to);
            }
            if (has(maker->step.inputs, to)) break;
        }
        add_step(timing_step::kind::compute, value, to);
    }

    static constexpr unsigned most_temporaries = table_entries - registers::count - 1;

    summary_part* first_ = nullptr;
    summary_part* end_ = nullptr;
    summary_header header_{};
    unsigned stack_pointer_ = 0;
    unsigned temporaries_ = 0;
    unsigned instructions_ = 0;
    unsigned accesses_ = 0;
    unsigned busy_ = 0;  // in cycles
    register_set written_;
    paths pending_[registers::count];  // the values of the written registers
    paths condition_;
};

}  // namespace missmeter::detail::sim
