# Cases in the suite "kernel" need more of Linux than qemu-user has, or count all threads, which qemu-user's own would
# spoil. Those in "large" need more memory than the guest has, and those in "disk" a file system.
set(portable changing_code_test.cpp closed_form_test.cpp control_test.cpp core_test.cpp edge_test.cpp engine_test.cpp
             fetch_test.cpp memory_kinds_test.cpp prefetch_test.cpp property_test.cpp refusals_test.cpp sharing_test.cpp
             signals_test.cpp threads_test.cpp)
missmeter_test(sim_test SIMULATED SOURCES ${portable} LIBRARIES Threads::Threads)
# Without -O1, every variable would be a load that the cases do not expect. Some of their signal handlers throw.
target_compile_options(sim_test PRIVATE -O1 -fnon-call-exceptions)

set(guest_flags -DEMULATED -mbranch-protection=standard -fnon-call-exceptions)
missmeter_guest_program(sim_guest_test SIMULATED SOURCES ${portable} FLAGS ${guest_flags})
# The kernel has no part in the files that are left out, and qemu-user runs them faster.
missmeter_guest_test("model: arm64 guest" PROGRAM sim_guest_test MEMORY 1024 ARGS --test-suite-exclude=large,disk
                     --source-file-exclude=*closed_form_test.cpp,*fetch_test.cpp,*property_test.cpp)
# The guest is a Neoverse N1, which lacks SVE, PAC and BTI.
missmeter_emulated_test("model: qemu-user -cpu max" PROGRAM sim_guest_test CPU max,pauth-impdef=on
                        ARGS --test-suite-exclude=kernel,large,disk)
# Apart, as qemu-user is slow to fork once it has had so much memory.
missmeter_emulated_test("model: qemu-user, large cases" PROGRAM sim_guest_test CPU neoverse-n1 ARGS --test-suite=large)
# With this flag, each atomic operation is an inline loop of exclusive loads and stores.
missmeter_guest_program(sim_exclusives_test SIMULATED SOURCES sharing_test.cpp FLAGS ${guest_flags} -mno-outline-atomics)
missmeter_guest_test("model: arm64 guest, with exclusive loads and stores" PROGRAM sim_exclusives_test CPU cortex-a53
                     MEMORY 1024)
# The edges of the library rest on built-in functions whose meaning differs by compiler.
missmeter_guest_program(sim_clang_guest_test SIMULATED HEADER_ONLY CLANG 19 SOURCES ${portable}
                        FLAGS ${guest_flags} -O1)
missmeter_emulated_test("model: qemu-user, built by Clang" PROGRAM sim_clang_guest_test CPU max,pauth-impdef=on
                        ARGS --test-suite-exclude=kernel,large,disk)

missmeter_test(sim_modules ENGINE configured_simulated SOURCES modules_test.cpp LIBRARIES Threads::Threads ${CMAKE_DL_LIBS})
function(sim_plugin macro engine)
    add_library(sim_${macro} MODULE plugin.cpp)
    missmeter_strict(sim_${macro})
    target_link_libraries(sim_${macro} PRIVATE ${engine})
    target_compile_definitions(sim_${macro} PRIVATE ${ARGN})
    target_compile_definitions(sim_modules PRIVATE "${macro}=\"$<TARGET_FILE:sim_${macro}>\"")
    add_dependencies(sim_modules sim_${macro})
endfunction()
sim_plugin(FIRST header_only RESULT=1)
sim_plugin(SECOND header_only RESULT=2)
sim_plugin(MEASURING configured_simulated)

find_package(absl QUIET CONFIG)
set(libraries absl::flat_hash_map)
foreach(name bz2 luajit-5.1 lzma openblas pcre2-8 sqlite3 z zstd)
    find_library(MISSMETER_LIBRARY_${name} ${name})
    list(APPEND libraries "${MISSMETER_LIBRARY_${name}}")
