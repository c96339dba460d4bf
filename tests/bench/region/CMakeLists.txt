missmeter_guest_program(region_instructions OWN_MAIN SOURCES instructions.cpp)
missmeter_guest_test("bench: instructions of a region" PROGRAM region_instructions SYSCTL kernel.perf_user_access=1)
