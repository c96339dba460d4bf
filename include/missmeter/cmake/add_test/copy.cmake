# Makes the instrumented copies: <test>.simulated for a test, and <library>.instrumented for a library.
# This runs in the top directory when the project has been read. It changes no original.

function(missmeter_detail_copy_all)
    add_library(missmeter_detail_nothing INTERFACE)

    # Each copy queues the libraries that it links, so cycles need no care.
    set(copied "")
    get_property(pending GLOBAL PROPERTY missmeter_originals)
    while(NOT pending STREQUAL "")
        list(GET pending 0 original)
        missmeter_detail_copy(${original})
        list(APPEND copied ${original})
        get_property(pending GLOBAL PROPERTY missmeter_originals)
        list(REMOVE_ITEM pending ${copied})
    endwhile()

    foreach(original IN LISTS copied)
        get_property(hidden GLOBAL PROPERTY missmeter_hidden_by_${original})
        get_target_property(type ${original} TYPE)
        if(hidden AND NOT type STREQUAL "SHARED_LIBRARY")
            missmeter_detail_link_original_last(${original})
        endif()
    endforeach()
endfunction()

function(missmeter_detail_copy original)
    missmeter_detail_rewrite(sources ${original} SOURCES source)
    missmeter_detail_rewrite(libraries ${original} LINK_LIBRARIES library)
    get_target_property(type ${original} TYPE)

    if(type STREQUAL "EXECUTABLE")
        set(copy ${original}.simulated)
    else()
        set(copy ${original}.instrumented)
        get_property(hidden GLOBAL PROPERTY missmeter_hidden_by_${original})
        if(hidden AND type STREQUAL "SHARED_LIBRARY")
            missmeter_detail_warn_once(${original} "the shared library ${original} is not instrumented, because "
                                       "it links ${hidden}, which only its own directory can see. Make that GLOBAL.")
            add_library(${copy} INTERFACE)
            target_link_libraries(${copy} INTERFACE ${original})
            return()
        endif()
        missmeter_detail_add_library(${copy} ${original})
    endif()

    # Only the original has the rules that generate its sources and headers.
    get_property(generates GLOBAL PROPERTY missmeter_generates_${original})
    get_property(prerequisites TARGET ${original} PROPERTY MANUALLY_ADDED_DEPENDENCIES)
    if(generates OR prerequisites OR NOT type STREQUAL "EXECUTABLE")
        add_dependencies(${copy} ${original})
    endif()

    if(NOT type STREQUAL "INTERFACE_LIBRARY")
        set_property(TARGET ${copy} APPEND PROPERTY SOURCES "${sources}")
        set_property(TARGET ${copy} APPEND PROPERTY LINK_LIBRARIES "${libraries}")
        # Sanitizers cannot be combined with the instrumentation. Warnings are for the original to report.
        target_compile_options(${copy} PRIVATE "$<$<COMPILE_LANGUAGE:C,CXX>:-w;-fno-sanitize=all>")
        target_link_options(${copy} PRIVATE -fno-sanitize=all)
        missmeter_detail_copy_settings(${copy} ${original})
        missmeter_detail_instrument_copy(${copy})
    endif()
endfunction()

# A copy passes on only what linking needs. Each copy takes its compile flags from its own original.
function(missmeter_detail_add_library copy original)
    get_target_property(type ${original} TYPE)
    string(REPLACE "_LIBRARY" "" type ${type})
    add_library(${copy} ${type})
    foreach(property INTERFACE_LINK_LIBRARIES INTERFACE_LINK_LIBRARIES_DIRECT
                     INTERFACE_LINK_LIBRARIES_DIRECT_EXCLUDE)
        missmeter_detail_rewrite(libraries ${original} ${property} library)
        set_property(TARGET ${copy} PROPERTY ${property} ${libraries})
    endforeach()
    missmeter_detail_rewrite(sources ${original} INTERFACE_SOURCES source)
    set_property(TARGET ${copy} PROPERTY INTERFACE_SOURCES ${sources})
    missmeter_detail_copy_properties(${copy} ${original} INTERFACE_POSITION_INDEPENDENT_CODE)
    missmeter_detail_inherit(${copy} ${original} INTERFACE_LINK_OPTIONS INTERFACE_LINK_DIRECTORIES
                             INTERFACE_LINK_DEPENDS)
    if(type STREQUAL "INTERFACE")
        return()
    endif()

    # Drop what the top directory gives to every new target.
    foreach(property INCLUDE_DIRECTORIES COMPILE_OPTIONS LINK_OPTIONS LINK_DIRECTORIES LINK_LIBRARIES)
        set_property(TARGET ${copy} PROPERTY ${property})
    endforeach()
    get_target_property(symbol ${original} DEFINE_SYMBOL)
    if(symbol STREQUAL "symbol-NOTFOUND")
        string(MAKE_C_IDENTIFIER "${original}_EXPORTS" symbol)
    endif()
    set(folder "${CMAKE_BINARY_DIR}/missmeter_copies")
    set_target_properties(${copy} PROPERTIES EXCLUDE_FROM_ALL ON DEFINE_SYMBOL "${symbol}"
                          ARCHIVE_OUTPUT_DIRECTORY "${folder}" LIBRARY_OUTPUT_DIRECTORY "${folder}")
    missmeter_detail_copy_directory_settings(${copy} ${original})
