# Runs tests under a real arm64 Linux kernel, on QEMU's emulated PMU. A boot takes about 5 s.
#
# missmeter_guest_program(<name> SOURCES <file>... [SIMULATED] [OWN_MAIN] [APART] [CLANG <version>]
#                         [FLAGS <flag>...])
#     Cross-compiles a static program at -O2, as missmeter_test would. OWN_MAIN leaves out doctest's main().
#     APART compiles each source by itself. CLANG builds with that clang++ in place of GCC.
#
# missmeter_guest_test(<name> PROGRAM <program> [SYSCTL <key=value>...] [UID <n>] [CPU <model>] [MEMORY <MiB>]
#                      [FILTER <doctest pattern>] [ARGS <argument>...])
#     One boot, as one CTest test. It is skipped where a tool is missing.
#
# missmeter_emulated_test(<name> PROGRAM <program> CPU <model> [ARGS <argument>...])
#     The same program under qemu-user, which is quicker, and has no kernel of its own.
#
# All do nothing unless MISSMETER_SLOW_TESTS is on.
include(ExternalProject)

execute_process(
    COMMAND "${CMAKE_CURRENT_LIST_DIR}/run" --check
    ERROR_VARIABLE MISSMETER_WHY_NO_GUEST
    ERROR_STRIP_TRAILING_WHITESPACE)

# Each program is a project of its own, as it needs the cross compiler.
function(missmeter_guest_program name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "SIMULATED;OWN_MAIN;APART" "CLANG" "SOURCES;FLAGS")
    if(MISSMETER_WHY_NO_GUEST OR NOT MISSMETER_SLOW_TESTS)
        return()
    endif()
    list(TRANSFORM arg_SOURCES PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/" REGEX "^[^/]")
    set(guest_dir "${missmeter_BINARY_DIR}/tests/arm64_guest")
    set(compiler -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++)
    if(arg_CLANG)
        find_program(MISSMETER_CLANG_${arg_CLANG} clang++-${arg_CLANG})
        if(NOT MISSMETER_CLANG_${arg_CLANG})
            return()
        endif()
        set(compiler -DCMAKE_CXX_COMPILER=clang++-${arg_CLANG} -DCMAKE_CXX_COMPILER_TARGET=aarch64-linux-gnu)
    endif()
    set(main "")
    if(NOT arg_OWN_MAIN)
        set(main "${guest_dir}/main.o")
    endif()
    file(GENERATE OUTPUT "${guest_dir}/${name}.cmake" CONTENT "
        set(SOURCES [[${arg_SOURCES}]])
        set(FLAGS [[${arg_FLAGS}]])
        set(SIMULATED ${arg_SIMULATED})
        set(APART ${arg_APART})
        set(MAIN [[${main}]])
        set(DOCTEST_INCLUDE_DIR [[${DOCTEST_INCLUDE_DIR}]])\n")
    ExternalProject_Add(
        ${name}
        SOURCE_DIR "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/cross"
        PREFIX "${guest_dir}/${name}"
        BINARY_DIR "${guest_dir}/${name}/build"
        CMAKE_ARGS --log-level=WARNING -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64
                   ${compiler} -DCMAKE_CXX_FLAGS=-O2 -DCMAKE_BUILD_TYPE=
                   -DCMAKE_EXE_LINKER_FLAGS=-static "-DSETTINGS=${guest_dir}/${name}.cmake"
        BUILD_ALWAYS ON
        INSTALL_COMMAND "")
    if(main)
        add_dependencies(${name} guest_main)
    endif()
endfunction()

function(missmeter_guest_test name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "PROGRAM;UID;CPU;MEMORY;FILTER" "SYSCTL;ARGS")
    if(NOT MISSMETER_SLOW_TESTS)
        return()
    elseif(MISSMETER_WHY_NO_GUEST)
        missmeter_skipped_test("${name}" "${MISSMETER_WHY_NO_GUEST}")
        return()
    endif()
    set(options --timeout 280)
    foreach(setting IN LISTS arg_SYSCTL)
        list(APPEND options --sysctl "${setting}")
    endforeach()
    foreach(option uid cpu memory)
        string(TOUPPER ${option} keyword)
        if(DEFINED arg_${keyword})
            list(APPEND options --${option} "${arg_${keyword}}")
        endif()
    endforeach()
    if(DEFINED arg_FILTER)
        list(APPEND arg_ARGS "--test-case=${arg_FILTER}")
    endif()
    add_test(NAME "${name}" COMMAND "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/run" ${options}
                                    "${missmeter_BINARY_DIR}/tests/arm64_guest/${arg_PROGRAM}/build/program" ${arg_ARGS})
    set_tests_properties("${name}" PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300 LABELS guest COST 10)
endfunction()

find_program(MISSMETER_QEMU_USER qemu-aarch64)

function(missmeter_emulated_test name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "PROGRAM;CPU" "ARGS")
    if(NOT MISSMETER_SLOW_TESTS)
        return()
    elseif(NOT TARGET ${arg_PROGRAM} OR NOT MISSMETER_QEMU_USER)
        missmeter_skipped_test("${name}" "needs qemu-user, its compiler, and the tools of the arm64 guest")
        return()
    endif()
    add_test(NAME "${name}" COMMAND "${MISSMETER_QEMU_USER}" -cpu ${arg_CPU}
                                    "${missmeter_BINARY_DIR}/tests/arm64_guest/${arg_PROGRAM}/build/program" ${arg_ARGS})
    set_tests_properties("${name}" PROPERTIES SKIP_RETURN_CODE 77 COST 10)
endfunction()