endforeach()
find_library(MISSMETER_LIBRARY_jemalloc jemalloc)
if(absl_FOUND AND MISSMETER_LIBRARY_jemalloc AND NOT libraries MATCHES NOTFOUND)
    missmeter_test(sim_libraries SIMULATED SOURCES libraries_test.cpp LIBRARIES ${libraries})
    add_test(NAME "sim_libraries: all with jemalloc" COMMAND sim_libraries)
    set_tests_properties("sim_libraries: all with jemalloc" PROPERTIES ENVIRONMENT "LD_PRELOAD=${MISSMETER_LIBRARY_jemalloc}")
else()
    missmeter_skipped_test(sim_libraries "needs Abseil, bzip2, jemalloc, LuaJIT, OpenBLAS, PCRE2, SQLite, xz, zlib and zstd")
endif()

add_executable(sim_steady_counts steady_counts.cpp)
missmeter_strict(sim_steady_counts)
target_link_libraries(sim_steady_counts PRIVATE missmeter::simulated)
target_compile_options(sim_steady_counts PRIVATE -O1 -fPIE)
target_link_options(sim_steady_counts PRIVATE -pie)
# One run with the first variable must print what each of many does with the second.
function(check_same_counts title first second)
    add_test(NAME "model: the same counts ${title}"
             COMMAND sh -ec [[first=$(env "$1" "$0"); for run in $(seq 12); do test "$(env "$2" "$0")" = "$first"; done]]
                     $<TARGET_FILE:sim_steady_counts> "${first}" "${second}")
endfunction()
set(huge_pages GLIBC_TUNABLES=glibc.malloc.hugetlb=1)
check_same_counts("on every run with huge pages in glibc's heap" ${huge_pages} ${huge_pages})
if(MISSMETER_LIBRARY_jemalloc)
    set(jemalloc "LD_PRELOAD=${MISSMETER_LIBRARY_jemalloc}")
    check_same_counts("on every run with jemalloc" "${jemalloc}" "${jemalloc}")
endif()
# Each machine's defaults go ahead of the tunables of MISSMETER_ISOLATED.
file(STRINGS "${PROJECT_SOURCE_DIR}/include/missmeter/detail/base/os/restart.hpp" tunables REGEX "^    \"(glibc|-)")
string(REGEX REPLACE "[ \";\\]" "" tunables "${tunables}")
string(REPLACE hwcaps= hwcaps=-Fast_Unaligned_Load,-Prefer_No_VZEROUPPER, on_amd "${tunables}")
string(REPLACE hwcaps= hwcaps=Fast_Unaligned_Load,Prefer_No_VZEROUPPER, with_rtm "${tunables}")
check_same_counts("in tests, whatever glibc prefers" "GLIBC_TUNABLES=${on_amd}" "${huge_pages}:${with_rtm}")

find_library(MISSMETER_LIBRARY_gc gc)
if(MISSMETER_LIBRARY_gc)
    missmeter_test(sim_collector SIMULATED SOURCES collector_test.cpp LIBRARIES "${MISSMETER_LIBRARY_gc}" Threads::Threads)
else()
    missmeter_skipped_test(sim_collector "needs libgc-dev")
endif()

if(NOT MISSMETER_SLOW_TESTS)
    return()
endif()

set(name "model: libraries under qemu-user")
if(MISSMETER_QEMU_USER AND NOT MISSMETER_WHY_NO_GUEST)
    add_test(NAME "${name}" COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/modules_on_arm64" "${MISSMETER_QEMU_USER}"
                                    "${MISSMETER_GUEST_DIR}/main.o" "${DOCTEST_INCLUDE_DIR}")
else()
    missmeter_skipped_test("${name}" "needs qemu-user, and the tools of the arm64 guest")
endif()

function(check_builds c_compiler cxx_compiler)
    set(name "model: real builds with ${cxx_compiler}")
    add_test(NAME "${name}" COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check_builds" "${CMAKE_COMMAND}" ${c_compiler}
                                    ${cxx_compiler} "${CMAKE_CURRENT_BINARY_DIR}/builds-${c_compiler}")
    set_tests_properties("${name}" PROPERTIES SKIP_RETURN_CODE 77 COST 50)
endfunction()
check_builds(gcc g++)
check_builds(clang clang++)
