# Applies MISSMETER_SANITIZE. The model uses the same compiler hooks as the sanitizers, so simulated programs
# are built without them, and so are libraries, which a simulated program may link.
if(MISSMETER_SANITIZE)
    set(is_program "$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>")
    set(is_simulated "$<IN_LIST:MISSMETER_SIMULATED,$<TARGET_PROPERTY:COMPILE_DEFINITIONS>>")
    set(sanitized "$<AND:${is_program},$<NOT:${is_simulated}>>")
    add_compile_options("$<${sanitized}:-fsanitize=${MISSMETER_SANITIZE};-fno-sanitize-recover=all;-g1>")
    add_link_options("$<${sanitized}:-fsanitize=${MISSMETER_SANITIZE}>")
endif()
