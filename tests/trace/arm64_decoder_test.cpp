// The arm64 decoder against the text that GNU objdump prints. It runs on any host.
#include "objdump_dataflow.hpp"

#include <doctest/doctest.h>

#include <missmeter/detail/base/os/programs.hpp>
#include <missmeter/detail/trace/arm64/dataflow.hpp>

#include <cstdio>
#include <fstream>
#include <map>
#include <random>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

namespace {

namespace arm = missmeter::detail::sim::trace::arm64;
using missmeter::detail::sim::line_operation;
using missmeter::detail::sim::trace::access;
using missmeter::detail::sim::trace::control;

// "ldp x0, x1, [sp, #16]!", in words.
class disassembled {
  public:
    explicit disassembled(const std::string& text) {
        std::istringstream in(text.substr(0, std::min(text.find('<'), text.find("//"))));
        in >> mnemonic;
        std::vector<std::string>* part = &operands_;
        std::string word;
        for (char each = 0, before = 0; in.get(each) || !word.empty(); before = each) {
            if (in && std::string_view(" \t,[]{}!").find(each) == std::string_view::npos) {
                word += each;
                continue;
            }
            if (!word.empty()) part->push_back(std::exchange(word, ""));
            if (each == '[' && (before == ' ' || before == '\t')) part = &address_;
            if (each == ']' && part == &address_) part = &after_;
            if (each == '{') in_list_ = true;
            if (each == '!') marks_write_back_ = true;
        }
    }

    [[nodiscard]] const char* disagreement(const arm::instruction& ours) const {
        for (const auto* part : {&operands_, &address_, &after_}) {
            for (const std::string& word : *part) {
                // x30 is never borrowed, so it need not be named.
                const arm::reg number = register_in(word);
                if (number < arm::link && (ours.named >> number & 1U) == 0) return "registers";
            }
        }
        if (ours.control != their_control()) return "control";
        const bool copies_or_sets = starts_with({"cpy", "setp", "setm", "sete"}) && !address_.empty();
        if (copies_or_sets) return has_same_stage(ours) ? nullptr : "stage";
        if (ours.form == arm::form::prologue || ours.stage != 0) return "form";
        const bool literal = address_.empty() && starts_with({"ldr", "prfm"});
        if (ours.is_direct() || literal ||
            starts_with({"adr"}) != (starts_with({"adr"}) && !address_.empty())) {
            if (std::stoull(operands_.back(), nullptr, 16) != ours.target()) return "target";
            if (!ours.is_direct() && ours.form != (literal ? arm::form::literal : arm::form::address))
                return "form";
        }
        if (ours.access != their_access(literal)) return "access";
        if (ours.streams != starts_with({"stnp", "stnt1"})) return "streaming";
        // objdump shows as sys what it has no name for.
        if (mnemonic != "sys" && ours.maintains != their_line_operation()) return "line operation";
        const bool sve_prefetch = starts_with({"prfb", "prfh", "prfw", "prfd"});
        if (sve_prefetch && (!ours.prefetches || ours.sve.stored_size != size_of(mnemonic.back())))
            return "prefetch";
        if ((ours.access == access::none && !sve_prefetch) || ours.form == arm::form::zero_block)
            return nullptr;
        const bool gathers = std::any_of(address_.begin(), address_.end(),
                                         [](const std::string& word) { return word[0] == 'z'; });
        if (gathers != (ours.form == arm::form::gather)) return "form";
        if (!literal && !(gathers ? has_same_lanes(ours) : has_same_address(ours))) return "address";
        return sve_prefetch || has_same_size(ours) ? nullptr : "size";
    }

    [[nodiscard]] missmeter::detail::sim::dataflow dataflow(const arm::instruction& ours) const {
        // A target such as b8 would pass for a register.
        const bool has_target = ours.is_direct() || ours.form == arm::form::address;
        const std::vector<std::string> operands(operands_.begin(), operands_.end() - (has_target ? 1 : 0));
        return arm64_text{mnemonic, operands, address_, after_, in_list_, marks_write_back_}.dataflow();
    }

