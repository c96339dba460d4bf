# A project of its own, with miss budgets on a static library. Install missmeter, then:
#
#   cmake -S examples/budgets -B build/budgets -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH=<prefix>
#   cmake --build build/budgets && ctest --test-dir build/budgets --output-on-failure
#
# Add -DREGRESSION=NAIVE_TRANSPOSE or -DREGRESSION=NODE_MAP to see a budget fail.
cmake_minimum_required(VERSION 3.21...3.31)
project(budgets LANGUAGES CXX)

find_package(doctest REQUIRED)
find_package(missmeter REQUIRED)

add_library(kernels STATIC kernels.cpp)
target_include_directories(kernels PUBLIC .)

missmeter_add_test(locality SOURCES locality_test.cpp LIBRARIES kernels doctest::doctest)

set(REGRESSION "" CACHE STRING "A locality regression to switch in: NAIVE_TRANSPOSE or NODE_MAP")
if(REGRESSION)
    target_compile_definitions(kernels PRIVATE ${REGRESSION})
endif()
