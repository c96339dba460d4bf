# usage: sanitizer_test.sh <installed prefix> <work>
# With ASan on everything, a test keeps its verdict unless one of its libraries needs the sanitizer too.
. "$(dirname "$0")/expect.sh"
prefix=$1 work=$2
launcher=$(realpath "$(dirname "$0")/../package/compiled/launcher")

rm -rf "$work"
mkdir -p "$work"
cd "$work"
cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.21)
project(sanitized LANGUAGES CXX)
find_package(missmeter REQUIRED)
add_library(part STATIC part.cpp)
missmeter_add_test(alone SOURCES test.cpp ENGINES simulated)
missmeter_add_test(with_library SOURCES test.cpp LIBRARIES part ENGINES simulated)
END
echo 'int part(const int* number) { return *number; }' >part.cpp
cat >test.cpp <<'END'
#include <missmeter/missmeter.hpp>

#include <cstdio>
#include <cstdlib>

int main() {
    const missmeter::count misses = missmeter::measure([] {})[missmeter::l1d_misses];
    std::puts(misses.why().c_str());
    return misses ? 0 : std::getenv("MISSMETER_SKIP_UNMEASURED") != nullptr ? 77 : 1;
}
END
# The library's parts are those that project_test.sh compiles.
export CMAKE_CXX_COMPILER_LAUNCHER="$launcher" ONLY_FILE=implementation.cpp OBJECTS="$work/../objects"
exits 0 "$CMAKE" -S . -B build "-DCMAKE_PREFIX_PATH=$prefix" -DCMAKE_CXX_FLAGS=-fsanitize=address
exits 0 "$CMAKE" --build build
exits 0 "$CTEST" --test-dir build -L simulated --verbose
says 'alone.simulated \.* Passed' 'with_library.simulated \.*\*\*\*Skipped' 'runs under AddressSanitizer'
