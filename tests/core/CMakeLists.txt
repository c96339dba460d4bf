missmeter_test(core SOURCES count_test.cpp coverage_test.cpp kernel_test.cpp layout_test.cpp permission_test.cpp
                            repeats_test.cpp tally_test.cpp threads_test.cpp LIBRARIES Threads::Threads)
missmeter_test(disabled SOURCES disabled_test.cpp)
target_compile_definitions(disabled PRIVATE MISSMETER_DISABLE)
