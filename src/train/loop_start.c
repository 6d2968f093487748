// Sets the loop up: opens the device and the run's folder, loads or initializes the model, and compiles the step.
#include <math.h>

#include "checkpoint/initialize.h"
#include "checkpoint/optimizer_state.h"
#include "engine/text_engine.h"
#include "model/create.h"
#include "model/stats.h"
#include "os/progress.h"
#include "train/loop_state.h"
#include "train/older_runs.h"
#include "train/saved_run.h"

void loop_close(Loop *loop) {
    saver_close(&loop->saver);
    metrics_close(loop->metrics);
    engine_free(loop->engine);
    program_free(loop->scorer);
    train_step_free(loop->train_step);
    optimizer_free(loop->optimizer);
    model_free(loop->model);
    if (loop->run && !loop->run->device) device_close(loop->device);
    run_folder_close(&loop->folder);
    ints_free(&loop->data_state);
    json_decref(loop->recipe);
    json_decref(loop->base);
    free(loop->tag);
    free(loop->metrics_name);
}

// Training every weight with nanochat's optimizer adds nothing.
static void add_method(json_t *recipe, TrainMethod method) {
    if (method.lora.rank) {
        json_object_set_new(recipe, "lora_rank", json_integer(method.lora.rank));
        json_object_set_new(recipe, "lora_alpha", json_real(method.lora.alpha));
    }
    if (!method.adamw.is_used) return;
    AdamConstants constants = method.adamw.constants;
    json_object_set_new(recipe, "optimizer", json_string(PLAIN_ADAMW_NAME));
    json_object_set_new(recipe, "adam_beta1", json_real(constants.beta1));
    json_object_set_new(recipe, "adam_beta2", json_real(constants.beta2));
    json_object_set_new(recipe, "adam_epsilon", json_real(constants.epsilon));
    json_object_set_new(recipe, "weight_decay", json_real(constants.weight_decay));
    json_object_set_new(recipe, "max_grad_norm", json_real(method.adamw.max_norm));
}

// All that decides the run's weights. Options have the names of their flags.
static json_t *recipe_of(const Run *run) {
    const TrainOptions *options = run->options;
    json_t *recipe = json_object();
    json_object_set_new(recipe, "model", config_to_json(&run->config));
    json_object_set_new(recipe, "tokenizer", json_string(tokenizer_fingerprint(run->tokenizer).hex));
    json_object_set_new(recipe, "starting_weights",
                        json_string(run->start ? checkpoint_fingerprint(run->start).hex : ""));
    json_object_set_new(recipe, "seed", json_integer(options->seed));
    json_object_set_new(recipe, "max_seq_len", json_integer(options->length));
    json_object_set_new(recipe, "total_batch_size", json_integer(options->step_tokens));
    json_object_set_new(recipe, "num_iterations", json_integer(options->steps));
    json_object_set_new(recipe, "embedding_lr", json_real(options->rates.embedding));
    json_object_set_new(recipe, "unembedding_lr", json_real(options->rates.unembedding));
    json_object_set_new(recipe, "matrix_lr", json_real(options->rates.matrix));
    json_object_set_new(recipe, "scalar_lr", json_real(options->rates.scalar));
    json_object_set_new(recipe, "warmdown_ratio", json_real(options->warmdown_ratio));
    json_object_set_new(recipe, "final_lr_frac", json_real(options->final_lr_fraction));
    add_method(recipe, run->method);
    json_object_update(recipe, run->recipe);
    return recipe;
}

// Hosts that started from different steps or weights would train on, and never show it.
static bool check_hosts_agree(Loop *loop) {
    int32_t min, max;
    if (!hosts_range(loop->device, (int32_t)loop->step, &min, &max)) return false;
    if (min != max)
        return fail("one host is at step %d and another at %d: all must see the same %s", min, max, loop->folder.path);

    AUTO_FREE char *recipe = json_dumps(loop->recipe, JSON_SORT_KEYS);
    Fingerprint fingerprint = fingerprint_of(slice_of(recipe));
    fingerprint.hex[7] = '\0'; // as many digits as an int32_t holds
    if (!hosts_range(loop->device, (int32_t)strtol(fingerprint.hex, NULL, 16), &min, &max)) return false;
    if (min != max) return fail("the hosts differ in their options, data or starting weights");
    return true;
}

// A run that is resumed with no --run keeps its name, so that its curves stay whole.
static char *choose_metrics_name(const Loop *loop) {
    Stage stage = loop->run->stage;
    if (loop->options->run_name) return metrics_name(loop->options->run_name, stage, loop->tag);
    const char *saved = json_text(loop->folder.resumed.meta, "metrics"); // <run>/<stage>-<tag>
    bool is_usable = *saved && *saved != '.' && *saved != '/';
    AUTO_FREE char *saved_run = is_usable ? duplicate(saved, strcspn(saved, "/")) : NULL;
    return metrics_name(saved_run, stage, loop->tag);
}

