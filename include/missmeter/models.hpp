#pragma once

#include <missmeter/options.hpp>

// Geometries and cores of real CPUs, for the .model option. The policies are not theirs: the model stays LRU.
// See docs/model.md.

// From the InstLatx64 CPUID dumps of the parts named. Neoverse N1 is from Arm's and pytorch/cpuinfo's
// published figures; its TLBs are second-hand, and the ways of its LLC are assumed. The columns are KiB and
// ways of L1D, L2 and the LLC, then entries and ways of the two TLB levels, and the core.
// From Lion Cove on, L1D is the 192 KiB level that l1d_misses counts, and not the 48 KiB one in front of it.
// Its ways are assumed.
// clang-format off
#define MISSMETER_DETAIL_MODELS(ROW)                                                                         \
    ROW(core2_merom,  32,  8, 4096, 16,      0,  0, 256,  4,    0,  0, core2)     /* Core2 X6800 */          \
    ROW(core2_penryn, 32,  8, 6144, 24,      0,  0, 256,  4,    0,  0, core2)     /* Core2 Extreme X9650 */  \
    ROW(nhm,          32,  8,  256,  8,   8192, 16,  64,  4,  512,  4, nehalem)   /* Bloomfield sample */    \
    ROW(nhm_ex,       32,  8,  256,  8,  18432, 24,  64,  4,  512,  4, nehalem)   /* Xeon E7520 */           \
    ROW(wsm,          32,  8,  256,  8,   4096, 16,  64,  4,  512,  4, nehalem)   /* Core i5 650 */          \
    ROW(wsm_ep,       32,  8,  256,  8,  12288, 16,  64,  4,  512,  4, nehalem)   /* Core i7 990X */         \
    ROW(wsm_ex,       32,  8,  256,  8,  30720, 24,  64,  4,  512,  4, nehalem)   /* Xeon E7-4870 */         \
    ROW(snb,          32,  8,  256,  8,   6144, 12,  64,  4,  512,  4, sandy_bridge)/* Core i5-2400 */         \
    ROW(snb_ep,       32,  8,  256,  8,  12288, 16,  64,  4,  512,  4, sandy_bridge)/* Core i7-3930K */        \
    ROW(ivb,          32,  8,  256,  8,   8192, 16,  64,  4,  512,  4, sandy_bridge)/* Core i7-3770K */        \
    ROW(ivb_ep,       32,  8,  256,  8,  30720, 20,  64,  4,  512,  4, sandy_bridge)/* Xeon E5-2697 v2 */      \
    ROW(hsw,          32,  8,  256,  8,   8192, 16,  64,  4, 1024,  8, haswell)   /* Core i7-4770 */         \
    ROW(hsw_ep,       32,  8,  256,  8,  46080, 20,  64,  4, 1024,  8, haswell)   /* Xeon E5-2699 v3 */      \
    ROW(bdw,          32,  8,  256,  8,   4096, 16,  64,  4, 1536,  6, haswell)   /* Core M-5Y70 */          \
    ROW(bdw_de,       32,  8,  256,  8,  12288, 12,  64,  4, 1536,  6, haswell)   /* Xeon D-1540 */          \
    ROW(bdw_ep,       32,  8,  256,  8,  15360, 20,  64,  4, 1536,  6, haswell)   /* Core i7-6850K */        \
    ROW(skl,          32,  8,  256,  4,   6144, 12,  64,  4, 1536,  6, skylake)   /* Core i5-6400T */        \
    ROW(skx,          32,  8, 1024, 16,  25344, 11,  64,  4, 1536,  6, skylake_sp)/* Xeon Gold 6154 */       \
    ROW(clx,          32,  8, 1024, 16,  14080, 11,  64,  4, 1536,  6, skylake_sp)/* Xeon Gold 5215 */       \
    ROW(icl,          48, 12,  512,  8,   8192, 16,  64,  4, 2048,  8, sunny_cove)/* Core i7-1065G7 */       \
    ROW(icx,          48, 12, 1280, 20,  36864, 12,  64,  4, 2048,  8, sunny_cove_sp)/* Xeon Gold 6336Y */      \
    ROW(tgl,          48, 12, 1280, 20,   8192,  8,  64,  4, 2048,  8, sunny_cove)/* Core i5-1135G7 */       \
    ROW(rkl,          48, 12,  512,  8,  16384, 16,  64,  4, 2048,  8, sunny_cove)/* Core i9-11900K */       \
    ROW(adl_p,        48, 12, 1280, 10,  30720, 12,  64,  4, 2048,  8, golden_cove)/* Core i9-12900K */       \
    ROW(adl_e,        32,  8, 2048, 16,  30720, 12,  48, 48, 2048,  4, gracemont) /* Core i9-12900K */       \
    ROW(spr,          48, 12, 2048, 16,  38400, 15,  64,  4, 2048,  8, golden_cove_sp)/* Xeon w7-2475X */        \
    ROW(emr,          48, 12, 2048, 16,  30720, 15,  64,  4, 2048,  8, golden_cove_sp)/* Xeon Silver 4514Y */    \
    ROW(gnr,          48, 12, 2048, 16, 147456, 16,  96,  6, 2048,  8, golden_cove_sp)/* Xeon 658X */            \
    ROW(mtl_p,        48, 12, 2048, 16,  24576, 12,  96,  6, 2048,  8, golden_cove)/* Core Ultra 7 155H */    \
    ROW(mtl_e,        32,  8, 2048, 16,  24576, 12,  48, 48, 3072,  6, gracemont) /* Core Ultra 7 155H */    \
    ROW(lnl_p,       192, 12, 2560, 10,  12288, 12, 128,  8, 2048,  8, lion_cove) /* Core Ultra 9 288V */    \
    ROW(lnl_e,        32,  8, 4096, 16,      0,  0,  48, 48, 4096,  4, skymont)   /* Core Ultra 9 288V */    \
    ROW(arl_p,       192, 12, 3072, 12,  30720, 10, 128,  8, 2048,  8, lion_cove) /* Core Ultra 7 265K */    \
    ROW(arl_e,        32,  8, 4096, 16,  30720, 10,  48, 48, 4096,  4, skymont)   /* Core Ultra 7 265K */    \
    ROW(arl_lpe,      32,  8, 2048, 16,      0,  0,  48, 48, 3072,  6, gracemont) /* Core Ultra 9 285H */    \
    ROW(ptl_p,       192, 12, 3072, 12,  12288, 12, 128,  8, 3072, 12, lion_cove) /* Core Ultra 7 355 */     \
    ROW(ptl_e,        32,  8, 4096, 16,      0,  0,  48, 48, 4096,  4, skymont)   /* Core Ultra 7 355 */     \
    ROW(k8,           64,  2, 1024, 16,      0,  0,  32, 32,  512,  4, k10)       /* Athlon 64 X2 6400+ */   \
    ROW(fam10h,       64,  2,  512, 16,   6144, 48,  48, 48,  512,  4, k10)       /* Opteron 2378 */         \
    ROW(zen1,         32,  8,  512,  8,   8192, 16,  64, 64, 1536,  6, zen1)      /* EPYC 7551P */           \
    ROW(zen2,         32,  8,  512,  8,  16384, 16,  64, 64, 2048,  8, zen2)      /* EPYC 7742 */            \
    ROW(zen3,         32,  8,  512,  8,  32768, 16,  64, 64, 2048,  8, zen3)      /* EPYC 7763 */            \
    ROW(zen4,         32,  8, 1024,  8,  16384, 16,  72, 72, 3072,  8, zen4)      /* EPYC 9124 */            \
    ROW(zen5,         48, 12, 1024, 16,  32768, 16,  96, 96, 4096,  8, zen5)      /* EPYC 9655 */            \
    ROW(neoverse_n1,  64,  4, 1024,  8,  32768, 16,  48, 48, 1280,  5, neoverse_n1) /* AWS Graviton2 */
