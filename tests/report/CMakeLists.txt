missmeter_test(report SOURCES escape_test.cpp export_test.cpp table_test.cpp)
target_compile_definitions(report PRIVATE SAMPLES_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
