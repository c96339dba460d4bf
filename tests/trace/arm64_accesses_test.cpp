// The exact accesses of the instructions that are not plain loads and stores.
#include "recorded.hpp"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <cstring>

// x13, a register that the translator reserves, points at the watched bytes.
#define RECORDED(text)                                                                                       \
    recorded([] {                                                                                            \
        asm volatile(".arch armv8.4-a+sve\n mov x13, %0\n" text                                              \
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
        CHECK(RECORDED("pfalse p0.b\n st1b z0.b, p0, [x13]").empty());
    }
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

TEST_CASE("after a gather, the program goes on natively with whole vectors" * doctest::test_suite("Armv9")) {
    std::memset(watched, 7, sizeof watched);
    long sum = 0, bytes = 0;
    const missmeter::reading r = missmeter::measure([&] {
        asm volatile(
            ".arch armv8.4-a+sve\n ptrue p1.b\n mov z1.b, #3\n mov z2.d, #0\n ld1d z0.d, p1/z, [%2, z2.d]\n"
            "add z0.b, z0.b, z1.b\n uaddv d0, p1, z0.b\n fmov %0, d0\n cntb %1"
            : "=r"(sum), "=r"(bytes)
            : "r"(watched)
            : "v0", "v1", "v2", "memory");
    });
    CHECK(sum == 10 * bytes);
    CHECK(r[missmeter::l1d_misses].partial());
}
