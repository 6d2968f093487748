#include "checkpoint/checkpoint.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/training.h"
#include "measure/planning.h"
#include "model/stats.h"
#include "os/progress.h"

typedef struct {
    const Recipe *recipe;
    RunPlan plan;
    bool serving;
    double price;  // for a chip and an hour
    int64_t shown; // of the costliest ops
} Report;

static void set_number(json_t *object, const char *name, double value) {
    json_object_set_new(object, name, json_real(value));
}

static void add_estimates(const Report *report, json_t *root) {
    const RunPlan *plan = &report->plan;
    const TrainOptions *train = &report->recipe->options.train;
    double seconds = estimate_seconds(&plan->estimate, PART_COUNT),
           tokens = report->serving ? 1 : (double)train->step_tokens;
    set_number(root, "estimated_step_seconds", seconds);
    set_number(root, "estimated_tokens_per_second", tokens / seconds);
    if (report->serving) {
        set_number(root, "estimated_prefill_tokens_per_second", plan->prefill_speed);
        set_number(root, "estimated_first_token_seconds", plan->first_token_seconds);
        set_number(root, "estimated_batch_tokens_per_second", plan->batch_speed);
        json_object_set_new(root, "batch_size", json_integer(plan->batch_rows));
    } else {
        double at_peak = tokens * model_stats(&report->recipe->config).flops_per_token / plan->peak_flops;
        double hours = seconds * (double)train->steps / 3600;
        set_number(root, "estimated_mfu", at_peak / seconds);
        set_number(root, "estimated_mfu_if_copies_never_overlap",
                   at_peak / (seconds + plan->estimate.hidden_copy_seconds));
        set_number(root, "estimated_hours", hours);
        if (report->price > 0) set_number(root, "estimated_cost", hours * plan->chips * report->price);
        json_object_update_new(root,
                               json_pack("{s:I, s:b, s:I}", "device_batch_size", (json_int_t)plan->shape.micro_rows,
                                         "recompute", plan->shape.recompute, "steps", (json_int_t)train->steps));
    }
    json_t *parts = json_object(), *costliest = json_array();
    for (CostPart part = 0; part < PART_COUNT; part++)
        set_number(parts, COST_PART_NAMES[part], estimate_seconds(&plan->estimate, part));
    for (size_t i = 0; i < MIN(plan->estimate.costs.count, (size_t)report->shown); i++) {
        const Cost *cost = &plan->estimate.costs.items[i];
        json_array_append_new(
            costliest, json_pack("{s:s, s:f, s:f}", "op", cost->what, "count", cost->count, "seconds", cost->seconds));
    }
    json_object_update_new(root, json_pack("{s:o, s:o}", "parts", parts, "costliest", costliest));
}

static json_t *programs_of(const RunPlan *plan) {
    json_t *list = json_array();
    for (const PlannedProgram *program = plan->programs; program < plan->programs + plan->program_count; program++) {
        GpuCounts counts = program->counts;
        json_array_append_new(list, json_pack("{s:s, s:i, s:i, s:i, s:i, s:i, s:i}", "name", program->name, "kernels",
                                              counts.kernels, "copies", counts.copies, "loops", counts.loops,
                                              "branches", counts.branches, "command_buffers", counts.command_buffers,
                                              "host_waits", counts.host_waits));
    }
    return list;
}

static json_t *document_of(const Report *report) {
    const RunPlan *plan = &report->plan;
    Memory m = plan->memory;
    json_t *root =
        json_pack("{s:s, s:b, s:I, s:I, s:{s:I, s:I, s:I, s:I, s:I, s:I}, s:s*}", "device", plan->device, "fits",
                  plan->fits, "hbm_bytes", (json_int_t)m.total, "hbm_capacity_bytes", (json_int_t)m.capacity, "memory",
                  "weights", (json_int_t)m.weights, "gradients", (json_int_t)m.gradients, "optimizer",
                  (json_int_t)m.optimizer, "kv_cache", (json_int_t)m.cache, "temporaries", (json_int_t)m.temporaries,
                  "code", (json_int_t)m.code, "advice", plan->advice);
    if (plan->fits) add_estimates(report, root);
    if (plan->program_count) json_object_set_new(root, "programs", programs_of(plan));
    return root;
}

static double number(const json_t *object, const char *name) {
    return json_number_value(json_object_get(object, name));
}

static void print_members(json_t *object, double factor, const char *unit) {
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        if (json_number_value(json_object_iter_value(at)) > 0)
            printf("  %-12s %9.2f %s\n", json_object_iter_key(at),
                   factor * json_number_value(json_object_iter_value(at)), unit);
}

static void print_programs(const RunPlan *plan) {
    if (!plan->program_count) return;
    printf("\n%-14s %7s %6s %5s %8s %15s %10s\n", "Its programs:", "kernels", "copies", "loops", "branches",
           "command buffers", "host waits");
    for (const PlannedProgram *program = plan->programs; program < plan->programs + plan->program_count; program++) {
        GpuCounts counts = program->counts;
        printf("  %-12s %7d %6d %5d %8d %15d %10d\n", program->name, counts.kernels, counts.copies, counts.loops,
               counts.branches, counts.command_buffers, counts.host_waits);
    }
}

static void print_training_speed(const RunPlan *plan, const json_t *root) {
    printf("  %.1f%% of peak", 100 * number(root, "estimated_mfu"));
    if (plan->estimate.hidden_copy_seconds > 0)
        printf(", or %.1f%% if no copy overlaps other work",
               100 * number(root, "estimated_mfu_if_copies_never_overlap"));
    printf("\n  %.2f hours for %.0f steps, in micro-batches of %lld rows%s\n", number(root, "estimated_hours"),
           number(root, "steps"), (long long)plan->shape.micro_rows,
           plan->shape.recompute ? ", with recomputation" : "");
}

