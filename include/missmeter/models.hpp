#pragma once

#include <missmeter/options.hpp>
#include <missmeter/detail/base/build.hpp>

#include <string>
#include <string_view>

// Geometries of real CPUs, for the .model option. Only the sizes and ways are theirs: the model stays LRU,
// with no prefetcher. See docs/model.md.

// From the InstLatx64 CPUID dumps of the parts named. Neoverse N1 is from Arm's and pytorch/cpuinfo's
// published figures; its TLBs are second-hand, and the ways of its LLC are assumed. The columns are KiB and
// ways of L1D, L2 and the LLC, then entries and ways of the two TLB levels.
// From Lion Cove on, L1D is the 192 KiB level that l1d_misses counts, and not the 48 KiB one in front of it.
// Its ways are assumed.
// clang-format off
#define MISSMETER_DETAIL_MODELS(ROW)                                                                    \
    ROW(core2_merom,  32,  8, 4096, 16,      0,  0, 256,  4,    0,  0) /* Core2 X6800 */                \
    ROW(core2_penryn, 32,  8, 6144, 24,      0,  0, 256,  4,    0,  0) /* Core2 Extreme X9650 */        \
    ROW(nhm,          32,  8,  256,  8,   8192, 16,  64,  4,  512,  4) /* Bloomfield sample */          \
    ROW(nhm_ex,       32,  8,  256,  8,  18432, 24,  64,  4,  512,  4) /* Xeon E7520 */                 \
    ROW(wsm,          32,  8,  256,  8,   4096, 16,  64,  4,  512,  4) /* Core i5 650 */                \
    ROW(wsm_ep,       32,  8,  256,  8,  12288, 16,  64,  4,  512,  4) /* Core i7 990X */               \
    ROW(wsm_ex,       32,  8,  256,  8,  30720, 24,  64,  4,  512,  4) /* Xeon E7-4870 */               \
    ROW(snb,          32,  8,  256,  8,   6144, 12,  64,  4,  512,  4) /* Core i5-2400 */               \
    ROW(snb_ep,       32,  8,  256,  8,  12288, 16,  64,  4,  512,  4) /* Core i7-3930K */              \
    ROW(ivb,          32,  8,  256,  8,   8192, 16,  64,  4,  512,  4) /* Core i7-3770K */              \
    ROW(ivb_ep,       32,  8,  256,  8,  30720, 20,  64,  4,  512,  4) /* Xeon E5-2697 v2 */            \
    ROW(hsw,          32,  8,  256,  8,   8192, 16,  64,  4, 1024,  8) /* Core i7-4770 */               \
    ROW(hsw_ep,       32,  8,  256,  8,  46080, 20,  64,  4, 1024,  8) /* Xeon E5-2699 v3 */            \
    ROW(bdw,          32,  8,  256,  8,   4096, 16,  64,  4, 1536,  6) /* Core M-5Y70 */                \
    ROW(bdw_de,       32,  8,  256,  8,  12288, 12,  64,  4, 1536,  6) /* Xeon D-1540 */                \
    ROW(bdw_ep,       32,  8,  256,  8,  15360, 20,  64,  4, 1536,  6) /* Core i7-6850K */              \
    ROW(skl,          32,  8,  256,  4,   6144, 12,  64,  4, 1536,  6) /* Core i5-6400T */              \
    ROW(skx,          32,  8, 1024, 16,  25344, 11,  64,  4, 1536,  6) /* Xeon Gold 6154 */             \
    ROW(clx,          32,  8, 1024, 16,  14080, 11,  64,  4, 1536,  6) /* Xeon Gold 5215 */             \
    ROW(icl,          48, 12,  512,  8,   8192, 16,  64,  4, 2048,  8) /* Core i7-1065G7 */             \
    ROW(icx,          48, 12, 1280, 20,  36864, 12,  64,  4, 2048,  8) /* Xeon Gold 6336Y */            \
    ROW(tgl,          48, 12, 1280, 20,   8192,  8,  64,  4, 2048,  8) /* Core i5-1135G7 */             \
    ROW(rkl,          48, 12,  512,  8,  16384, 16,  64,  4, 2048,  8) /* Core i9-11900K */             \
    ROW(adl_p,        48, 12, 1280, 10,  30720, 12,  64,  4, 2048,  8) /* Core i9-12900K */             \
    ROW(adl_e,        32,  8, 2048, 16,  30720, 12,  48, 48, 2048,  4) /* Core i9-12900K */             \
    ROW(spr,          48, 12, 2048, 16,  38400, 15,  64,  4, 2048,  8) /* Xeon w7-2475X */              \
    ROW(emr,          48, 12, 2048, 16,  30720, 15,  64,  4, 2048,  8) /* Xeon Silver 4514Y */          \
    ROW(gnr,          48, 12, 2048, 16, 147456, 16,  96,  6, 2048,  8) /* Xeon 658X */                  \
    ROW(mtl_p,        48, 12, 2048, 16,  24576, 12,  96,  6, 2048,  8) /* Core Ultra 7 155H */          \
    ROW(mtl_e,        32,  8, 2048, 16,  24576, 12,  48, 48, 3072,  6) /* Core Ultra 7 155H */          \
    ROW(lnl_p,       192, 12, 2560, 10,  12288, 12, 128,  8, 2048,  8) /* Core Ultra 9 288V */          \
    ROW(lnl_e,        32,  8, 4096, 16,      0,  0,  48, 48, 4096,  4) /* Core Ultra 9 288V */          \
    ROW(arl_p,       192, 12, 3072, 12,  30720, 10, 128,  8, 2048,  8) /* Core Ultra 7 265K */          \
    ROW(arl_e,        32,  8, 4096, 16,  30720, 10,  48, 48, 4096,  4) /* Core Ultra 7 265K */          \
    ROW(arl_lpe,      32,  8, 2048, 16,      0,  0,  48, 48, 3072,  6) /* Core Ultra 9 285H */          \
    ROW(ptl_p,       192, 12, 3072, 12,  12288, 12, 128,  8, 3072, 12) /* Core Ultra 7 355 */           \
    ROW(ptl_e,        32,  8, 4096, 16,      0,  0,  48, 48, 4096,  4) /* Core Ultra 7 355 */           \
    ROW(k8,           64,  2, 1024, 16,      0,  0,  32, 32,  512,  4) /* Athlon 64 X2 6400+ */         \
    ROW(fam10h,       64,  2,  512, 16,   6144, 48,  48, 48,  512,  4) /* Opteron 2378 */               \
    ROW(zen1,         32,  8,  512,  8,   8192, 16,  64, 64, 1536,  6) /* EPYC 7551P */                 \
    ROW(zen2,         32,  8,  512,  8,  16384, 16,  64, 64, 2048,  8) /* EPYC 7742 */                  \
    ROW(zen3,         32,  8,  512,  8,  32768, 16,  64, 64, 2048,  8) /* EPYC 7763 */                  \
    ROW(zen4,         32,  8, 1024,  8,  16384, 16,  72, 72, 3072,  8) /* EPYC 9124 */                  \
    ROW(zen5,         48, 12, 1024, 16,  32768, 16,  96, 96, 4096,  8) /* EPYC 9655 */                  \
    ROW(neoverse_n1,  64,  4, 1024,  8,  32768, 16,  48, 48, 1280,  5) /* AWS Graviton2 */
// clang-format on

namespace missmeter {

namespace models {
#define MISSMETER_DETAIL_DEFINE(name, l1d, l1d_ways, l2, l2_ways, llc, llc_ways, tlb1, tlb1_ways, tlb2,     \
                                tlb2_ways)                                                                  \
    inline constexpr cache_model name{{kib(l1d), l1d_ways}, {kib(l2), l2_ways}, {kib(llc), llc_ways}, {64}, \
                                      {tlb1, tlb1_ways},    {tlb2, tlb2_ways}};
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