// clang-format on

namespace missmeter {

// The fields are in the order of core_model: sizes, latencies, bandwidths and prefetchers. Only Zen 5 was
// probed, in a guest, by tests/bench/model/probe.cpp; its width is that of its integer units. The others are
// rough, and most of their figures were checked against no source. The servers with a mesh end in _sp.
namespace detail::cores {
// clang-format off
inline constexpr core_model
    core2         {4,  96,  20,  8,  3, 15,  15, 200, 2, 30, 5, 15,  16, 16,  3,   8,  2, kib(2)},
    nehalem       {4, 128,  32, 10,  4, 10,  40, 200, 7, 30, 5, 17,  32, 11,  4,  16,  4, kib(2)},
    sandy_bridge  {4, 168,  36, 10,  4, 12,  30, 230, 7, 30, 5, 15,  32, 12,  5,  20,  4, kib(2)},
    haswell       {4, 192,  42, 10,  4, 12,  36, 250, 8, 30, 5, 16,  32, 14,  5,  20,  4, kib(2)},
    skylake       {4, 224,  56, 12,  4, 12,  42, 250, 9, 30, 5, 16,  32, 18,  6,  20,  4, kib(2)},
    skylake_sp    {4, 224,  56, 12,  4, 14,  70, 290, 9, 40, 5, 16,  48,  8,  4,  32,  4, kib(2)},
    sunny_cove    {5, 352,  72, 12,  5, 13,  45, 320, 7, 30, 5, 16,  48, 18,  6,  32,  8, kib(2)},
    sunny_cove_sp {5, 352,  72, 12,  5, 14,  80, 320, 7, 40, 5, 16,  48,  8,  4,  32,  8, kib(2)},
    golden_cove   {6, 512, 112, 16,  5, 15,  65, 400, 7, 30, 1, 17,  48, 18,  6,  32,  8, kib(2)},
    golden_cove_sp{6, 512, 112, 16,  5, 16, 110, 400, 7, 40, 1, 17,  48,  8,  4,  32,  8, kib(2)},
    lion_cove     {8, 576, 120, 24,  5, 17,  70, 480, 7, 30, 1, 17,  48, 14,  7,  32,  8, kib(2)},
    gracemont     {5, 256,  50, 16,  3, 17,  70, 330, 9, 30, 4, 13,  32, 10,  5,  32,  8, kib(2)},
    skymont       {8, 416,  56, 16,  4, 19,  70, 450, 9, 30, 2, 14,  32, 12,  6,  32,  8, kib(2)},
    k10           {3,  72,  32,  8,  3, 15,  50, 200, 5, 40, 4, 12,   8,  6,  3,   4,  2, kib(2)},
    zen1          {5, 192,  44, 16,  4, 12,  35, 300, 7, 40, 7, 19,  32, 20,  6,  32,  8, kib(2)},
    zen2          {5, 224,  48, 22,  4, 12,  39, 380, 7, 40, 2, 18,  32, 24,  7,  32,  8, kib(2)},
    zen3          {6, 256,  64, 24,  4, 12,  46, 360, 7, 40, 2, 15,  32, 24,  8,  32,  8, kib(2)},
    zen4          {6, 320,  64, 24,  4, 14,  50, 400, 7, 40, 2, 15,  32, 24, 10,  32,  8, kib(2)},
    zen5          {6, 448, 104, 26,  4, 14,  68, 480, 7, 60, 1, 19,  48, 26, 11,  64, 10, kib(64), 2, 32},
    neoverse_n1   {4, 128,  68, 20,  4, 11,  80, 250, 5, 40, 4, 11,  32, 12,  7,  32,  8, kib(2)};
// clang-format on
}  // namespace detail::cores

namespace models {
#define MISSMETER_DETAIL_DEFINE(name, l1d_kib, l1d_ways, l2_kib, l2_ways, llc_kib, llc_ways, tlb1, \
                                tlb1_ways, tlb2, tlb2_ways, its_core)                              \
    inline constexpr cache_model name{.l1d = {kib(l1d_kib), l1d_ways},                             \
                                      .l2 = {kib(l2_kib), l2_ways},                                \
                                      .llc = {kib(llc_kib), llc_ways},                             \
                                      .l1_dtlb = {tlb1, tlb1_ways},                                \
                                      .l2_tlb = {tlb2, tlb2_ways},                                 \
                                      .core = detail::cores::its_core};
MISSMETER_DETAIL_MODELS(MISSMETER_DETAIL_DEFINE)
#undef MISSMETER_DETAIL_DEFINE
}  // namespace models

