if(NOT MISSMETER_SLOW_TESTS)
    return()
endif()

foreach(way find_package pkg-config add_subdirectory FetchContent)
    add_test(NAME "package: ${way}" COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/consume" ${way} ${PROJECT_VERSION})
    set_tests_properties("package: ${way}" PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER}")
endforeach()
