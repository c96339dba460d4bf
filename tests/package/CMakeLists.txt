set(here "${CMAKE_CURRENT_SOURCE_DIR}")
set(headers "-I${PROJECT_SOURCE_DIR}/include")

add_test(NAME "package: the version macros agree with CMake"
         COMMAND "${CMAKE_CXX_COMPILER}" -std=c++20 "${headers}" -fsyntax-only -DMAJOR=${PROJECT_VERSION_MAJOR}
                 -DMINOR=${PROJECT_VERSION_MINOR} -DPATCH=${PROJECT_VERSION_PATCH} "${here}/version.cpp")
add_test(NAME "package: an old standard or framework gives one #error" COMMAND "${here}/one_error" "${CMAKE_CXX_COMPILER}")

if(NOT MISSMETER_SLOW_TESTS)
    return()
endif()

foreach(macro -UMISSMETER_SIMULATED -DMISSMETER_SIMULATED)
    add_test(NAME "package: no warning under a consumer's flags, ${macro}"
             COMMAND "${here}/no_warnings" "${CMAKE_CXX_COMPILER}" ${macro})
endforeach()

# FetchContent ends in add_subdirectory, and so stands for both. The tests run one at a time, so that the first to
# need an object compiles it for all.
set(objects "${CMAKE_CURRENT_BINARY_DIR}/objects")
function(consumer_test name script)
    add_test(NAME "package: ${name}" COMMAND "${here}/${script}" ${ARGN})
    set_tests_properties("package: ${name}" PROPERTIES SKIP_RETURN_CODE 77 RESOURCE_LOCK package_objects
                         FIXTURES_REQUIRED package_objects ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};OBJECTS=${objects}")
endfunction()

foreach(way find_package pkg-config FetchContent)
    consumer_test(${way} consume ${way} ${PROJECT_VERSION})
    consumer_test("compiled, ${way}" consume_compiled ${way})
endforeach()
add_test(NAME "package: clearing the objects" COMMAND "${CMAKE_COMMAND}" -E rm -rf "${objects}")
set_tests_properties("package: clearing the objects" PROPERTIES FIXTURES_SETUP package_objects)

add_test(NAME "package: compiled, these tests configure"
         COMMAND "${CMAKE_COMMAND}" -S "${PROJECT_SOURCE_DIR}" -B "${objects}/tests" -DMISSMETER_COMPILED=ON
                 -G "${CMAKE_GENERATOR}" "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}")
set_tests_properties("package: compiled, these tests configure" PROPERTIES FIXTURES_REQUIRED package_objects)

set(MISSMETER_GLIBC_2_17_PREFIX "" CACHE PATH "Where conda-forge's gxx_linux-64 and sysroot_linux-64=2.17 are installed")
foreach(macro -UMISSMETER_SIMULATED -DMISSMETER_SIMULATED)
    set(name "package: links and runs on glibc 2.17, ${macro}")
    add_test(NAME "${name}" COMMAND "${here}/old_glibc" "${MISSMETER_GLIBC_2_17_PREFIX}" ${macro})
    set_tests_properties("${name}" PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