endfunction()

function(missmeter_detail_copy_properties copy original)
    foreach(property IN LISTS ARGN)
        get_property(value TARGET ${original} PROPERTY ${property})
        set_property(TARGET ${copy} PROPERTY ${property} ${value})
    endforeach()
endfunction()

# CMake evaluates these on the original, with all that its libraries and its directory add. Of the sanitizers,
# only kernel-address stays.
function(missmeter_detail_inherit copy original)
    foreach(property IN LISTS ARGN)
        set_property(TARGET ${copy} APPEND PROPERTY ${property}
                     "$<FILTER:$<TARGET_PROPERTY:${original},${property}>,EXCLUDE,^-fsanitize=[^k]>")
    endforeach()
endfunction()

function(missmeter_detail_copy_settings copy original)
    missmeter_detail_inherit(${copy} ${original} INCLUDE_DIRECTORIES COMPILE_DEFINITIONS COMPILE_OPTIONS
                             COMPILE_FEATURES LINK_OPTIONS LINK_DIRECTORIES LINK_DEPENDS)
    get_property(header_owner TARGET ${original} PROPERTY PRECOMPILE_HEADERS_REUSE_FROM)
    if(NOT header_owner)
        set(header_owner ${original})
    endif()
    missmeter_detail_inherit(${copy} ${header_owner} PRECOMPILE_HEADERS)

    set(properties
        COMPILE_FLAGS LINK_FLAGS STATIC_LIBRARY_OPTIONS LINKER_LANGUAGE LINKER_TYPE LINK_INTERFACE_MULTIPLICITY
        LINK_LIBRARY_OVERRIDE POSITION_INDEPENDENT_CODE VISIBILITY_INLINES_HIDDEN INTERPROCEDURAL_OPTIMIZATION
        DISABLE_PRECOMPILE_HEADERS UNITY_BUILD UNITY_BUILD_MODE UNITY_BUILD_BATCH_SIZE BUILD_RPATH AUTOMOC AUTOUIC
        AUTORCC CXX_SCAN_FOR_MODULES)
    foreach(language C CXX)
        foreach(suffix STANDARD STANDARD_REQUIRED EXTENSIONS VISIBILITY_PRESET COMPILER_LAUNCHER)
            list(APPEND properties ${language}_${suffix})
        endforeach()
    endforeach()
    foreach(configuration IN LISTS CMAKE_BUILD_TYPE CMAKE_CONFIGURATION_TYPES)
        string(TOUPPER "${configuration}" configuration)
        list(APPEND properties LINK_FLAGS_${configuration} INTERPROCEDURAL_OPTIMIZATION_${configuration})
    endforeach()
    missmeter_detail_copy_properties(${copy} ${original} ${properties})
endfunction()

# CMAKE_<language>_FLAGS, with those of one configuration, as the target's directory has them.
function(missmeter_detail_directory_flags out target language configuration)
    get_target_property(directory ${target} BINARY_DIR)
    string(TOUPPER "${configuration}" configuration)
    get_directory_property(common DIRECTORY "${directory}" DEFINITION CMAKE_${language}_FLAGS)
    get_directory_property(own DIRECTORY "${directory}" DEFINITION CMAKE_${language}_FLAGS_${configuration})
    set(${out} "${common} ${own}" PARENT_SCOPE)
endfunction()

