int answer_from_c(void) { return 42; }
