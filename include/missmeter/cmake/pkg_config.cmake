# pkg-config cannot ask which compiler is in use, so the model has one module for each.
# No module sets -std, which would override the user's.

function(missmeter_detail_install_module module description compile_flags link_flags)
    set(folder "${CMAKE_INSTALL_DATADIR}/pkgconfig")
    file(RELATIVE_PATH path_to_headers "${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
    configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/missmeter.pc.in" "${module}.pc" @ONLY)
    install(FILES "${PROJECT_BINARY_DIR}/${module}.pc" DESTINATION "${folder}")
endfunction()

# A property of missmeter::simulated, as a command line for one C++ compiler.
function(missmeter_detail_simulated_flags result property compiler)
    get_target_property(flags missmeter_simulated ${property})
    set(for_this_compiler "(COMPILE_LANG_AND_ID:CXX,|CXX_COMPILER_ID:)[A-Za-z,]*${compiler}[A-Za-z,]*")
    string(REGEX REPLACE "\\$<\\$<${for_this_compiler}>:([^>]*)>" "\\2" flags "${flags}")
    string(REGEX REPLACE "\\$<\\$<[^>]*>:[^>]*>|SHELL:" "" flags "${flags}")
    string(REGEX REPLACE ";+" " " flags "${flags}")
    set(${result} "${flags}" PARENT_SCOPE)
endfunction()

function(missmeter_detail_install_simulated_module family compiler)
    missmeter_detail_simulated_flags(compile_flags INTERFACE_COMPILE_OPTIONS ${compiler})
    missmeter_detail_simulated_flags(link_flags INTERFACE_LINK_OPTIONS ${compiler})
    missmeter_detail_install_module(missmeter-simulated-${family} "missmeter's cache and TLB model, for ${family}"
                                    "-DMISSMETER_SIMULATED ${compile_flags}" "${link_flags}")
endfunction()

missmeter_detail_install_module(missmeter "${PROJECT_DESCRIPTION}" "" "")

get_target_property(can_instrument missmeter_simulated INTERFACE_COMPILE_OPTIONS)
if(can_instrument)
    missmeter_detail_install_simulated_module(gcc GNU)
    missmeter_detail_install_simulated_module(clang Clang)
endif()
