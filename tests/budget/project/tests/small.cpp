#include "../sweep.hpp"

bool plain(volatile char* memory);

int main() {
    static char memory[swept_lines * 64];
    return plain(memory) == FOR_THE_MODEL ? 0 : 1;
}