namespace detail {
struct named_model {
    std::string_view name;
    cache_model model;
};
#define MISSMETER_DETAIL_LIST(name, ...) {#name, models::name},
inline constexpr named_model named_models[] = {{"default", {}},
                                               MISSMETER_DETAIL_MODELS(MISSMETER_DETAIL_LIST)};
#undef MISSMETER_DETAIL_LIST
}  // namespace detail

// Either a model or an error.
class parsed_model {
  public:
    explicit operator bool() const noexcept { return error_.empty(); }
    // After an error it has no caches, so that its counts are absent.
    [[nodiscard]] const cache_model& model() const noexcept { return model_; }
    // One line that is safe to print.
    [[nodiscard]] const std::string& error() const noexcept { return error_; }

  private:
    friend parsed_model parse_model(std::string_view name);
    parsed_model() = default;

    cache_model model_{.l1d = {}, .l2 = {}, .llc = {}};
    std::string error_;
};

// "default", or a name in missmeter::models. Letter case, spaces, - and _ make no difference.
[[nodiscard]] parsed_model parse_model(std::string_view name);

}  // namespace missmeter

#undef MISSMETER_DETAIL_MODELS

#if MISSMETER_DETAIL_HEADER_ONLY
#include <missmeter/detail/events/presets.hpp>
#endif
