#include "os/memory_info.h"

#include <sys/resource.h>
#include <unistd.h>

#include "os/control_groups.h"

static const double SMALL_BYTES = 16 << 20;

static void narrow(MemoryInfo *memory, int64_t limit, int64_t used, const char *bound) {
    int64_t left = MAX(0, limit - MAX(0, used));
    memory->total = MIN(memory->total, limit);
    if (left < memory->available) *memory = (MemoryInfo){memory->total, left, bound};
}

// What the two versions of control groups call things. Cached files count as used, but give way.
static const struct {
    const char *limit, *used, *cached[2];
} NAMES[] = {
    [1] = {"memory.limit_in_bytes", "memory.usage_in_bytes", {"total_active_file ", "total_inactive_file "}},
    [2] = {"memory.max", "memory.current", {"active_file ", "inactive_file "}},
};

static void narrow_by_container(MemoryInfo *memory, const char *root) {
    AUTO(control_groups_free) ControlGroups groups = control_groups(root, "memory");
    for (size_t i = 0; i < groups.count; i++) {
        const char *folder = groups.items[i].folder;
        int version = groups.items[i].version;
        int64_t limit = read_kernel_number(folder, NAMES[version].limit, "");
        if (limit <= 0) continue;
        int64_t used = read_kernel_number(folder, NAMES[version].used, "");
        for (int kind = 0; kind < 2; kind++) {
            int64_t cached = read_kernel_number(folder, "memory.stat", NAMES[version].cached[kind]);
            used -= MAX(0, cached);
        }
        narrow(memory, limit, used, "within the container's limit");
    }
}

// Linux does not enforce the first of these, but it is how batch schedulers say what a job may take.
static void narrow_by_ulimits(MemoryInfo *memory, const char *root) {
    static const struct {
        int resource;
        const char *used, *bound;
    } limits[] = {{RLIMIT_RSS, "RssAnon:", "within ulimit -m"},
                  {RLIMIT_DATA, "VmData:", "within ulimit -d"},
                  {RLIMIT_AS, "VmSize:", "within ulimit -v"}};
    for (int i = 0; i < COUNT_OF(limits); i++) {
        struct rlimit limit;
        if (!getrlimit(limits[i].resource, &limit) && limit.rlim_cur < INT64_MAX)
            narrow(memory, (int64_t)limit.rlim_cur, 1024 * read_kernel_number(root, "proc/self/status", limits[i].used),
                   limits[i].bound);
    }
}

MemoryInfo memory_under(const char *root) {
    int64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    int64_t unused = read_kernel_number(root, "proc/meminfo", "MemAvailable:");
    int64_t swap = MAX(0, read_kernel_number(root, "proc/meminfo", "SwapFree:"));
    MemoryInfo memory = {physical, unused < 0 ? physical : MIN(physical, 1024 * (unused + swap)), "on this machine"};
    narrow_by_container(&memory, root);
    narrow_by_ulimits(&memory, root);
    return memory;
}

MemoryInfo memory_now(void) { return memory_under("/"); }

bool memory_check(MemoryInfo memory, double bytes, const char *what) {
    return bytes <= (double)memory.available ||
           fail_memory("%s needs about %.2f GB of memory, and %.2f GB is available %s", what, bytes / 1e9,
                       (double)memory.available / 1e9, memory.bound);
}

bool budget_take(MemoryBudget *budget, double bytes) {
    budget->taken += bytes;
    if (budget->taken <= SMALL_BYTES) return true;
    if (!budget->memory.bound) budget->memory = memory_now();
    return memory_check(budget->memory, budget->taken, budget->what);
}
