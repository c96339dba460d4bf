# missmeter::simulated. The compiler's kernel-address sanitizer calls a function for each load and store and
# needs no runtime; sim/hooks.hpp defines those functions, and the ones that the linker wraps.

add_library(missmeter_simulated INTERFACE)
target_compile_definitions(missmeter_simulated INTERFACE MISSMETER_SIMULATED)

function(missmeter_detail_instrument target)
    set(gcc -fsanitize=kernel-address --param=asan-instrumentation-with-call-threshold=0 --param=asan-stack=0
            --param=asan-globals=0)
    set(clang -fsanitize=kernel-address)
    foreach(option instrumentation-with-call-threshold stack globals opt use-stack-safety)
        list(APPEND clang "SHELL:-mllvm -asan-${option}=0")
    endforeach()
    set(wrapped __libc_start_main memcpy memmove memset)
    list(JOIN wrapped ",--wrap=" wrapped)

    # Without __SANITIZE_ADDRESS__, headers do not call into the sanitizer runtime that is not there.
    target_compile_options(${target} INTERFACE
        "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:${gcc};-U__SANITIZE_ADDRESS__>"
        "$<$<COMPILE_LANG_AND_ID:CXX,Clang>:${clang}>"
        "$<$<COMPILE_LANG_AND_ID:C,GNU>:${gcc};-U__SANITIZE_ADDRESS__>"
        "$<$<COMPILE_LANG_AND_ID:C,Clang>:${clang}>"
        "$<$<COMPILE_LANG_AND_ID:CXX,GNU,Clang>:SHELL:-include missmeter/sim/hooks.hpp>")
    # With LTO, GCC instruments when it links.
    target_link_options(${target} INTERFACE "$<$<CXX_COMPILER_ID:GNU>:${gcc}>" "-Wl,--wrap=${wrapped}")
endfunction()

if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_SIZEOF_VOID_P EQUAL 8
   AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64|aarch64|arm64)$")
    missmeter_detail_instrument(missmeter_simulated)
endif()
