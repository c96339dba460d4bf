# For the CPU alone: a second report, from the model, would spoil the JSON and the exit status.
missmeter_example(doctor doctor.cpp HARDWARE_ONLY)
# It only prints, and its kernels are one tight loop at any level. This halves the wait for it.
target_compile_options(doctor PRIVATE -O1)
