// The exact accesses of the instructions that are not plain loads and stores.
#include "recorded.hpp"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <vector>

// x13, a register that the translator reserves, points at the watched bytes.
#define RECORDED(text)                                                                                       \
    recorded([] {                                                                                            \
        asm volatile(".arch armv8.4-a+sve2\n mov x13, %0\n" text                                             \
                     :                                                                                       \
                     : "r"(watched)                                                                          \
                     : "x0", "x1", "x2", "x3", "x12", "x13", "x14", "x15", "v0", "v1", "v2", "v3", "memory", \
                       "cc");                                                                                \
    })

TEST_CASE("indexed, paired and structure accesses") {
    CHECK(RECORDED("ldr x0, [x13, #8]!\n str w0, [x13], #100\n ldurb w0, [x13, #-1]") == "L8+8 S8+4 L107+1");
    CHECK(RECORDED("add x15, x13, #64\n mov w14, #-2\n ldr x12, [x15, w14, sxtw #3]") == "L48+8");
    CHECK(RECORDED("stp q0, q1, [x13, #32]\n ldp w14, w15, [x13]\n ldr q0, [x13, #8000]") ==
          "S32+32 L0+8 L8000+16");
    CHECK(RECORDED("ld4 {v0.4s-v3.4s}, [x13], #64\n st2 {v0.h, v1.h}[3], [x13]\n ld1r {v0.2d}, [x13]") ==
          "L0+64 S64+4 L64+8");
    CHECK(RECORDED("prfm plil1keep, [x13]").empty());
    CHECK(RECORDED("prfm pldl1keep, [x13, 8]\n prfum pstl2strm, [x13, 70]") == "P8+1 P70+1");
}

TEST_CASE("atomics, an exclusive pair and dc zva") {
    CHECK(RECORDED("ldaddal w0, w1, [x13]\n casp x0, x1, x2, x3, [x13]\n stlrh w0, [x13]") ==
          "L0+4 S0+4 L0+16 S0+16 S0+2");
    // An exclusive store may fail and be retried.
    CHECK(RECORDED("1: ldxp x14, x15, [x13]\n stxp w12, x15, x14, [x13]\n cbnz w12, 1b")
              .ends_with("L0+16 S0+16"));
    CHECK(RECORDED("ldxr x14, [x13]\n clrex\n stxr w12, x14, [x13]") == "L0+8");
    CHECK(RECORDED("add x13, x13, #4096\n add x13, x13, #17\n dc zva, x13").starts_with("S4096+64"));
}

TEST_CASE("cache maintenance and streaming stores") {
    CHECK(RECORDED("add x14, x13, #70\n dc civac, x14\n dc cvac, x13\n dc cvau, x13\n ic ivau, x14") ==
          "flush@64 clean@0 invalidate_code@64");
    CHECK(RECORDED("stnp q0, q1, [x13, #48]\n stnp w14, w15, [x13, #4]\n ldnp x0, x1, [x13]") ==
          "N48+32 N4+8 L0+16");
}

TEST_CASE("contiguous SVE accesses" * doctest::test_suite("Armv9")) {
    for (const int size : {16, 32, 64}) {
        REQUIRE(prctl(PR_SVE_SET_VL, size) == size);
        const auto times = [size](int count, int part = 1) { return std::to_string(count * size / part); };
        CHECK(RECORDED("ptrue p1.b\n ld1b z0.b, p1/z, [x13, #2, mul vl]") == "L" + times(2) + "+" + times(1));
        CHECK(RECORDED("ptrue p1.d\n st1h z0.d, p1, [x13, #1, mul vl]") ==
              "S" + times(1, 4) + "+" + times(1, 4));
        CHECK(RECORDED("str p1, [x13, #3, mul vl]\n ldr z1, [x13]") ==
              "S" + times(3, 8) + "+" + times(1, 8) + " L0+" + times(1));
        CHECK(RECORDED("ptrue p2.s, vl3\n mov x14, #5\n ld1w z0.s, p2/z, [x13, x14, lsl #2]") == "L20+12");
        CHECK(RECORDED("ptrue p2.d, vl2\n ld3d {z0.d-z2.d}, p2/z, [x13]") == "L0+48");
        CHECK(RECORDED("ptrue p2.s, vl3\n stnt1w z0.s, p2, [x13]") == "N0+12");
        CHECK(RECORDED("ptrue p2.s, vl3\n mov x14, #15\n prfw pldl1keep, p2, [x13, x14, lsl #2]") ==
              "P60+1 P64+1");
        CHECK(RECORDED("pfalse p0.b\n st1b z0.b, p0, [x13]").empty());
    }
}

