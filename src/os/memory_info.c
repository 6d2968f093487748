#include "os/memory_info.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/error.h"

static const double SMALL_BYTES = 16 << 20;

// The number after `key` at the start of a line; -1 if there is none, as where a limit is "max".
static int64_t read_number(const char *folder, const char *name, const char *key) {
    AUTO_FREE char *path = format_string("%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    int64_t number = -1;
    for (char line[256], *end; file && number < 0 && fgets(line, sizeof line, file);) {
        if (!starts_with(line, key)) continue;
        number = strtoll(line + strlen(key), &end, 10);
        if (end == line + strlen(key)) number = -1;
    }
    if (file) fclose(file);
    return number;
}

static void narrow(MemoryInfo *memory, int64_t limit, int64_t used, const char *bound) {
    int64_t left = MAX(0, limit - MAX(0, used));
    memory->total = MIN(memory->total, limit);
    if (left < memory->available) *memory = (MemoryInfo){memory->total, left, bound};
}

// What the two versions of control groups call things. Cached files count as used, but give way.
typedef struct {
    const char *controller, *mount, *limit, *used, *cached[2];
} Naming;
static const Naming NAMINGS[] = {
    {"::", "sys/fs/cgroup", "memory.max", "memory.current", {"active_file ", "inactive_file "}},
    {":memory:",
     "sys/fs/cgroup/memory",
     "memory.limit_in_bytes",
     "memory.usage_in_bytes",
     {"total_active_file ", "total_inactive_file "}},
};

// Up to the mount itself, which is the group of a container that sees only its own.
static void narrow_by_groups(MemoryInfo *memory, const char *root, const Naming *naming, const char *group) {
    AUTO_FREE char *folder = format_string("%s/%s%.*s", root, naming->mount, (int)strcspn(group, "\n"), group);
    for (char *below_mount = folder + strlen(root) + 1 + strlen(naming->mount), *last = folder; last;) {
        int64_t limit = read_number(folder, naming->limit, ""), used = read_number(folder, naming->used, "");
        for (int i = 0; i < 2 && limit > 0; i++) used -= MAX(0, read_number(folder, "memory.stat", naming->cached[i]));
        if (limit > 0) narrow(memory, limit, used, "within the container's limit");
        last = strrchr(below_mount, '/');
        if (last) *last = '\0';
    }
}

static void narrow_by_container(MemoryInfo *memory, const char *root) {
    AUTO_FREE char *path = format_string("%s/proc/self/cgroup", root);
    FILE *file = fopen(path, "re");
    for (char line[4096]; file && fgets(line, sizeof line, file);) {
        const char *after_id = line + strcspn(line, ":");
        for (const Naming *naming = NAMINGS; naming < NAMINGS + COUNT_OF(NAMINGS); naming++)
            if (starts_with(after_id, naming->controller))
                narrow_by_groups(memory, root, naming, after_id + strlen(naming->controller));
    }
    if (file) fclose(file);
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
            narrow(memory, (int64_t)limit.rlim_cur, 1024 * read_number(root, "proc/self/status", limits[i].used),
                   limits[i].bound);
    }
}

MemoryInfo memory_under(const char *root) {
    int64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    int64_t unused = read_number(root, "proc/meminfo", "MemAvailable:");
    int64_t swap = MAX(0, read_number(root, "proc/meminfo", "SwapFree:"));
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
