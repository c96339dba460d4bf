// Part of each simulated test. Before C++20, std::string is compiled into libstdc++, where the model cannot
// see it. With this, a library that keeps an older standard calls an instrumented copy instead.
#include <string>

#ifdef __GLIBCXX__
template class std::basic_string<char>;
#endif