    // objdump shows as msr what is undefined among the hints and barriers. Only the kernel may set uao.
    [[nodiscard]] bool traps() const {
        return mnemonic == "msr" && (operands_[0].starts_with("s0_") || operands_[0] == "uao");
    }

    std::string mnemonic;

  private:
    [[nodiscard]] bool starts_with(std::initializer_list<const char*> starts) const {
        return std::any_of(starts.begin(), starts.end(),
                           [this](const char* start) { return mnemonic.starts_with(start); });
    }
    static arm::reg register_in(const std::string& word) {
        if (word == "sp" || word == "xzr" || word == "wzr") return arm::sp;
        const bool general = (word[0] == 'x' || word[0] == 'w') && std::isdigit(word[1]) != 0;
        return general ? static_cast<arm::reg>(std::stoi(word.substr(1))) : arm::no_register;
    }
    static unsigned size_of(char letter) {
        constexpr std::string_view letters = "bhsdq";
        return letter == 'w' ? 4 : letter == 'x' ? 8 : 1U << letters.find(letter);
    }

    [[nodiscard]] control their_control() const {
        if (mnemonic == "b" || mnemonic.ends_with(".al") || mnemonic.ends_with(".nv")) return control::jump;
        if (mnemonic == "bl") return control::call;
        if (mnemonic == "br" || starts_with({"bra"})) return control::indirect_jump;
        if (starts_with({"b.", "bc.", "cbz", "cbnz", "tbz", "tbnz"})) return control::conditional_jump;
        if (starts_with({"blr"})) return control::indirect_call;
        if (starts_with({"ret"})) return control::return_from_call;
        return mnemonic == "svc" ? control::system_call : control::next;
    }

    [[nodiscard]] std::optional<line_operation> their_line_operation() const {
        if (mnemonic == "ic") return line_operation::invalidate_code;
        if (mnemonic != "dc") return {};
        const std::string& name = operands_[0];
        if (name[0] != 'c' || name == "cvau" || name.find("gva") != std::string::npos) return {};
        return name[1] == 'i' ? line_operation::flush : line_operation::clean;
    }

    [[nodiscard]] access their_access(bool literal) const {
        if (mnemonic == "dc") return operands_[0].ends_with("zva") ? access::store : access::none;
        if ((address_.empty() && !literal) || !starts_with({"ld", "st", "cas", "swp"})) return access::none;
        for (const char* const operation : {"add", "clr", "eor", "set", "smax", "smin", "umax", "umin"}) {
            if (mnemonic.substr(2).starts_with(operation)) return access::load_and_store;
        }
        return starts_with({"ld"})   ? access::load
               : starts_with({"st"}) ? access::store
                                     : access::load_and_store;
    }

    [[nodiscard]] bool has_same_address(const arm::instruction& ours) const {
        const auto number = [](const std::string& word) { return std::stoll(word.substr(1), nullptr, 0); };
        const bool has_offset = address_.size() > 1 && address_[1][0] == '#';
        const bool has_index = address_.size() > 1 && !has_offset;
        const std::int64_t unit = ours.sve.fixed_size != 0                  ? ours.sve.fixed_size
                                  : ours.form == arm::form::sve && in_list_ ? registers_in_list()
                                                                            : 1;
        if (ours.base != register_in(address_[0]) ||
            ours.offset * unit != (has_offset ? number(address_[1]) : 0))
            return false;
        if (!has_index) return ours.index >= arm::zero;
        const std::map<std::string, unsigned> extends{{"uxtw", 2}, {"lsl", 3}, {"sxtw", 6}, {"sxtx", 7}};
        return ours.index == register_in(address_[1]) &&
               ours.extend == extends.at(address_.size() > 2 ? address_[2] : "lsl") &&
               ours.shift == (address_.size() > 3 ? number(address_[3]) : 0);
    }

