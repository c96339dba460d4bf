# A user's project, in the ways that such projects are built. ../check_builds runs it.
cmake_minimum_required(VERSION 3.21)
project(builds LANGUAGES C CXX)
add_subdirectory(../../.. missmeter)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror)

add_library(for_hardware OBJECT for_hardware.cpp)
target_link_libraries(for_hardware PRIVATE missmeter::missmeter)

# Builds the libraries that probe.cpp calls, which know nothing of missmeter, and then the program.
function(probe name library_type)
    add_library(${name}_cxx ${library_type} library.cpp)
    add_library(${name}_c ${library_type} library.c)
    add_executable(${name} probe.cpp second_file.cpp $<TARGET_OBJECTS:for_hardware>)
    foreach(target ${name}_cxx ${name}_c ${name})
        target_compile_options(${target} PRIVATE "${ARGN}")
    endforeach()
    target_link_libraries(${name} PRIVATE ${name}_cxx ${name}_c missmeter::simulated)
endfunction()

probe(debug STATIC -O0)

probe(native STATIC -O3 -march=native "$<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions;-fno-rtti>")
target_link_options(native PRIVATE -static)

probe(lto STATIC -O2)
set_target_properties(lto lto_cxx lto_c PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
# gold takes nothing from libgcc for code that the optimiser makes.
find_program(GOLD ld.gold)
if(GOLD AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    target_link_options(lto PRIVATE -fuse-ld=gold)
endif()

probe(hardened SHARED -O1 -D_FORTIFY_SOURCE=2 -fstack-protector-all -fstack-clash-protection)
set_target_properties(hardened hardened_cxx PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_link_options(hardened_cxx PRIVATE -Wl,--no-undefined)

add_executable(sanitized EXCLUDE_FROM_ALL sanitized.cpp)
target_link_libraries(sanitized PRIVATE missmeter::simulated -fsanitize=address)
target_compile_options(sanitized PRIVATE -fsanitize=address)
