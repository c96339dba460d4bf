#include <missmeter/detail/base/os/perf_event.hpp>

#include <core/helpers.hpp>

#include <linux/perf_event.h>

#include <cstring>

namespace {

namespace os = mm::detail::os;

template <class Set>
std::uint64_t attr_flags(Set set) {
    perf_event_attr attr{};
    set(attr);
    os::perf_attr ours;
    std::memcpy(static_cast<void*>(&ours), &attr, sizeof ours);
    return ours.flags;
}

}  // namespace

TEST_CASE("the library's copy of the perf interface agrees with the kernel's header") {
    static_assert(sizeof(os::perf_attr) == PERF_ATTR_SIZE_VER5);
    static_assert(offsetof(os::perf_attr, read_format) == offsetof(perf_event_attr, read_format));
    static_assert(offsetof(os::perf_attr, breakpoint_type) == offsetof(perf_event_attr, bp_type));
    static_assert(offsetof(os::perf_attr, config1) == offsetof(perf_event_attr, config1));
    static_assert(offsetof(os::perf_page, offset) == offsetof(perf_event_mmap_page, offset));
    static_assert(offsetof(os::perf_page, counter_width) == offsetof(perf_event_mmap_page, pmc_width));
    static_assert(offsetof(os::perf_page, time_offset) == offsetof(perf_event_mmap_page, time_offset));
    static_assert(os::read_group_with_times ==
                  (PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));

    CHECK(attr_flags([](auto& a) { a.disabled = 1; }) == os::perf_flag::disabled);
    CHECK(attr_flags([](auto& a) { a.inherit = 1; }) == os::perf_flag::inherit);
    CHECK(attr_flags([](auto& a) { a.exclude_user = 1; }) == os::perf_flag::exclude_user);
    CHECK(attr_flags([](auto& a) { a.exclude_kernel = 1; }) == os::perf_flag::exclude_kernel);
    CHECK(attr_flags([](auto& a) { a.exclude_hv = 1; }) == os::perf_flag::exclude_hypervisor);
    CHECK(attr_flags([](auto& a) { a.exclude_guest = 1; }) == os::perf_flag::exclude_guest);

    perf_event_mmap_page page{};
    page.cap_user_rdpmc = 1;
    CHECK(page.capabilities == os::perf_capability::direct_reads);
    page.cap_user_time = 1;
    CHECK(page.capabilities == (os::perf_capability::direct_reads | os::perf_capability::clock));

#ifdef PERF_ATTR_SIZE_VER7  // headers of Linux 5.13 or later
    static_assert(offsetof(os::perf_page, time_mask) == offsetof(perf_event_mmap_page, time_mask));
    CHECK(attr_flags([](auto& a) { a.inherit_thread = 1; }) == os::perf_flag::inherit_threads_only);
    page.capabilities = 0;
    page.cap_user_time_short = 1;
    CHECK(page.capabilities == os::perf_capability::short_clock);
#endif
}
