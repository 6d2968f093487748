// The hosts have no connection of their own, so they exchange a number through their chips, by an all-gather.
#include "device/hosts.h"

#include "graph/ops.h"
#include "os/system.h"

// `values` gets one number for each replica: the one that its host passed.
static bool gather_from_replicas(Device *device, int32_t value, int32_t *values) {
    Graph *graph = graph_new("agree");
    graph_fetch(op_all_gather(graph_feed(graph, TYPE(I32, 1)), device->replicas));
    Program *program = program_compile(device, graph);
    if (!program) return false;
    bool ok = program_run(program, FEEDS(&value), FETCHES(values));
    program_free(program);
    return ok;
}

bool hosts_range(Device *device, int32_t value, int32_t *min, int32_t *max) {
    *min = value;
    *max = value;
    if (device->hosts == 1) return true;
    AUTO_FREE int32_t *values = NEW(int32_t, device->replicas);
    if (!gather_from_replicas(device, value, values)) return false;
    for (int i = 0; i < device->replicas; i++) {
        *min = MIN(*min, values[i]);
        *max = MAX(*max, values[i]);
    }
    return true;
}

bool hosts_all(Device *device, bool holds_here, bool *holds_everywhere) {
    int32_t min, max;
    bool ok = hosts_range(device, holds_here, &min, &max);
    *holds_everywhere = min != 0;
    return ok;
}

bool hosts_carry_on(Device *device) {
    bool none_interrupted;
    if (!hosts_all(device, !interrupted(), &none_interrupted)) return false;
    if (!none_interrupted) return fail_interrupted();
    return true;
}

bool lone_host_interrupted(const Device *device) { return device->hosts == 1 && interrupted(); }
