# Runs tests under a real arm64 Linux kernel, on QEMU's emulated PMU. A boot takes about 5 s.
#
# missmeter_guest_program(<name> SOURCES <file>... [SIMULATED] [HEADER_ONLY] [OWN_MAIN] [APART]
#                         [CLANG <version>] [FLAGS <flag>...])
#     Cross-compiles a static program at -O2, as missmeter_test would. OWN_MAIN leaves out doctest's main().
#     APART compiles each source by itself. CLANG builds with that clang++ in place of GCC.
#     Without HEADER_ONLY, the program links the library that GCC has compiled.
#
# missmeter_guest_test(<name> PROGRAM <program> [SYSCTL <key=value>...] [UID <n>] [CPU <model>] [MEMORY <MiB>]
#                      [FILTER <doctest pattern>] [ARGS <argument>...])
#     One boot, as one CTest test. It is skipped where a tool is missing.
#
# missmeter_emulated_test(<name> PROGRAM <program> CPU <model> [ARGS <argument>...])
#     The same program under qemu-user, which is quicker, and has no kernel of its own.
#
# All do nothing unless MISSMETER_SLOW_TESTS is on.

execute_process(
    COMMAND "${CMAKE_CURRENT_LIST_DIR}/run" --check
    ERROR_VARIABLE MISSMETER_WHY_NO_GUEST
    ERROR_STRIP_TRAILING_WHITESPACE)

# Adds the rule for one object. CMake knows a single compiler, so these rules are written out.
function(missmeter_guest_object object source)
    cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "COMPILER;FLAGS")
    list(TRANSFORM MISSMETER_DOCTEST_DEFINITIONS PREPEND -D)
    # doctest's folder is searched last, since it may hold the host's C library too.
    add_custom_command(
        OUTPUT "${object}"
        COMMAND ${arg_COMPILER} -std=c++20 -O2 ${MISSMETER_STRICT_FLAGS} ${MISSMETER_DOCTEST_DEFINITIONS} ${arg_FLAGS}
                "-I${missmeter_SOURCE_DIR}/include" "-I${missmeter_SOURCE_DIR}/tests" "-idirafter${DOCTEST_INCLUDE_DIR}"
                -MD -MF "${object}.d" -c "${source}" -o "${object}"
        DEPENDS "${source}"
        DEPFILE "${object}.d"
        VERBATIM)
endfunction()

# What the programs share: doctest's main(), and the library for each engine.
set(MISSMETER_GUEST_DIR "${CMAKE_CURRENT_BINARY_DIR}/arm64_guest")
if(MISSMETER_SLOW_TESTS AND NOT MISSMETER_WHY_NO_GUEST)
    function(missmeter_guest_part name source)
        set(object "${MISSMETER_GUEST_DIR}/${name}.o")
        missmeter_guest_object("${object}" "${source}" COMPILER aarch64-linux-gnu-g++ FLAGS ${ARGN})
        add_custom_target(guest_${name} DEPENDS "${object}")
    endfunction()
    set(library "${MISSMETER_GUEST_DIR}/implementation.cpp")
    file(CONFIGURE OUTPUT "${library}" CONTENT "#include <missmeter/implementation.hpp>\n")
    missmeter_guest_part(main "${CMAKE_CURRENT_SOURCE_DIR}/support/main.cpp" -O0)
    missmeter_guest_part(hardware "${library}" -DMISSMETER_COMPILED -mbranch-protection=standard)
    missmeter_guest_part(simulated "${library}" -DMISSMETER_COMPILED -mbranch-protection=standard -DMISSMETER_SIMULATED)
endif()

function(missmeter_guest_program name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "SIMULATED;HEADER_ONLY;OWN_MAIN;APART" "CLANG" "SOURCES;FLAGS")
    if(MISSMETER_WHY_NO_GUEST OR NOT MISSMETER_SLOW_TESTS)
        return()
    endif()
    set(compiler aarch64-linux-gnu-g++)
    if(arg_CLANG)
        find_program(MISSMETER_CLANG_${arg_CLANG} clang++-${arg_CLANG})
        if(NOT MISSMETER_CLANG_${arg_CLANG})
            return()
        endif()
        set(compiler clang++-${arg_CLANG} --target=aarch64-linux-gnu)
    endif()

    set(engine hardware)
    if(arg_SIMULATED)
        set(engine simulated)
        list(APPEND arg_FLAGS -DMISSMETER_SIMULATED)
    endif()
    set(parts "")
    if(NOT arg_OWN_MAIN)
        list(APPEND parts main)
    endif()
    if(NOT arg_HEADER_ONLY)
        list(APPEND parts ${engine})
        list(APPEND arg_FLAGS -DMISSMETER_COMPILED)
    endif()

    set(folder "${MISSMETER_GUEST_DIR}/${name}/build")
    file(MAKE_DIRECTORY "${folder}")
    list(TRANSFORM arg_SOURCES PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/" REGEX "^[^/]")
    if(NOT arg_APART)
        list(JOIN arg_SOURCES "\"\n#include \"" sources)
        set(arg_SOURCES "${folder}/unity.cpp")
        file(CONFIGURE OUTPUT "${arg_SOURCES}" CONTENT "#include \"@sources@\"\n" @ONLY)
    endif()
    set(objects "")
    foreach(source IN LISTS arg_SOURCES)
        cmake_path(GET source STEM stem)
        missmeter_guest_object("${folder}/${stem}.o" "${source}" COMPILER ${compiler} FLAGS ${arg_FLAGS})
        list(APPEND objects "${folder}/${stem}.o")
    endforeach()
    add_custom_target(${name} ALL DEPENDS "${folder}/program")
    foreach(part IN LISTS parts)
        list(APPEND objects "${MISSMETER_GUEST_DIR}/${part}.o")
        add_dependencies(${name} guest_${part})
    endforeach()
    add_custom_command(OUTPUT "${folder}/program" COMMAND ${compiler} -static -pthread ${objects} -o "${folder}/program"
                       DEPENDS ${objects} VERBATIM)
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
                                    "${MISSMETER_GUEST_DIR}/${arg_PROGRAM}/build/program" ${arg_ARGS})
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
                                    "${MISSMETER_GUEST_DIR}/${arg_PROGRAM}/build/program" ${arg_ARGS})
    set_tests_properties("${name}" PROPERTIES SKIP_RETURN_CODE 77 COST 10)
endfunction()
