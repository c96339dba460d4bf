# Tests link the compiled library whatever the option says, so that it is built once for all of them.
include("${PROJECT_SOURCE_DIR}/cmake/compiled.cmake")
missmeter_detail_use_compiled(missmeter missmeter_simulated)

add_library(header_only INTERFACE)
target_include_directories(header_only INTERFACE "${PROJECT_SOURCE_DIR}/include")

# These two do follow the option. The tests of shared libraries link them, and so are by default the header-only
# programs of each engine. That also saves building position-independent copies of the library.
add_library(configured_hardware INTERFACE)
add_library(configured_simulated INTERFACE)
if(MISSMETER_COMPILED)
    target_link_libraries(configured_hardware INTERFACE missmeter::missmeter)
    target_link_libraries(configured_simulated INTERFACE missmeter::simulated)
else()
    target_link_libraries(configured_hardware INTERFACE header_only)
    target_link_libraries(configured_simulated INTERFACE header_only)
    target_compile_definitions(configured_simulated INTERFACE MISSMETER_SIMULATED)
endif()

# The build variants apply to programs that count on hardware. The model counts nothing under a
# sanitizer, so simulated programs are exempt, and so are libraries, which a simulated program may link.
set(is_program "$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>")
set(is_simulated "$<IN_LIST:MISSMETER_SIMULATED,$<TARGET_PROPERTY:COMPILE_DEFINITIONS>>")
set(is_exempt "$<OR:$<NOT:${is_program}>,${is_simulated}>")

if(MISSMETER_SANITIZE)
    set(sanitize -fsanitize=${MISSMETER_SANITIZE} -fno-sanitize-recover=${MISSMETER_SANITIZE} -g1)
    list(JOIN sanitize " " flags)
    string(APPEND CMAKE_CXX_FLAGS " ${flags}")
    add_compile_definitions(MISSMETER_TEST_SANITIZED)
    string(REPLACE "," "$<COMMA>" if_exempt -fno-sanitize=${MISSMETER_SANITIZE})
    add_link_options("$<${is_exempt}:${if_exempt}>")
endif()

# The library's targets belong to this folder or to the top one, so each gets its flags by name.
foreach(variant hardware hardware_pic simulated simulated_pic)
    set(library missmeter_detail_compiled_${variant})
    # Quicker to build than the -O2 that users get. The tests of shared libraries run little of their copies.
    if(NOT MISSMETER_SLOW_TESTS AND variant MATCHES _pic)
        target_compile_options(${library} PRIVATE -O0)
    elseif(NOT MISSMETER_SLOW_TESTS)
        target_compile_options(${library} PRIVATE -O1)
    endif()
    if(variant STREQUAL hardware)
        target_compile_options(${library} PRIVATE ${sanitize})
    elseif(MISSMETER_SANITIZE)
        target_compile_options(${library} PRIVATE -fno-sanitize=all)
    endif()
endforeach()

if(NOT MISSMETER_SLOW_TESTS)
    set(otherwise -O0)
endif()
# One expression, because CMake finds the definitions empty when it looks a second time.
add_compile_options("$<IF:${is_exempt},${if_exempt},${otherwise}>")
