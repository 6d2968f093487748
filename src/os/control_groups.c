#include "os/control_groups.h"

#include <stdio.h>

enum { LINE_SIZE = 4096 };

// Leaves what follows `key` in `rest`, or nothing if no line starts with it.
static void read_after_key(const char *folder, const char *name, const char *key, char rest[LINE_SIZE]) {
    AUTO_FREE char *path = format_string("%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    rest[0] = '\0';
    if (!file) return;
    char line[LINE_SIZE];
    while (!rest[0] && fgets(line, sizeof line, file))
        if (starts_with(line, key)) snprintf(rest, LINE_SIZE, "%s", line + strlen(key));
    fclose(file);
}

int64_t read_kernel_number(const char *folder, const char *name, const char *key) {
    char text[LINE_SIZE], *end;
    read_after_key(folder, name, key, text);
    int64_t number = strtoll(text, &end, 10);
    return end == text ? -1 : number;
}

// Goes up to the mount itself, which is the group of a container that sees only its own.
static void add_with_parents(ControlGroups *groups, const char *mount, char *group, int version) {
    for (;;) {
        PUSH(groups, (ControlGroup){format_string("%s%s", mount, group), version});
        char *last_slash = strrchr(group, '/');
        if (!last_slash) return;
        *last_slash = '\0';
    }
}

static bool lists(const char *names, const char *name) {
    AUTO_FREE char *padded_names = format_string(",%s,", names);
    AUTO_FREE char *padded_name = format_string(",%s,", name);
    return strstr(padded_names, padded_name) != NULL;
}

// A line of /proc/self/cgroup is "4:cpu,cpuacct:/docker/abc" in version 1, and "0::/pod/job" in version 2.
ControlGroups control_groups(const char *root, const char *controller) {
    ControlGroups groups = {0};
    AUTO_FREE char *path = format_string("%s/proc/self/cgroup", root);
    AUTO_FREE char *mount_v1 = format_string("%s/sys/fs/cgroup/%s", root, controller);
    AUTO_FREE char *mount_v2 = format_string("%s/sys/fs/cgroup", root);
    FILE *file = fopen(path, "re");
    if (!file) return groups;
    char line[LINE_SIZE];
    while (fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        char *group = strsep(&rest, "\n");
        if (!group) continue;
        if (!*controllers)
            add_with_parents(&groups, mount_v2, group, 2);
        else if (lists(controllers, controller))
            add_with_parents(&groups, mount_v1, group, 1);
    }
    fclose(file);
    return groups;
}

void control_groups_free(ControlGroups *groups) {
    for (size_t i = 0; i < groups->count; i++) free(groups->items[i].folder);
    free(groups->items);
}

// A group may use `quota` microseconds of processor time in each `period`.
static int64_t cores_of_group(ControlGroup group) {
    int64_t quota, period;
    if (group.version == 1) {
        quota = read_kernel_number(group.folder, "cpu.cfs_quota_us", "");
        period = read_kernel_number(group.folder, "cpu.cfs_period_us", "");
    } else {
        char both[LINE_SIZE], *after_quota;
        read_after_key(group.folder, "cpu.max", "", both);
        quota = strtoll(both, &after_quota, 10);
        period = strtoll(after_quota, NULL, 10);
    }
    return quota > 0 && period > 0 ? divide_up(quota, period) : INT64_MAX;
}

int64_t quota_in_cores(const char *root) {
    AUTO(control_groups_free) ControlGroups groups = control_groups(root, "cpu");
    int64_t tightest = INT64_MAX;
    for (size_t i = 0; i < groups.count; i++) {
        int64_t cores = cores_of_group(groups.items[i]);
        tightest = MIN(tightest, cores);
    }
    return tightest;
}