static void print_report(const Report *report, const json_t *root) {
    const RunPlan *plan = &report->plan;
    printf("On %s it %s: %s%.1f of %.1f GB on each device.\n", plan->device, plan->fits ? "fits" : "does not fit",
           plan->fits ? "" : "its state alone is ", (double)plan->memory.total / 1e9,
           (double)plan->memory.capacity / 1e9);
    print_members(json_object_get(root, "memory"), 1e-9, "GB");
    if (!plan->fits) {
        printf("%s.\n", plan->advice);
        return;
    }
    printf("\nEstimated from the compiler's figures, not measured:\n  %.2f ms a step, %.0f tokens/s\n",
           1000 * number(root, "estimated_step_seconds"), number(root, "estimated_tokens_per_second"));
    if (report->serving)
        printf("  %.0f tokens/s in all for %lld replies at once\n  %.1f ms to the first token after 512, with prefill "
               "at %.0f tokens/s\n",
               plan->batch_speed, (long long)plan->batch_rows, 1000 * plan->first_token_seconds, plan->prefill_speed);
    else
        print_training_speed(plan, root);
    if (json_object_get(root, "estimated_cost")) printf("  a cost of %.2f\n", number(root, "estimated_cost"));
    print_programs(plan);
    puts("\nA step's parts:");
    print_members(json_object_get(root, "parts"), 1000, "ms");
    puts("\nIts costliest ops:");
    const json_t *costliest = json_object_get(root, "costliest");
    for (size_t i = 0; i < json_array_size(costliest); i++) {
        const json_t *cost = json_array_get(costliest, i);
        printf("  %9.3f ms %6.0f x %s\n", 1000 * number(cost, "seconds"), number(cost, "count"), json_text(cost, "op"));
    }
}

// With --init-from, the model is that checkpoint's, of whatever architecture.
static bool decide_recipe(const PretrainOptions *options, int64_t vocab_size, Recipe *recipe) {
    if (!options->train.start.path) return recipe_decide(recipe, options, vocab_size ? vocab_size : 32768, NULL);
    AUTO(checkpoint_close) Checkpoint start = {0};
    if (!checkpoint_open(&start, options->train.start)) return false;
    if (vocab_size && vocab_size != start.config.vocab_size)
        return fail_usage("--vocab-size does not match the model of --init-from: leave it out");
    return recipe_decide(recipe, options, start.config.vocab_size, &start.config);
}

// This needs no plugin, so the programs are there whatever the compiler then does.
static bool dump_programs(const Recipe *recipe, PlanRequest request) {
    const char *folder = recipe->options.train.device.dump_folder;
    RunPlan plan = {0};
    request.compiles = false;
    bool ok = make_writable_folder(folder) && run_plan_make(recipe, request, &plan);
    if (ok && (plan.fits || request.serves))
        note("Wrote the programs to %s", folder);
    else if (ok)
        note("Wrote nothing to %s, as there is no memory for this run", folder);
    run_plan_free(&plan);
    return ok;
}

static bool run(Flags *flags) {
    PretrainOptions options = pretrain_defaults();
    DeviceOptions *device = &options.train.device;
    Recipe recipe;
    Report report = {.recipe = &recipe, .shown = 10};
    PlanRequest request = {.topology = "v6e-8", .compiles = true};
    int64_t vocab_size = 0;
    flag_text(flags, "topology", &request.topology, "a TPU slice as Google sells it, or GPUs, such as h100-8");
    flag_hints(flags, "v5e-1|v5e-8|v6e-1|v6e-8|h100-1|h100-8|a100-8|l4-1|t4-1");
    flag_switch(flags, "serving", &request.serves, "plan prefill and decoding, not training");
    flag_real(flags, "price", &report.price, 0, 1e6, "of one chip for an hour");
    flag_integer(flags, "ops", &report.shown, 0, 1 << 20, "how many of the costliest ops to list");
    flag_text(flags, "dump", &device->dump_folder, "first write each program's StableHLO to this folder");
    flag_integer(flags, "vocab-size", &vocab_size, 1, MAX_VOCAB_SIZE, "tokens in the vocabulary (default 32768)");
    EngineFlags engine = {0};
    declare_engine(flags, &engine);
    QuantizationFlags quantization = {0};
    declare_quantization(flags, &quantization);
    declare_pretraining(flags, &options);
    bool ok = flags_parse(flags) && (request.serves || !quantization.quant || fail_usage("--quant needs --serving"));
    report.serving = request.serves;
    if (request.serves) options.train.steps = 1;
    if (request.serves) request.model = inference_options(quantization, device);
    ok = ok && decide_recipe(&options, vocab_size, &recipe);
    if (ok && request.serves) ok = decide_engine(engine, &recipe.config, &request.engine);
    if (ok && device->dump_folder) ok = dump_programs(&recipe, request);
    ok = ok && run_plan_make(&recipe, request, &report.plan);
    if (ok) {
        estimate_sort(&report.plan.estimate);
        AUTO_JSON json_t *root = document_of(&report);
        if (flags->json)
            print_json(json_incref(root));
        else
            print_report(&report, root);
    }
    run_plan_free(&report.plan);
    train_options_free(&options.train);
    return ok;
}

const Command plan_command = {"plan", "compile for a TPU or GPU without one: does it fit, and how long might it take?",
                              "nanochat plan --topology v6e-8 --depth 24 --price 1.35", run};
