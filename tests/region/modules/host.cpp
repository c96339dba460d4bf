// A program with regions wherever they can be. program_test.sh reads its report.
#include <missmeter/region.hpp>

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <new>
#include <string_view>
#include <thread>

void in_library();
void on_the_model();

namespace {

bool allocator_has_a_region = false;
thread_local unsigned allocations = 0;

const struct static_object {
    static_object() { MISSMETER_REGION("static_constructor"); }
    ~static_object() { MISSMETER_REGION("static_destructor"); }
} the_static_object;

void call_plugin(const char* path) {
    void* const plugin = ::dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (plugin == nullptr) std::abort();
    reinterpret_cast<void (*)()>(::dlsym(plugin, "in_plugin"))();
    ::dlclose(plugin);
}

void nested() {
    MISSMETER_REGION("host");
    in_library();
}

}  // namespace

// A sanitizer's runtime has an operator new of its own.
#ifndef SANITIZED
void* operator new(std::size_t size) {
    ++allocations;
    if (!allocator_has_a_region) return std::malloc(size);
    MISSMETER_REGION("allocator");
    return std::malloc(size);
}
void* operator new(std::size_t size, std::align_val_t alignment) {
    ::operator delete(::operator new(1));
    return std::aligned_alloc(static_cast<std::size_t>(alignment), size);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }
#endif

int main(int count, char** arguments) {
    const std::string_view what = count > 1 ? arguments[1] : "";
    allocator_has_a_region = what == "allocator";
    nested();
    if (what == "plugin") {
        // This thread's tree is made by the plugin, and is given up after dlclose.
        std::thread([&] {
            call_plugin(arguments[2]);
            nested();
        }).join();
        MISSMETER_REGION("host");
        call_plugin(arguments[2]);
    } else if (what == "allocator") {
        std::thread(nested).join();
        const unsigned before = allocations;
        nested();
        return before != 0 && allocations == before ? 0 : 1;
    } else if (what == "fork") {
        if (::fork() == 0) {
            MISSMETER_REGION("child");
        } else {
            ::wait(nullptr);
        }
    } else if (what == "chdir") {
        return ::chdir("/");
#ifndef SANITIZED
    } else if (what == "model") {
        MISSMETER_REGION("both");
        on_the_model();
#endif
    }
}
