// Limits on memory and processor time, read from copies of the files that the kernel keeps.
#include "support/support.h"

#include "os/control_groups.h"
#include "os/memory_info.h"

static void put(const char *machine, const char *name, const char *contents) {
    AUTO_FREE char *path = path_join(machine, name);
    free(temporary_file(path, slice_of(contents)));
}

static MemoryInfo memory_of(const char *machine) {
    put(machine, "proc/meminfo", "MemTotal: 900000 kB\nMemAvailable:   400000 kB\nSwapFree: 100000 kB\n");
    AUTO_FREE char *root = base_dir_path(machine);
    return memory_under(root);
}

TEST(a_machine_offers_what_is_unused_and_its_swap) {
    put("bare", "proc/self/cgroup", "0::/\n");
    put("bare", "sys/fs/cgroup/memory.max", "max\n");
    MemoryInfo memory = memory_of("bare");
    assert_int_equal(memory.available, 512000000);
    OK(memory_check(memory, 512e6, "it"));
    REFUSED(memory_check(memory, 3e9, "it"),
            "it needs about 3.00 GB of memory, and 0.51 GB is available on this machine");
    assert_int_equal(error_kind(), ERROR_MEMORY);
}

TEST(the_tightest_group_above_counts_and_its_cache_does_not) {
    put("v2", "proc/self/cgroup", "0::/pod/job\n");
    put("v2", "sys/fs/cgroup/pod/job/memory.max", "300000000\n");
    put("v2", "sys/fs/cgroup/pod/job/memory.current", "1000\n");
    put("v2", "sys/fs/cgroup/pod/memory.max", "400000000\n");
    put("v2", "sys/fs/cgroup/pod/memory.current", "390000000\n");
    put("v2", "sys/fs/cgroup/pod/memory.stat", "anon 7\ninactive_file 80000000\nactive_file 10000000\n");
    MemoryInfo memory = memory_of("v2");
    assert_int_equal(memory.total, 300000000);
    REFUSED(memory_check(memory, 2e8, "it"), "0.10 GB is available within the container's limit");
}

// Such a container is told its path on the host, but has its own group at the mount.
TEST(the_older_kind_of_group_counts_too) {
    put("v1", "proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/abc\n0::/\n");
    put("v1", "sys/fs/cgroup/memory/memory.limit_in_bytes", "200000000\n");
    put("v1", "sys/fs/cgroup/memory/memory.usage_in_bytes", "60000000\n");
    put("v1", "sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 10000000\n");
    MemoryInfo memory = memory_of("v1");
    assert_int_equal(memory.total, 200000000);
    assert_int_equal(memory.available, 150000000);
}

static int64_t quota_of(const char *machine) {
    AUTO_FREE char *root = base_dir_path(machine);
    return quota_in_cores(root);
}

TEST(a_quota_counts_wherever_it_is_set) {
    put("free", "proc/self/cgroup", "0::/\n");
    put("free", "sys/fs/cgroup/cpu.max", "max 100000\n");
    assert_int_equal(quota_of("free"), INT64_MAX);

    put("nested", "proc/self/cgroup", "0::/pod/job\n");
    put("nested", "sys/fs/cgroup/pod/job/cpu.max", "800000 100000\n");
    put("nested", "sys/fs/cgroup/pod/cpu.max", "125000 50000\n");
    assert_int_equal(quota_of("nested"), 3);

    put("older", "proc/self/cgroup", "6:cpuset:/other\n5:cpu,cpuacct:/docker/abc\n");
    put("older", "sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "100000\n");
    put("older", "sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000\n");
    put("older", "sys/fs/cgroup/cpu/docker/abc/cpu.cfs_quota_us", "-1\n");
    put("older", "sys/fs/cgroup/cpu/docker/abc/cpu.cfs_period_us", "100000\n");
    put("older", "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "400000\n");
    put("older", "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    assert_int_equal(quota_of("older"), 4);
}

RUN_TESTS(ONCE(a_quota_counts_wherever_it_is_set), ONCE(a_machine_offers_what_is_unused_and_its_swap),
          ONCE(the_tightest_group_above_counts_and_its_cache_does_not), ONCE(the_older_kind_of_group_counts_too))
