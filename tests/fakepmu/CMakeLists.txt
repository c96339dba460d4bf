if(NOT MISSMETER_WHY_NO_FAKE_PMU)
    add_library(
        fakepmu SHARED
        affinity.cpp
        counting.cpp
        descriptors.cpp
        files.cpp
        libc.cpp
        machine.cpp
        open.cpp
        scheduler.cpp
        trap.cpp)
    missmeter_strict(fakepmu)
    set_target_properties(fakepmu PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    # It stands in for libc and the kernel, beneath a sanitizer's own wrappers.
    target_compile_options(fakepmu PRIVATE -O0 -fno-sanitize=all -U_FORTIFY_SOURCE)
    target_link_libraries(fakepmu PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
endif()

missmeter_test(fakepmu_test FAKE_PMU SOURCES fakepmu_test.cpp)
