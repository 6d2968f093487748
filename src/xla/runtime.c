// Runs compiled programs, which PJRT calls executables.
//
// On each chip a launch takes the feeds and then the variables, and returns the fetches and then the new values of the
// variables that it assigns. It is asynchronous, as in CUDA: the host waits only when it needs a fetch.
#include "xla/runtime.h"

#include <assert.h>

#include "base/hash.h"
#include "graph/ops.h"
#include "xla/buffers.h"
#include "xla/cache.h"
#include "xla/memory_stats.h"

// A fetch on its way to the host, from xla_start until xla_finish.
typedef struct {
    PJRT_Buffer *buffer;
    PJRT_Event *done;
} Download;

typedef struct {
    PJRT_LoadedExecutable *executable;
    size_t *device_order; // the local devices' indices, in the order in which the executable takes their arguments
    Download *downloads;  // one for each fetch
    uint32_t launches;    // counted from first_launch_count
} Compiled;

// ---- Compiling.

// Returns the number of local devices if it is none of them.
static size_t local_index_of(const Xla *xla, const PJRT_Device *device) {
    size_t local = 0;
    while (local < xla->local.count && xla->local.items[local].device != device) local++;
    return local;
}

static bool find_device_order(const Xla *xla, Compiled *compiled) {
    PJRT_ARGUMENTS(found, LoadedExecutable_AddressableDevices, .executable = compiled->executable);
    if (!PJRT_CALL(xla->api, LoadedExecutable_AddressableDevices, &found)) return false;
    bool are_ours = found.num_addressable_devices == xla->local.count;
    for (size_t i = 0; i < xla->local.count && are_ours; i++) {
        compiled->device_order[i] = local_index_of(xla, found.addressable_devices[i]);
        are_ours = compiled->device_order[i] < xla->local.count;
    }
    if (!are_ours) return fail("XLA placed it on other devices than it was asked to");
    return true;
}

static bool record_memory_of_loaded(const Xla *xla, const Compiled *compiled, Program *program) {
    PJRT_ARGUMENTS(get, LoadedExecutable_GetExecutable, .loaded_executable = compiled->executable);
    if (!PJRT_CALL(xla->api, LoadedExecutable_GetExecutable, &get)) return false;
    bool recorded = record_memory_stats(xla, get.executable, program);
    bool destroyed = PJRT_DO(xla->api, Executable_Destroy, .executable = get.executable);
    return recorded && destroyed;
}

// Hosts that are in step give a launch the same id, which lets a TPU's runtime notice when they are not. So a program
// counts its launches from a hash of its text: the same on every host, but not the same as another program's.
static uint32_t first_launch_count(const Source *source) {
    enum { HEX_DIGITS = 2 * sizeof(uint32_t) };
    Fingerprint fingerprint = fingerprint_of(text_slice(&source->code));
    fingerprint.hex[HEX_DIGITS] = '\0';
    return (uint32_t)strtoul(fingerprint.hex, NULL, 16);
}

static int next_launch_id(Compiled *compiled) {
    int id = 1 + (int)(compiled->launches % INT32_MAX); // 0 would mean no id
    compiled->launches++;
    return id;
}

bool xla_compile(Program *program) {
    Xla *xla = (Xla *)program->device;
    Graph *graph = program->graph;
    AUTO(source_free) Source source = {0};
    if (!source_of(xla, graph, NULL, &source)) return false;
    if (!source_dump(xla, graph->name, &source)) return false;
    PJRT_LoadedExecutable *executable = load_or_compile(xla, &source);
    if (!executable) return fail_in("program %s", graph->name);

    Compiled *compiled = NEW(Compiled, 1);
    *compiled = (Compiled){.executable = executable,
                           .device_order = NEW(size_t, xla->local.count),
                           .downloads = NEW(Download, graph->fetches.count),
                           .launches = first_launch_count(&source)};
    program->compiled = compiled;
    if (!find_device_order(xla, compiled)) return fail_in("program %s", graph->name);
    if (!record_memory_of_loaded(xla, compiled, program)) return fail_in("program %s", graph->name);
    return true;
}

void xla_discard(Program *program) {
    const Xla *xla = (Xla *)program->device;
    Compiled *compiled = program->compiled;
    (void)xla_finish(program);
    (void)PJRT_DO(xla->api, LoadedExecutable_Destroy, .executable = compiled->executable);
    free(compiled->device_order);
    free(compiled->downloads);
    free(compiled);
}

// ---- Launching. `local` is an index among the local devices.

static PJRT_Buffer **bound_buffers(Binding binding) { return variable_buffers(binding.before->attributes.variable); }

// Uploads the feeds to one device, and lists after them the buffers that the variables have there.
static bool gather_arguments(const Program *program, size_t local, const void *const *feeds, PJRT_Buffer **arguments) {
    const Xla *xla = (Xla *)program->device;
    const Graph *graph = program->graph;
    for (size_t i = 0; i < graph->feeds.count; i++) {
        Value feed = graph->feeds.items[i];
        arguments[i] = buffer_upload(xla, xla->local.items[local], feed->type, feeds[i], feed->attributes.is_sharded);
        if (!arguments[i]) return false;
    }
    for (size_t i = 0; i < graph->bindings.count; i++)
        arguments[graph->feeds.count + i] = bound_buffers(graph->bindings.items[i])[local];
    return true;
}

// Takes ownership of the buffers that a launch returns on one device.
typedef void (*ResultHandler)(const Program *program, size_t local, PJRT_Buffer **results, const void *context);

