# Applies MISSMETER_SANITIZE. The model uses the same compiler hooks as the sanitizers, so simulated programs
# are exempt, and so are libraries, which a simulated program may link.
if(MISSMETER_SANITIZE)
    string(APPEND CMAKE_CXX_FLAGS " -fsanitize=${MISSMETER_SANITIZE} -fno-sanitize-recover=${MISSMETER_SANITIZE} -g1")
    set(is_program "$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>")
    set(is_simulated "$<IN_LIST:MISSMETER_SIMULATED,$<TARGET_PROPERTY:COMPILE_DEFINITIONS>>")
    set(exempt "$<$<OR:$<NOT:${is_program}>,${is_simulated}>:-fno-sanitize=${MISSMETER_SANITIZE}>")
    add_compile_options("${exempt}")
    add_link_options("${exempt}")
endif()
