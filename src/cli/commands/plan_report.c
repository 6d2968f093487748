// Works out a plan's speed, duration and cost. The figures go into a JSON document, and the text for people is printed
// from that same document, so that the two agree.
#include "cli/commands/plan_report.h"

// ---- As JSON ----

static void set_number(json_t *object, const char *name, double value) {
    json_object_set_new(object, name, json_real(value));
}

// A step decodes one token of one sequence.
static void add_serving_speed(const RunPlan *plan, double step_seconds, json_t *document) {
    set_number(document, "estimated_tokens_per_second", 1 / step_seconds);
    set_number(document, "estimated_prefill_tokens_per_second", plan->prefill_speed);
    set_number(document, "estimated_first_token_seconds", plan->first_token_seconds);
    set_number(document, "estimated_batch_tokens_per_second", plan->batch_speed);
    json_object_set_new(document, "batch_size", json_integer(plan->batch_rows));
}

static void add_training_speed(const PlanReport *report, double step_seconds, json_t *document) {
    const RunPlan *plan = report->plan;
    const TrainOptions *train = &report->recipe->options.train;
    double step_tokens = (double)plan->step_tokens;
    set_number(document, "estimated_tokens_per_second", step_tokens / step_seconds);

    // MFU, model FLOPs utilization: the share of a step's time that its arithmetic would take at the chips' peak.
    double seconds_at_peak = step_tokens * plan->flops_per_token / plan->peak_flops;
    double seconds_with_no_overlap = step_seconds + plan->estimate.hidden_copy_seconds;
    set_number(document, "estimated_mfu", seconds_at_peak / step_seconds);
    set_number(document, "estimated_mfu_if_copies_never_overlap", seconds_at_peak / seconds_with_no_overlap);

    double hours = step_seconds * (double)train->steps / 3600;
    set_number(document, "estimated_hours", hours);
    if (report->price > 0) set_number(document, "estimated_cost", hours * plan->chips * report->price);
    json_object_set_new(document, "device_batch_size", json_integer(plan->shape.micro_rows));
    json_object_set_new(document, "recompute", json_boolean(plan->shape.recompute));
    json_object_set_new(document, "steps", json_integer(train->steps));
}

// The seconds that a step spends on each kind of work.
static json_t *parts_to_json(const Estimate *estimate) {
    json_t *parts = json_object();
    for (CostPart part = 0; part < PART_COUNT; part++)
        set_number(parts, COST_PART_NAMES[part], estimate_seconds(estimate, part));
    return parts;
}

static json_t *costliest_to_json(const Estimate *estimate, size_t max_ops) {
    json_t *list = json_array();
    for (size_t i = 0; i < MIN(estimate->costs.count, max_ops); i++) {
        const Cost *cost = &estimate->costs.items[i];
        json_t *entry = json_pack("{s:s, s:f, s:f}", "op", cost->what, "count", cost->count, "seconds", cost->seconds);
        json_array_append_new(list, entry);
    }
    return list;
}

static void add_estimates(const PlanReport *report, json_t *document) {
    const Estimate *estimate = &report->plan->estimate;
    double step_seconds = estimate_seconds(estimate, PART_COUNT); // of all the parts
    set_number(document, "estimated_step_seconds", step_seconds);
    if (report->is_serving)
        add_serving_speed(report->plan, step_seconds, document);
    else
        add_training_speed(report, step_seconds, document);
    json_object_set_new(document, "parts", parts_to_json(estimate));
    json_object_set_new(document, "costliest", costliest_to_json(estimate, (size_t)report->max_ops));
}

static json_t *programs_to_json(const RunPlan *plan) {
    json_t *list = json_array();
    for (int i = 0; i < plan->program_count; i++) {
        const PlannedProgram *program = &plan->programs[i];
        GpuCounts counts = program->counts;
        json_t *entry =
            json_pack("{s:s, s:i, s:i, s:i, s:i, s:i, s:i}", "name", program->name, "kernels", counts.kernels, "copies",
                      counts.copies, "loops", counts.loops, "branches", counts.branches, "command_buffers",
                      counts.command_buffers, "host_waits", counts.host_waits);
        json_array_append_new(list, entry);
    }
    return list;
}

static json_t *memory_to_json(Memory memory) {
    return json_pack("{s:I, s:I, s:I, s:I, s:I, s:I}", "weights", (json_int_t)memory.weights, "gradients",
                     (json_int_t)memory.gradients, "optimizer", (json_int_t)memory.optimizer, "kv_cache",
                     (json_int_t)memory.cache, "temporaries", (json_int_t)memory.temporaries, "code",
                     (json_int_t)memory.code);
}