    // "[x1, z2.d, sxtw #3]", "[z1.s, #8]" or "[z1.d, x2]".
    [[nodiscard]] bool has_same_lanes(const arm::instruction& ours) const {
        std::string text = ours.base == arm::sp            ? "sp "
                           : ours.base != arm::no_register ? "x" + std::to_string(ours.base) + " "
                                                           : "";
        text += "z" + std::to_string(ours.sve.offsets) + (ours.sve.lane_size == 4 ? ".s " : ".d ");
        if (ours.index < arm::zero) text += "x" + std::to_string(ours.index) + " ";
        if (ours.extend != arm::lsl || ours.shift != 0)
            text += ours.extend == arm::uxtw ? "uxtw " : ours.extend == arm::sxtw ? "sxtw " : "lsl ";
        if (ours.shift + ours.offset != 0) text += "#" + std::to_string(ours.shift + ours.offset) + " ";
        std::string theirs;
        for (const std::string& word : address_) theirs += word != "xzr" ? word + " " : "";
        return text == theirs;
    }

    // "cpyfpwn" is a forward copy's prologue, whose writes are non-temporal.
    [[nodiscard]] bool has_same_stage(const arm::instruction& ours) const {
        const std::string rest = mnemonic.substr(starts_with({"cpyf"}) ? 4 : 3);
        if (ours.stage != std::string_view("pme").find(rest[0]) || ours.sets_memory() != starts_with({"set"}))
            return false;
        const arm::instruction prologue = arm::decoder::decode(0, ours.bits_of_stage(0));
        return (ours.form == arm::form::prologue) == (ours.stage == 0) &&
               prologue.form == arm::form::prologue &&
               prologue.streams == (rest.ends_with('n') && !rest.ends_with("rn"));
    }

    // "v0.16b-v3.16b", or each by itself.
    [[nodiscard]] unsigned registers_in_list() const {
        const std::string& first = operands_[0];
        if (const std::size_t dash = first.find('-'); dash != std::string::npos)
            return static_cast<unsigned>(std::stoi(first.substr(dash + 2)) - std::stoi(first.substr(1)) +
                                         33) %
                   32;
        return static_cast<unsigned>(
            std::count_if(operands_.begin(), operands_.end(),
                          [&](const std::string& word) { return word[0] == first[0]; }));
    }

    [[nodiscard]] bool has_same_size(const arm::instruction& ours) const {
        const std::string& first = operands_[0];
        if (first[0] == 'z' || first[0] == 'p') {
            if (!in_list_)
                return ours.sve.fraction == (first[0] == 'z' ? 1 : 8) &&
                       ours.sve.predicate == arm::sve_shape::unpredicated;
            const unsigned stored = size_of(mnemonic.back()) * registers_in_list();
            if (ours.form == arm::form::plain) return mnemonic.starts_with("ld1r") && ours.size == stored;
            return ours.sve.stored_size == stored && ours.sve.lane_size == size_of(first.back()) &&
                   operands_.back().starts_with("p" + std::to_string(ours.sve.predicate));
        }
        if (in_list_) {
            const std::string arrangement = first.substr(first.rfind('.') + 1);
            const bool one_element = arrangement.size() == 1 || mnemonic.back() == 'r';
            return ours.size ==
                   registers_in_list() * size_of(first.back()) * (one_element ? 1 : std::stoul(arrangement));
        }
        const bool pair = starts_with({"ldp", "stp", "ldnp", "stnp", "casp"}) || mnemonic.ends_with("xp");
        const bool by_name = mnemonic.back() == 'b' || mnemonic.back() == 'h' || mnemonic.ends_with("sw");
        const char data = (ours.form == arm::form::store_exclusive ? operands_[1] : first)[0];
        return ours.size == size_of(by_name ? mnemonic.back() : data) * (pair ? 2 : 1);
    }

