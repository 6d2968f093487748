#include "measure/planning.h"

#include "model/create.h"
#include "model/stats.h"
#include "os/progress.h"

void run_plan_free(RunPlan *plan) {
    estimate_free(&plan->estimate);
    free(plan->advice);
}

static Model *open_model(const Recipe *recipe, PlanRequest request, RunPlan *plan) {
    DeviceOptions options = recipe->options.train.device;
    options.inference_only = request.serves;
    PlannedDevice planned;
    if (!device_open_planned(options, request.topology, request.compiles, &planned)) return NULL;
    Model *model = model_new(&recipe->config, planned.device, request.model);
    if (!model) device_close(planned.device);
    if (!model) return NULL;
    *plan = (RunPlan){.chips = planned.chips, .peak_flops = planned.peak_flops};
    plan->memory = (Memory){.weights = planned.device->variable_bytes, .capacity = planned.device->memory_bytes};
    snprintf(plan->device, sizeof plan->device, "%s", planned.device->description);
    if (request.compiles) note("Compiling for %s; a large model takes minutes", plan->device);
    return model;
}

static void close_model(Model *model) {
    Device *device = model->device;
    model_free(model);
    device_close(device);
}

// By the same guess that chooses a micro-batch, so without compiling.
static bool is_likely_to_fit(const Recipe *recipe, Device *device, int64_t depth, BatchShape *shape) {
    PretrainOptions options = recipe->options;
    options.depth = depth;
    options.kv_heads = options.train.micro_rows = 0;
    Recipe smaller;
    if (!recipe_decide(&smaller, &options, recipe->config.vocab_size, NULL)) return false;
    Model *model = model_new(&smaller.config, device, (ModelOptions){0});
    Optimizer *optimizer = model ? optimizer_new(model) : NULL;
    *shape = optimizer ? guess_fitting_shape(model, smaller.shape) : (BatchShape){0};
    // The update needs room for a few copies of the largest stack of matrices.
    bool fits = shape->micro_rows &&
                device->variable_bytes + 2 * model_stats(&smaller.config).scaling_parameters * 2 < device->memory_bytes;
    optimizer_free(optimizer);
    model_free(model);
    return fits;
}

static char *advise(const Recipe *recipe, Device *device, const char *cause) {
    BatchShape shape;
    int64_t asked = recipe->config.layers;
    for (int64_t depth = recipe->shape.micro_rows > 1 ? asked : asked - 1; depth > 0; depth--)
        if (is_likely_to_fit(recipe, device, depth, &shape))
            return format_string("%s. By a rough count, --depth=%lld --device-batch-size=%lld would fit", cause,
                                 (long long)depth, (long long)shape.micro_rows);
    return format_string("%s. Try a smaller --max-seq-len or --vocab-size, or more chips", cause);
}

static void record_program(const Program *program, RunPlan *plan) {
    if (!program->estimate->counts.kernels) return;
    PlannedProgram *entry = &plan->programs[plan->program_count++];
    snprintf(entry->name, sizeof entry->name, "%s", program->graph->name);
    entry->counts = program->estimate->counts;
}

static void record_training(const TrainStep *train_step, RunPlan *plan) {
    const Program *accumulate = train_step->accumulate, *update = train_step->update;
    plan->shape = train_step->shape;
    plan->memory.temporaries = MAX(accumulate->temporary_bytes, update->temporary_bytes);
    plan->memory.code = accumulate->code_bytes + update->code_bytes;
    plan->memory.total = train_step_memory_bytes(train_step);
    int64_t micro_batches = plan->shape.rows / plan->shape.micro_rows / update->device->replicas;
    estimate_add_all(&plan->estimate, accumulate->estimate, (double)micro_batches);
    estimate_add_all(&plan->estimate, update->estimate, 1);
    record_program(accumulate, plan);
    record_program(update, plan);
}

static bool plan_training(const Recipe *recipe, PlanRequest request, RunPlan *plan) {
    Model *model = open_model(recipe, request, plan);
    if (!model) return false;
    Device *device = model->device;
    Optimizer *optimizer = optimizer_new(model);
    plan->memory.gradients = model_stats(&model->config).parameters * (int64_t)sizeof(float);
    plan->memory.optimizer = device->variable_bytes - plan->memory.weights - plan->memory.gradients;
    plan->memory.total = device->variable_bytes;
    TrainStep *train_step = train_step_new(optimizer, recipe->shape);
    plan->fits = train_step;
    if (train_step) record_training(train_step, plan);
    AUTO_FREE char *cause = !train_step && error_kind() == ERROR_MEMORY ? format_string("%s", error_message()) : NULL;
    train_step_free(train_step);
    optimizer_free(optimizer);
    model_free(model);
    if (cause) plan->advice = advise(recipe, device, cause);
    device_close(device);
    return plan->fits || cause;
}

static double seconds_a_step(const Launch *launch) {
    return estimate_seconds(launch->program->estimate, PART_COUNT) / (double)launch->layout.steps;
}

static void record_serving(const Launch *single, const Launch *batch, const Launch *prefill, RunPlan *plan) {
    const Launch *launches[] = {single, batch, prefill};
    for (int i = 0; i < COUNT_OF(launches); i++) {
        if (i && launches[i] == single) continue; // the largest batch is one row
        record_program(launches[i]->program, plan);
        plan->memory.temporaries = MAX(plan->memory.temporaries, launches[i]->program->temporary_bytes);
        plan->memory.code += launches[i]->program->code_bytes;
    }
    plan->memory.total += plan->memory.temporaries + plan->memory.code;
    estimate_add_all(&plan->estimate, single->program->estimate, 1 / (double)single->layout.steps);
    plan->prefill_speed = CHUNK_TOKENS / seconds_a_step(prefill);
    plan->first_token_seconds = ESTIMATED_LENGTH / plan->prefill_speed + seconds_a_step(single);
    plan->batch_rows = batch->layout.size * batch->program->device->replicas;
    plan->batch_speed = (double)plan->batch_rows / seconds_a_step(batch);
}

static const Launch *plan_launch(Runner *runner, LaunchKind kind, int64_t size) {
    return launch_begin(runner, launch_shape(runner, kind, size, max_blocks_for(ESTIMATED_LENGTH)));
}

static bool plan_serving(const Recipe *recipe, PlanRequest request, RunPlan *plan) {
    Model *model = open_model(recipe, request, plan);
    if (!model) return false;
    Runner runner = runner_new(model, NULL, request.engine);
    plan->memory.total = model->device->variable_bytes;
    plan->memory.cache = plan->memory.total - plan->memory.weights;
    const Launch *single = plan_launch(&runner, LAUNCH_DECODE, 1);
    const Launch *batch = single ? plan_launch(&runner, LAUNCH_DECODE, runner.options.rows) : NULL;
    const Launch *prefill = batch ? plan_launch(&runner, LAUNCH_PREFILL, CHUNK_TOKENS) : NULL;
    bool ok = prefill || error_kind() == ERROR_MEMORY;
    if (prefill) record_serving(single, batch, prefill, plan);
    plan->fits = prefill && plan->memory.total <= plan->memory.capacity;
    if (!plan->fits) plan->advice = format_string("Try a smaller --depth or --max-seq-len, or a chip with more memory");
    runner_free(&runner);
    close_model(model);
    return ok;
}

bool run_plan_make(const Recipe *recipe, PlanRequest request, RunPlan *plan) {
    return request.serves ? plan_serving(recipe, request, plan) : plan_training(recipe, request, plan);
}
