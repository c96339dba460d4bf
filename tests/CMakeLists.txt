# Each folder here that has a CMakeLists.txt is added, and so is examples/ with the slow tests.
# They can use:
#
# missmeter_test(<name> SOURCES <file>... [SIMULATED | ENGINE <target>] [FAKE_PMU] [LIBRARIES <target>...])
#     The doctest executable <name>, with main() supplied and warnings as errors. Each case is the CTest test
#     "<name>: <case>" and runs in a process of its own. tests/ is on the include path.
#     It links missmeter::missmeter, which is always the compiled library here. SIMULATED links missmeter::simulated
#     instead, and ENGINE one of the targets of support/variants.cmake. A header-only source must include a public
#     header before any of detail/.
#     FAKE_PMU links tests/fakepmu. Where that cannot run, the test is skipped and no target is made.
#     The sources compile as one translation unit, so file-local names must differ. To compile one apart:
#     set_source_files_properties(<file> PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON).
#
# missmeter_skipped_test(<name> <reason>)
#     A test that shows as skipped, for what is known to be missing when CMake runs.
#
# MISSMETER_SKIP("reason"), from <support/skip.hpp>
#     Ends a case as skipped, unless it has already failed. A script prints "skipped: <reason>" and exits 77.
#     CI lets a test skip only if its name contains "hardware".
#
# missmeter_strict(<target>)
#     Warnings as errors and tests/ on the include path, for any other target.
#
# missmeter_guest_program and missmeter_guest_test
#     See arm64_guest/guest.cmake.
#
# if(MISSMETER_SLOW_TESTS)
#     Goes around benchmarks and around tests that run a compiler, CMake, valgrind or the arm64 guest.
#     Cases in the doctest suite "large" count among them.
#     CI runs those in its first configuration only. Without them, programs are built unoptimised, which takes
#     half as long, unless they are simulated or set their own level.

option(MISSMETER_SLOW_TESTS "Include benchmarks, and tests that run a compiler or an emulator" ON)
set(MISSMETER_TEST_FOLDERS "*" CACHE STRING "The folders of tests/ to build, such as core;sim")
set(MISSMETER_SANITIZE "" CACHE STRING "Sanitizers for the tests, such as address,undefined")
set(MISSMETER_CATCH2_V3_PREFIX "" CACHE PATH "Where Catch2 3 is installed")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Threads REQUIRED)
include(support/doctest.cmake)
include(support/testing.cmake)
include(support/variants.cmake)
include(fakepmu/available.cmake)
include(arm64_guest/guest.cmake)
add_subdirectory(support)

list(TRANSFORM MISSMETER_TEST_FOLDERS APPEND /CMakeLists.txt OUTPUT_VARIABLE patterns)
file(GLOB areas CONFIGURE_DEPENDS ${patterns})
list(TRANSFORM areas REPLACE "/CMakeLists.txt$" "")
list(REMOVE_ITEM areas "${CMAKE_CURRENT_SOURCE_DIR}/support")
foreach(area IN LISTS areas)
    add_subdirectory("${area}")
endforeach()

if(MISSMETER_SLOW_TESTS)
    add_subdirectory("${PROJECT_SOURCE_DIR}/examples" "${PROJECT_BINARY_DIR}/examples")
endif()