    std::vector<std::string> operands_, address_, after_;
    bool in_list_ = false, marks_write_back_ = false;
};

// Returns the mnemonics that are refused.
std::map<std::string, int> compare_with_objdump(std::vector<std::string> arguments, int at_least) {
    arguments.insert(arguments.begin(), OBJDUMP);
    std::istringstream listing(missmeter::detail::os::output_of(arguments, "").value());
    std::map<std::string, int> refused;
    std::map<std::string, std::string> wrong;
    int accepted = 0;
    for (std::string line; std::getline(listing, line);) {
        std::uint64_t pc = 0;
        unsigned bits = 0;
        int text_at = 0;
        if (std::sscanf(line.c_str(), " %lx:\t%x \t%n", &pc, &bits, &text_at) != 2 || text_at == 0) continue;
        const disassembled theirs(line.substr(static_cast<std::size_t>(text_at)));
        if (theirs.mnemonic.empty() || theirs.mnemonic[0] == '.') continue;
        const arm::instruction ours = arm::decoder::decode(pc, bits);
        ++(ours.form == arm::form::refused ? refused[theirs.mnemonic] : accepted);
        if (ours.form == arm::form::refused) continue;
        const char* what = theirs.disagreement(ours);
        if (what == nullptr && !theirs.traps())
            what = mnemonics::difference(arm::dataflow_of(ours), theirs.dataflow(ours));
        if (what != nullptr) wrong[std::string(what) + " of " + theirs.mnemonic] = line;
    }
    for (const auto& each : wrong) FAIL_CHECK(each.first, ", as in ", each.second);
    CHECK(accepted >= at_least);
    MESSAGE(accepted, " instructions agree; ", refused.size(), " mnemonics are refused");
    return refused;
}

}  // namespace

TEST_CASE(
    "the arm64 decoder agrees with objdump on libc and libstdc++, and refuses only traps and memory tags") {
    std::map<std::string, int> refused =
        compare_with_objdump({"-d", LIBRARIES "/libc.so.6", LIBRARIES "/libstdc++.so.6"}, 450'000);
    for (const char* const expected : {"brk", "udf", "ldg", "stg", "st2g", "stzg", "stz2g"})
        refused.erase(expected);
    for (const auto& each : refused) FAIL_CHECK("refused: ", each.first);
}

TEST_CASE("the arm64 decoder agrees with objdump on random words") {
    std::mt19937 random(1);
    std::vector<std::uint32_t> words(600'000);
    // Most are loads, stores, SVE accesses, indirect branches and system instructions, as those are the
    // varied ones.
    constexpr std::uint32_t kinds[][2] = {{0, 0},
                                          {0x0a000000, 0x08000000},
                                          {0x0a000000, 0x08000000},
                                          {0x3e000000, 0x08000000},
                                          {0x9e000000, 0x84000000},
                                          {0xfe9ff000, 0xd61f0000},
                                          {0xffc00000, 0xd5000000},
                                          {0xfb200c00, 0x19000400},
                                          {0xfffff000, 0xd50b7000}};
    for (std::uint32_t& word : words) {
        const auto& [fixed, value] = kinds[random() % std::size(kinds)];
        word = (static_cast<std::uint32_t>(random()) & ~fixed) | value;
    }
    // Some rows of the table of operands are too narrow to be hit by chance. Many of their unlisted bits must
    // be clear, so some words have few set.
    for (const arm::operand_table::row& row : arm::operand_table::rows) {
        for (unsigned n = 0; n < 1000; ++n) {
            std::uint32_t word = 0;
            for (unsigned bit = 0; bit < 32; ++bit) word = word * 2 + (random() % (2 + n % 2) == 0 ? 1 : 0);
            words.push_back((word & ~row.bits.mask) | row.bits.value);
        }
    }
    const std::string path = "random_words_" + std::to_string(getpid());
    std::ofstream(path, std::ios::binary)
        .write(reinterpret_cast<const char*>(words.data()), static_cast<std::streamsize>(words.size() * 4));
    compare_with_objdump({"-D", "-b", "binary", "-m", "aarch64", path}, 200'000);
    static_cast<void>(std::remove(path.c_str()));
}

TEST_CASE("the arm64 decoder names the registers of the while instructions that lie beside psel") {
    CHECK((arm::decoder::decode(0, 0x25b45df6).named >> 20U & 1U) == 1);  // whilelo {p6.s, p7.s}, x15, x20
}

TEST_CASE("the arm64 decoder refuses to move the thread pointer, but not to read it") {
    constexpr std::uint32_t msr_tpidr_el0 = 0xd51bd043, mrs_tpidr_el0 = 0xd53bd043;
    CHECK(arm::decoder::decode(0, msr_tpidr_el0).form == arm::form::refused);
    CHECK(arm::decoder::decode(0, mrs_tpidr_el0).form != arm::form::refused);
}
