#include <missmeter/keep.hpp>
#include <missmeter/region_scope.hpp>

#include <cstddef>

namespace {

alignas(4096) volatile char lines[3'000][64];

void read_lines(std::size_t first, std::size_t count) {
    for (std::size_t i = first; i < first + count; ++i) missmeter::keep(+lines[i][0]);
}

}  // namespace

void on_the_model() {
    MISSMETER_REGION("both");
    read_lines(0, 1'000);
    MISSMETER_REGION("modelled");
    read_lines(1'000, 2'000);
}
