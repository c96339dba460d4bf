# The functions that tests/CMakeLists.txt describes.

set(MISSMETER_STRICT_FLAGS -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror)
set(MISSMETER_DOCTEST_DEFINITIONS DOCTEST_CONFIG_SUPER_FAST_ASSERTS DOCTEST_CONFIG_USE_STD_HEADERS)

function(missmeter_strict target)
    target_compile_options(${target} PRIVATE ${MISSMETER_STRICT_FLAGS})
    target_include_directories(${target} PRIVATE "${missmeter_SOURCE_DIR}/tests")
endfunction()

function(missmeter_skipped_test name reason)
    add_test(NAME "${name}" COMMAND sh -c [[echo "skipped: $0" && exit 77]] "${reason}")
    set_tests_properties("${name}" PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

# CTest asks the executable for its cases each time it starts, so the list is never stale.
function(missmeter_register_cases target)
    set(script "${CMAKE_CURRENT_BINARY_DIR}/${target}_cases.cmake")
    file(GENERATE OUTPUT "${script}" CONTENT "
        include([[${CMAKE_CURRENT_FUNCTION_LIST_DIR}/add_cases.cmake]])
        add_cases(${target} [[$<TARGET_FILE:${target}>]])\n")
    set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES "${script}")
endfunction()

function(missmeter_test name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "SIMULATED;FAKE_PMU" "" "SOURCES;LIBRARIES")
    if(arg_UNPARSED_ARGUMENTS OR NOT arg_SOURCES)
        message(FATAL_ERROR "usage: missmeter_test(<name> SOURCES <file>... [SIMULATED] [FAKE_PMU] [LIBRARIES <target>...])")
    endif()
    if(arg_FAKE_PMU AND MISSMETER_WHY_NO_FAKE_PMU)
        missmeter_skipped_test(${name} "${MISSMETER_WHY_NO_FAKE_PMU}")
        return()
    endif()

    add_executable(${name} ${arg_SOURCES})
    missmeter_strict(${name})
    set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    if(arg_FAKE_PMU)
        target_link_libraries(${name} PRIVATE fakepmu)
    endif()
    if(arg_SIMULATED)
        target_link_libraries(${name} PRIVATE missmeter::simulated)
    else()
        target_link_libraries(${name} PRIVATE missmeter::missmeter)
    endif()
    target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} test_main)
    missmeter_register_cases(${name})
endfunction()
