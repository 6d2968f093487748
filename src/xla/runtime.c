// A variable's storage is an array with a buffer for each local device.
#include "xla/runtime.h"

#include "base/hash.h"
#include "graph/ops.h"

typedef struct {
    PJRT_Buffer *buffer;
    PJRT_Event *event;
} Download;

typedef struct {
    PJRT_LoadedExecutable *executable;
    size_t *order;       // which local device each of Execute's lists is for
    Download *downloads; // one for each fetch, under way from start to finish
    uint32_t launches;   // counted from a number that the program's text decides
} Compiled;

static void destroy_buffer(const Xla *xla, PJRT_Buffer *buffer) {
    if (buffer) (void)PJRT_DO(xla->api, Buffer_Destroy, .buffer = buffer);
}

static PJRT_Buffer *upload(const Xla *xla, LocalDevice to, Type type, const void *data, bool is_sharded) {
    static const PJRT_Buffer_Type elements[] = {[F32] = PJRT_Buffer_Type_F32,
                                                [BF16] = PJRT_Buffer_Type_BF16,
                                                [I32] = PJRT_Buffer_Type_S32,
                                                [BOOL] = PJRT_Buffer_Type_PRED,
                                                [I8] = PJRT_Buffer_Type_S8};
    PJRT_ARGUMENTS(send, Client_BufferFromHostBuffer, .client = xla->client, .device = to.device,
                   .data = (const char *)data + (is_sharded ? to.replica * type_bytes(type) : 0),
                   .type = elements[type.dtype], .dims = type.dims, .num_dims = type.rank,
                   .host_buffer_semantics = PJRT_HostBufferSemantics_kImmutableOnlyDuringCall);
    if (!PJRT_CALL(xla->api, Client_BufferFromHostBuffer, &send)) return NULL;
    if (send.done_with_host_buffer) (void)PJRT_DO(xla->api, Event_Destroy, .event = send.done_with_host_buffer);
    return send.buffer;
}

// A TPU reorders dimensions, so the host's layout must be spelled out.
static bool start_download(const Xla *xla, Download *download, Type type, void *data) {
    int64_t minor_to_major[MAX_RANK];
    for (int i = 0; i < type.rank; i++) minor_to_major[i] = type.rank - 1 - i;
    PJRT_WITH_SPARE(PJRT_Buffer_MemoryLayout) layout = {0};
    layout.value = (PJRT_Buffer_MemoryLayout){
        .struct_size = PJRT_Buffer_MemoryLayout_STRUCT_SIZE,
        .type = PJRT_Buffer_MemoryLayout_Type_Tiled,
        .tiled = {.struct_size = PJRT_Buffer_MemoryLayout_Tiled_STRUCT_SIZE,
                  .minor_to_major = minor_to_major,
                  .minor_to_major_size = type.rank},
    };
    PJRT_ARGUMENTS(receive, Buffer_ToHostBuffer, .src = download->buffer, .host_layout = &layout.value, .dst = data,
                   .dst_size = type_bytes(type));
    bool ok = PJRT_CALL(xla->api, Buffer_ToHostBuffer, &receive);
    download->event = receive.event;
    return ok;
}

void xla_release(Variable *variable) {
    const Xla *xla = (Xla *)variable->device;
    for (size_t i = 0; variable->storage && i < xla->local.count; i++)
        destroy_buffer(xla, ((PJRT_Buffer **)variable->storage)[i]);
    free(variable->storage);
    variable->storage = NULL;
}

bool xla_write(Variable *variable, const void *data) {
    const Xla *xla = (Xla *)variable->device;
    size_t bytes = type_bytes(variable->type);
    void *zeros = data ? NULL : pages_new(bytes);
    xla_release(variable);
    PJRT_Buffer **buffers = variable->storage = NEW(PJRT_Buffer *, xla->local.count);
    bool ok = data || zeros;
    for (size_t i = 0; i < xla->local.count && ok; i++) {
        buffers[i] =
            upload(xla, xla->local.items[i], variable->type, data ? data : zeros, data && variable->is_sharded);
        ok = buffers[i];
    }
    pages_free(zeros, bytes);
    if (!ok) xla_release(variable);
    return ok;
}

bool xla_read(const Variable *variable, void *data) {
    const Xla *xla = (Xla *)variable->device;
    Download download = {*(PJRT_Buffer **)variable->storage, NULL};
    return start_download(xla, &download, variable->type, data) && pjrt_await(xla->api, download.event);
}

