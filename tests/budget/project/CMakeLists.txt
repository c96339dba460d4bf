# A user's project, as awkward as real ones are. Each library sweeps memory in a function named after it, and
# does not compile without the flags that it is given here.
cmake_minimum_required(VERSION 3.13)
project(awkward LANGUAGES CXX)

if(VIA STREQUAL "add_subdirectory")
    add_subdirectory("${MISSMETER_SOURCE}" missmeter)
endif()
set(SWEEP "${CMAKE_CURRENT_SOURCE_DIR}/sweep.cpp")

# sweeper(<name> <type> [<macro that must be defined>...])
function(sweeper name type)
    add_library(${name} ${type} "${SWEEP}")
    string(JOIN " && " needs 1 ${ARGN})
    target_compile_definitions(${name} PRIVATE NAME=${name} "NEEDS=${needs}")
endfunction()

add_subdirectory(tests)  # before the libraries that it names
add_subdirectory(libraries)

add_definitions(-DONLY_AT_THE_TOP)
string(APPEND CMAKE_CXX_FLAGS " -DFLAG_AT_THE_TOP")
target_compile_definitions(settings INTERFACE SET_LATE=1)
sweeper(linked_late STATIC ONLY_AT_THE_TOP)
target_link_libraries(plain PUBLIC linked_late)

# Settings that come after missmeter_add_test.
target_compile_definitions(small PRIVATE SET_ON_THE_TEST_LATE)
