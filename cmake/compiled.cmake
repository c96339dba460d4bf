# The option MISSMETER_COMPILED. The same code serves a subproject and an installed package, so the library is
# always built by the user's compiler, with the user's flags.

include_guard(GLOBAL)
cmake_policy(VERSION 3.21...3.31)

# Makes the two interface targets define the macro and link the definitions. It can be called again.
function(missmeter_detail_use_compiled hardware simulated)
    get_target_property(definitions ${hardware} INTERFACE_COMPILE_DEFINITIONS)
    if(definitions MATCHES MISSMETER_COMPILED)
        return()
    endif()
    get_target_property(headers ${hardware} INTERFACE_INCLUDE_DIRECTORIES)
    if(NOT TARGET missmeter_detail_compiled_hardware)
        missmeter_detail_add_implementations("${headers}")
    endif()

    # The model's target stops linking the other, which would now build the hardware's library. All that is added
    # here stays out of the installed targets, where the project that finds them decides again.
    set_target_properties(${simulated} PROPERTIES INTERFACE_LINK_LIBRARIES "$<INSTALL_INTERFACE:${hardware}>")
    target_include_directories(${simulated} INTERFACE ${headers})
    get_property(system_headers TARGET ${hardware} PROPERTY INTERFACE_SYSTEM_INCLUDE_DIRECTORIES)
    set_property(TARGET ${simulated} PROPERTY INTERFACE_SYSTEM_INCLUDE_DIRECTORIES ${system_headers})
    target_compile_features(${simulated} INTERFACE cxx_std_20)

    # TYPE is that of the target being linked, however deep among its libraries missmeter is. A static library
    # links nothing, and so causes nothing to be built.
    set(type "$<TARGET_PROPERTY:TYPE>")
    set(is_program "$<STREQUAL:${type},EXECUTABLE>")
    set(is_shared "$<OR:$<STREQUAL:${type},SHARED_LIBRARY>,$<STREQUAL:${type},MODULE_LIBRARY>>")
    foreach(engine hardware simulated)
        set(library missmeter_detail_compiled_${engine})
        target_compile_definitions(${${engine}} INTERFACE "$<BUILD_INTERFACE:MISSMETER_COMPILED>")
        set_property(TARGET ${${engine}} APPEND PROPERTY INTERFACE_LINK_LIBRARIES
                     "$<BUILD_INTERFACE:$<${is_program}:${library}>>" "$<BUILD_INTERFACE:$<${is_shared}:${library}_pic>>")
    endforeach()
endfunction()

function(missmeter_detail_add_implementations headers)
    set(gcc_or_clang "$<COMPILE_LANG_AND_ID:CXX,GNU,Clang,AppleClang>")
    foreach(variant hardware hardware_pic simulated simulated_pic simulated_unsanitized)
        set(library missmeter_detail_compiled_${variant})
        # Programs have a variant of their own, because -fPIC makes each read of a thread-local variable dearer.
        string(REGEX MATCH "_pic$" for_shared_libraries ${variant})
        missmeter_detail_add_library(${library} "${headers}" "${for_shared_libraries}")
        target_sources(${library} PRIVATE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/implementation.cpp")
        # A scope's hot path is in here, so a debug build optimises it too.
        target_compile_options(${library} PRIVATE "$<${gcc_or_clang}:-O2>")
        if(variant MATCHES "^simulated")
            target_compile_definitions(${library} PRIVATE MISSMETER_SIMULATED)
        endif()
    endforeach()
    # missmeter_add_test takes the sanitizers off a simulated test, which then lacks their run-time library.
    target_compile_options(missmeter_detail_compiled_simulated_unsanitized PRIVATE "$<${gcc_or_clang}:-fno-sanitize=all>")
endfunction()

# An archive, still without sources, that is built only if something links it. It is static because each program and
# shared library needs its own copy of the model's hidden functions.
function(missmeter_detail_add_library library headers for_shared_libraries)
    add_library(${library} STATIC EXCLUDE_FROM_ALL)
    target_compile_features(${library} PRIVATE cxx_std_20)
    target_compile_definitions(${library} PRIVATE MISSMETER_COMPILED)
    # A shared library keeps its copy to itself, instead of exporting all of missmeter.
    set_target_properties(${library} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
    if(for_shared_libraries)
        set_target_properties(${library} PROPERTIES POSITION_INDEPENDENT_CODE ON)
    else()
        set_target_properties(${library} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
        target_compile_options(${library} PRIVATE ${CMAKE_CXX_COMPILE_OPTIONS_PIE})
    endif()

    # The user's warnings and checkers are for the user's code.
    target_include_directories(${library} SYSTEM PRIVATE ${headers})
    foreach(checker CLANG_TIDY CPPCHECK CPPLINT INCLUDE_WHAT_YOU_USE)
        set_target_properties(${library} PROPERTIES CXX_${checker} "")
    endforeach()
    set_target_properties(${library} PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF CXX_SCAN_FOR_MODULES OFF
                                                AUTOMOC OFF AUTOUIC OFF AUTORCC OFF)
endfunction()