json_t *plan_report_to_json(const PlanReport *report) {
    const RunPlan *plan = report->plan;
    // HBM is a chip's own high-bandwidth memory.
    json_t *document =
        json_pack("{s:s, s:b, s:I, s:I, s:o, s:s*}", "device", plan->device, "fits", plan->fits, "hbm_bytes",
                  (json_int_t)plan->memory.total, "hbm_capacity_bytes", (json_int_t)plan->memory.capacity, "memory",
                  memory_to_json(plan->memory), "advice", plan->advice);
    if (plan->fits) add_estimates(report, document);
    if (plan->program_count > 0) json_object_set_new(document, "programs", programs_to_json(plan));
    return document;
}

// ---- For people ----

static double get_number(const json_t *object, const char *name) {
    return json_number_value(json_object_get(object, name));
}

// A line for each member that is above 0. `factor` converts its value to `unit`.
static void print_members(json_t *object, double factor, const char *unit) {
    const char *name;
    json_t *member;
    json_object_foreach(object, name, member) {
        double value = json_number_value(member);
        if (value > 0) printf("  %-12s %9.2f %s\n", name, factor * value, unit);
    }
}

static void print_memory(const RunPlan *plan, const json_t *document) {
    const char *verdict = plan->fits ? "fits: " : "does not fit: its state alone is ";
    printf("On %s it %s%.1f of %.1f GB on each device.\n", plan->device, verdict, (double)plan->memory.total / 1e9,
           (double)plan->memory.capacity / 1e9);
    print_members(json_object_get(document, "memory"), 1e-9, "GB");
}

static void print_serving_speed(const RunPlan *plan) {
    printf("  %.0f tokens/s in all for %lld replies at once\n", plan->batch_speed, (long long)plan->batch_rows);
    printf("  %.1f ms to the first token after 512, with prefill at %.0f tokens/s\n", 1000 * plan->first_token_seconds,
           plan->prefill_speed);
}

static void print_training_speed(const RunPlan *plan, const json_t *document) {
    printf("  %.1f%% of peak", 100 * get_number(document, "estimated_mfu"));
    if (plan->estimate.hidden_copy_seconds > 0)
        printf(", or %.1f%% if no copy overlaps other work",
               100 * get_number(document, "estimated_mfu_if_copies_never_overlap"));
    putchar('\n');
    printf("  %.2f hours for %.0f steps, in micro-batches of %lld rows%s\n", get_number(document, "estimated_hours"),
           get_number(document, "steps"), (long long)plan->shape.micro_rows,
           plan->shape.recompute ? ", with recomputation" : "");
    if (json_object_get(document, "estimated_cost"))
        printf("  a cost of %.2f\n", get_number(document, "estimated_cost"));
}

static void print_programs(const RunPlan *plan) {
    printf("\n%-14s %7s %6s %5s %8s %15s %10s\n", "Its programs:", "kernels", "copies", "loops", "branches",
           "command buffers", "host waits");
    for (int i = 0; i < plan->program_count; i++) {
        const PlannedProgram *program = &plan->programs[i];
        GpuCounts counts = program->counts;
        printf("  %-12s %7d %6d %5d %8d %15d %10d\n", program->name, counts.kernels, counts.copies, counts.loops,
               counts.branches, counts.command_buffers, counts.host_waits);
    }
}

static void print_costliest(const json_t *costliest) {
    for (size_t i = 0; i < json_array_size(costliest); i++) {
        const json_t *cost = json_array_get(costliest, i);
        printf("  %9.3f ms %6.0f x %s\n", 1000 * get_number(cost, "seconds"), get_number(cost, "count"),
               json_text(cost, "op"));
    }
}

void print_plan_report(const PlanReport *report) {
    const RunPlan *plan = report->plan;
    AUTO_JSON json_t *document = plan_report_to_json(report);
    print_memory(plan, document);
    if (!plan->fits) {
        printf("%s.\n", plan->advice);
        return;
    }

    puts("\nEstimated from the compiler's figures, not measured:");
    printf("  %.2f ms a step, %.0f tokens/s\n", 1000 * get_number(document, "estimated_step_seconds"),
           get_number(document, "estimated_tokens_per_second"));
    if (report->is_serving)
        print_serving_speed(plan);
    else
        print_training_speed(plan, document);
    if (plan->program_count > 0) print_programs(plan);

    puts("\nA step's parts:");
    print_members(json_object_get(document, "parts"), 1000, "ms");
    puts("\nIts costliest ops:");
    print_costliest(json_object_get(document, "costliest"));
}
