# An archive, so that it is linked last and a simulated test keeps its own, instrumented inline functions.
add_library(test_main STATIC main.cpp)
missmeter_strict(test_main)
target_compile_options(test_main PRIVATE -O0)
target_compile_definitions(test_main PUBLIC ${MISSMETER_DOCTEST_DEFINITIONS})
target_link_libraries(test_main PUBLIC doctest::doctest Threads::Threads)
