# Sets MISSMETER_WHY_NO_FAKE_PMU where the fake PMU cannot run.
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" OR CMAKE_CROSSCOMPILING)
    set(MISSMETER_WHY_NO_FAKE_PMU "the fake PMU needs Linux on x86-64")
    return()
endif()

if(NOT DEFINED MISSMETER_RDPMC_TRAP_STATUS)
    try_run(MISSMETER_RDPMC_TRAP_STATUS MISSMETER_RDPMC_TRAP_BUILT "${CMAKE_CURRENT_BINARY_DIR}"
            "${CMAKE_CURRENT_LIST_DIR}/can_trap.cpp")
endif()
if(NOT MISSMETER_RDPMC_TRAP_STATUS EQUAL 0)
    set(MISSMETER_WHY_NO_FAKE_PMU
        "the fake PMU needs glibc, and an rdpmc that faults (it does not if /sys/devices/cpu/rdpmc is 2)")
endif()
