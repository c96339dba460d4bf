// perf_event_open, with its checks in the kernel's order.
#include <fakepmu/kernel.hpp>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace fakepmu::detail {
namespace {

bool is_generic(const perf_event_attr& attr) {
    return attr.type == PERF_TYPE_HARDWARE || attr.type == PERF_TYPE_HW_CACHE;
}

// Every dynamic type counts as hardware, so that the host's own PMUs stay out of reach.
bool is_hardware(const perf_event_attr& attr) {
    return is_generic(attr) || attr.type == PERF_TYPE_RAW || attr.type >= PERF_TYPE_MAX;
}

// perf_init_event: a generic event may name its PMU in config, and an untyped one takes the first.
std::optional<std::size_t> core_for(const options& config, const perf_event_attr& attr) {
    std::uint64_t type = is_generic(attr) ? attr.config >> 32 : attr.type;
    if (type == 0) type = PERF_TYPE_RAW;
    for (std::size_t core = 0; core < config.core_types.size(); ++core) {
        if (config.core_types[core].type == type) return core;
    }
    return type == PERF_TYPE_RAW ? std::optional<std::size_t>{0} : std::nullopt;
}

int refused(options& config, opens of, const perf_event_attr& attr) {
    for (refusal& rule : config.refusals) {
        if (rule.of != of || rule.config.value_or(attr.config) != attr.config) continue;
        if (rule.after == 0) return rule.error;
        --rule.after;
    }
    return 0;
}

// Permission comes before the PMU is looked up, so EACCES can hide ENOENT.
int first_error(options& config, const open_call& call) {
    const perf_event_attr& attr = call.attr;
    if (const int error = refused(config, opens::all, attr)) return error;
    if (config.paranoid > 2) return EACCES;
    if (attr.read_format >= PERF_FORMAT_MAX) return EINVAL;
    if (!attr.exclude_kernel) {
        if (const int error = refused(config, opens::kernel_mode, attr)) return error;
        if (config.paranoid > 1) return EACCES;
    }
    if (call.pid == -1 && config.paranoid > 0) return EACCES;
    if (!is_hardware(attr)) return 0;
    if (const int error = refused(config, opens::hardware, attr)) return error;
    if (!core_for(config, attr)) return ENOENT;
    if (config.needs_exclude_guest && !attr.exclude_guest) return EOPNOTSUPP;
    if (attr.type == PERF_TYPE_HARDWARE && (attr.config & 0xffffffff) >= PERF_COUNT_HW_MAX) return EINVAL;
    return 0;
}

// validate_group, which assumes an empty PMU and overlooks disabled siblings.
bool fits_its_group(kernel& k, event& added) {
    if (!added.core) return true;
    if (added.leader != nullptr && added.leader->core != added.core) return false;
    slot_owners trial{};
    for (event& e : k.events) {
        const bool checked = e.leader == &e || e.state > event_state::off;
        if (e.leader == added.leader && e.core && checked) k.claim_slot(trial, 0, e);
    }
    return k.claim_slot(trial, 0, added).has_value();
}

long create_event(kernel& k, const open_call& call) {
    if (call.pid == -1 || call.cpu != -1 || call.attr.sample_period != 0) return -ENOSYS;
    if (call.pid != 0 && real_syscall(SYS_tgkill, k.process, call.pid, 0) < 0) return -ESRCH;

    event e;
    e.attr = call.attr;
    if (is_hardware(e.attr)) e.core = core_for(k.config, e.attr);
    if (is_generic(e.attr)) e.attr.config &= 0xffffffff;
    e.task = call.pid == 0 ? &k.calling_thread() : &k.threads[call.pid];
    e.state = e.attr.disabled ? event_state::off : event_state::inactive;
    e.period_left = k.config.scenario == scenario::wrap ? 500 : k.max_period();
    if (call.group != -1) {
        e.leader = k.find(call.group);
        if (e.leader == nullptr) return real_syscall(SYS_fcntl, call.group, F_GETFD) < 0 ? -EBADF : -ENOSYS;
        if (e.leader->leader != e.leader || e.leader->task != e.task) return -EINVAL;
        if (e.attr.pinned || e.attr.exclusive) return -EINVAL;
    }
    if (!fits_its_group(k, e)) return -EINVAL;

    // A real descriptor, so that limits apply and the page has something behind it.
    e.descriptor = memfd_create("fakepmu", (call.flags & PERF_FLAG_FD_CLOEXEC) != 0 ? MFD_CLOEXEC : 0);
    if (e.descriptor < 0) return -errno;
    e.id = ++k.last_id;
    ++k.stats.descriptors;
    event& added = k.events.emplace_back(e);
    if (added.leader == nullptr) added.leader = &added;
    if (added.is_on()) k.reschedule(*added.task);
    return added.descriptor;
}

}  // namespace

long kernel::open(const perf_event_attr* attr, int pid, int cpu, int group, unsigned long flags) {
    if (attr == nullptr) return -EFAULT;
    ++stats.opens;
    ++stats.syscalls;
    open_call call{{}, pid, cpu, group, flags, 0};
    std::memcpy(&call.attr, attr, std::clamp<std::size_t>(attr->size, PERF_ATTR_SIZE_VER0, sizeof *attr));

    if (const int error = first_error(config, call)) {
        call.result = -error;
    } else if (is_hardware(call.attr) || find(group) != nullptr) {
        call.result = create_event(*this, call);
    } else {
        call.result = real_syscall(SYS_perf_event_open, reinterpret_cast<long>(attr), pid, cpu, group,
                                   static_cast<long>(flags));
    }
    open_calls.push_back(call);
    return call.result;
}

}  // namespace fakepmu::detail