// Starts the program on every local device.
static bool launch(const Program *program, const void *const *feeds, ResultHandler take_results, const void *context) {
    const Xla *xla = (Xla *)program->device;
    const Graph *graph = program->graph;
    Compiled *compiled = program->compiled;
    size_t devices = xla->local.count;
    size_t argument_count = graph->feeds.count + graph->bindings.count;
    size_t max_results = graph->fetches.count + graph->bindings.count;

    AUTO(arena_free) Arena arena = {0};
    PJRT_Buffer ***arguments = ARENA_NEW(&arena, PJRT_Buffer **, devices); // [devices][argument_count]
    PJRT_Buffer ***results = ARENA_NEW(&arena, PJRT_Buffer **, devices);   // [devices][max_results]
    bool ok = true;
    for (size_t i = 0; i < devices; i++) {
        arguments[i] = ARENA_NEW(&arena, PJRT_Buffer *, argument_count);
        results[i] = ARENA_NEW(&arena, PJRT_Buffer *, max_results);
        if (ok) ok = gather_arguments(program, compiled->device_order[i], feeds, arguments[i]);
    }

    PJRT_WITH_SPARE(PJRT_ExecuteOptions) options = {0};
    options.value.struct_size = PJRT_ExecuteOptions_STRUCT_SIZE;
    options.value.launch_id = next_launch_id(compiled);
    PJRT_ARGUMENTS(run, LoadedExecutable_Execute, .executable = compiled->executable, .options = &options.value,
                   .argument_lists = (PJRT_Buffer *const *const *)arguments, .num_devices = devices,
                   .num_args = argument_count, .output_lists = results);
    if (ok) ok = PJRT_CALL(xla->api, LoadedExecutable_Execute, &run);

    for (size_t i = 0; i < devices; i++) {
        // PJRT keeps a destroyed buffer's memory until the launch has finished with it.
        for (size_t feed = 0; feed < graph->feeds.count; feed++) buffer_destroy(xla, arguments[i][feed]);
        if (ok) take_results(program, compiled->device_order[i], results[i], context);
    }
    return ok;
}

static void take_fetches_and_variables(const Program *program, size_t local, PJRT_Buffer **results,
                                       const void *context) {
    (void)context;
    const Xla *xla = (Xla *)program->device;
    const Graph *graph = program->graph;
    Compiled *compiled = program->compiled;
    // A fetch is the same on every replica, so only the first local device's is kept.
    for (size_t i = 0; i < graph->fetches.count; i++) {
        if (local == 0)
            compiled->downloads[i].buffer = results[i];
        else
            buffer_destroy(xla, results[i]);
    }
    size_t next_result = graph->fetches.count;
    for (size_t i = 0; i < graph->bindings.count; i++) {
        Binding binding = graph->bindings.items[i];
        if (!binding.after) continue;
        PJRT_Buffer **buffers = bound_buffers(binding);
        buffer_destroy(xla, buffers[local]); // only its handle is left: its memory now belongs to the result
        buffers[local] = results[next_result];
        next_result++;
    }
}

static bool start_downloads(const Program *program, void *const *fetches) {
    const Xla *xla = (Xla *)program->device;
    const Graph *graph = program->graph;
    Compiled *compiled = program->compiled;
    for (size_t i = 0; i < graph->fetches.count; i++) {
        if (!fetches[i]) continue;
        Download *download = &compiled->downloads[i];
        if (!buffer_start_download(xla, download->buffer, graph->fetches.items[i]->type, fetches[i], &download->done))
            return false;
    }
    return true;
}

bool xla_start(Program *program, const void *const *feeds, void *const *fetches) {
    bool ok = launch(program, feeds, take_fetches_and_variables, NULL);
    if (ok) ok = start_downloads(program, fetches);
    if (!ok) (void)xla_finish(program); // so that no download is left writing to the caller's memory
    return ok;
}

bool xla_finish(Program *program) {
    const Xla *xla = (Xla *)program->device;
    Compiled *compiled = program->compiled;
    bool ok = true;
    for (size_t i = 0; i < program->graph->fetches.count; i++) {
        Download *download = &compiled->downloads[i];
        if (!pjrt_await(xla->api, download->done)) ok = false;
        buffer_destroy(xla, download->buffer);
        *download = (Download){0};
    }
    return ok;
}

// ---- Filling variables with zeros.

// `context` is a variable for each of the program's fetches.
static void take_fetches_as_storage(const Program *program, size_t local, PJRT_Buffer **results, const void *context) {
    const Xla *xla = (Xla *)program->device;
    Variable *const *variables = context;
    for (size_t i = 0; i < program->graph->fetches.count; i++) {
        if (!variables[i]->storage) variables[i]->storage = NEW(PJRT_Buffer *, xla->local.count);
        variable_buffers(variables[i])[local] = results[i];
    }
}

// A KV cache or an optimizer's state is gigabytes of zeros, which a program makes far sooner than the host could send.
bool xla_clear(Variable *const *variables, size_t count) {
    // Each variable is filled from its own zero in a feed, so that the compiler can neither fold nor merge the results.
    Graph *graph = graph_new("zeros");
    Value zero_feed = graph_feed(graph, TYPE(F32, (int64_t)count));
    for (size_t i = 0; i < count; i++) {
        Type type = variables[i]->type;
        Value zero = op_cast(op_element(zero_feed, (int64_t)i), type.dtype);
        graph_fetch(op_broadcast(zero, type));
    }
    Program *program = program_compile(variables[0]->device, graph);
    if (!program) return false;
    assert(program->graph->feeds.count == 1);
    AUTO_FREE float *zeros = NEW(float, count);
    bool ok = launch(program, FEEDS(zeros), take_fetches_as_storage, variables);
    program_free(program);
    return ok;
}
