// The exact accesses of the instructions that are not plain loads and stores.
#include "recorded.hpp"

#include <immintrin.h>

#include <support/skip.hpp>

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <random>
#include <string_view>
#include <vector>

// rdi points at the watched bytes, and rsi 1,024 bytes further.
#define REGION(text)                                                                                       \
    [] {                                                                                                   \
        char *first = watched, *second = watched + 1024;                                                   \
        asm volatile(".intel_syntax noprefix\n" text "\n.att_syntax"                                       \
                     : "+D"(first), "+S"(second)                                                           \
                     :                                                                                     \
                     : "rax", "rcx", "rdx", "r10", "r11", "xmm0", "xmm1", "xmm2", "xmm9", "memory", "cc"); \
    }
#define RECORDED(text) recorded(REGION(text))

namespace {
// A hypervisor may hide from cpuid an instruction that the CPU runs.
bool cpu_runs(void (*region)()) {
    if (fork() == 0) {
        static_cast<void>(std::signal(SIGILL, _exit));
        region();
        _exit(0);
    }
    int status = 0;
    return wait(&status) > 0 && status == 0;
}
}  // namespace

TEST_CASE("updates in place, bit tests and thread-local accesses") {
    CHECK(RECORDED("lock add dword ptr [rdi + 8], 1") == "L8+4 S8+4");
    CHECK(RECORDED("mov r10, rdi\n mov r11d, 2\n cmp word ptr [r10 + r11 * 8 + 1], 0") == "L17+2");
    CHECK(RECORDED("mov eax, 8000\n bts [rdi], eax\n mov rax, -65\n bt [rsi], rax") ==
          "L1000+4 S1000+4 L1008+8");
    CHECK(RECORDED("sub rdi, fs:[0]\n mov ecx, 3\n mov al, fs:[rdi + rcx * 2 + 1]") == "L7+1");
    CHECK(RECORDED("nop dword ptr [rdi]\n lea rax, [rdi]").empty());
    CHECK(RECORDED("prefetcht0 [rdi + 8]\n prefetchnta [rdi + 70]\n prefetchw [rdi]") == "P8+1 P70+1 P0+1");
    CHECK(RECORDED("mov rax, rsp\n mov rsp, rsi\n push rax\n push qword ptr [rsp]\n pop qword ptr [rsp + "
                   "8]\n pop rsp") == "S1016+8 L1016+8 S1008+8 L1008+8 S1024+8 L1016+8");
}

TEST_CASE("string instructions") {
    CHECK(RECORDED("add rdi, 60\n mov ecx, 80\n rep movsb") == "L1024+64 S60+4 S64+64 L1088+16 S128+12");
    CHECK(RECORDED("add rdi, 72\n mov ecx, 4\n std\n rep stosq\n cld") == "S64+16 S48+16");
    CHECK(RECORDED("xor ecx, ecx\n rep stosb\n repe cmpsb").empty());
    std::memset(watched, 0, sizeof watched);
    watched[5] = 1;
    CHECK(RECORDED("mov ecx, 99\n repe cmpsd") == "L1024+4 L0+4 L1028+4 L4+4");
    CHECK(RECORDED("mov ecx, 2\n mov al, 1\n repne scasb") == "L0+1 L1+1");
    CHECK(RECORDED("lodsw") == "L1024+2");
}

TEST_CASE("saved state, and a store of chosen bytes") {
    CHECK(RECORDED("fnstenv [rdi]\n fldenv [rdi]") == "S0+28 L0+28");
    CHECK(RECORDED("fxsave [rdi]") == "S0+64 S64+64 S128+64 S192+64 S256+64 S320+64 S384+64 S448+64");
    CHECK(RECORDED("pcmpeqb xmm9, xmm9\n psrldq xmm9, 13\n pslldq xmm9, 2\n maskmovdqu xmm0, xmm9") ==
          "N2+3");
    CHECK(RECORDED("pxor xmm9, xmm9\n maskmovdqu xmm0, xmm9").empty());
}

TEST_CASE("flushes and streaming stores") {
    CHECK(RECORDED("clflush [rdi + 70]\n mov al, [rdi]\n cldemote [rsi]\n sfence") ==
          "flush@64 L0+1 demote@1024");
    CHECK(RECORDED("movnti [rdi + 1], eax\n movnti [rdi + 60], rax\n movntps [rdi + 16], xmm0\n movntpd "
                   "[rdi], xmm0\n movntdq [rsi], xmm9") == "N1+4 N60+8 N16+16 N0+16 N1024+16");
    CHECK(RECORDED("movntq [rdi], mm0\n pcmpeqb mm1, mm1\n psrlq mm1, 8\n maskmovq mm0, mm1\n emms") ==
          "N0+8 N0+7");
}

TEST_CASE("on hardware with clwb: the newer flushes") {
    if (!cpu_runs(REGION("clwb [rdi]"))) MISSMETER_SKIP("this CPU has no clwb");
    CHECK(RECORDED("clflushopt [rdi + 8]\n clwb [rsi]") == "flush@8 clean@1024");
}