# A copy gets the top directory's flags and macros. The original directory's come after them, and so prevail.
function(missmeter_detail_copy_directory_settings copy original)
    get_target_property(source_dir ${original} SOURCE_DIR)
    get_target_property(binary_dir ${original} BINARY_DIR)
    get_directory_property(include_current DIRECTORY "${binary_dir}" DEFINITION CMAKE_INCLUDE_CURRENT_DIR)
    if(include_current)
        target_include_directories(${copy} PRIVATE "${binary_dir}" "${source_dir}")
    endif()

    get_directory_property(top_macros COMPILE_DEFINITIONS)
    get_directory_property(own_macros DIRECTORY "${binary_dir}" COMPILE_DEFINITIONS)
    list(REMOVE_ITEM top_macros ${own_macros} "")
    list(FILTER top_macros EXCLUDE REGEX "[<>]")
    list(TRANSFORM top_macros REPLACE "=.*" "")
    list(TRANSFORM top_macros PREPEND "-U")
    set(options ${top_macros})

    set(configurations ${CMAKE_CONFIGURATION_TYPES})
    if(NOT configurations)
        set(configurations "${CMAKE_BUILD_TYPE};")
    endif()
    foreach(language C CXX)
        foreach(configuration IN LISTS configurations)
            missmeter_detail_directory_flags(top ${copy} ${language} "${configuration}")
            missmeter_detail_directory_flags(own ${original} ${language} "${configuration}")
            if(NOT top STREQUAL own OR top_macros)
                string(REGEX MATCHALL " -D[A-Za-z0-9_]+" undone " ${top}")
                list(JOIN undone "" undone)
                string(REPLACE " -D" " -U" undone "${undone}")
                missmeter_detail_escape(own "${own}")
                list(APPEND options
                     "$<$<AND:$<COMPILE_LANGUAGE:${language}>,$<CONFIG:${configuration}>>:SHELL:${undone} ${own}>")
            endif()
        endforeach()
    endforeach()

    if(options)
        # Options follow macros on the command line, so a -U above could undo one of the original's own.
        set(macros "MISSMETER_SIMULATED;$<TARGET_PROPERTY:${original},COMPILE_DEFINITIONS>")
        set_property(TARGET ${copy} PROPERTY COMPILE_OPTIONS ${options} "-D$<JOIN:${macros},;-D>")
    endif()
endfunction()

function(missmeter_detail_instrument_copy copy)
    foreach(checker CLANG_TIDY CPPCHECK CPPLINT INCLUDE_WHAT_YOU_USE)
        set_target_properties(${copy} PROPERTIES C_${checker} "" CXX_${checker} "")
    endforeach()
    set_target_properties(${copy} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

    get_target_property(type ${copy} TYPE)
    if(type STREQUAL "EXECUTABLE")
        set_property(TARGET ${copy} APPEND PROPERTY LINK_LIBRARIES missmeter_detail_simulated)
        set_target_properties(${copy} PROPERTIES ENABLE_EXPORTS ON)
        target_sources(${copy} PRIVATE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/strings.cpp")
        return()
    endif()

    # A library takes only the flags of missmeter::simulated, not its C++20 or its forced header: it keeps its
    # own standard, and finds the hooks in the test.
    set(of_simulated "TARGET_PROPERTY:missmeter_detail_simulated")
    target_compile_definitions(${copy} PRIVATE "$<${of_simulated},INTERFACE_COMPILE_DEFINITIONS>")
    target_compile_options(${copy} PRIVATE "$<FILTER:$<${of_simulated},INTERFACE_COMPILE_OPTIONS>,EXCLUDE,-include>")
    if(type STREQUAL "SHARED_LIBRARY")
        target_link_options(${copy} PRIVATE "$<${of_simulated},INTERFACE_LINK_OPTIONS>")
        # Last on the line, to undo a --no-undefined wherever the original has it.
        set_property(TARGET ${copy} APPEND PROPERTY LINK_LIBRARIES "-Wl,-z,undefs")
    endif()
endfunction()

# A copy cannot name a library that only the original's directory can see, but the original brings it along.
# Linked after the copies of itself and of all that it needs, the original contributes no code.
function(missmeter_detail_link_original_last original)
    set(pending ${original})
    set(done "")
    while(NOT pending STREQUAL "")
        list(POP_FRONT pending library)
        list(APPEND done ${library})
        set_property(TARGET ${library}.instrumented APPEND PROPERTY INTERFACE_LINK_LIBRARIES "$<LINK_ONLY:${original}>")
        set_property(TARGET ${library}.instrumented APPEND PROPERTY INTERFACE_LINK_OPTIONS "LINKER:--as-needed")
        get_property(needed GLOBAL PROPERTY missmeter_needed_by_${library})
        list(APPEND pending ${needed})
        list(REMOVE_ITEM pending ${done})
    endwhile()
endfunction()
