# usage: project_test.sh <find_package|add_subdirectory|FetchContent> <missmeter's source> <installed prefix> <work>
# CMake and the compiler come from $CMAKE, $CTEST and $CXX.
. "$(dirname "$0")/expect.sh"
via=$1 source=$2 prefix=$3 work=$4
project=$source/tests/budget/project

rm -rf "$work"
mkdir -p "$work"
cd "$work"
"$CXX" -c "$project/sweep.cpp" -DNAME=blob -DNEEDS=1 -o blob.o
ar rc libblob.a blob.o

# A toolchain file may name no processor.
platform=
[ "$via" != add_subdirectory ] || platform=-DCMAKE_SYSTEM_NAME=Linux
exits 0 "$CMAKE" -S "$project" -B build "-DVIA=$via" "-DMISSMETER_SOURCE=$source" "-DCMAKE_PREFIX_PATH=$prefix" \
    "-DPREBUILT=$work" $platform --no-warn-unused-cli
does_not_say 'CMake Warning'

if [ "$via" = find_package ]; then
    exits 0 "$CMAKE" --build build
    exits 0 "$CTEST" --test-dir build --verbose
    says '100% tests passed.* out of 4' 'tunables: glibc[^ ]*:glibc.cpu.hwcaps=-AVX512F,[^ :]*-SHSTK ' LD_BIND_NOW=1
    exits 0 env GLIBC_TUNABLES=glibc.malloc.check=0:glibc.cpu.hwcaps=-AVX2:glibc.malloc.perturb=0 \
        "$CTEST" --test-dir build --verbose -R small.simulated
    says 'tunables: glibc[^ ]*,-SHSTK,-AVX2:glibc.malloc.check=0:glibc.malloc.perturb=0 '
    exits 0 ldd build/tests/everything.simulated
    says 'libshared_part\.so'
else
    exits 0 "$CMAKE" --build build --target small small.simulated
    exits 0 "$CTEST" --test-dir build -R small --output-on-failure
    says '100% tests passed.* out of 2'
fi
# Each library is compiled once.
exits 0 find build -name 'sweep.cpp.o' -path '*plain*'
[ "$(echo "$output" | wc -l)" = 1 ] || give_up "the library plain was copied"