TEST_CASE("on hardware with movdir64b: direct stores") {
    if (!cpu_runs(REGION("movdir64b rsi, [rdi]"))) MISSMETER_SKIP("this CPU has no movdir64b");
    CHECK(RECORDED("movdiri [rdi + 4], eax\n mov r10, rsi\n movdir64b r10, [rdi + 3]") ==
          "N4+4 L3+64 N1024+64");
}

TEST_CASE("on hardware with clzero: AMD's own instructions") {
    if (!cpu_runs(REGION("mov rax, rdi\n clzero"))) MISSMETER_SKIP("this CPU has no clzero");
    CHECK(RECORDED("lea rax, [rdi + 100]\n clzero\n movntss [rdi], xmm0\n movntsd [rdi], xmm0") ==
          "N64+64 N0+4 N0+8");
    CHECK(RECORDED("extrq xmm9, 8, 4\n insertq xmm0, xmm9, 8, 4\n extrq xmm0, xmm1\n mov al, [rdi]") ==
          "L0+1");
}

TEST_CASE("on hardware with AVX2: broadcasts, masks and gathers") {
    if (!__builtin_cpu_supports("avx2")) MISSMETER_SKIP("this CPU has no AVX2");
    CHECK(RECORDED("vbroadcastss ymm0, [rdi + 4]\n vmovntdqa ymm0, [rdi + 32]\n vzeroupper") ==
          "L4+4 L32+32");
    CHECK(RECORDED("vmovntdq [rdi + 32], ymm0") == "N32+32");
#define LANES_1_AND_2 "vpcmpeqd xmm9, xmm9, xmm9\n vpsrldq xmm9, xmm9, 8\n vpslldq xmm9, xmm9, 4\n"
    CHECK(
        RECORDED(LANES_1_AND_2 "vmaskmovps [rdi], ymm9, ymm0\n vpmaskmovq ymm0, ymm9, [rdi]\n vzeroupper") ==
        "S4+8 L0+8");
    CHECK(RECORDED("vpxor xmm1, xmm1, xmm1\n vpmaskmovd [rdi], xmm1, xmm0").empty());
    const int indices[8] = {0, -100, 300, 5};
    std::memcpy(watched, indices, sizeof indices);
    CHECK(RECORDED(LANES_1_AND_2
                   "vmovdqu ymm1, [rdi]\n vpgatherdd ymm0, [rsi + ymm1 * 4], ymm9\n vzeroupper") ==
          "L0+32 L624+4 L2224+4");
    CHECK(RECORDED("mov eax, 4\n xor edx, edx\n xsave [rdi]")
              .ends_with("S512+64 S576+64 S640+64 S704+64 S768+64"));
}

TEST_CASE("on hardware with AVX-512: masks, compression, gathers and scatters") {
    if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512vl"))
        MISSMETER_SKIP("this CPU has no AVX-512");
#define MASK(bits) "mov rax, " #bits "\n kmovq k3, rax\n"
    CHECK(RECORDED(MASK(7) "vmovdqu8 zmm16%{k3%}%{z%}, [rdi + 60]") == "L60+3");
    CHECK(RECORDED("vmovntps [rdi + 64], zmm16") == "N64+64");
    CHECK(RECORDED(MASK(0x4000000000000000) "vmovdqu8 [rdi + 64]%{k3%}, zmm16") == "S126+1");
    CHECK(RECORDED(MASK(0xf0) "vmovups [rdi]%{k3%}, xmm16").empty());
    CHECK(RECORDED(MASK(0x6) "vaddpd zmm16%{k3%}, zmm16, [rdi + 128]\n vpmovqb [rdi]%{k3%}, zmm16") ==
          "L136+16 S1+2");
    CHECK(RECORDED(MASK(0x8101) "vpcompressd [rdi + 8]%{k3%}, zmm16\n vpexpandq zmm16%{k3%}, [rdi + 8]") ==
          "S8+12 L8+8");
    const long indices[8] = {1, 2, 3, 4, 5, 6, 7, -8};
    std::memcpy(watched, indices, sizeof indices);
    CHECK(RECORDED(MASK(0x84) "vmovdqu64 zmm17, [rdi]\n vpscatterqq [rsi + zmm17 * 8 + 8]%{k3%}, zmm16") ==
          "L0+64 S1056+8 S968+8");
    CHECK(
        RECORDED(MASK(0x1000) "vmovdqu64 zmm1, [rdi]\n vpgatherdd zmm16%{k3%}, [rsi + zmm1]\n vzeroupper") ==
        "L0+64 L1031+4");
}

