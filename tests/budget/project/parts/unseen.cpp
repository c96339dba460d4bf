// CMake does not follow this include, so the file compiles the features in it.
#include <features.hpp>

#include <iostream>
#include <vector>

int main() {
    const std::vector<char> bytes(1 << 20, 1);
    const auto sweep = [&] {
        MISSMETER_REGION("sweep");
        for (std::size_t i = 0; i < bytes.size(); i += 64) missmeter::keep(bytes[i] + 1);
    };
    sweep();
    if (missmeter::regions().find("sweep") == nullptr) return 1;
    std::cout << missmeter::explain([] {});
}
