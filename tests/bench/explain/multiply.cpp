// Explains two ways to multiply matrices: prints the first, and draws the curves of both.
#include <missmeter/explain.hpp>

#include <fstream>
#include <iostream>
#include <vector>

namespace mm = missmeter;

using matrix = std::vector<double>;
constexpr std::size_t n = 256;

// The sums over one block of the product, and one stretch of k.
[[gnu::noinline]] void multiply(const matrix& a, const matrix& b, matrix& c, std::size_t i0, std::size_t j0,
                                std::size_t k0, std::size_t block) {
    for (std::size_t i = i0; i < i0 + block; ++i) {
        for (std::size_t j = j0; j < j0 + block; ++j) {
            double sum = 0;
            for (std::size_t k = k0; k < k0 + block; ++k) sum += a[i * n + k] * b[k * n + j];
            c[i * n + j] += sum;
        }
    }
}

int main(int argc, char** argv) {
    const matrix a(n * n, 1);
    const matrix b(n * n, 2);
    matrix c(n * n);
    const auto in_blocks_of = [&](std::size_t block) {
        return mm::explain({.buffers = {{"a", a}, {"b", b}, {"c", c}}, .curve = true, .top = 2}, [&] {
            for (std::size_t i = 0; i < n; i += block)
                for (std::size_t j = 0; j < n; j += block)
                    for (std::size_t k = 0; k < n; k += block) multiply(a, b, c, i, j, k, block);
        });
    };
    const mm::explanation naive = in_blocks_of(n);
    const mm::explanation blocked = in_blocks_of(32);
    std::cout << naive;
    if (argc < 2) return 0;
    std::ofstream picture(argv[1]);
    picture << mm::to_svg({{"256 x 256 matrix product", naive}, {"the same in 32 x 32 blocks", blocked}})
            << std::flush;
    return picture ? 0 : 1;
}
