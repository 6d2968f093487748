#include "xla/xla.h"

#include <stdio.h>

#include "xla/options.h"
#include "xla/pjrt.h"
#include "xla/stablehlo.h"

typedef struct {
    Device device;
    const PJRT_Api *api;
    PJRT_Client *client;
    PJRT_Device *chip;
} Xla;

static void destroy_buffer(const Xla *xla, PJRT_Buffer *buffer) {
    if (buffer) (void)PJRT_DO(xla->api, Buffer_Destroy, .buffer = buffer);
}

static PJRT_Buffer *upload(const Xla *xla, Type type, const void *data) {
    static const PJRT_Buffer_Type elements[] = {[F32] = PJRT_Buffer_Type_F32,
                                                [BF16] = PJRT_Buffer_Type_BF16,
                                                [I32] = PJRT_Buffer_Type_S32,
                                                [BOOL] = PJRT_Buffer_Type_PRED};
    PJRT_ARGUMENTS(send, Client_BufferFromHostBuffer, .client = xla->client, .device = xla->chip, .data = data,
                   .type = elements[type.dtype], .dims = type.dims, .num_dims = type.rank,
                   .host_buffer_semantics = PJRT_HostBufferSemantics_kImmutableOnlyDuringCall);
    if (!PJRT_CALL(xla->api, Client_BufferFromHostBuffer, &send)) return NULL;
    if (pjrt_await(xla->api, send.done_with_host_buffer)) return send.buffer;
    destroy_buffer(xla, send.buffer);
    return NULL;
}

// A TPU reorders dimensions, so the host's layout must be spelled out.
static bool download(const Xla *xla, PJRT_Buffer *buffer, Type type, void *data) {
    int64_t minor_to_major[MAX_RANK];
    for (int i = 0; i < type.rank; i++) minor_to_major[i] = type.rank - 1 - i;
    PJRT_Buffer_MemoryLayout layout = {
        .struct_size = PJRT_Buffer_MemoryLayout_STRUCT_SIZE,
        .type = PJRT_Buffer_MemoryLayout_Type_Tiled,
        .tiled = {.struct_size = PJRT_Buffer_MemoryLayout_Tiled_STRUCT_SIZE,
                  .minor_to_major = minor_to_major,
                  .minor_to_major_size = type.rank},
    };
    PJRT_ARGUMENTS(receive, Buffer_ToHostBuffer, .src = buffer, .host_layout = &layout, .dst = data,
                   .dst_size = type_bytes(type));
    return PJRT_CALL(xla->api, Buffer_ToHostBuffer, &receive) && pjrt_await(xla->api, receive.event);
}

static void xla_release(Variable *variable) { destroy_buffer((Xla *)variable->device, variable->storage); }

static bool xla_write(Variable *variable, const void *data) {
    size_t bytes = type_bytes(variable->type);
    void *zeros = data ? NULL : pages_new(bytes);
    if (!data && !zeros) return false;
    xla_release(variable);
    variable->storage = upload((Xla *)variable->device, variable->type, data ? data : zeros);
    pages_free(zeros, bytes);
    return variable->storage;
}

static bool xla_read(const Variable *variable, void *data) {
    return download((Xla *)variable->device, variable->storage, variable->type, data);
}

// A donation that XLA ignored would pass every test and double the memory.
static bool check_donations(const Xla *xla, const Graph *graph, PJRT_LoadedExecutable *loaded) {
    int64_t donated = 0;
    for (size_t i = 0; i < graph->bindings.count; i++)
        if (graph->bindings.items[i].after) donated += (int64_t)type_bytes(graph->bindings.items[i].after->type);
    PJRT_ARGUMENTS(get, LoadedExecutable_GetExecutable, .loaded_executable = loaded);
    if (!PJRT_CALL(xla->api, LoadedExecutable_GetExecutable, &get)) return false;
    PJRT_ARGUMENTS(memory, Executable_GetCompiledMemoryStats, .executable = get.executable);
    bool known = PJRT_CALL(xla->api, Executable_GetCompiledMemoryStats, &memory);
    (void)PJRT_DO(xla->api, Executable_Destroy, .executable = get.executable);
    return !known || memory.alias_size_in_bytes >= donated ||
           fail("program %s: XLA updates only %lld of %lld bytes of state in place", graph->name,
                (long long)memory.alias_size_in_bytes, (long long)donated);
}

