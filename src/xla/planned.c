// A slice of TPUs that is not here: libtpu compiles for it, and its dumps say what each op costs.
#include <glob.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/system.h"
#include "xla/client.h"
#include "xla/grid.h"
#include "xla/pricing.h"

typedef struct {
    Xla xla;
    TpuSlice slice;
    PJRT_TopologyDescription *topology;
    char *folder; // for dumps
    // Only a flag that holds for a whole process makes libtpu show a kernel's schedule, and it would then write
    // gigabytes about the rest of a program. So a second process compiles the kernels alone.
    pid_t helper;
    FILE *requests, *replies;
    KernelPrices kernels;
} Planned;

static bool load_topology(Planned *planned, const char *plugin) {
    static const int64_t one_chip[] = {1, 1, 1};
    prepare_libtpu(false);
    int saved = silence_standard_error(); // it announces itself whatever the log level
    planned->xla.api = pjrt_load(plugin);
    PJRT_NamedValue option =
        planned->slice.chips == 1
            ? pjrt_option(
                  "chips_per_host_bounds",
                  (PJRT_NamedValue){.type = PJRT_NamedValue_kInt64List, .int64_array_value = one_chip, .value_size = 3})
            : pjrt_option("chip_config_name",
                          (PJRT_NamedValue){.type = PJRT_NamedValue_kString, .string_value = "megacore"});
    PJRT_ARGUMENTS(create, TopologyDescription_Create, .topology_name = planned->slice.topology,
                   .topology_name_size = strlen(planned->slice.topology), .create_options = &option,
                   .num_options = planned->slice.chips == 1 || !strcmp(planned->slice.chip->name, "v4"));
    bool ok = planned->xla.api && PJRT_CALL(planned->xla.api, TopologyDescription_Create, &create);
    restore_standard_error(saved);
    planned->topology = create.topology;
    return ok;
}

static PJRT_Executable *compile_source(const Planned *planned, const Source *source) {
    PJRT_ARGUMENTS(compile, Compile, .topology = planned->topology, .program = &source->program,
                   .compile_options = source->options.items, .compile_options_size = source->options.count);
    return PJRT_CALL(planned->xla.api, Compile, &compile) ? compile.executable : NULL;
}

// The largest file that matches, mapped.
static bool map_dump(const char *folder, const char *pattern, Slice *contents) {
    AUTO_FREE char *path = path_join(folder, pattern);
    glob_t found = {0};
    glob(path, 0, NULL, &found);
    const char *largest = NULL;
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (!largest || file_size(found.gl_pathv[i]) > file_size(largest)) largest = found.gl_pathv[i];
    bool ok = largest ? file_map(largest, contents) : fail("this libtpu wrote no %s to estimate from", pattern);
    globfree(&found);
    return ok;
}

static void send_text(FILE *stream, Slice text) {
    fwrite(&text.size, sizeof text.size, 1, stream);
    fwrite(text.data, 1, text.size, stream);
    fflush(stream);
}

static bool receive_text(FILE *stream, Text *text) {
    if (fread(&text->count, sizeof text->count, 1, stream) != 1) return false;
    RESERVE(text, text->count + 1);
    text->items[text->count] = '\0';
    return fread(text->items, 1, text->count, stream) == text->count;
}

// The kernel's own report is the largest, as it quotes the kernel's body.
static char *schedule_report(const Planned *planned, const char *folder, Source *source) {
    source->program = (PJRT_Program){PJRT_Program_STRUCT_SIZE, NULL, source->code.items, source->code.count, "mlir", 4};
    AUTO(file_unmap) Slice report = {0};
    remove_tree(folder);
    if (!planned->topology || !make_folders(folder) || !compile_source(planned, source) ||
        !map_dump(folder, "*schedule-analysis_final_bundles.txt", &report))
        return format_string("%s", error_message());
    return duplicate(report.data, MIN(report.size, 200));
}

static void serve_schedules(Planned *planned, const char *plugin) {
    AUTO_FREE char *folder = path_join(planned->folder, "kernel");
    const char *given = getenv("LIBTPU_INIT_ARGS");
    AUTO_FREE char *flags = format_string("%s --xla_jf_dump_to=%s --xla_jf_dump_llo_text=true "
                                          "--xla_jf_dump_llo_pass_label_regex=final_bundles",
                                          given ? given : "", folder);
    setenv("LIBTPU_INIT_ARGS", flags, 1);
    for (Source source = {0};
         receive_text(planned->requests, &source.code) && receive_text(planned->requests, &source.options);) {
        if (!planned->topology) (void)load_topology(planned, plugin);
        AUTO_FREE char *report = schedule_report(planned, folder, &source);
        send_text(planned->replies, slice_of(report));
    }
    _exit(0);
}

static bool start_helper(Planned *planned, const char *plugin) {
    int ends[2];
    fflush(NULL);
    signal(SIGPIPE, SIG_IGN);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) || (planned->helper = fork()) < 0)
        return fail_errno("cannot start a second process");
    bool is_helper = !planned->helper;
    close(ends[!is_helper]);
    planned->requests = fdopen(ends[is_helper], is_helper ? "r" : "w");
    planned->replies = fdopen(dup(ends[is_helper]), is_helper ? "w" : "r");
    if (is_helper) serve_schedules(planned, plugin);
    return true;
}

