// usage: PROGRAM SET, to list its workloads; or PROGRAM WORKLOAD HOW, to run one from cold caches.
//   native  runs it between the marks that qemu_plugin.cpp looks for
//   model   prints the model's L1 and LLC misses
#include "workload.hpp"

#include <missmeter/missmeter.hpp>
#include <missmeter/detail/base/os/signals.hpp>

namespace mm = missmeter;

namespace {
void mark() {
#ifdef __aarch64__
    asm volatile("movk xzr, #123" ::: "memory");
#endif
}
}  // namespace

int main(int argc, char** argv) {
    // A static program's unwinder sorts its tables on the heap when it is first used, and the model uses it.
    static_cast<void>(mm::detail::os::unwind_to({}));
    const workload* const chosen = prepare(argc > 1 ? argv[1] : "reference");
    if (chosen == nullptr || argc < 3) return argc > 2 ? 2 : 0;
    if (std::string_view(argv[2]) == "native") {
        mark();
        run_on_aligned_stack(chosen->run);
        mark();
        return 0;
    }
    const mm::reading r = mm::measure([run = chosen->run] { run_on_aligned_stack(run); });
    if (!r.complete()) return std::fprintf(stderr, "%s\n", r[mm::l1d_misses].why().c_str());
    std::printf("%lu %lu\n", r[mm::l1d_misses].value(), r[mm::llc_misses].value());
}
