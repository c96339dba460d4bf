# docs/model.md has the commands for the full tables.
add_executable(model_footprint footprint.cpp)
missmeter_strict(model_footprint)
target_compile_options(model_footprint PRIVATE -O2)
target_link_libraries(model_footprint PRIVATE missmeter::simulated)
add_test(NAME "model: memory stays small" COMMAND model_footprint 64 256)

set(name "model: agrees with callgrind")
find_program(MISSMETER_VALGRIND valgrind)
find_path(MISSMETER_CALLGRIND_HEADER valgrind/callgrind.h)
if(NOT MISSMETER_VALGRIND OR NOT MISSMETER_CALLGRIND_HEADER)
    missmeter_skipped_test("${name}" "valgrind is not installed")
    return()
endif()

foreach(engine callgrind model)
    add_executable(model_on_${engine} on_${engine}.cpp reference_workloads.cpp further_workloads.cpp
                                      application_workloads.cpp)
    missmeter_strict(model_on_${engine})
    # Valgrind 3.19 cannot read Clang's debug information.
    # Clang 19 warns of a deprecation inside libstdc++ 12's stable_sort.
    target_compile_options(model_on_${engine} PRIVATE -O2 -g0 -Wno-deprecated-declarations)
endforeach()
target_link_libraries(model_on_model PRIVATE missmeter::simulated)

add_test(NAME "${name}" COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/against_callgrind" $<TARGET_FILE:model_on_callgrind>
                                $<TARGET_FILE:model_on_model> reference set_erase list_filter name_index text_lines
                                c_list c_tables string_edit word_count)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    set_tests_properties("${name}" PROPERTIES ENVIRONMENT MAY_OVERCOUNT=cols)
endif()
