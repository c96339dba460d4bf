# The other guest tests mean nothing unless settings get in and the exit status gets out.
set(name "arm64 guest: settings get in, and a failure gets out")
missmeter_guest_program(guest_runner_test SOURCES runner_test.cpp OWN_MAIN HEADER_ONLY)
if(TARGET guest_runner_test)
    add_test(
        NAME "${name}"
        COMMAND sh -c [["$@"; echo "status $?"]] sh "${CMAKE_CURRENT_SOURCE_DIR}/run" --uid 1234 --sysctl
                kernel.perf_event_paranoid=1 guest_runner_test/build/program "two words")
    set_tests_properties("${name}" PROPERTIES PASS_REGULAR_EXPRESSION "uid 1234, paranoid 1, two words\nstatus 3\n")
else()
    missmeter_guest_test("${name}" PROGRAM guest_runner_test)
endif()
