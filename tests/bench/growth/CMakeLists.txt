# Run by hand, so not part of the default build. See docs/testing.md.
foreach(engine hardware simulated)
    add_executable(growth_${engine} EXCLUDE_FROM_ALL growth.cpp)
    missmeter_strict(growth_${engine})
    target_compile_options(growth_${engine} PRIVATE -O2 -g)
    target_link_libraries(growth_${engine} PRIVATE Threads::Threads)
endforeach()
target_link_libraries(growth_hardware PRIVATE missmeter::missmeter)
target_link_libraries(growth_simulated PRIVATE missmeter::simulated)
