# Included before missmeter's CMakeLists.txt, which must need nothing unless it builds its tests.
macro(find_package name)
    message(FATAL_ERROR "missmeter asked for the package ${name}")
endmacro()
