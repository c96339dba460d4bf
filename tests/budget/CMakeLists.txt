missmeter_test(budget_test SOURCES rules_test.cpp text_test.cpp)
target_compile_options(budget_test PRIVATE -O0)
# Header-only by default, so that the flag reaches the library's own code.
missmeter_test(budget_fast_math ENGINE configured_hardware SOURCES fast_math_test.cpp)
target_compile_options(budget_fast_math PRIVATE -O2 -ffast-math)

if(NOT MISSMETER_SLOW_TESTS)
    return()
endif()

add_subdirectory(frameworks)

# The rest builds users' projects, against missmeter as it is installed.
set(prefix "${CMAKE_CURRENT_BINARY_DIR}/prefix")
add_test(NAME "budget projects: install" COMMAND "${CMAKE_COMMAND}" --install "${PROJECT_BINARY_DIR}" --prefix "${prefix}")
set_tests_properties("budget projects: install" PROPERTIES FIXTURES_SETUP budget_prefix)

function(project_test name fixture script)
    add_test(NAME "${name}" COMMAND sh "${CMAKE_CURRENT_SOURCE_DIR}/${script}" ${ARGN})
    set(tools "CMAKE=${CMAKE_COMMAND}" "CTEST=${CMAKE_CTEST_COMMAND}" "CXX=${CMAKE_CXX_COMPILER}"
              "CMAKE_GENERATOR=${CMAKE_GENERATOR}")
    set_tests_properties("${name}" PROPERTIES FIXTURES_REQUIRED ${fixture} ENVIRONMENT "${tools}")
endfunction()

# FetchContent ends in add_subdirectory, and tests/package covers what comes before.
foreach(via find_package add_subdirectory)
    project_test("missmeter_add_test: ${via}" budget_prefix project_test.sh
                 ${via} "${PROJECT_SOURCE_DIR}" "${prefix}" "${CMAKE_CURRENT_BINARY_DIR}/${via}")
endforeach()

project_test("missmeter_add_test: with a sanitizer" budget_prefix sanitizer_test.sh "${prefix}"
             "${CMAKE_CURRENT_BINARY_DIR}/sanitized")

if(NOT doctest_FOUND)
    missmeter_skipped_test("budget example" "the example needs an installed doctest")
    return()
endif()

set(example "${CMAKE_CURRENT_BINARY_DIR}/example")
project_test("budget example: builds and passes" budget_prefix example_test.sh build "${example}"
             -S "${PROJECT_SOURCE_DIR}/examples/budgets" "-DCMAKE_PREFIX_PATH=${prefix}" "-Ddoctest_DIR=${doctest_DIR}")
set_tests_properties("budget example: builds and passes" PROPERTIES FIXTURES_SETUP budget_example)

set(broken "budget example: is never green with broken counters")
if(MISSMETER_WHY_NO_FAKE_PMU)
    missmeter_skipped_test("${broken}" "${MISSMETER_WHY_NO_FAKE_PMU}")
else()
    add_library(preloaded_pmu MODULE preloaded_pmu.cpp)
    missmeter_strict(preloaded_pmu)
    target_link_libraries(preloaded_pmu PRIVATE fakepmu)
    project_test("${broken}" budget_example example_test.sh broken_counters "${example}"
                 $<TARGET_FILE:preloaded_pmu>:$<TARGET_FILE:fakepmu>)
endif()

# Last, because it rebuilds the example's library.
set(regressions "budget example: goes red on both regressions")
project_test("${regressions}" budget_example example_test.sh regressions "${example}")
set_tests_properties("${regressions}" PROPERTIES DEPENDS "${broken}")
