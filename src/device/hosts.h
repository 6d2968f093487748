// Agreement among the hosts of a pod. A pod is a set of accelerators that spans several machines, its hosts, and each
// host runs its own copy of this program. They must all take the same path, even on news that only one of them has.
//
// The hosts_* calls are collectives: every host must make the same call, and waits in it for the others.
#pragma once

#include "graph/device.h"

bool hosts_range(Device *device, int32_t value, int32_t *min, int32_t *max); // of the values that the hosts pass
bool hosts_all(Device *device, bool holds_here, bool *holds_everywhere);
// Fails on every host once SIGINT or SIGTERM has reached any of them. For work that is too long to finish first.
bool hosts_carry_on(Device *device);

// Whether such a signal has come, with no collective. It is always false on a pod, where the other hosts would wait for
// ever for one that stopped alone.
bool lone_host_interrupted(const Device *device);
