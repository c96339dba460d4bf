// Uses what glibc 2.17 keeps in libpthread: thread keys, once, and fork handlers.
#include <missmeter/implementation.hpp>
#include <missmeter/region.hpp>

#include <sys/wait.h>
#include <unistd.h>

namespace {

void nested() {
    MISSMETER_REGION("outer");
    MISSMETER_REGION("inner");
}

bool has_calls(std::uint64_t calls) {
    const missmeter::region_tree tree = missmeter::regions();
    const missmeter::region* const outer = tree.find("outer");
    return outer != nullptr && outer->inclusive.calls() == calls;
}

}  // namespace

int main() {
    nested();
    nested();
    if (::fork() == 0) {
        nested();
        ::_exit(has_calls(1) ? 0 : 1);
    }
    int status = 1;
    ::wait(&status);
    return status == 0 && has_calls(2) ? 0 : 1;
}
