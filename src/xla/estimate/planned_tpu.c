// A slice of TPUs that is not here, for libtpu to compile for.
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "xla/estimate/planned.h"
#include "xla/estimate/tpu_cost.h"
#include "xla/kernels/grid.h"

typedef struct {
    Planned planned;
    TpuSlice slice;
    // Only a flag that holds for a whole process makes libtpu show a kernel's schedule, and it would then write
    // gigabytes about the rest of a program. So a second process compiles the kernels alone.
    pid_t helper;
    FILE *requests, *replies;
    KernelCosts kernels;
} PlannedTpu;

static bool load_topology(PlannedTpu *tpu, const char *plugin) {
    static const int64_t one_chip[] = {1, 1, 1};
    prepare_libtpu(false);
    PJRT_NamedValue option =
        tpu->slice.chips == 1
            ? pjrt_option(
                  "chips_per_host_bounds",
                  (PJRT_NamedValue){.type = PJRT_NamedValue_kInt64List, .int64_array_value = one_chip, .value_size = 3})
            : pjrt_option("chip_config_name",
                          (PJRT_NamedValue){.type = PJRT_NamedValue_kString, .string_value = "megacore"});
    bool needs_option = tpu->slice.chips == 1 || !strcmp(tpu->slice.chip->name, "v4");
    return planned_load(&tpu->planned, plugin, tpu->slice.topology, &option, needs_option);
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
static char *schedule_report(const PlannedTpu *tpu, const char *folder, Source *source) {
    source_point_to_code(source);
    AUTO(file_unmap) Slice report = {0};
    remove_tree(folder);
    if (!tpu->planned.topology || !make_folders(folder) || !planned_compile_source(&tpu->planned, source) ||
        !map_dump(folder, "*schedule-analysis_final_bundles.txt", &report))
        return format_string("%s", error_message());
    return duplicate(report.data, MIN(report.size, 200));
}

static void serve_schedules(PlannedTpu *tpu, const char *plugin) {
    AUTO_FREE char *folder = path_join(tpu->planned.folder, "kernel");
    const char *given = getenv("LIBTPU_INIT_ARGS");
    AUTO_FREE char *flags = format_string("%s --xla_jf_dump_to=%s --xla_jf_dump_llo_text=true "
                                          "--xla_jf_dump_llo_pass_label_regex=final_bundles",
                                          given ? given : "", folder);
    setenv("LIBTPU_INIT_ARGS", flags, 1);
    for (Source source = {0};
         receive_text(tpu->requests, &source.code) && receive_text(tpu->requests, &source.options);) {
        if (!tpu->planned.topology) (void)load_topology(tpu, plugin);
        AUTO_FREE char *report = schedule_report(tpu, folder, &source);
        send_text(tpu->replies, slice_of(report));
    }
    _exit(0);
}

static bool start_helper(PlannedTpu *tpu, const char *plugin) {
    int ends[2];
    fflush(NULL);
    signal(SIGPIPE, SIG_IGN);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) || (tpu->helper = fork()) < 0)
        return fail_errno("cannot start a second process");
    bool is_helper = !tpu->helper;
    close(ends[!is_helper]);
    tpu->requests = fdopen(ends[is_helper], is_helper ? "r" : "w");
    tpu->replies = fdopen(dup(ends[is_helper]), is_helper ? "w" : "r");
    if (is_helper) serve_schedules(tpu, plugin);
    return true;
}

// Asks about each kernel that has no price yet. The helper answers while the whole program compiles here.
static bool request_schedules(Planned *planned, const Graph *graph) {
    PlannedTpu *tpu = (PlannedTpu *)planned;
    for (size_t at = 0; at < graph->root->nodes.count; at++) {
        const GridKernel *kernel = grid_kernel_of(graph->root->nodes.items[at]);
        KernelCost *cost = kernel ? kernel_cost(&tpu->kernels, slice_of(kernel->name)) : NULL;
        if (kernel && !cost) {
            Graph *alone = grid_alone(graph->root->nodes.items[at]);
            AUTO(source_free) Source source = {0};
            bool ok = source_of(&tpu->planned.xla, alone, NULL, &source);
            graph_free(alone);
            if (!ok) return false;
            send_text(tpu->requests, text_slice(&source.code));
            send_text(tpu->requests, text_slice(&source.options));
            PUSH(&tpu->kernels, (KernelCost){0});
            cost = &tpu->kernels.items[tpu->kernels.count - 1];
            memcpy(cost->name, kernel->name, sizeof cost->name);
        }
        if (cost) cost->cells = kernel->rows * kernel->columns;
    }
    return true;
}

static bool receive_schedules(PlannedTpu *tpu) {
    static const char label[] = "total scheduled bundles:";
    bool ok = true;
    for (size_t i = 0; i < tpu->kernels.count; i++) {
        KernelCost *cost = &tpu->kernels.items[i];
        if (cost->bundles) continue;
        AUTO(text_free) Text report = {0};
        if (!receive_text(tpu->replies, &report)) return fail("the process that compiles kernels has died");
        const char *found = strstr(report.items, label);
        cost->bundles = found ? strtoll(found + strlen(label), NULL, 10) : -1;
        if (!found) ok = fail("%s", report.items);
    }
    return ok;
}

static bool estimate_from_dumps(Planned *planned, const char *dumps, Estimate *estimate) {
    PlannedTpu *tpu = (PlannedTpu *)planned;
    AUTO(file_unmap) Slice dump = {0};
    return receive_schedules(tpu) && dumps && map_dump(dumps, "*.after_codegen.txt", &dump) &&
           estimate_tpu_program(dump, tpu->slice.chip, planned->xla.device.replicas, &tpu->kernels, estimate);
}

static void stop_helper(Planned *planned) {
    PlannedTpu *tpu = (PlannedTpu *)planned;
    free(tpu->kernels.items);
    if (tpu->helper <= 0) return;
    fclose(tpu->requests);
    fclose(tpu->replies);
    waitpid(tpu->helper, NULL, 0);
}

Device *xla_plan_for_tpus(XlaOptions options, TpuSlice slice) {
    PlannedTpu *tpu = NEW(PlannedTpu, 1);
    Planned *planned = &tpu->planned;
    *planned = (Planned){.prepare = request_schedules, .cost = estimate_from_dumps, .finish = stop_helper};
    planned->xla.chip = slice.chip;
    tpu->slice = slice;
    bool ok = planned_start(planned, options, slice.chip->kind, slice.devices, slice.chip->memory_bytes);
    if (ok && options.plugin) ok = start_helper(tpu, options.plugin) && load_topology(tpu, options.plugin);
    if (ok) return &planned->xla.device;
    device_close(&planned->xla.device);
    return NULL;
}
