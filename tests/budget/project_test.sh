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

exits 0 "$CMAKE" -S "$project" -B build "-DVIA=$via" "-DMISSMETER_SOURCE=$source" "-DCMAKE_PREFIX_PATH=$prefix" \
    "-DPREBUILT=$work" --no-warn-unused-cli
says 'libblob.a, which everything links, is prebuilt' 'vendor::blob, which wrapper links, is imported' \
    'the shared library opaque is not instrumented, because it links vendor::headers'
[ "$(echo "$output" | grep -c 'CMake Warning')" = 3 ] || give_up "it should warn of those libraries only"

if [ "$via" = find_package ]; then
    exits 0 "$CMAKE" --build build
    exits 0 "$CTEST" --test-dir build --output-on-failure
    says '100% tests passed.* out of 4'
    exits 0 nm build/libraries/libplain.a build/libraries/libshared_part.so build/tests/everything
    does_not_say __asan_
    exits 0 nm build/missmeter_copies/libc_only.instrumented.a
    says __asan_load
    exits 0 ldd build/tests/everything.simulated
    does_not_say 'libshared_part\.so'
else
    exits 0 "$CMAKE" --build build --target small small.simulated
    exits 0 "$CTEST" --test-dir build -R small --output-on-failure
    says '100% tests passed.* out of 2'
fi
exits 0 nm build/missmeter_copies/libplain.instrumented.a
says __asan_store1
