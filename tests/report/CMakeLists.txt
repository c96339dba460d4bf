missmeter_test(report SOURCES escape_test.cpp export_test.cpp table_test.cpp)
target_compile_definitions(report PRIVATE SAMPLES_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")

set(check_comparison "${CMAKE_CURRENT_SOURCE_DIR}/compare_test.sh")
if(MISSMETER_SLOW_TESTS)
    list(JOIN MISSMETER_STRICT_FLAGS " " strict)
    add_test(NAME "examples: run builds the comparison, whose conclusions hold on the model"
             COMMAND "${CMAKE_COMMAND}" -E env "CXX=${CMAKE_CXX_COMPILER}" "CXXFLAGS=${strict}"
                     "${check_comparison}" "${PROJECT_SOURCE_DIR}/examples/run")
endif()
