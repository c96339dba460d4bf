#pragma once

#include <fakepmu/fakepmu.hpp>

#include <sched.h>
#include <sys/types.h>

#include <array>
#include <list>

// The state behind fakepmu.hpp. Comments name the Linux function whose behaviour is modelled.
namespace fakepmu::detail {

constexpr std::size_t page_size = 4096;
constexpr unsigned max_general = 32;  // slots from here on are the fixed counters
constexpr unsigned instructions_slot = max_general;
constexpr unsigned cycles_slot = max_general + 1;
constexpr std::uint32_t fixed_bit = 1U << 30;
constexpr std::uint64_t tsc_at_start = std::uint64_t{1} << 44;  // it then ticks twice a nanosecond

struct event;
using slot_owners = std::array<event*, max_general + 2>;

// Every thread runs on a PMU and a clock of its own.
struct thread {
    std::uint64_t now = 0;
    std::uint64_t advances = 0;
    std::array<std::uint64_t, max_general + 2> counters{};
    slot_owners owners{};
    std::size_t core = 0;
    std::uint64_t allowed_cores = ~std::uint64_t{0};
    unsigned first_slot = 0;
    std::size_t rotation = 0;
    int rdpmcs_until_race = 0;
    int reads_until_rotation = 0;
    bool counters_taken = false;  // by someone else, all of them

    [[nodiscard]] bool may_run_on(std::size_t index) const { return (allowed_cores >> index & 1) != 0; }
};

enum class event_state { error, off, inactive, active };

struct event {
    perf_event_attr attr{};  // a generic event's config has lost its PMU bits
    thread* task = nullptr;
    event* leader = nullptr;
    std::optional<std::size_t> core;  // none for a software member
    event_state state = event_state::off;
    int descriptor = -1;
    std::optional<unsigned> slot;
    std::uint64_t id = 0, count = 0, prev_count = 0, enabled = 0, running = 0;
    std::uint64_t remainder = 0;  // of options::divisor
    std::int64_t period_left = 0;
    volatile perf_event_mmap_page* page = nullptr;  // a writable view of user_page
    long user_page = 0;

    [[nodiscard]] bool is_on() const { return state > event_state::off && leader->state > event_state::off; }
    [[nodiscard]] bool is_on_its_core() const { return !leader->core || leader->core == task->core; }
};

struct kernel {
    options config;  // core_types is never empty here
    statistics stats{};
    std::vector<open_call> open_calls{};
    std::list<event> events{};  // oldest first
    std::map<long, thread> threads{};
    std::uint64_t last_id = 0;
    long process = 0;
    std::string file_root{};

    [[nodiscard]] std::uint64_t mask() const { return ~std::uint64_t{0} >> (64 - config.width); }
    [[nodiscard]] std::int64_t max_period() const { return static_cast<std::int64_t>(mask() >> 1); }
    [[nodiscard]] std::uint64_t weight(std::uint32_t type, std::uint64_t event_config) const;
    thread& calling_thread();

    // scheduler.cpp: which event has which counter
    std::optional<unsigned> claim_slot(slot_owners& owners, unsigned first, event& e) const;
    bool schedule_in(event& leader);
    void schedule_out(event& e) const;
    void reschedule(thread& t);
    void take_counters(thread& t, bool taken);
    void migrate(thread& t, std::size_t core);
    void race(thread& t);
    void release_if_unused(event& e);

    // counting.cpp: counters, clocks and the mapped page
    void publish(const event& e) const;
    void collect(event& e) const;
    void program(event& e) const;
    void interrupt_if_overflowed(event& e) const;
    void count(event& e, std::uint64_t amount) const;
    void run(thread& t, std::uint64_t ns);
    void tick(thread& t);
    void advance(thread& t, std::uint64_t ns);
    std::optional<std::uint64_t> rdpmc(std::uint32_t index);

    // open.cpp and descriptors.cpp: system calls, which return -errno on failure
    long open(const perf_event_attr* attr, int pid, int cpu, int group, unsigned long flags);
    event* find(long descriptor);
    long read(event& e, void* buffer, std::size_t size);
    long ioctl(event& e, unsigned request, long argument);
    long map(event& e, long address, std::size_t size, long protection, long flags, long offset);
    void forget_mapping(event& e);
    void close(event& e);
};

// Holds the one lock. False while there is no machine.
class locked_kernel {
  public:
    locked_kernel();
    ~locked_kernel();
    locked_kernel(const locked_kernel&) = delete;
    locked_kernel& operator=(const locked_kernel&) = delete;

    explicit operator bool() const { return kernel_ != nullptr; }
    kernel* operator->() const;

  private:
    kernel* kernel_ = nullptr;
    bool locked_ = false;
};

// Goes straight to Linux, and returns -errno on failure.
long real_syscall(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0, long f = 0);

// The definition that ours hides.
void* next_definition(const char* name);

[[noreturn]] void die(const char* why);

// trap.cpp
void install_trap();
void remove_trap();

// files.cpp
[[nodiscard]] std::string write_files(const options& chosen);
// The openat system call, with the fake files in place. It returns -errno on failure.
long open_at(long folder, const char* path, long flags, long permissions);

}  // namespace fakepmu::detail
