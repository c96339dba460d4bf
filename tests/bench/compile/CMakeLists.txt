# A definition that slips into a public header shows in the size of the object, which unlike time is steady.
add_test(NAME "compiled mode: a file that measures, prints, checks and has a region stays under 30 KB"
         COMMAND sh -c [["$@" -o use.o && [ "$(wc -c <use.o)" -le 30000 ] ]] sh "${CMAKE_CXX_COMPILER}" -std=c++20 -O2
                 -DMISSMETER_COMPILED -DDOES_ALL "-I${PROJECT_SOURCE_DIR}/include" -c "${CMAKE_CURRENT_SOURCE_DIR}/use.cpp")
