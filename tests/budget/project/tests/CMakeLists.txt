if(VIA STREQUAL "find_package")
    find_package(missmeter REQUIRED)
endif()

add_library(GTest::gtest UNKNOWN IMPORTED)
add_library(known UNKNOWN IMPORTED)
set_target_properties(GTest::gtest known PROPERTIES IMPORTED_LOCATION "${PREBUILT}/libblob.a")

missmeter_add_test(small SOURCES small.cpp LIBRARIES plain)
missmeter_add_test(everything SOURCES everything.cpp
                   LIBRARIES GTest::gtest awkward::plain shared_part objects facade with_missmeter known
                             "${PREBUILT}/libblob.a")
target_link_libraries(everything PRIVATE sources c_only opaque)
target_compile_definitions(everything PRIVATE ANSWER=42)