static bool xla_compile(Program *program) {
    Xla *xla = (Xla *)program->device;
    Graph *graph = program->graph;
    graph_prune(graph);
    graph_expand(graph);
    if (!graph_check(graph)) return false;
    graph_prune(graph);
    AUTO(text_free) Text code = {0};
    AUTO(text_free) Text options = {0};
    print_stablehlo(graph, &code);
    encode_compile_options(1, &options);
    PJRT_Program source = {.struct_size = PJRT_Program_STRUCT_SIZE,
                           .code = code.items,
                           .code_size = code.count,
                           .format = "mlir",
                           .format_size = 4};
    PJRT_ARGUMENTS(compile, Client_Compile, .client = xla->client, .program = &source, .compile_options = options.items,
                   .compile_options_size = options.count);
    if (!PJRT_CALL(xla->api, Client_Compile, &compile)) return fail_in("program %s", graph->name);
    program->compiled = compile.executable;
    xla->device.stats.compilations++;
    return check_donations(xla, graph, compile.executable);
}

static bool execute(const Xla *xla, const Program *program, PJRT_Buffer **arguments, PJRT_Buffer **results) {
    const Graph *graph = program->graph;
    for (size_t i = 0; i < graph->bindings.count; i++)
        arguments[graph->feeds.count + i] = graph->bindings.items[i].before->attributes.variable->storage;
    PJRT_ExecuteOptions options = {.struct_size = PJRT_ExecuteOptions_STRUCT_SIZE};
    PJRT_ARGUMENTS(run, LoadedExecutable_Execute, .executable = program->compiled, .options = &options,
                   .argument_lists = (PJRT_Buffer *const *const *)&arguments, .num_devices = 1,
                   .num_args = graph->feeds.count + graph->bindings.count, .output_lists = &results);
    if (!PJRT_CALL(xla->api, LoadedExecutable_Execute, &run)) return false;
    PJRT_Buffer **updated = results + graph->fetches.count;
    for (size_t i = 0; i < graph->bindings.count; i++) {
        if (!graph->bindings.items[i].after) continue;
        Variable *variable = graph->bindings.items[i].before->attributes.variable;
        xla_release(variable);
        variable->storage = *updated++;
    }
    return true;
}

static bool xla_run(Program *program, const void *const *feeds, void *const *fetches) {
    const Xla *xla = (Xla *)program->device;
    const Graph *graph = program->graph;
    AUTO_FREE PJRT_Buffer **arguments = NEW(PJRT_Buffer *, graph->feeds.count + graph->bindings.count);
    AUTO_FREE PJRT_Buffer **results = NEW(PJRT_Buffer *, graph->fetches.count + graph->bindings.count);
    bool ok = true;
    for (size_t i = 0; i < graph->feeds.count && ok; i++) {
        arguments[i] = upload(xla, graph->feeds.items[i]->type, feeds[i]);
        ok = arguments[i];
    }
    ok = ok && execute(xla, program, arguments, results);
    for (size_t i = 0; i < graph->feeds.count; i++) destroy_buffer(xla, arguments[i]);
    for (size_t i = 0; i < graph->fetches.count; i++) {
        ok = ok && download(xla, results[i], graph->fetches.items[i]->type, fetches[i]);
        destroy_buffer(xla, results[i]);
    }
    return ok;
}

static void xla_discard(Program *program) {
    (void)PJRT_DO(((Xla *)program->device)->api, LoadedExecutable_Destroy, .executable = program->compiled);
}

static void xla_close(Device *device) {
    Xla *xla = (Xla *)device;
    (void)PJRT_DO(xla->api, Client_Destroy, .client = xla->client);
    free(xla);
}

static const Backend xla_backend = {xla_write, xla_read, xla_release, xla_compile, xla_run, xla_discard, xla_close};

Device *xla_open(const char *name, const char *plugin_path) {
    const PJRT_Api *api = pjrt_load(plugin_path);
    PJRT_ARGUMENTS(create, Client_Create, .num_options = 0);
    if (!api || !PJRT_CALL(api, Client_Create, &create)) return NULL;
    Xla *xla = NEW(Xla, 1);
    *xla = (Xla){.device = {.backend = &xla_backend, .name = name}, .api = api, .client = create.client};
    PJRT_ARGUMENTS(found, Client_AddressableDevices, .client = xla->client);
    if (!PJRT_CALL(api, Client_AddressableDevices, &found) ||
        !(found.num_addressable_devices || fail("the plugin %s found no device", plugin_path))) {
        xla_close(&xla->device);
        return NULL;
    }
    xla->chip = found.addressable_devices[0];
    snprintf(xla->device.description, sizeof xla->device.description, "%s (PJRT %d.%d)", name,
             api->pjrt_api_version.major_version, api->pjrt_api_version.minor_version);
    return &xla->device;
}
