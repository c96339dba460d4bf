# For the CPU alone: a second report, from the model, would spoil the JSON and the exit status.
missmeter_example(doctor doctor.cpp HARDWARE_ONLY)
# Quicker to build, and the kernels are the same tight loop.
target_compile_options(doctor PRIVATE -O1)
