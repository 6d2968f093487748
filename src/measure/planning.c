// Sets up training or serving as a real run does, but on a planned device, which only counts memory and compiles.
#include "measure/planning.h"

#include "model/create.h"
#include "model/stats.h"
#include "os/progress.h"

void run_plan_free(RunPlan *plan) {
    estimate_free(&plan->estimate);
    free(plan->advice);
}

// Opens the device too, and begins the plan. close_model undoes it.
static Model *open_model(const Recipe *recipe, PlanRequest request, RunPlan *plan) {
    DeviceOptions options = recipe->options.train.device;
    options.inference_only = request.serves;
    PlannedDevice planned;
    if (!device_open_planned(options, request.topology, request.compiles, &planned)) return NULL;
    Model *model = model_new(&recipe->config, planned.device, request.model);
    if (!model) {
        device_close(planned.device);
        return NULL;
    }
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

static void record_program(const Program *program, RunPlan *plan) {
    if (program->estimate->counts.kernels == 0) return; // it is for a TPU
    PlannedProgram *entry = &plan->programs[plan->program_count];
    snprintf(entry->name, sizeof entry->name, "%s", program->graph->name);
    entry->counts = program->estimate->counts;
    plan->program_count++;
}

// ---- Training ----

// The micro-batch with which the recipe is likely to fit at another depth, or 0 if there is none. This is the guess
// that training starts from, so nothing is compiled.
static int64_t likely_micro_rows(const Recipe *recipe, Device *device, int64_t depth) {
    PretrainOptions options = recipe->options;
    options.depth = depth;
    options.kv_heads = 0; // both are chosen anew
    options.train.micro_rows = 0;
    Recipe smaller;
    if (!recipe_decide(&smaller, &options, recipe->config.vocab_size, NULL)) return 0;
    Model *model = model_new(&smaller.config, device, (ModelOptions){0});
    if (!model) return 0;
    Optimizer *optimizer = optimizer_new(model); // its moments count towards the device's variable_bytes
    int64_t micro_rows = optimizer ? guess_fitting_shape(model, smaller.shape).micro_rows : 0;

    // The update needs memory for a few copies of the largest stack of matrices: roughly 4 bytes a parameter.
    int64_t update_bytes = 4 * model_stats(&smaller.config).scaling_parameters;
    bool update_fits = device->variable_bytes + update_bytes < device->memory_bytes;
    optimizer_free(optimizer);
    model_free(model);
    return update_fits ? micro_rows : 0;
}

// Names the deepest model that is likely to fit.
static char *advise(const Recipe *recipe, Device *device, const char *cause) {
    // The same depth may still fit, if the user asked for a micro-batch that can be made smaller.
    int64_t max_depth = recipe->shape.micro_rows > 1 ? recipe->config.layers : recipe->config.layers - 1;
    for (int64_t depth = max_depth; depth > 0; depth--) {
        int64_t micro_rows = likely_micro_rows(recipe, device, depth);
        if (micro_rows == 0) continue;
        return format_string("%s. By a rough count, --depth=%lld --device-batch-size=%lld would fit", cause,
                             (long long)depth, (long long)micro_rows);
    }
    return format_string("%s. Try a smaller --max-seq-len or --vocab-size, or more chips", cause);
}

// A step runs `accumulate` once for each micro-batch, and then `update`.
static void record_training(const TrainStep *train_step, RunPlan *plan) {
    const PackedStep *packed = train_step->packed; // whose examples are alike, so that one program takes them all
    const Program *accumulate = packed ? packed->programs.items[0].program : train_step->accumulate;
    const Program *update = train_step->update;
    plan->shape = train_step->shape;
    plan->memory.temporaries = MAX(accumulate->temporary_bytes, update->temporary_bytes);
    plan->memory.code = accumulate->code_bytes + update->code_bytes;
    plan->memory.total = train_step_memory_bytes(train_step);
    int64_t rows = plan->shape.rows;
    if (packed) {
        AUTO(rows_free) Rows filled = pack_examples(packed->options.all, packed->usual.room);
        rows = (int64_t)filled.count;
    }
    int64_t micro_batches = divide_up(rows, plan->shape.micro_rows * update->device->replicas);
    estimate_add_all(&plan->estimate, accumulate->estimate, (double)micro_batches);
    estimate_add_all(&plan->estimate, update->estimate, 1);
    record_program(accumulate, plan);
    record_program(update, plan);
}

// Made-up examples, of which only the sizes matter. No two begin alike, but a pair shares its prompt.
static ExampleList make_examples(PlannedExamples sizes, Arena *arena) {
    ExampleList examples = {0};
    for (int32_t i = 0; i < sizes.per_step; i++) {
        Example example = {.count = sizes.has_pairs ? PAIR : 1};
        for (int side = 0; side < example.count; side++) {
            int32_t *tokens = ARENA_NEW(arena, int32_t, sizes.length);
            for (int64_t at = 0; at < sizes.length; at++) {
                bool is_reply = at >= sizes.length / 2;
                tokens[at] = masked_token(is_reply ? side : i, is_reply);
            }
            example.sequences[side] = (Sequence){.tokens = tokens, .size = (int32_t)sizes.length};
        }
        PUSH(&examples, example);
    }
    return examples;
}

static TrainStep *compile_training(Optimizer *optimizer, const Recipe *recipe, const ExampleList *examples) {
    if (!examples->count) return train_step_new(optimizer, recipe->shape);
    PackingOptions options = {
        .all = examples,
        .per_step = (int64_t)examples->count,
        .micro_examples = recipe->shape.micro_rows,
        .recompute = recipe->shape.recompute,
        .beta = examples->items[0].count == PAIR ? 1 : 0, // its value is fed to the program
    };
    return train_step_new_packed(optimizer, NULL, options);
}

static void record_state(const Optimizer *optimizer, RunPlan *plan) {
    const Model *model = optimizer->model;
    for (size_t i = model_first_trained(model); i < model->parameters.count; i++)
        plan->memory.gradients += (int64_t)type_bytes(optimizer->gradients[i]->type);
    plan->memory.total = model->device->variable_bytes;
    plan->memory.optimizer = plan->memory.total - plan->memory.weights - plan->memory.gradients;

    ModelStats stats = model_stats(&model->config);
    plan->flops_per_token = stats.flops_per_token;
    // A frozen weight saves the multiply-add of its own gradient.
    if (model->options.lora.rank) plan->flops_per_token -= 2 * (double)stats.scaling_parameters;
}

static bool plan_training(const Recipe *recipe, PlanRequest request, RunPlan *plan) {
    Model *model = open_model(recipe, request, plan);
    if (!model) return false;
    Device *device = model->device;
    Optimizer *optimizer = optimizer_new_for(model, request.adamw);
    record_state(optimizer, plan);
    AUTO(arena_free) Arena arena = {0};
    AUTO(examples_free) ExampleList examples = make_examples(request.examples, &arena);
    plan->step_tokens = examples.count ? examples_tokens(&examples) : recipe->options.train.step_tokens;

    TrainStep *train_step = compile_training(optimizer, recipe, &examples);
    plan->fits = train_step != NULL;
    if (plan->fits) record_training(train_step, plan);
    bool is_out_of_memory = !plan->fits && error_kind() == ERROR_MEMORY;
    AUTO_FREE char *cause = is_out_of_memory ? format_string("%s", error_message()) : NULL;
    train_step_free(train_step);
    optimizer_free(optimizer);
    model_free(model);

    // Advice tries smaller models on the device, so it must wait until this one is gone.
    if (is_out_of_memory && !examples.count) plan->advice = advise(recipe, device, cause);
    if (is_out_of_memory && examples.count)
        plan->advice = format_string("%s. Try %sa smaller model, or a chip with more memory", cause,
                                     request.model.lora.rank ? "" : "--lora-rank, ");
    device_close(device);
    return plan->fits || is_out_of_memory;
}

// ---- Serving ----

static double seconds_per_step(const Launch *launch) {
    return estimate_seconds(launch->program->estimate, PART_COUNT) / (double)launch->layout.steps;
}

static void record_launch(const Launch *launch, RunPlan *plan) {
    record_program(launch->program, plan);
    plan->memory.temporaries = MAX(plan->memory.temporaries, launch->program->temporary_bytes);
    plan->memory.code += launch->program->code_bytes;
}

static void record_serving(const Launch *single, const Launch *batch, const Launch *prefill, RunPlan *plan) {
    record_launch(single, plan);
    if (batch != single) record_launch(batch, plan); // they are the same if a full batch is one row
    record_launch(prefill, plan);
    plan->memory.total += plan->memory.temporaries + plan->memory.code;

    estimate_add_all(&plan->estimate, single->program->estimate, 1 / (double)single->layout.steps);
    plan->prefill_speed = CHUNK_TOKENS / seconds_per_step(prefill);
    plan->first_token_seconds = ESTIMATED_LENGTH / plan->prefill_speed + seconds_per_step(single);
    plan->batch_rows = batch->layout.size * batch->program->device->replicas;
    plan->batch_speed = (double)plan->batch_rows / seconds_per_step(batch);
}

static const Launch *compile_launch(Runner *runner, LaunchKind kind, int64_t size) {
    if (kind == LAUNCH_DECODE && size <= largest_bucket(&runner->buckets[LAUNCH_SPECULATE])) kind = LAUNCH_SPECULATE;
    return launch_begin(runner, launch_shape(runner, kind, size, max_blocks_for(ESTIMATED_LENGTH)));
}

// Three programs stand for all: decoding one sequence, decoding a full batch, and a full chunk of prefill.
static bool compile_serving(Runner *runner, RunPlan *plan) {
    const Launch *single = compile_launch(runner, LAUNCH_DECODE, 1);
    if (!single) return false;
    const Launch *batch = compile_launch(runner, LAUNCH_DECODE, runner->options.rows);
    if (!batch) return false;
    const Launch *prefill = compile_launch(runner, LAUNCH_PREFILL, CHUNK_TOKENS);
    if (!prefill) return false;
    record_serving(single, batch, prefill, plan);
    return true;
}

static bool plan_serving(const Recipe *recipe, PlanRequest request, RunPlan *plan) {
    Model *model = open_model(recipe, request, plan);
    if (!model) return false;
    Runner runner = runner_new(model, NULL, request.engine);
    plan->memory.total = model->device->variable_bytes;
    plan->memory.cache = plan->memory.total - plan->memory.weights;

    bool compiled = compile_serving(&runner, plan);
    bool is_out_of_memory = !compiled && error_kind() == ERROR_MEMORY;
    plan->fits = compiled && plan->memory.total <= plan->memory.capacity;
    if (!plan->fits) plan->advice = format_string("Try a smaller --depth or --max-seq-len, or a chip with more memory");
    runner_free(&runner);
    close_model(model);
    return compiled || is_out_of_memory;
}

bool run_plan_make(const Recipe *recipe, PlanRequest request, RunPlan *plan) {
    return request.serves ? plan_serving(recipe, request, plan) : plan_training(recipe, request, plan);
}
