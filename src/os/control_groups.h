// Linux's control groups, through which a container or a batch scheduler limits a process's memory and processor time.
// `root` is the folder that holds proc and sys: "/", except in tests.
#pragma once

#include "base/text.h"

typedef struct {
    char *folder;
    int version; // 1 or 2, which name their files differently
} ControlGroup;
typedef ARRAY(ControlGroup) ControlGroups;

// This process's group and each one above it, since the limits of all of them hold. `controller` is "cpu" or "memory".
ControlGroups control_groups(const char *root, const char *controller);
void control_groups_free(ControlGroups *groups);

// The number after `key` at the start of a line in a kernel's file; -1 if there is none, as where a limit is "max".
int64_t read_kernel_number(const char *folder, const char *name, const char *key);

int64_t quota_in_cores(const char *root); // the tightest, rounded up; INT64_MAX if there is none
