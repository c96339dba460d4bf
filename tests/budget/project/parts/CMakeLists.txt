# A user's project whose tests need different parts of the library, different engines and different ABIs.
cmake_minimum_required(VERSION 3.21...3.31)
project(parts LANGUAGES CXX)
find_package(missmeter REQUIRED)
set(ENGINES SIMULATED CACHE STRING "Those of the test `unseen`")

# Each part has to link with nothing but the parts that come with it.
foreach(header missmeter events explain region_scope interval doctor)
    file(CONFIGURE OUTPUT ${header}.cpp CONTENT "#include <missmeter/${header}.hpp>\nint main() {}\n")
    missmeter_add_test(with_${header} SOURCES "${CMAKE_CURRENT_BINARY_DIR}/${header}.cpp")
endforeach()

add_library(helpers INTERFACE)
target_include_directories(helpers INTERFACE helpers)
missmeter_add_test(unseen SOURCES unseen.cpp LIBRARIES helpers ENGINES ${ENGINES})

add_library(old_strings INTERFACE)
missmeter_add_test(other_abi SOURCES other_abi.cpp LIBRARIES old_strings ENGINES Hardware)
target_compile_definitions(old_strings INTERFACE $<$<BOOL:ON>:_GLIBCXX_USE_CXX11_ABI=0>)
