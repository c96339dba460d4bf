# Gives doctest::doctest and DOCTEST_INCLUDE_DIR, from the system or else from a pinned release.
find_package(doctest 2.4.8 QUIET)
if(doctest_FOUND)
    get_target_property(DOCTEST_INCLUDE_DIR doctest::doctest INTERFACE_INCLUDE_DIRECTORIES)
else()
    message(STATUS "doctest is not installed, so it is fetched (-DBUILD_TESTING=OFF needs no doctest)")
    include(FetchContent)
    # Only the header is wanted: SOURCE_SUBDIR names a folder with no CMakeLists.txt.
    FetchContent_Declare(
        doctest
        GIT_REPOSITORY https://github.com/doctest/doctest.git
        GIT_TAG v2.4.11
        GIT_SHALLOW ON
        SOURCE_SUBDIR doctest)
    FetchContent_MakeAvailable(doctest)
    set(DOCTEST_INCLUDE_DIR "${doctest_SOURCE_DIR}")
    add_library(doctest::doctest INTERFACE IMPORTED)
    target_include_directories(doctest::doctest INTERFACE "${DOCTEST_INCLUDE_DIR}")
endif()
