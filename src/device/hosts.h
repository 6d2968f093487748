// Lets the hosts of a pod compare what only one of them may know. Each must make the same calls, and waits for the
// rest.
#pragma once

#include "graph/device.h"

bool hosts_range(Device *device, int32_t value, int32_t *min, int32_t *max);
bool hosts_all(Device *device, bool holds_here, bool *holds_everywhere);
// Fails once SIGINT or SIGTERM has reached any of them, for work that is too long to finish first.
bool hosts_carry_on(Device *device);
// Needs no agreement, and so is never true on a pod: the other hosts would wait for ever for one that stopped alone.
bool lone_host_interrupted(const Device *device);
