# missmeter_add_test(<name> SOURCES <file>... [LIBRARIES <target>...])
#
# Builds the executable <name> and registers two tests, labelled "hardware" and "simulated":
#   <name>.hardware   runs <name>, and shows as skipped where a budget cannot be measured
#   <name>.simulated  runs a copy of <name> that links instrumented copies of its libraries
#
# The copies are made when the whole project has been read, so they include what is set after this call.

include_guard(GLOBAL)
cmake_policy(VERSION 3.21...3.31)

include("${CMAKE_CURRENT_LIST_DIR}/add_test/copy.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/add_test/libraries.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/add_test/rewrite.cmake")

function(missmeter_add_test name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
    if(arg_UNPARSED_ARGUMENTS OR NOT arg_SOURCES)
        message(FATAL_ERROR "usage: missmeter_add_test(<name> SOURCES <file>... [LIBRARIES <target>...])")
    endif()
    if("missmeter::simulated" IN_LIST arg_LIBRARIES)
        message(FATAL_ERROR "missmeter_add_test(${name}): take missmeter::simulated out of LIBRARIES. "
                            "${name}.simulated links it already, and ${name}.hardware must not.")
    endif()
    set_property(GLOBAL APPEND PROPERTY missmeter_uninstrumented ${MISSMETER_UNINSTRUMENTED})

    # The linker keeps the first copy of an inline function, and a framework's copy is not instrumented.
    set(libraries "")
    set(frameworks "")
    foreach(library IN LISTS arg_LIBRARIES)
        missmeter_detail_is_framework(is_framework "${library}")
        if(is_framework)
            list(APPEND frameworks "${library}")
        else()
            list(APPEND libraries "${library}")
        endif()
        if(TARGET "${library}")
            missmeter_detail_warn_if_prebuilt("${library}" ${name})  # it may be visible only from here
        endif()
    endforeach()

    add_executable(${name} ${arg_SOURCES})
    target_link_libraries(${name} PRIVATE ${libraries} ${frameworks} missmeter::missmeter)
    missmeter_detail_enable_testing()
    add_test(NAME ${name}.hardware COMMAND ${name})
    set_tests_properties(${name}.hardware PROPERTIES LABELS hardware SKIP_RETURN_CODE 77 RUN_SERIAL ON
                                                     ENVIRONMENT MISSMETER_SKIP_UNMEASURED=1)

    get_target_property(instrumentation missmeter::simulated INTERFACE_COMPILE_OPTIONS)
    if(NOT instrumentation)
        message(STATUS "missmeter counts nothing on this platform, so the tests of ${name} are disabled")
        add_test(NAME ${name}.simulated COMMAND ${name})
        set_tests_properties(${name}.hardware ${name}.simulated PROPERTIES DISABLED ON)
        return()
    endif()

    if(NOT TARGET missmeter_detail_simulated)
        # An imported missmeter::simulated is not visible from the top directory, but this is.
        add_library(missmeter_detail_simulated INTERFACE)
        target_link_libraries(missmeter_detail_simulated INTERFACE missmeter::simulated)
        cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL missmeter_detail_finish)
    endif()
    add_executable(${name}.simulated)
    set_property(GLOBAL APPEND PROPERTY missmeter_originals ${name})
    add_test(NAME ${name}.simulated COMMAND ${name}.simulated)
    set_tests_properties(${name}.simulated PROPERTIES LABELS simulated ENVIRONMENT MISSMETER_NEVER_SKIP=1)
endfunction()

# Without enable_testing(), ctest would find no test and succeed. It has no effect inside a function.
function(missmeter_detail_enable_testing)
    set(directory "${CMAKE_CURRENT_SOURCE_DIR}")
    while(directory)
        cmake_language(DEFER DIRECTORY "${directory}" CALL enable_testing)
        if(directory STREQUAL PROJECT_SOURCE_DIR)
            break()
        endif()
        get_directory_property(directory DIRECTORY "${directory}" PARENT_DIRECTORY)
    endwhile()
endfunction()

# Runs at the end of the top directory, where the library copies live.
function(missmeter_detail_finish)
    set(directories "${CMAKE_BINARY_DIR}")
    get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
    while(NOT directories STREQUAL "")
        list(POP_FRONT directories directory)
        get_directory_property(children DIRECTORY "${directory}" SUBDIRECTORIES)
        list(APPEND directories ${children})

        # Imported targets are visible only in and below the directory that made them.
        get_directory_property(imported DIRECTORY "${directory}" IMPORTED_TARGETS)
        set_property(GLOBAL APPEND PROPERTY missmeter_imported ${imported})

        # So are a language's rules, and enable_language is not allowed this late.
        foreach(language IN LISTS languages)
            get_directory_property(loaded DIRECTORY "${directory}" DEFINITION CMAKE_${language}_COMPILER_LOADED)
            if(NOT loaded OR CMAKE_${language}_COMPILER_LOADED)
                continue()
            endif()
            list(REMOVE_ITEM languages ${language})
            get_directory_property(variables DIRECTORY "${directory}" VARIABLES)
            list(FILTER variables INCLUDE REGEX "^_?CMAKE_(.*_)?${language}([0-9_]|$)")
            foreach(variable IN LISTS variables)
                if(NOT DEFINED ${variable})
                    get_directory_property(value DIRECTORY "${directory}" DEFINITION ${variable})
                    set(${variable} "${value}" PARENT_SCOPE)
                endif()
            endforeach()
        endforeach()
    endwhile()

    # Behind whatever else the project has deferred.
    cmake_language(DEFER CALL missmeter_detail_copy_all)
endfunction()
