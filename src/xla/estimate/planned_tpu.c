// A planned slice of TPUs, for libtpu to compile for.
//
// The cost of one of our kernels comes from its schedule of instructions. Only a flag that holds for a whole process
// makes libtpu show that, and it would then write gigabytes about the rest of a program. So a forked helper process,
// which has that flag, compiles each kernel alone. For each, the parent sends a program's code and options, and the
// helper replies with the start of the compiler's report, or with an error's message.
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/file.h"
#include "xla/estimate/planned.h"
#include "xla/estimate/tpu_cost.h"
#include "xla/kernels/grid_op.h"
#include "xla/xla.h"

enum { REPORT_BYTES = 200 }; // enough of a report to hold its total of bundles

// A KernelCost's `bundles`, while it has no real number.
enum { AWAITING_SCHEDULE = 0, NO_SCHEDULE = -1 };

typedef struct {
    Planned planned;
    TpuSlice slice;
    pid_t helper;
    FILE *requests, *replies; // to the helper, and back
    KernelCosts kernels;      // in the order in which they were requested
} PlannedTpu;

static bool load_topology(PlannedTpu *tpu, const char *plugin) {
    static const int64_t one_chip[] = {1, 1, 1};
    prepare_libtpu(false);
    PJRT_NamedValue setting = {0};
    size_t setting_count = 0;
    if (tpu->slice.chips == 1) { // less than a usual host has
        setting = pjrt_ints_option("chips_per_host_bounds", one_chip, COUNT_OF(one_chip));
        setting_count = 1;
    } else if (!strcmp(tpu->slice.chip->name, "v4")) { // a "megacore" is a chip's two cores working as one device
        setting = pjrt_text_option("chip_config_name", "megacore");
        setting_count = 1;
    }
    return planned_load(&tpu->planned, plugin, tpu->slice.topology, &setting, setting_count);
}

// ---- A message between the two processes is its size, and then its bytes.

static void send_text(FILE *stream, Slice text) {
    fwrite(&text.size, sizeof text.size, 1, stream);
    fwrite(text.data, 1, text.size, stream);
    fflush(stream);
}

// False if the other process has closed its end.
static bool receive_text(FILE *stream, Text *text) {
    if (fread(&text->count, sizeof text->count, 1, stream) != 1) return false;
    RESERVE(text, text->count + 1);
    text->items[text->count] = '\0';
    return fread(text->items, 1, text->count, stream) == text->count;
}

// ---- In the helper.

static bool receive_source(FILE *stream, Source *source) {
    if (!receive_text(stream, &source->code)) return false;
    if (!receive_text(stream, &source->options)) return false;
    source_point_to_code(source);
    return true;
}

static bool compile_and_map_report(const PlannedTpu *tpu, const char *folder, const Source *source, Slice *report) {
    remove_tree(folder);
    if (!tpu->planned.topology) return false; // load_topology has left its error
    if (!make_folders(folder)) return false;
    if (!planned_compile_source(&tpu->planned, source)) return false;
    // Of the reports that match, the kernel's own is the largest, as it quotes the kernel's body.
    return map_dump(folder, "*schedule-analysis_final_bundles.txt", report);
}

// The start of the report, or an error's message. The caller frees it.
static char *schedule_report(const PlannedTpu *tpu, const char *folder, const Source *source) {
    AUTO(file_unmap) Slice report = {0};
    if (!compile_and_map_report(tpu, folder, source, &report)) return format_string("%s", error_message());
    return duplicate(report.data, MIN(report.size, REPORT_BYTES));
}

// Answers requests until the parent closes its end, and then ends the process.
static void serve_schedules(PlannedTpu *tpu, const char *plugin) {
    AUTO_FREE char *folder = path_join(tpu->planned.folder, "kernel");
    // LLO is the TPU compiler's lowest language, and final_bundles its pass that has the finished schedule.
    const char *user_flags = getenv("LIBTPU_INIT_ARGS");
    AUTO_FREE char *flags = format_string("%s --xla_jf_dump_to=%s --xla_jf_dump_llo_text=true "
                                          "--xla_jf_dump_llo_pass_label_regex=final_bundles",
                                          user_flags ? user_flags : "", folder);
    setenv("LIBTPU_INIT_ARGS", flags, 1);
    Source source = {0};
    while (receive_source(tpu->requests, &source)) {
        if (!tpu->planned.topology) (void)load_topology(tpu, plugin); // only once there is a kernel to compile
        AUTO_FREE char *report = schedule_report(tpu, folder, &source);
        send_text(tpu->replies, slice_of(report));
    }
    _exit(0);
}

// ---- In the parent.

