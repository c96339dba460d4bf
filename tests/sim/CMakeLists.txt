add_library(sim_prebuilt SHARED prebuilt.cpp)
missmeter_strict(sim_prebuilt)
missmeter_test(
    sim_test SIMULATED
    SOURCES audit_test.cpp closed_form_test.cpp engine_test.cpp property_test.cpp routines_test.cpp
    LIBRARIES sim_prebuilt Threads::Threads)

missmeter_guest_program(sim_guest_test SIMULATED SOURCES guest_test.cpp)
missmeter_guest_test("model: arm64 guest" PROGRAM sim_guest_test)

function(check_builds c_compiler cxx_compiler)
    set(name "model: real builds with ${cxx_compiler}")
    add_test(NAME "${name}" COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check_builds" "${CMAKE_COMMAND}" ${c_compiler}
                                    ${cxx_compiler} "${CMAKE_CURRENT_BINARY_DIR}/builds-${c_compiler}")
    set_tests_properties("${name}" PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

if(MISSMETER_SLOW_TESTS)
    check_builds(gcc g++)
    check_builds(clang clang++)
endif()