static bool find_order(const Xla *xla, Compiled *compiled) {
    PJRT_ARGUMENTS(found, LoadedExecutable_AddressableDevices, .executable = compiled->executable);
    if (!PJRT_CALL(xla->api, LoadedExecutable_AddressableDevices, &found)) return false;
    bool ok = found.num_addressable_devices == xla->local.count;
    for (size_t i = 0; i < xla->local.count && ok; i++) {
        size_t *local = &compiled->order[i];
        while (*local < xla->local.count && xla->local.items[*local].device != found.addressable_devices[i]) ++*local;
        ok = *local < xla->local.count;
    }
    return ok || fail("XLA placed it on other devices than it was asked to");
}

static bool inspect(const Xla *xla, const Compiled *compiled, Program *program) {
    PJRT_ARGUMENTS(get, LoadedExecutable_GetExecutable, .loaded_executable = compiled->executable);
    if (!PJRT_CALL(xla->api, LoadedExecutable_GetExecutable, &get)) return false;
    bool ok = inspect_executable(xla, get.executable, program);
    return PJRT_DO(xla->api, Executable_Destroy, .executable = get.executable) && ok;
}

static uint32_t first_launch_id(const Source *source) {
    Fingerprint fingerprint = fingerprint_of(text_slice(&source->code));
    fingerprint.hex[8] = '\0';
    return (uint32_t)strtoul(fingerprint.hex, NULL, 16);
}

bool xla_compile(Program *program) {
    Xla *xla = (Xla *)program->device;
    AUTO(source_free) Source source = {0};
    if (!source_of(xla, program->graph, NULL, &source) || !source_dump(xla, program->graph->name, &source))
        return false;
    PJRT_LoadedExecutable *executable = load_or_compile(xla, &source);
    if (!executable) return fail_in("program %s", program->graph->name);
    Compiled *compiled = program->compiled = NEW(Compiled, 1);
    *compiled = (Compiled){executable, NEW(size_t, xla->local.count), NEW(Download, program->graph->fetches.count),
                           .launches = first_launch_id(&source)};
    return (find_order(xla, compiled) && inspect(xla, compiled, program)) ||
           fail_in("program %s", program->graph->name);
}

static PJRT_Buffer **buffer_of(Binding binding, size_t local) {
    return (PJRT_Buffer **)binding.before->attributes.variable->storage + local;
}

static bool gather_arguments(const Program *program, size_t local, const void *const *feeds, PJRT_Buffer **arguments) {
    const Xla *xla = (Xla *)program->device;
    const Graph *graph = program->graph;
    for (size_t i = 0; i < graph->bindings.count; i++)
        arguments[graph->feeds.count + i] = *buffer_of(graph->bindings.items[i], local);
    for (size_t i = 0; i < graph->feeds.count; i++) {
        Value feed = graph->feeds.items[i];
        arguments[i] = upload(xla, xla->local.items[local], feed->type, feeds[i], feed->attributes.is_sharded);
        if (!arguments[i]) return false;
    }
    return true;
}

// Every replica fetches the same, so only the first local one's fetches are kept.
static void adopt_results(const Program *program, size_t local, PJRT_Buffer **results, const void *context) {
    (void)context;
    const Xla *xla = (Xla *)program->device;
    const Graph *graph = program->graph;
    for (size_t i = 0; i < graph->fetches.count; i++, results++) {
        if (local)
            destroy_buffer(xla, *results);
        else
            ((Compiled *)program->compiled)->downloads[i].buffer = *results;
    }
    for (size_t i = 0; i < graph->bindings.count; i++) {
        if (!graph->bindings.items[i].after) continue;
        destroy_buffer(xla, *buffer_of(graph->bindings.items[i], local));
        *buffer_of(graph->bindings.items[i], local) = *results++;
    }
}

// Hosts that are in step give a launch the same id, which lets a TPU's runtime notice when they are not. 0 means none.
static int next_launch_id(Compiled *compiled) { return 1 + (int)(compiled->launches++ % INT32_MAX); }

