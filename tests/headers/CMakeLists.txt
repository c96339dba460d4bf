set(here "${CMAKE_CURRENT_SOURCE_DIR}")
set(library "${PROJECT_SOURCE_DIR}/include/missmeter")
set(strict -std=c++20 ${MISSMETER_STRICT_FLAGS})
set(compiler "${CMAKE_CXX_COMPILER}" ${strict})

add_test(NAME "headers: each folder includes only those beneath it" COMMAND "${here}/layers" "${PROJECT_SOURCE_DIR}/include")

function(all_headers_compile how)
    add_test(NAME "headers: all compile ${how}" COMMAND "${here}/compile" together ${ARGN})
endfunction()

if(NOT MISSMETER_SLOW_TESTS)
    all_headers_compile("without exceptions or RTTI" ${compiler} -fno-exceptions -fno-rtti)
    return()
endif()

all_headers_compile("with MISSMETER_DISABLE" ${compiler} -DMISSMETER_DISABLE)
all_headers_compile("for the model, without exceptions or RTTI" ${compiler} -DMISSMETER_SIMULATED -fno-exceptions -fno-rtti)

foreach(macro -UMISSMETER_SIMULATED -DMISSMETER_SIMULATED)
    add_test(NAME "headers: the public ones compile off Linux, ${macro}"
             COMMAND "${here}/compile" public ${compiler} -DMISSMETER_DETAIL_LINUX=0 "-I${here}/no_linux" ${macro})
endforeach()
missmeter_test(off_linux SOURCES elsewhere.cpp)
target_compile_definitions(off_linux PRIVATE MISSMETER_DETAIL_LINUX=0)

find_program(ARM64_COMPILER aarch64-linux-gnu-g++)
if(ARM64_COMPILER)
    all_headers_compile("for arm64" "${ARM64_COMPILER}" ${strict})
else()
    missmeter_skipped_test("headers: all compile for arm64" "needs g++-aarch64-linux-gnu")
endif()

# Debian has no C++ library built for musl, so this compiles and does not link. No kernel header is in reach.
find_program(CLANG_19 clang++-19)
find_path(LIBCXX_HEADERS __config PATHS /usr/lib/llvm-19/include/c++/v1 NO_DEFAULT_PATH)
find_path(MUSL_HEADERS bits/alltypes.h PATHS "/usr/include/${CMAKE_SYSTEM_PROCESSOR}-linux-musl" NO_DEFAULT_PATH)
if(CLANG_19 AND LIBCXX_HEADERS AND MUSL_HEADERS)
    all_headers_compile("with musl and libc++" "${CLANG_19}" ${strict} -nostdlibinc -D_LIBCPP_HAS_MUSL_LIBC
                        "-isystem${LIBCXX_HEADERS}" "-isystem${MUSL_HEADERS}")
else()
    missmeter_skipped_test("headers: all compile with musl and libc++" "needs clang-19, libc++-19-dev and musl-dev")
endif()

# Clang warns of any test for infinity or NaN under -ffast-math, and drops stores that GCC keeps.
set(keep "headers: mm::keep holds the stores to fresh memory")
add_test(NAME "${keep}" COMMAND "${here}/build_and_run" "${here}/keep.cpp" ${compiler} -O2)
if(CLANG_19)
    add_test(NAME "${keep}, under Clang 19" COMMAND "${here}/build_and_run" "${here}/keep.cpp" "${CLANG_19}" ${strict} -O2)
    all_headers_compile("with -ffast-math" "${CLANG_19}" ${strict} -ffast-math)
else()
    missmeter_skipped_test("${keep}, under Clang 19" "needs clang-19")
    missmeter_skipped_test("headers: all compile with -ffast-math" "needs clang-19")
endif()

add_test(NAME "headers: the user's own code is optimised as it was" COMMAND "${here}/same_code" ${compiler} -O3 -ffast-math)

