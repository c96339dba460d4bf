# The smallest project with a budget test. ../run times its build.
cmake_minimum_required(VERSION 3.21...3.31)
project(one_case LANGUAGES CXX)
add_subdirectory("${MISSMETER}" missmeter)
missmeter_add_test(one_case SOURCES one_case.cpp LIBRARIES "${MAIN}" ENGINES ${ENGINES})