// Other options may change when a run is resumed from a named step. These decide what its files mean.
static bool check_same_method(const Loop *loop) {
    const Checkpoint *resumed = &loop->folder.resumed;
    if (!resumed->path) return true;
    TrainMethod method = loop->run->method;
    const char *saved_base = json_text(json_object_get(resumed->meta, "base"), "fingerprint");
    const char *difference = NULL;
    if (resumed->lora.rank != method.lora.rank)
        difference = "lora_rank";
    else if (method.lora.rank && resumed->lora.alpha != method.lora.alpha)
        difference = "lora_alpha";
    else if (method.lora.rank && strcmp(saved_base, json_text(loop->base, "fingerprint")) != 0)
        difference = "base model";
    else if (checkpoint_has_plain_adamw(resumed) != method.adamw.is_used)
        difference = "optimizer";
    if (!difference) return true;
    return fail("%s holds a run whose %s differs: choose another --model-tag, or pass --overwrite to replace it",
                loop->folder.path, difference);
}

bool loop_open(Loop *loop, Run *run, TrainResult *result) {
    const TrainOptions *options = run->options;
    *loop = (Loop){
        .run = run,
        .options = options,
        .result = result,
        .tag = run_tag(options, &run->config),
        .saver = {.folder = &loop->folder},
        .saved_step = -1,
        .validated_step = -1,
        .lowest_loss = INFINITY,
    };
    *result = (TrainResult){.has_rewards = run->batches->generates, .validation_bpb = NAN, .scores = json_object()};
    if (!config_check(&run->config)) return fail_usage("--max-seq-len: %s", error_message());
    loop->device = run->device ? run->device : device_open(options->device);
    if (!loop->device) return false;
    bool is_first_host = loop->device->host == 0;
    if (!run_folder_open(&loop->folder, run->stage, loop->tag, options, is_first_host)) return false;

    const Checkpoint *resumed = &loop->folder.resumed;
    if (resumed->path && run->start) {
        keep_older_windows(resumed, &run->start->config, &run->config);
        if (run->stage == STAGE_BASE) keep_older_rates(resumed, run->given_rates, &run->options->rates);
    }
    const json_t *saved_steps = json_object_get(json_object_get(resumed->meta, "recipe"), "num_iterations");
    if (run->takes_saved_steps && json_integer_value(saved_steps) > 0)
        run->options->steps = MIN(json_integer_value(saved_steps), INT32_MAX);
    if (run->method.lora.rank) {
        loop->base = checkpoint_describe_base(run->start, loop->folder.path);
        if (!loop->base) return false;
    }
    if (!check_same_method(loop)) return false;
    loop->recipe = recipe_of(run);
    if (!run_folder_check_recipe(&loop->folder, loop->recipe, options)) return false;

    if (resumed->path) {
        loop->step = line_step(resumed->meta);
        loop->saved_step = loop->step;
        result->resumed_from = loop->step;
    }
    loop->evaluation_pending = loop->step == 0 || json_is_true(json_object_get(resumed->meta, EVALUATION_PENDING));
    loop->metrics_name = choose_metrics_name(loop);
    return check_hosts_agree(loop);
}

// Moves the stream of rows to where the resumed run left it.
static bool restore_position(Loop *loop, RowSource *rows) {
    const Checkpoint *resumed = &loop->folder.resumed;
    const Run *run = loop->run;
    bool has_position = loop->folder.same_data;
    if (!resumed->is_ours && run->upstream_position)
        has_position = run->upstream_position(run, resumed, &loop->data_state);
    if (!has_position) {
        note("The data differs from the saved run's, so it is read from its start");
        loop->data_state.count = 0;
        rows->save(rows, &loop->data_state);
        return true;
    }
    if (!rows->restore(rows, &loop->data_state)) return fail_in("%s", resumed->path);
    return true;
}

// `model` has the starting weights, and if it has an adapter, that is still zero.
static bool score_start(const Loop *loop, const Model *model) {
    const Run *run = loop->run;
    if (!run->score_start) return true;
    PackedStep *scorer = packed_step_new(model, run->tokenizer, *run->packing);
    bool ok = run->score_start(run, scorer, loop->step);
    packed_step_free(scorer);
    return ok;
}

// The starting weights are loaded just as a fresh run loads them, so that their scores have the same bits.
static bool score_start_again(const Loop *loop) {
    const Run *run = loop->run;
    if (!run->score_start) return true;
    Model *model = checkpoint_model(run->start, &run->config, loop->device, method_model_options(run->method));
    bool ok = model && score_start(loop, model);
    model_free(model);
    return ok;
}

static bool resume(Loop *loop) {
    const Checkpoint *resumed = &loop->folder.resumed;
    const Run *run = loop->run;
    RowSource *rows = run->batches->rows;
    if (!checkpoint_load_data_state(resumed, &loop->data_state)) return false;
    if (rows && !restore_position(loop, rows)) return false;
    if (!score_start_again(loop)) return false;

    const Checkpoint *weights = checkpoint_is_lora(resumed) ? run->start : resumed;
    loop->model = checkpoint_model(weights, &run->config, loop->device, method_model_options(run->method));
    if (!loop->model) return false;
    if (!checkpoint_load_adapter(resumed, loop->model)) return false;
    loop->optimizer = optimizer_new_for(loop->model, run->method.adamw);
    if (!checkpoint_load_optimizer(resumed, loop->optimizer)) return false;
    note("Resuming from step %lld of %s", (long long)loop->step, loop->folder.path);
    return true;
}