// Asks about each kernel that has no price yet. The helper answers while the whole program compiles here.
static bool request_schedules(Planned *planned, const Graph *graph) {
    for (size_t at = 0; at < graph->root->nodes.count; at++) {
        const GridKernel *kernel = grid_kernel_of(graph->root->nodes.items[at]);
        KernelPrice *price = kernel ? kernel_price(&planned->kernels, slice_of(kernel->name)) : NULL;
        if (kernel && !price) {
            Graph *alone = grid_alone(graph->root->nodes.items[at]);
            AUTO(source_free) Source source = {0};
            bool ok = source_of(&planned->xla, alone, NULL, &source);
            graph_free(alone);
            if (!ok) return false;
            send_text(planned->requests, text_slice(&source.code));
            send_text(planned->requests, text_slice(&source.options));
            PUSH(&planned->kernels, (KernelPrice){0});
            price = &planned->kernels.items[planned->kernels.count - 1];
            memcpy(price->name, kernel->name, sizeof price->name);
        }
        if (price) price->cells = kernel->rows * kernel->columns;
    }
    return true;
}

static bool receive_schedules(Planned *planned) {
    static const char label[] = "total scheduled bundles:";
    bool ok = true;
    for (size_t i = 0; i < planned->kernels.count; i++) {
        KernelPrice *price = &planned->kernels.items[i];
        if (price->bundles) continue;
        AUTO(text_free) Text report = {0};
        if (!receive_text(planned->replies, &report)) return fail("the process that compiles kernels has died");
        const char *found = strstr(report.items, label);
        price->bundles = found ? strtoll(found + strlen(label), NULL, 10) : -1;
        if (!found) ok = fail("%s", report.items);
    }
    return ok;
}

static bool planned_compile(Program *program) {
    Planned *planned = (Planned *)program->device;
    AUTO_FREE char *folder = path_join(planned->folder, program->graph->name);
    AUTO_FREE char *dump_flag = format_string("xla_dump_to=%s", folder);
    const char *flags[] = {dump_flag, "xla_dump_hlo_as_text=true", NULL};
    AUTO(source_free) Source source = {0};
    remove_tree(folder);
    if (!source_of(&planned->xla, program->graph, flags, &source) || !request_schedules(planned, program->graph))
        return false;
    PJRT_Executable *executable = compile_source(planned, &source);
    bool ok = receive_schedules(planned) && executable && inspect_executable(&planned->xla, executable, program);
    if (executable) (void)PJRT_DO(planned->xla.api, Executable_Destroy, .executable = executable);
    AUTO(file_unmap) Slice dump = {0};
    program->estimate = NEW(Estimate, 1);
    program->device->stats.compilations++;
    ok = ok && map_dump(folder, "*.after_codegen.txt", &dump) &&
         price_program(dump, planned->slice.chip, program->device->replicas, &planned->kernels, program->estimate);
    return ok || fail_in("program %s", program->graph->name);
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
    if (planned->helper > 0) {
        fclose(planned->requests);
        fclose(planned->replies);
        waitpid(planned->helper, NULL, 0);
    }
    if (planned->topology) (void)PJRT_DO(planned->xla.api, TopologyDescription_Destroy, .topology = planned->topology);
    if (planned->folder && !getenv("NANOCHAT_KEEP_DUMPS")) remove_tree(planned->folder);
    free(planned->folder);
    free(planned->kernels.items);
    free(planned->xla.verdicts.items);
    free(planned->xla.device_ids);
    free(planned);
}

static const Backend planned_backend = {.write = ignore_write,
                                        .compile = planned_compile,
                                        .start = refuse_to_run,
                                        .close = planned_close,
                                        .fused_attention = checked_attention,
                                        .start_profile = start_profile,
                                        .finish_profile = finish_profile};

Device *xla_open_planned(XlaOptions options, TpuSlice slice) {
    int replicas = options.replicas ? options.replicas : slice.devices;
    if (replicas > slice.devices)
        return fail_null("%d devices were asked for, and there are %d", replicas, slice.devices);
    Planned *planned = NEW(Planned, 1);
    Xla *xla = &planned->xla;
    planned->slice = slice;
    xla->chip = slice.chip;
    xla->attention = slice.chip->has_kernels ? options.attention : ATTENTION_PLAIN;
    xla->device = (Device){.backend = &planned_backend,
                           .name = "tpu",
                           .replicas = replicas,
                           .hosts = 1,
                           .dtype = BF16,
                           .is_accelerator = true,
                           .memory_bytes = (int64_t)slice.chip->memory_bytes};
    snprintf(xla->device.description, sizeof xla->device.description, "%d x %s", replicas, slice.chip->kind);
    if (replicas < slice.devices) { // with no placement, libtpu would abort
        xla->device_ids = NEW(int, replicas);
        for (int i = 0; i < replicas; i++) xla->device_ids[i] = i;
    }
    planned->folder = make_temporary_folder(getenv("NANOCHAT_KEEP_DUMPS"));
    if (planned->folder && start_helper(planned, options.plugin) && load_topology(planned, options.plugin))
        return &xla->device;
    planned_close(&xla->device);
    return NULL;
}
