# These programs are set up as missmeter_add_test sets up a simulated one.
include(../../budget/frameworks/find_frameworks.cmake)

add_library(steady_tables STATIC tables.cpp)
missmeter_strict(steady_tables)
target_compile_options(steady_tables INTERFACE -O0 -g0)

foreach(framework IN LISTS frameworks)
    if(NOT TARGET framework_${framework})
        missmeter_skipped_test("isolation: ${framework}" "${why_no_${framework}}")
        continue()
    endif()
    set(cases steady_${framework}_cases)
    set(few steady_${framework}_few)
    set(more steady_${framework}_more)
    add_library(${cases} OBJECT cases.cpp)
    add_executable(${few} $<TARGET_OBJECTS:${cases}>)
    add_executable(${more} added_cases.cpp $<TARGET_OBJECTS:${cases}>)

    string(REGEX REPLACE "_v.$" "" adapter ${framework})
    string(TOUPPER ${adapter} adapter)
    foreach(target ${cases} ${few} ${more})
        missmeter_strict(${target})
        missmeter_detail_isolate_cases(${target} tunables)
        target_compile_definitions(${target} PRIVATE WITH_${adapter})
        target_link_libraries(${target} PRIVATE steady_tables missmeter::simulated framework_${framework})
    endforeach()
    foreach(target ${few} ${more})
        missmeter_detail_add_own_sources(${target})
        target_link_options(${target} PRIVATE LINKER:--gc-sections)
    endforeach()

    foreach(subject counts verdict)
        add_test(NAME "isolation: ${subject} with ${framework}"
                 COMMAND sh "${CMAKE_CURRENT_SOURCE_DIR}/${subject}_test.sh" ${framework} $<TARGET_FILE:${few}>
                         $<TARGET_FILE:${more}> "${CMAKE_CURRENT_BINARY_DIR}/${framework}_${subject}")
    endforeach()
endforeach()

if(TARGET framework_gtest)
    add_executable(steady_own_filter gtest_own_filter.cpp $<TARGET_OBJECTS:steady_gtest_cases>)
    target_link_libraries(steady_own_filter PRIVATE steady_tables missmeter::simulated GTest::gtest)
    set(name "isolation: a main that sets GoogleTest's filter runs its cases in one process")
    add_test(NAME "${name}" COMMAND steady_own_filter)
    set_tests_properties("${name}" PROPERTIES ENVIRONMENT MISSMETER_BASELINES=unused.txt
                         PASS_REGULAR_EXPRESSION "one process, because the program could not.*PASSED  . 3 tests")
endif()
