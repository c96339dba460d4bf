project(c_only LANGUAGES C)
add_library(c_only STATIC answer.c)
