int answer_from_c(const int* half) { return 2 * *half; }