TEST_CASE("SVE gathers and scatters" * doctest::test_suite("Armv9")) {
    for (const int size : {32, 64}) {
        REQUIRE(prctl(PR_SVE_SET_VL, size) == size);
        CHECK(RECORDED("ptrue p1.s, vl3\n index z2.s, #1, #-3\n add x14, x13, #400\n ld1w z0.s, p1/z, [x14, "
                       "z2.s, sxtw #2]") == "L404+4 L392+4 L380+4");
        CHECK(RECORDED("ptrue p1.d, vl2\n mov x0, #0x100000001\n index z2.d, x0, #9\n st1h z0.d, p1, [x13, "
                       "z2.d, uxtw]") == "S1+2 S10+2");
        CHECK(RECORDED("ptrue p1.d, vl4\n ptrue p2.d, vl2\n not p1.b, p1/z, p2.b\n index z3.d, x13, #15\n "
                       "ld1d z3.d, p1/z, [z3.d, #16]") == "L46+8 L61+8");
        CHECK(RECORDED("ptrue p1.d, vl2\n index z1.d, #1, #9\n prfd pldl1keep, p1, [x13, z1.d, lsl #3]") ==
              "P8+1 P80+1");
        CHECK(RECORDED("ptrue p1.d, vl2\n index z1.d, #0, #8\n stnt1d z0.d, p1, [z1.d, x13]") == "N0+8 N8+8");
    }
}

// The copies are from x14 to x13, and x15 has the size. Older assemblers lack their names.
#define CPYF ".inst 0x190e05ed, 0x194e05ed, 0x198e05ed\n"
#define CPY ".inst 0x1d0e05ed, 0x1d4e05ed, 0x1d8e05ed\n"

TEST_CASE("memory copies and sets are recorded once" * doctest::test_suite("MOPS")) {
    CHECK(RECORDED("add x14, x13, #1024\n add x13, x13, #60\n mov x15, #80\n" CPYF) ==
          "L1024+64 S60+4 S64+64 L1088+16 S128+12");
    CHECK(RECORDED("mov x14, x13\n add x13, x13, #64\n mov x15, #128\n" CPY) ==
          "L64+64 S128+64 L0+64 S64+64");
    CHECK(RECORDED("add x14, x13, #64\n mov x15, #128\n" CPY) == "L64+64 S0+64 L128+64 S64+64");
    CHECK(RECORDED("mov x14, x13\n mov x15, #0\n" CPY).empty());
    CHECK(RECORDED("mov x15, #70\n .inst 0x19ce05ed, 0x19ce45ed, 0x19ce85ed") == "S0+64 S64+6");  // set
    CHECK(RECORDED("mov x15, #70\n .inst 0x19ce25ed, 0x19ce65ed, 0x19cea5ed") == "N0+64 N64+6");  // setn
}

