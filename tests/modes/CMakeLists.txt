# One file of each program is header-only, and the other is not.
set_source_files_properties(header_only.cpp PROPERTIES COMPILE_OPTIONS "-UMISSMETER_COMPILED;-O0" SKIP_UNITY_BUILD_INCLUSION ON)
if(NOT MISSMETER_SANITIZE)  # whose shadow memory adds to the page faults that this counts
    missmeter_test(mixed_modes SOURCES mixed_test.cpp header_only.cpp)
endif()
missmeter_test(mixed_modes_simulated SIMULATED SOURCES mixed_test.cpp header_only.cpp)

add_executable(no_regions no_regions.cpp)
missmeter_strict(no_regions)
target_link_libraries(no_regions PRIVATE missmeter::missmeter)
set(name "compiled mode: a program with no region writes no report")
add_test(NAME "${name}" COMMAND no_regions)
set_tests_properties("${name}" PROPERTIES ENVIRONMENT MISSMETER_REPORT=json FAIL_REGULAR_EXPRESSION .)
