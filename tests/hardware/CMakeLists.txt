# tests/doctor runs the same cases on the model, so that they are exercised where there is no PMU.
missmeter_test(hardware SOURCES known_answers_test.cpp)
target_compile_options(hardware PRIVATE -O1)
