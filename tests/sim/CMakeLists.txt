missmeter_test(sim_test SIMULATED SOURCES closed_form_test.cpp property_test.cpp)
