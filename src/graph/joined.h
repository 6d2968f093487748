// Matrices that lie end to end in one variable, so that one product can use them all. Each is still loaded by itself.
#pragma once

#include "graph/device.h"

struct Joined {
    Variable *whole;
    int part_count, written_count;
    char *staged; // the whole, on the host, until every part has been written
};

// The parts differ only in their number of rows, and have no storage yet. From now on each is written once, and
// programs read only the whole. That goes when the last part is freed.
void variables_join(Variable *const *parts, int count);

// For variable_write and variable_free.
bool joined_write(const Variable *part, const void *data);
void joined_leave(const Variable *part);
