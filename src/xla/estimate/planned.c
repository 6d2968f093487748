// The back end of a planned device. It compiles programs and estimates their cost, but keeps no variables and runs
// nothing.
#include "xla/estimate/planned.h"

#include <glob.h>
#include <stdio.h>

#include "os/file.h"
#include "os/system.h"
#include "xla/kernels/attention_check.h"
#include "xla/memory_stats.h"
#include "xla/profiler.h"
#include "xla/tuning.h"

bool planned_load(Planned *planned, const char *plugin, const char *topology, const PJRT_NamedValue *settings,
                  size_t count) {
    int saved = silence_standard_error(); // libtpu announces itself whatever the log level
    planned->xla.api = pjrt_load(plugin);
    PJRT_ARGUMENTS(create, TopologyDescription_Create, .topology_name = topology,
                   .topology_name_size = strlen(topology), .create_options = settings, .num_options = count);
    bool ok = planned->xla.api != NULL;
    if (ok) ok = PJRT_CALL(planned->xla.api, TopologyDescription_Create, &create);
    restore_standard_error(saved);
    planned->topology = create.topology;
    return ok;
}

PJRT_Executable *planned_compile_source(const Planned *planned, const Source *source) {
    PJRT_ARGUMENTS(compile, Compile, .topology = planned->topology, .program = &source->program.value,
                   .compile_options = source->options.items, .compile_options_size = source->options.count);
    return PJRT_CALL(planned->xla.api, Compile, &compile) ? compile.executable : NULL;
}

bool map_dump(const char *folder, const char *pattern, Slice *contents) {
    AUTO_FREE char *path = path_join(folder, pattern);
    glob_t found = {0};
    glob(path, 0, NULL, &found);
    const char *largest = NULL;
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (!largest || file_size(found.gl_pathv[i]) > file_size(largest)) largest = found.gl_pathv[i];
    bool ok = largest ? file_map(largest, contents) : fail("this plugin wrote no %s to estimate from", pattern);
    globfree(&found);
    return ok;
}

static bool compile_and_record_memory(const Planned *planned, const Source *source, Program *program) {
    PJRT_Executable *executable = planned_compile_source(planned, source);
    program->device->stats.compilations++;
    if (!executable) return false;
    bool ok = record_memory_stats(&planned->xla, executable, program);
    (void)PJRT_DO(planned->xla.api, Executable_Destroy, .executable = executable);
    return ok;
}

static bool compile_and_estimate(Planned *planned, const Source *source, const char *dumps, Program *program) {
    if (planned->before_compiling && !planned->before_compiling(planned, program->graph)) return false;
    remove_tree(dumps); // an earlier program may have had the same name
    bool compiled = compile_and_record_memory(planned, source, program);
    bool estimated = planned->after_compiling(planned, compiled ? dumps : NULL, program->estimate);
    return compiled && estimated;
}

static bool planned_compile(Program *program) {
    Planned *planned = (Planned *)program->device;
    const char *name = program->graph->name;
    AUTO_FREE char *dumps = path_join(planned->folder ? planned->folder : "", name);
    AUTO_FREE char *dump_to = format_string("xla_dump_to=%s", dumps);
    const char *flags[] = {dump_to, "xla_dump_hlo_as_text=true", planned->dump_flags[0], planned->dump_flags[1], NULL};
    AUTO(source_free) Source source = {0};
    if (!source_of(&planned->xla, program->graph, flags, &source)) return false;
    if (!source_dump(&planned->xla, name, &source)) return false;
    program->estimate = NEW(Estimate, 1);
    if (!planned->topology) return true; // with no plugin, printing it was all that we can do
    if (!compile_and_estimate(planned, &source, dumps, program)) return fail_in("program %s", name);
    return true;
}

static bool ignore_write(Variable *variable, const void *data) {
    (void)variable;
    (void)data;
    return true;
}

static bool refuse_to_run(Program *program, const void *const *feeds, void *const *fetches) {
    (void)feeds;
    (void)fetches;
    return fail("%s is only planned for, and cannot run anything", program->device->description);
}

static void planned_close(Device *device) {
    Planned *planned = (Planned *)device;
    if (planned->before_closing) planned->before_closing(planned);
    if (planned->topology) (void)PJRT_DO(planned->xla.api, TopologyDescription_Destroy, .topology = planned->topology);
    if (planned->folder && !getenv("NANOCHAT_KEEP_DUMPS")) remove_tree(planned->folder);
    free(planned->folder);
    xla_free_settings(&planned->xla);
    free(planned);
}

static const Backend planned_backend = {.write = ignore_write,
                                        .compile = planned_compile,
                                        .start = refuse_to_run,
                                        .close = planned_close,
                                        .fused_attention = checked_attention,
                                        .start_profile = xla_start_profile,
                                        .finish_profile = xla_finish_profile};

bool planned_start(Planned *planned, XlaOptions options, const char *kind, int devices, double memory_bytes) {
    Xla *xla = &planned->xla;
    int replicas = options.replicas ? options.replicas : devices;
    xla->device = (Device){.backend = &planned_backend,
                           .name = options.name,
                           .replicas = replicas,
                           .hosts = 1,
                           .is_accelerator = true,
                           .memory_bytes = (int64_t)memory_bytes};
    if (replicas > devices) return fail("%d devices were asked for, and there are %d", replicas, devices);
    xla_adapt_to_chip(xla, options);
    snprintf(xla->device.description, sizeof xla->device.description, "%d x %s", replicas, kind);
    if (replicas < devices) { // libtpu then aborts unless it is told which devices to use
        xla->device_ids = NEW(int, replicas);
        for (int i = 0; i < replicas; i++) xla->device_ids[i] = i;
    }
    if (!options.plugin) return true;
    planned->folder = make_temporary_folder(getenv("NANOCHAT_KEEP_DUMPS"));
    return planned->folder != NULL;
}