namespace {
// What would be recorded of an instruction that the CPU need not have. Only `prepare` and the code that
// records run.
std::string recorded_alone(std::string_view prepare, const char* instruction) {
    namespace trace = missmeter::detail::sim::trace;
    namespace x86 = trace::x86_64;
    alignas(4096) static char code[4096];
    static trace::record_buffer::storage storage;
    static x86::context shared(storage);
    watched_accesses seen;
    shared.records.restart({});
    const x86::instruction decoded = x86::decoder::decode(trace::address_of(instruction));
    REQUIRE(decoded.length != 0);
    if (decoded.needs_expansion()) {
        // r16 points at the watched bytes, and r31 is 800.
        shared.program.layout.of[x86::state_layout::high_general].offset = 960;
        const std::uint64_t high[16] = {
            trace::address_of(watched), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 800};
        std::memcpy(shared.program.state + 960, high, sizeof high);
        x86::expansion(shared, decoded, 0).record();
    } else {
        REQUIRE(mprotect(code, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
        trace::code_writer out(trace::address_of(code), 0);
        x86::assembler writer(out);
        writer.move(x86::r8, x86::rsp);
        writer.lea(x86::rsp, x86::memory{x86::rdi, 1024});
        writer.load(x86::r10, &shared.records.cursor);
        writer.copy(trace::address_of(prepare.data()), static_cast<int>(prepare.size()));
        x86::recorder accesses(out, shared.records, x86::r10, x86::r11);
        accesses.record(decoded, 0);
        accesses.advance();
        writer.store(&shared.records.cursor, x86::r10);
        writer.move(x86::rsp, x86::r8);
        writer.bytes({0xc3});
        reinterpret_cast<void (*)(char*)> (&code)(watched);
    }
    watched_accesses::take(&seen, shared.records.take_batch());
    return seen.text();
}
}  // namespace

TEST_CASE("APX: new destinations, conditional accesses, paired pushes and the high registers") {
    const std::string_view equal = "\x39\xff", unequal = "\x39\xfc";           // cmp edi, edi; cmp esp, edi
    CHECK(recorded_alone({}, "\x62\xf4\xfc\x0c\x01\x47\x08") == "L8+8 S8+8");  // {nf} add [rdi + 8], rax
    CHECK(recorded_alone({}, "\x62\xf4\xf4\x10\x01\x47\x08") == "L8+8");       // add r17, [rdi + 8], rax
    CHECK(recorded_alone(equal, "\x62\xf4\x7d\x0c\x44\x47\x08") == "S8+2");    // cfcmove [rdi + 8], ax
    CHECK(recorded_alone(unequal, "\x62\xf4\x7d\x0c\x44\x47\x08").empty());
    CHECK(recorded_alone(unequal, "\x62\xf4\xfc\x08\x45\x47\x08") == "L8+8");  // cfcmovne rax, [rdi + 8]
    CHECK(recorded_alone(equal, "\x62\xf4\xfc\x08\x45\x47\x08").empty());
    CHECK(recorded_alone(equal, "\x62\xf4\xf4\x18\x45\x47\x08") == "L8+8");  // cmovne rcx, rax, [rdi + 8]
    CHECK(recorded_alone({}, "\x62\xf4\xfc\x18\xff\xf1") == "S1008+16");     // push2p rax, rcx
    CHECK(recorded_alone({}, "\x62\xf4\x7c\x18\x8f\xc1") == "L1024+16");     // pop2 rax, rcx
    CHECK(recorded_alone({}, "\xd5\xdc\xab\x38") == "L96+8 S96+8");          // bts [r16], r31
}

TEST_CASE("on hardware with AVX-512: 16-bit floats") {
    if (!__builtin_cpu_supports("avx512bw")) MISSMETER_SKIP("this CPU has no AVX-512");
    const std::string_view lanes_1_and_2 =
        "\x31\xc0\xb0\x06\xc5\xfb\x92\xc8";  // xor eax, eax; mov al, 6; kmovd k1, eax
    CHECK(recorded_alone({}, "\x62\xf5\x7d\x08\x7e\x47\x04") == "S8+2");  // vmovw [rdi + 8], xmm0
    CHECK(recorded_alone(lanes_1_and_2, "\x62\xf5\x7c\x49\x58\x47\x01") ==
          "L66+4");  // vaddph zmm0{k1}, zmm0, [rdi + 64]
    CHECK(recorded_alone(lanes_1_and_2, "\x62\xf5\x7e\x09\x11\x07").empty());  // vmovsh [rdi]{k1}, xmm0
}

namespace {
[[gnu::target("avx2"), gnu::noinline]] int sum_by_gathering(const int* table, const std::vector<int>& keys) {
    __m256i sums = _mm256_setzero_si256();
    for (std::size_t i = 0; i < keys.size(); i += 8) {
        const __m256i eight = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(&keys[i]));
        sums = _mm256_add_epi32(sums, _mm256_i32gather_epi32(table, eight, 4));
    }
    return _mm256_extract_epi32(sums, 0);
}
}  // namespace

TEST_CASE("on hardware with AVX2: random lookups by gathers miss once a key") {
    if (!__builtin_cpu_supports("avx2")) MISSMETER_SKIP("this CPU has no AVX2");
    const std::vector<int> table(131'072, 1);
    std::vector<int> keys(1 << 18);
    std::mt19937 random(1);
    for (int& key : keys) key = static_cast<int>(random() % table.size());
    const double misses =
        missmeter::measure([&] { return sum_by_gathering(table.data(), keys); })[missmeter::l1d_misses]
            .per(keys.size())
            .value();
    CHECK(misses == doctest::Approx(1).epsilon(0.01));
}
