# A user's project, in the ways that such projects are built. ../check_builds runs it.
cmake_minimum_required(VERSION 3.21)
project(builds LANGUAGES C CXX)
add_subdirectory(../../.. missmeter)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror)

# Builds the libraries that probe.cpp calls, none of which includes missmeter, and then the program.
function(probe name library_type)
    add_library(${name}_cxx ${library_type} library.cpp)
    add_library(${name}_c ${library_type} library.c)
    add_executable(${name} probe.cpp)
    foreach(target ${name}_cxx ${name}_c ${name})
        target_link_libraries(${target} PRIVATE missmeter::simulated)
        target_compile_options(${target} PRIVATE "${ARGN}")
    endforeach()
    target_link_libraries(${name} PRIVATE ${name}_cxx ${name}_c)
endfunction()

probe(debug STATIC -O0)

probe(native STATIC -O3 -march=native "$<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions;-fno-rtti>")
target_link_options(native PRIVATE -static)

probe(lto STATIC -O2)
set_target_properties(lto lto_cxx lto_c PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)

probe(hardened SHARED -O1 -D_FORTIFY_SOURCE=2 -fstack-protector-all)
set_target_properties(hardened hardened_cxx PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_link_options(hardened_cxx PRIVATE -Wl,--no-undefined)

# A program that knows nothing of missmeter, but for the link flags that come with a library that it never calls.
add_executable(bystander bystander.cpp)
target_link_libraries(bystander PRIVATE debug_cxx)

# The definition without the flags, beside a file that is built for hardware.
add_library(for_hardware OBJECT for_hardware.cpp)
target_link_libraries(for_hardware PRIVATE missmeter::missmeter)
add_executable(flagless flagless.cpp $<TARGET_OBJECTS:for_hardware>)
target_link_libraries(flagless PRIVATE missmeter::missmeter)
target_compile_definitions(flagless PRIVATE MISSMETER_SIMULATED)

# A link line that undoes the flags: GCC's LTO without them, or Clang's sanitizer runtime.
add_library(undone_object OBJECT flagless.cpp)
target_link_libraries(undone_object PRIVATE missmeter::simulated)
target_compile_options(undone_object PRIVATE $<$<CXX_COMPILER_ID:GNU>:-flto>)
add_executable(undone $<TARGET_OBJECTS:undone_object> $<TARGET_OBJECTS:for_hardware>)
get_target_property(wraps missmeter::simulated INTERFACE_LINK_OPTIONS)
list(FILTER wraps INCLUDE REGEX "^-Wl,--wrap")
target_link_options(undone PRIVATE ${wraps} $<IF:$<CXX_COMPILER_ID:GNU>,-flto=1,-fsanitize=address>)

add_executable(sanitized EXCLUDE_FROM_ALL bystander.cpp)
target_link_libraries(sanitized PRIVATE missmeter::simulated)
target_compile_options(sanitized PRIVATE -fsanitize=address)
