find_library(MISSMETER_ZYDIS Zydis)
file(GLOB large_library /usr/lib/*/libLLVM-*.so.1)
list(APPEND large_library NOTFOUND)
list(GET large_library 0 large_library)

if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    missmeter_test(trace_test SIMULATED SOURCES sequences_test.cpp)
elseif(MISSMETER_ZYDIS)
    missmeter_test(trace_test SIMULATED SOURCES sequences_test.cpp x86_64_accesses_test.cpp LIBRARIES "${MISSMETER_ZYDIS}")
else()
    missmeter_skipped_test(trace_test "needs libzydis-dev")
endif()

if(NOT MISSMETER_SLOW_TESTS)
    return()
endif()

if(MISSMETER_ZYDIS AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    missmeter_test(x86_64_decoder SOURCES x86_64_decoder_test.cpp LIBRARIES "${MISSMETER_ZYDIS}" ${CMAKE_DL_LIBS})
    target_compile_definitions(x86_64_decoder PRIVATE "LARGE_LIBRARY=\"${large_library}\"")
endif()

set(MISSMETER_NEW_OBJDUMP "" CACHE FILEPATH "An objdump for x86-64, of binutils 2.46 or later")
if(MISSMETER_NEW_OBJDUMP)
    missmeter_test(x86_64_objdump SOURCES x86_64_objdump_test.cpp)
    target_compile_definitions(x86_64_objdump PRIVATE "OBJDUMP=\"${MISSMETER_NEW_OBJDUMP}\"")
else()
    missmeter_skipped_test(x86_64_objdump "needs MISSMETER_NEW_OBJDUMP")
endif()

find_program(MISSMETER_ARM64_OBJDUMP aarch64-linux-gnu-objdump)
if(MISSMETER_ARM64_OBJDUMP AND EXISTS /usr/aarch64-linux-gnu/lib/libstdc++.so.6)
    missmeter_test(arm64_decoder SOURCES arm64_decoder_test.cpp)
    target_compile_definitions(arm64_decoder PRIVATE "OBJDUMP=\"${MISSMETER_ARM64_OBJDUMP}\""
                                                     "LIBRARIES=\"/usr/aarch64-linux-gnu/lib\"")
else()
    missmeter_skipped_test(arm64_decoder "needs g++-aarch64-linux-gnu")
endif()

missmeter_guest_program(trace_guest_test SIMULATED SOURCES sequences_test.cpp arm64_accesses_test.cpp
                        FLAGS -mbranch-protection=standard)
missmeter_emulated_test("translator: qemu-user -cpu neoverse-n1" PROGRAM trace_guest_test CPU neoverse-n1
                        ARGS --test-suite-exclude=Armv9,MOPS)
missmeter_emulated_test("translator: qemu-user -cpu max" PROGRAM trace_guest_test CPU max,pauth-impdef=on
                        ARGS --test-suite-exclude=MOPS)
# The same emulator has run the random instructions above.
missmeter_guest_test("translator: arm64 guest with SVE, PAC and BTI" PROGRAM trace_guest_test CPU max,pauth-impdef=on
                     ARGS --test-suite-exclude=MOPS --source-file-exclude=*sequences_test.cpp)

set(MISSMETER_NEW_QEMU_USER "" CACHE FILEPATH "A qemu-aarch64 that has FEAT_MOPS, such as 10")
if(MISSMETER_NEW_QEMU_USER)
    set(MISSMETER_QEMU_USER "${MISSMETER_NEW_QEMU_USER}")
    missmeter_emulated_test("translator: qemu-user with MOPS" PROGRAM trace_guest_test CPU max,pauth-impdef=on
                            ARGS --test-suite=MOPS)
else()
    missmeter_skipped_test("translator: qemu-user with MOPS" "needs MISSMETER_NEW_QEMU_USER")
endif()
