# Each folder here that has a CMakeLists.txt is added.
if(MISSMETER_SLOW_TESTS)
    file(GLOB benchmarks CONFIGURE_DEPENDS */CMakeLists.txt)
    list(TRANSFORM benchmarks REPLACE "/CMakeLists.txt$" "")
    foreach(benchmark IN LISTS benchmarks)
        add_subdirectory("${benchmark}")
    endforeach()
endif()