// Starts the program on each local device, and has `adopt` take that device's results.
typedef void (*Adopter)(const Program *program, size_t local, PJRT_Buffer **results, const void *context);
static bool execute(const Program *program, const void *const *feeds, Adopter adopt, const void *context) {
    const Xla *xla = (Xla *)program->device;
    const Graph *graph = program->graph;
    Compiled *compiled = program->compiled;
    size_t devices = xla->local.count, argument_count = graph->feeds.count + graph->bindings.count;
    AUTO(arena_free) Arena arena = {0};
    PJRT_Buffer ***arguments = ARENA_NEW(&arena, PJRT_Buffer **, devices),
                ***results = ARENA_NEW(&arena, PJRT_Buffer **, devices);
    bool ok = true;
    for (size_t i = 0; i < devices; i++) {
        arguments[i] = ARENA_NEW(&arena, PJRT_Buffer *, argument_count);
        results[i] = ARENA_NEW(&arena, PJRT_Buffer *, graph->fetches.count + graph->bindings.count);
        ok = ok && gather_arguments(program, compiled->order[i], feeds, arguments[i]);
    }
    PJRT_WITH_SPARE(PJRT_ExecuteOptions) options = {0};
    options.value.struct_size = PJRT_ExecuteOptions_STRUCT_SIZE;
    options.value.launch_id = next_launch_id(compiled);
    PJRT_ARGUMENTS(run, LoadedExecutable_Execute, .executable = compiled->executable, .options = &options.value,
                   .argument_lists = (PJRT_Buffer *const *const *)arguments, .num_devices = devices,
                   .num_args = argument_count, .output_lists = results);
    ok = ok && PJRT_CALL(xla->api, LoadedExecutable_Execute, &run);
    for (size_t i = 0; i < devices; i++) {
        for (size_t feed = 0; feed < graph->feeds.count; feed++) destroy_buffer(xla, arguments[i][feed]);
        if (ok) adopt(program, compiled->order[i], results[i], context);
    }
    return ok;
}

static void adopt_as_storage(const Program *program, size_t local, PJRT_Buffer **results, const void *context) {
    Variable *const *variables = context;
    for (size_t i = 0; i < program->graph->fetches.count; i++) {
        if (!variables[i]->storage) variables[i]->storage = NEW(PJRT_Buffer *, ((Xla *)program->device)->local.count);
        ((PJRT_Buffer **)variables[i]->storage)[local] = results[i];
    }
}

// A cache or a set of moments is gigabytes of zeros, which a program makes far sooner than the host could send them.
bool xla_clear(Variable *const *variables, size_t count) {
    Graph *graph = graph_new("zeros");
    // Each has a zero of its own as input, so that the compiler can neither fold nor merge the results.
    AUTO_FREE float *zeros = NEW(float, count);
    Value zero = graph_feed(graph, TYPE(F32, (int64_t)count));
    for (size_t i = 0; i < count; i++) {
        Type type = variables[i]->type;
        graph_fetch(op_broadcast(op_cast(op_element(zero, (int64_t)i), type.dtype), type));
    }
    Program *program = program_compile(variables[0]->device, graph);
    bool ok = program && execute(program, FEEDS(zeros), adopt_as_storage, variables);
    program_free(program);
    return ok;
}

bool xla_start(Program *program, const void *const *feeds, void *const *fetches) {
    const Xla *xla = (Xla *)program->device;
    const Graph *graph = program->graph;
    Compiled *compiled = program->compiled;
    bool ok = execute(program, feeds, adopt_results, NULL);
    for (size_t i = 0; i < graph->fetches.count && ok; i++)
        ok = !fetches[i] || start_download(xla, &compiled->downloads[i], graph->fetches.items[i]->type, fetches[i]);
    if (!ok) (void)xla_finish(program);
    return ok;
}

bool xla_finish(Program *program) {
    const Xla *xla = (Xla *)program->device;
    bool ok = true;
    for (size_t i = 0; i < program->graph->fetches.count; i++) {
        Download *download = &((Compiled *)program->compiled)->downloads[i];
        ok &= pjrt_await(xla->api, download->event);
        destroy_buffer(xla, download->buffer);
        *download = (Download){0};
    }
    return ok;
}

void xla_discard(Program *program) {
    Compiled *compiled = program->compiled;
    (void)xla_finish(program);
    (void)PJRT_DO(((Xla *)program->device)->api, LoadedExecutable_Destroy, .executable = compiled->executable);
    free(compiled->order);
    free(compiled->downloads);
    free(compiled);
}
