missmeter_test(doctor_model SIMULATED SOURCES model_test.cpp bounds_test.cpp ../hardware/known_answers_test.cpp)
missmeter_test(doctor_fake FAKE_PMU SOURCES self_test_test.cpp checkup_test.cpp)

if(NOT MISSMETER_SLOW_TESTS)
    return()
endif()

function(program_test name)
    add_test(NAME "doctor program: ${name}" COMMAND sh "${CMAKE_CURRENT_SOURCE_DIR}/program_test.sh"
                                                    $<TARGET_FILE:doctor> ${ARGN})
    set_tests_properties("doctor program: ${name}" PROPERTIES ENVIRONMENT "CMAKE=${CMAKE_COMMAND}")
endfunction()

program_test("its command line" command_line)
program_test("its exit status and JSON agree on this machine" this_machine)
program_test("shows every table" tables "${PROJECT_SOURCE_DIR}/docs/cpus.md")
if(TARGET preloaded_pmu)
    program_test("its exit status with broken counters" broken_counters
                 $<TARGET_FILE:preloaded_pmu>:$<TARGET_FILE:fakepmu>)
endif()

missmeter_guest_program(doctor_guest SOURCES guest_test.cpp FLAGS -O1)
missmeter_guest_test("arm64 guest: the self-test" PROGRAM doctor_guest UID 1000
                     SYSCTL kernel.perf_user_access=1 kernel.perf_event_paranoid=2)