static bool carry_optimizer_over(const Checkpoint *start, Optimizer *optimizer) {
    if (check_step(start->path, FOR_TRAINING)) return checkpoint_load_optimizer(start, optimizer);
    return fail("%s. To start with a fresh optimizer, pass --load-optimizer 0", error_message());
}

static bool begin(Loop *loop) {
    const Run *run = loop->run;
    ModelOptions options = method_model_options(run->method);
    if (run->start)
        loop->model = checkpoint_model(run->start, &run->config, loop->device, options);
    else
        loop->model = model_new(&run->config, loop->device, options);
    if (!loop->model) return false;
    if (!run->start && !model_initialize(loop->model, loop->options->seed)) return false;
    if (!score_start(loop, loop->model)) return false;
    if (!model_initialize_adapter(loop->model, loop->options->seed)) return false;
    loop->optimizer = optimizer_new_for(loop->model, run->method.adamw);
    if (!run->start || !run->start_with_optimizer) return true;
    if (run->method.lora.rank || run->method.adamw.is_used) return true;
    return carry_optimizer_over(run->start, loop->optimizer);
}

static void open_metrics(Loop *loop) {
    ModelStats stats = model_stats(&loop->run->config);
    AUTO_JSON json_t *facts = json_object();
    json_object_set_new(facts, "stage", json_string(stage_name(loop->run->stage)));
    json_object_set_new(facts, "device", json_string(loop->device->description));
    json_object_set_new(facts, "dtype", json_string(dtype_name(device_precision(loop->device))));
    json_object_set_new(facts, "parameters", json_integer(stats.parameters));
    json_object_set_new(facts, "scaling_parameters", json_integer(stats.scaling_parameters));
    json_object_set_new(facts, "flops_per_token", json_real(stats.flops_per_token));
    json_object_set(facts, "recipe", loop->recipe);
    int64_t last_kept = loop->step > 0 ? loop->step : -1;
    bool replaces_a_run = loop->folder.replaced.count > 0; // whose metrics last as long as its checkpoints
    loop->metrics = metrics_open(loop->metrics_name, facts, last_kept, replaces_a_run);
}

// Such as "134.52M parameters". The caller frees it.
static char *describe_trained_parameters(const Loop *loop) {
    double millions = (double)model_stats(&loop->run->config).parameters / 1e6;
    const Model *model = loop->model;
    if (!model->options.lora.rank) return format_string("%.2fM parameters", millions);
    int64_t in_adapter = 0;
    for (size_t i = model_first_trained(model); i < model->parameters.count; i++)
        in_adapter += type_count(model->parameters.items[i].type);
    return format_string("an adapter of %sM parameters, beside %.2fM frozen ones,",
                         figure_of((double)in_adapter / 1e6).text, millions);
}

static void announce(const Loop *loop) {
    AUTO_FREE char *trained = describe_trained_parameters(loop);
    BatchShape shape = loop->train_step->shape;
    note("Training %s on %s in %s: %lld steps of %s%lld tokens, %s%lld x %lld at a time%s", trained,
         loop->device->description, dtype_name(device_precision(loop->device)), (long long)loop->options->steps,
         loop->engine         ? "up to "
         : loop->run->packing ? "about "
                              : "",
         (long long)loop->options->step_tokens, loop->run->packing ? "up to " : "", (long long)shape.micro_rows,
         (long long)shape.length, shape.recompute ? ", with recomputation" : "");
}

bool loop_prepare(Loop *loop) {
    const Run *run = loop->run;
    if (loop->folder.writes && !make_writable_folder(loop->folder.path)) return false;
    if (!check_training_memory(&run->config, run->method, loop->device, run->shape)) return false;
    bool loaded = loop->folder.resumed.path ? resume(loop) : begin(loop);
    if (!loaded) return false;

    if (!loop->device->compiles_quickly) note("Compiling for %s, unless that is cached", loop->device->description);
    // The engine comes first, so that the micro-batch is chosen to fit beside its memory.
    if (run->batches->generates) loop->engine = text_engine_new(loop->model, run->tokenizer, (EngineOptions){0});
    if (run->packing)
        loop->train_step = train_step_new_packed(loop->optimizer, run->tokenizer, *run->packing);
    else if (run->batches->weighs_rows)
        loop->train_step = train_step_new_weighted(loop->optimizer, run->shape);
    else
        loop->train_step = train_step_new(loop->optimizer, run->shape);
    if (!loop->train_step) return false;

    announce(loop);
    if (loop->folder.writes) open_metrics(loop);
    return true;
}