TEST_CASE("a memory copy is made, and counted once, wherever a page ends in it" *
          doctest::test_suite("MOPS")) {
    // cpyfp, cpyfm and cpyfe [x0]!, [x1]!, x2!; ret
    constexpr std::uint32_t code[] = {0x19010440, 0x19410440, 0x19810440, 0xd65f03c0};
    char* const pages = static_cast<char*>(
        mmap(nullptr, 4 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    const auto start = [pages](int before_end) { return pages + before_end * (4096 - 4); };
    for (const int before_end : {1, 2, 3}) std::memcpy(start(before_end), code, sizeof code);
    REQUIRE(mprotect(pages, 4 * 4096, PROT_READ | PROT_EXEC) == 0);
    __builtin___clear_cache(pages, pages + 4 * 4096);
    for (const int before_end : {1, 2, 3}) {
        const auto copy = reinterpret_cast<void (*)(char*, const char*, std::size_t)>(start(before_end));
        std::vector<char> from(100'001, static_cast<char>(before_end)), to(from.size());
        CHECK(recorded([&] {
                  copy(to.data(), from.data(), from.size()), copy(watched + 4090, from.data(), 10);
              }) == "S4090+6 S4096+4");
        CHECK(to == from);
    }
}

TEST_CASE("a memory copy can be restarted at its prologue" * doctest::test_suite("MOPS")) {
    // The main instruction and the epilogue trap if the carry flag says that another kind of CPU began the
    // copy. Linux then steps back. qemu-user raises SIGILL, so this handler does that, unseen by the tracer.
    static int restarts = 0;
    const auto install_handler = [] {
        void (*const step_back)(int, siginfo_t*, void*) = [](int, siginfo_t*, void* frame) {
            auto& pc = static_cast<ucontext_t*>(frame)->uc_mcontext.pc;
            pc -= 4 * (sim::trace::read_at<std::uint32_t>(pc) >> 22U & 3U);
            if (++restarts > 2) std::abort();
        };
        const missmeter::detail::os::signal_action action{reinterpret_cast<sim::word>(step_back), SA_SIGINFO,
                                                          0, 0};
        missmeter::detail::os::exchange_action(SIGILL, &action);
    };
    for (const long entry : {4, 8}) {
        std::vector<char> from(1000, 5), to(from.size());
        support::raw_tracer({[](void*, const sim::access_batch&) {}, nullptr, install_handler}).run([&] {
            static_cast<void>(getppid());
            asm volatile(
                "mov x13, %0\n mov x14, %1\n mov x15, #1000\n adr x0, 1f\n add x0, x0, %2\n cmp x0, x0\n ret "
                "x0\n 1:" CPYF
                :
                : "r"(to.data()), "r"(from.data()), "r"(entry)
                : "x0", "x13", "x14", "x15", "memory", "cc");
        });
        CHECK(to == from);
    }
    CHECK(restarts == 2);
    static_cast<void>(std::signal(SIGILL, SIG_DFL));
}

TEST_CASE("a system call in guarded pages needs no landing pad" * doctest::test_suite("Armv9")) {
    // bti c; mov x8, SYS_getpid; svc #0; ret. The tracer runs the last two where they are, with no landing
    // pad.
    constexpr std::uint32_t code[] = {0xd503245f, 0xd2801588, 0xd4000001, 0xd65f03c0};
    void* const page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    std::memcpy(page, code, sizeof code);
    REQUIRE(mprotect(page, 4096, PROT_READ | PROT_EXEC | PROT_BTI) == 0);
    __builtin___clear_cache(static_cast<char*>(page), static_cast<char*>(page) + sizeof code);
    long process = 0;
    CHECK(missmeter::measure([&] { process = reinterpret_cast<long (*)()>(page)(); }).complete());
    CHECK(process == getpid());
}

TEST_CASE("after a refused instruction, the program goes on natively with whole vectors" *
          doctest::test_suite("Armv9")) {
    std::memset(watched, 7, sizeof watched);
    long sum = 0, bytes = 0;
    const missmeter::reading r = missmeter::measure([&] {
        asm volatile(
            ".arch armv8.4-a+sve\n ptrue p1.b\n mov z1.b, #3\n mov z2.d, #0\n ld1d z0.d, p1/z, [%2, z2.d]\n"
            "mov x0, %2\n pacdza x0\n ldraa x0, [x0]\n"
            "add z0.b, z0.b, z1.b\n uaddv d0, p1, z0.b\n fmov %0, d0\n cntb %1"
            : "=r"(sum), "=r"(bytes)
            : "r"(watched)
            : "x0", "v0", "v1", "v2", "memory");
    });
    CHECK(sum == 10 * bytes);
    CHECK(r[missmeter::l1d_misses].partial());
}