# GCC checks the compiled mode, in which a header can lean on the least, and Clang the header-only one, in which
# only the public headers stand alone.
file(GLOB folders LIST_DIRECTORIES ON RELATIVE "${library}" CONFIGURE_DEPENDS "${library}/detail/*")
foreach(folder . ${folders})
    add_test(NAME "headers: each in missmeter/${folder} compiles alone"
             COMMAND "${here}/compile" alone ${folder} ${compiler} -DMISSMETER_COMPILED -fno-exceptions -fno-rtti)
endforeach()

set(name "headers: each public one compiles alone under Clang")
find_program(ANY_CLANG NAMES clang++-14 clang++)
if(ANY_CLANG)
    add_test(NAME "${name}" COMMAND "${here}/compile" alone . "${ANY_CLANG}" ${strict})
else()
    missmeter_skipped_test("${name}" "needs clang++")
endif()

find_program(MISSMETER_PYTHON python3)
find_path(benchmark_HEADERS benchmark/benchmark.h)
foreach(macro -UMISSMETER_SIMULATED -DMISSMETER_SIMULATED -DMISSMETER_DISABLE)
    set(name "docs: api.md has the public names, ${macro}")
    if(ANY_CLANG AND MISSMETER_PYTHON AND benchmark_HEADERS)
        add_test(NAME "${name}" COMMAND "${here}/public_names" "${ANY_CLANG}" -std=c++20 ${macro})
    else()
        missmeter_skipped_test("${name}" "needs clang++, python3 and Google Benchmark")
    endif()
endforeach()

set(frameworks "-idirafter${DOCTEST_INCLUDE_DIR}")
if(MISSMETER_CATCH2_V3_PREFIX)
    list(APPEND frameworks "-idirafter${MISSMETER_CATCH2_V3_PREFIX}/include")
endif()

function(adapter_compiles adapter framework_header)
    set(name "headers: ${adapter}.hpp compiles after ${framework_header}")
    find_path(${adapter}_HEADERS ${framework_header} HINTS "${DOCTEST_INCLUDE_DIR}")
    if(${adapter}_HEADERS)
        add_test(NAME "${name}" COMMAND ${compiler} "-idirafter${${adapter}_HEADERS}" "-I${PROJECT_SOURCE_DIR}/include"
                                        -include ${framework_header} -include missmeter/${adapter}.hpp -fsyntax-only -x c++ /dev/null)
    else()
        missmeter_skipped_test("${name}" "${framework_header} is not installed")
    endif()
endfunction()

adapter_compiles(doctest doctest/doctest.h)
adapter_compiles(gtest gtest/gtest.h)
adapter_compiles(catch2 catch2/catch.hpp)
adapter_compiles(benchmark_main benchmark/benchmark.h)

file(GLOB pages CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/docs/*.md")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})
# Misses leave out prefetches and write-backs, so a line size does not turn them into bytes.
set(name "docs: no page or example multiplies misses by a line size")
add_test(NAME "${name}" COMMAND grep -rnE [=[miss[a-z_]*]?(\.[a-z_]+\(\))* *\* *(64|128|line)|(64|128) *\* *[a-z_:[]*miss]=]
                                ${pages} "${PROJECT_SOURCE_DIR}/examples")
set_tests_properties("${name}" PROPERTIES PASS_REGULAR_EXPRESSION "^$")
foreach(page IN LISTS pages)
    file(STRINGS "${page}" blocks REGEX "^ *```(cpp|c\\+\\+)")
    if(blocks)
        file(RELATIVE_PATH name "${PROJECT_SOURCE_DIR}" "${page}")
        set(name "docs: the code in ${name} compiles")
        add_test(NAME "${name}" COMMAND "${here}/compile_doc" "${page}" "${CMAKE_CXX_COMPILER}" -std=c++20 ${frameworks})
        set_tests_properties("${name}" PROPERTIES SKIP_RETURN_CODE 77)
    endif()
endforeach()
