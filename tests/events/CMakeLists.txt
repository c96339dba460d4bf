missmeter_test(events
    SOURCES tables_test.cpp planner_test.cpp planner_property_test.cpp parser_test.cpp cpus_page_test.cpp libpfm4_test.cpp)
target_compile_definitions(events PRIVATE CPUS_PAGE="${missmeter_SOURCE_DIR}/docs/cpus.md")

find_path(MISSMETER_LIBPFM4_INCLUDE perfmon/pfmlib.h)
find_library(MISSMETER_LIBPFM4 pfm)
if(MISSMETER_LIBPFM4_INCLUDE AND MISSMETER_LIBPFM4)
    target_compile_definitions(events PRIVATE HAVE_LIBPFM4)
    target_include_directories(events SYSTEM PRIVATE "${MISSMETER_LIBPFM4_INCLUDE}")
    target_link_libraries(events PRIVATE "${MISSMETER_LIBPFM4}")
endif()

missmeter_test(events_survey FAKE_PMU SOURCES survey_test.cpp)
