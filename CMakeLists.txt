cmake_minimum_required(VERSION 3.21...3.31)
project(
    missmeter
    VERSION 0.1.0
    DESCRIPTION "Count the L1, L2, LLC and TLB misses of a region of C++"
    LANGUAGES CXX)

option(MISSMETER_INSTALL "Install the headers and the package files" ${PROJECT_IS_TOP_LEVEL})
option(MISSMETER_COMPILED "Compile the library once, instead of in each file that includes it" OFF)

add_library(missmeter INTERFACE)
add_library(missmeter::missmeter ALIAS missmeter)
target_compile_features(missmeter INTERFACE cxx_std_20)
# In a user's project these are system headers, as they are once installed, so the user's warnings pass them by.
set(header_kind SYSTEM)
if(PROJECT_IS_TOP_LEVEL)
    set(header_kind "")
endif()
target_include_directories(missmeter ${header_kind} INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")

add_library(missmeter_simulated INTERFACE)
add_library(missmeter::simulated ALIAS missmeter_simulated)
target_compile_definitions(missmeter_simulated INTERFACE MISSMETER_SIMULATED)
target_link_libraries(missmeter_simulated INTERFACE missmeter)

include(cmake/add_test.cmake)
if(MISSMETER_COMPILED)
    missmeter_detail_use_compiled(missmeter missmeter_simulated)
endif()

if(MISSMETER_INSTALL)
    include(cmake/install.cmake)
endif()

if(PROJECT_IS_TOP_LEVEL)
    option(BUILD_TESTING "Build the tests and the examples" ON)
    if(BUILD_TESTING)
        enable_testing()
        add_subdirectory(tests)
    endif()
endif()
