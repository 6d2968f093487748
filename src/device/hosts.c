#include "device/hosts.h"

#include "graph/ops.h"
#include "os/system.h"

bool hosts_range(Device *device, int32_t value, int32_t *min, int32_t *max) {
    *min = *max = value;
    if (device->hosts == 1) return true;
    Graph *graph = graph_new("agree");
    graph_fetch(op_all_gather(graph_feed(graph, TYPE(I32, 1)), device->replicas));
    Program *program = program_compile(device, graph);
    AUTO_FREE int32_t *values = NEW(int32_t, device->replicas);
    bool ok = program && program_run(program, FEEDS(&value), FETCHES(values));
    program_free(program);
    for (int i = 0; i < device->replicas && ok; i++) {
        *min = MIN(*min, values[i]);
        *max = MAX(*max, values[i]);
    }
    return ok;
}

bool hosts_all(Device *device, bool holds_here, bool *holds_everywhere) {
    int32_t min, max;
    bool ok = hosts_range(device, holds_here, &min, &max);
    *holds_everywhere = min;
    return ok;
}

bool hosts_carry_on(Device *device) {
    bool is_calm;
    return hosts_all(device, !interrupted(), &is_calm) && (is_calm || fail_interrupted());
}

bool lone_host_interrupted(const Device *device) { return device->hosts == 1 && interrupted(); }
