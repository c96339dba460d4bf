# missmeter::simulated. The compiler's kernel-address sanitizer calls a function for each load and store and
# needs no runtime; sim/hooks.hpp defines those functions, and the ones that the linker wraps.

add_library(missmeter_simulated INTERFACE)
target_compile_definitions(missmeter_simulated INTERFACE MISSMETER_SIMULATED)

function(missmeter_detail_instrument target)
    # GCC's strlen pass would turn a short memcmp into loads after the instrumentation.
    set(gcc -fsanitize=kernel-address --param=asan-instrumentation-with-call-threshold=0 --param=asan-stack=0
            --param=asan-globals=0 -fno-optimize-strlen)
    set(clang -fsanitize=kernel-address)
    foreach(option instrumentation-with-call-threshold stack globals opt use-stack-safety)
        list(APPEND clang "SHELL:-mllvm -asan-${option}=0")
    endforeach()
    set(wrapped
        __libc_start_main memcpy memmove mempcpy memset memcmp bcmp memchr memrchr memmem memccpy strlen
        strnlen strchr strchrnul strrchr strstr strpbrk strspn strcspn strcmp strncmp strcasecmp strncasecmp
        strcpy stpcpy strncpy strcat strncat strdup strndup wmemcpy wmemmove wmemset wmemcmp wmemchr wcslen
        __memcpy_chk __memmove_chk __mempcpy_chk __memset_chk __strcpy_chk __stpcpy_chk __strncpy_chk
        __strcat_chk __strncat_chk _ZSt18_Rb_tree_incrementPSt18_Rb_tree_node_base
        _ZSt18_Rb_tree_incrementPKSt18_Rb_tree_node_base _ZSt18_Rb_tree_decrementPSt18_Rb_tree_node_base
        _ZSt18_Rb_tree_decrementPKSt18_Rb_tree_node_base
        _ZSt29_Rb_tree_insert_and_rebalancebPSt18_Rb_tree_node_baseS0_RS_
        _ZSt28_Rb_tree_rebalance_for_erasePSt18_Rb_tree_node_baseRS_
        _ZNSt8__detail15_List_node_base7_M_hookEPS0_ _ZNSt8__detail15_List_node_base9_M_unhookEv
        _ZNSt8__detail15_List_node_base11_M_transferEPS0_S1_ _ZNSt8__detail15_List_node_base10_M_reverseEv
        _ZNSt8__detail15_List_node_base4swapERS0_S1_ _ZSt11_Hash_bytesPKvmm _ZdlPv _ZdaPv _ZdlPvm _ZdaPvm
        _Znwm _Znam malloc calloc realloc free bzero bcopy rawmemchr strcasestr strcoll stpncpy __stpncpy_chk
        strtok strtok_r strsep strtol strtoll strtoul strtoull strtof strtod qsort pthread_mutex_lock
        pthread_mutex_unlock aligned_alloc _ZnwmSt11align_val_t _ZdlPvSt11align_val_t _ZdlPvmSt11align_val_t)
    list(JOIN wrapped ",--wrap=" wrapped)

    # Without __SANITIZE_ADDRESS__, headers do not call into the sanitizer runtime that is not there.
    target_compile_options(${target} INTERFACE
        "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:${gcc};-U__SANITIZE_ADDRESS__>"
        "$<$<COMPILE_LANG_AND_ID:CXX,Clang>:${clang}>"
        "$<$<COMPILE_LANG_AND_ID:C,GNU>:${gcc};-U__SANITIZE_ADDRESS__>"
        "$<$<COMPILE_LANG_AND_ID:C,Clang>:${clang}>"
        "$<$<COMPILE_LANG_AND_ID:CXX,GNU,Clang>:SHELL:-include missmeter/sim/hooks.hpp>")
    # With LTO, GCC instruments when it links. -rdynamic lets a library that is loaded later feed the same model.
    target_link_options(${target} INTERFACE "$<$<CXX_COMPILER_ID:GNU>:${gcc}>" -rdynamic "-Wl,--wrap=${wrapped}")
endfunction()

if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_SIZEOF_VOID_P EQUAL 8
   AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64|aarch64|arm64)$")
    missmeter_detail_instrument(missmeter_simulated)
endif()
