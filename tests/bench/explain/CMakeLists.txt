# Run by hand, so not part of the default build:
#   explain_cost [workload]...            mm::explain's time against mm::measure's
#   explain_picture miss-ratio-curve.svg  the picture and the report in docs/explain.md
add_executable(explain_cost EXCLUDE_FROM_ALL cost.cpp ../model/reference_workloads.cpp)
add_executable(explain_picture EXCLUDE_FROM_ALL multiply.cpp)
foreach(program explain_cost explain_picture)
    missmeter_strict(${program})
    target_compile_options(${program} PRIVATE -O2 -g)
    target_link_libraries(${program} PRIVATE missmeter::simulated)
endforeach()
