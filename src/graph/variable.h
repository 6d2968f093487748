// A variable: a tensor that stays on a device between runs of a program, such as a weight or the KV cache.
// device.h has the functions that make, write and free one.
#pragma once

#include "base/type.h"

typedef struct Device Device;
typedef struct Variable Variable;

// Matrices that lie end to end in one variable, so that one product can use them all. Each is still loaded by itself.
typedef struct {
    Variable *whole;
    int part_count, written_count;
    char *staged; // the whole, on the host, until every part has been written
} Joined;

struct Variable {
    Device *device;
    Type type;        // on each replica
    bool is_sharded;  // each replica has its own part, along axis 0, and the host sees them joined
    bool is_sparse;   // much of it may never be touched
    bool is_borrowed; // its storage is the caller's
    void *storage;    // the back end's; NULL, which reads as zeros, until first needed
    Joined *joined;   // if it is only some rows of a larger variable, from `first_row` on
    int64_t first_row;
};