static bool start_helper(PlannedTpu *tpu, const char *plugin) {
    enum { PARENT_END, HELPER_END };
    int ends[2];
    fflush(NULL);             // or both processes would have the buffered output
    signal(SIGPIPE, SIG_IGN); // if the helper dies, receive_schedules says so
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_errno("cannot start a second process");
    tpu->helper = fork();
    if (tpu->helper < 0) return fail_errno("cannot start a second process");

    if (tpu->helper == 0) {
        close(ends[PARENT_END]);
        tpu->requests = fdopen(ends[HELPER_END], "r");
        tpu->replies = fdopen(dup(ends[HELPER_END]), "w");
        serve_schedules(tpu, plugin); // never returns
    }
    close(ends[HELPER_END]);
    tpu->requests = fdopen(ends[PARENT_END], "w");
    tpu->replies = fdopen(dup(ends[PARENT_END]), "r");
    return true;
}

// Sends the helper the node's kernel, and adds it to `tpu->kernels`. NULL and an error if it cannot be printed.
static KernelCost *request_schedule(PlannedTpu *tpu, Value node) {
    Graph *alone = grid_alone(node);
    AUTO(source_free) Source source = {0};
    bool ok = source_of(&tpu->planned.xla, alone, NULL, &source);
    graph_free(alone);
    if (!ok) return NULL;
    send_text(tpu->requests, text_slice(&source.code));
    send_text(tpu->requests, text_slice(&source.options));

    KernelCost cost = {.bundles = AWAITING_SCHEDULE};
    memcpy(cost.name, grid_kernel_of(node)->name, sizeof cost.name);
    PUSH(&tpu->kernels, cost);
    return &tpu->kernels.items[tpu->kernels.count - 1];
}

// Asks about each kernel that has not been seen before. The helper answers while the whole program compiles here.
static bool request_schedules(Planned *planned, const Graph *graph) {
    PlannedTpu *tpu = (PlannedTpu *)planned;
    for (size_t i = 0; i < graph->root->nodes.count; i++) {
        Value node = graph->root->nodes.items[i];
        const GridKernel *kernel = grid_kernel_of(node);
        if (!kernel) continue;
        KernelCost *cost = kernel_cost(&tpu->kernels, slice_of(kernel->name));
        if (!cost) cost = request_schedule(tpu, node);
        if (!cost) return false;
        cost->cells = kernel->rows * kernel->columns; // the same kernel may have another grid in another program
    }
    return true;
}

// Reads every reply that is due, even after one that is an error, so that later replies stay matched to their requests.
static bool receive_schedules(PlannedTpu *tpu) {
    static const char label[] = "total scheduled bundles:";
    bool ok = true;
    for (size_t i = 0; i < tpu->kernels.count; i++) {
        KernelCost *cost = &tpu->kernels.items[i];
        if (cost->bundles != AWAITING_SCHEDULE) continue;
        AUTO(text_free) Text report = {0};
        if (!receive_text(tpu->replies, &report)) return fail("the process that compiles kernels has died");
        const char *total = strstr(report.items, label);
        if (total) {
            cost->bundles = strtoll(total + strlen(label), NULL, 10);
        } else {
            cost->bundles = NO_SCHEDULE;
            ok = fail("%s", report.items);
        }
    }
    return ok;
}

static bool estimate_from_dumps(Planned *planned, const char *dumps, Estimate *estimate) {
    PlannedTpu *tpu = (PlannedTpu *)planned;
    if (!receive_schedules(tpu)) return false; // which are due even if the whole program failed to compile
    if (!dumps) return false;
    AUTO(file_unmap) Slice dump = {0};
    if (!map_dump(dumps, "*.after_codegen.txt", &dump)) return false;
    return estimate_tpu_program(dump, tpu->slice.chip, planned->xla.device.replicas, &tpu->kernels, estimate);
}

static void stop_helper(Planned *planned) {
    PlannedTpu *tpu = (PlannedTpu *)planned;
    free(tpu->kernels.items);
    if (tpu->helper <= 0) return; // it was never started
    fclose(tpu->requests);
    fclose(tpu->replies);
    waitpid(tpu->helper, NULL, 0);
}

static bool start_planning(PlannedTpu *tpu, XlaOptions options) {
    const Chip *chip = tpu->slice.chip;
    if (!planned_start(&tpu->planned, options, chip->kind, tpu->slice.devices, chip->memory_bytes)) return false;
    if (!options.plugin) return true;
    // The helper is forked before libtpu is loaded here, so that it can load its own with other flags.
    if (!start_helper(tpu, options.plugin)) return false;
    return load_topology(tpu, options.plugin);
}

Device *xla_plan_for_tpus(XlaOptions options, TpuSlice slice) {
    PlannedTpu *tpu = NEW(PlannedTpu, 1);
    tpu->slice = slice;
    Planned *planned = &tpu->planned;
    *planned = (Planned){.xla.chip = slice.chip,
                         .before_compiling = request_schedules,
                         .after_compiling = estimate_from_dumps,
                         .before_closing = stop_helper};
    if (!start_planning(tpu, options)) {
        device_close(&planned->xla.device);
        return NULL;
    }
    return &planned->xla.device;
}
