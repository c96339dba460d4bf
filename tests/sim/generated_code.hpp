#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <cstring>

// Memory that holds a function which returns a number.
class generated_code {
  public:
    // Between two guards: in its /proc/self/maps, qemu-user would join it to a neighbour with other rights.
    explicit generated_code(int rights, std::size_t size = 4096)
        : size_(size),
          start_(static_cast<char*>(
                     mmap(nullptr, size + 2 * guard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) +
                 guard) {
        protect(rights);
    }
    generated_code(const generated_code&) = delete;
    generated_code& operator=(const generated_code&) = delete;
    ~generated_code() { munmap(start_ - guard, size_ + 2 * guard); }

    // The function loads through its argument `loads` times first.
    static void write_function(char* at, std::uint16_t result, std::size_t loads = 0) {
        char* const start = at;
        const auto put = [&at](std::uint32_t bits, std::size_t size) {
            std::memcpy(at, &bits, size);
            at += size;
        };
#ifdef __x86_64__
        for (; loads != 0; --loads) put(0x078b, 2);  // mov eax, [rdi]
        put(0xb8, 1);                                // mov eax
        put(result, 4);
        put(0xc3, 1);
#else
        for (; loads != 0; --loads) put(0xb9400001, 4);  // ldr w1, [x0]
        put(0x52800000 | unsigned{result} << 5U, 4);     // mov w0
        put(0xd65f03c0, 4);
#endif
        __builtin___clear_cache(start, at);
        asm volatile("" ::: "memory");
    }

    void write(std::uint16_t result, std::size_t loads = 0) { write_function(start_, result, loads); }
    void protect(int rights) { mprotect(start_, size_, rights); }
    void replace(std::uint16_t result, std::size_t loads = 0) {
        protect(PROT_READ | PROT_WRITE);
        write(result, loads);
        protect(PROT_READ | PROT_EXEC);
    }
    [[nodiscard]] char* start() const { return start_; }
    int operator()(const void* loaded) const {
        return reinterpret_cast<int (*)(const void*)>(start_)(loaded);
    }
    int operator()() const { return (*this)(this); }

  private:
    static constexpr std::size_t guard = 1 << 16;

    std::size_t size_;
    char* start_;
};
