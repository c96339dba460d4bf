if(MISSMETER_SLOW_TESTS AND NOT MISSMETER_WHY_NO_GUEST)
    set(tests "${PROJECT_SOURCE_DIR}/tests")
    add_custom_command(
        OUTPUT main.o
        COMMAND aarch64-linux-gnu-g++ -std=c++20 "-I${tests}" "-idirafter${DOCTEST_INCLUDE_DIR}" -c
                "${tests}/support/main.cpp" -o main.o
        DEPENDS "${tests}/support/main.cpp" "${tests}/support/skip.hpp"
        VERBATIM)
    add_custom_target(guest_main DEPENDS main.o)
endif()

# The other guest tests mean nothing unless settings get in and the exit status gets out.
set(name "arm64 guest: settings get in, and a failure gets out")
missmeter_guest_program(guest_runner_test SOURCES runner_test.cpp OWN_MAIN)
if(TARGET guest_runner_test)
    add_test(
        NAME "${name}"
        COMMAND sh -c [["$@"; echo "status $?"]] sh "${CMAKE_CURRENT_SOURCE_DIR}/run" --uid 1234 --sysctl
                kernel.perf_event_paranoid=1 guest_runner_test/build/program "two words")
    set_tests_properties("${name}" PROPERTIES PASS_REGULAR_EXPRESSION "uid 1234, paranoid 1, two words\nstatus 3\n")
else()
    missmeter_guest_test("${name}" PROGRAM guest_runner_test)
endif()
