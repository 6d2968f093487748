#include <math.h>

#include "checkpoint/initialize.h"
#include "device/hosts.h"
#include "engine/text_engine.h"
#include "model/create.h"
#include "model/stats.h"
#include "os/progress.h"
#include "train/loop_state.h"
#include "train/older_runs.h"

void loop_close(Loop *loop) {
    saver_close(&loop->saver);
    metrics_close(loop->metrics);
    prefetcher_free(loop->batches);
    engine_free(loop->engine);
    free(loop->rollouts.inputs);
    free(loop->rollouts.targets);
    free(loop->rollouts.weights);
    program_free(loop->scorer);
    train_step_free(loop->train_step);
    optimizer_free(loop->optimizer);
    model_free(loop->model);
    device_close(loop->device);
    run_folder_close(&loop->folder);
    ints_free(&loop->data_state);
    json_decref(loop->recipe);
    free(loop->tag);
    free(loop->metrics_name);
}

static json_t *recipe_of(const Run *run) {
    const TrainOptions *o = run->options;
    json_t *recipe = json_pack(
        "{s:o, s:s, s:s, s:I, s:I, s:I, s:I, s:f, s:f, s:f, s:f, s:f, s:f}", "model", config_to_json(&run->config),
        "tokenizer", tokenizer_fingerprint(run->tokenizer).hex, "starting_weights",
        run->start ? checkpoint_fingerprint(run->start).hex : "", "seed", (json_int_t)o->seed, "max_seq_len",
        (json_int_t)o->length, "total_batch_size", (json_int_t)o->step_tokens, "num_iterations", (json_int_t)o->steps,
        "embedding_lr", o->rates.embedding, "unembedding_lr", o->rates.unembedding, "matrix_lr", o->rates.matrix,
        "scalar_lr", o->rates.scalar, "warmdown_ratio", o->warmdown_ratio, "final_lr_frac", o->final_lr_fraction);
    json_object_update(recipe, run->recipe);
    return recipe;
}

// Hosts that started from different steps or weights would train on, and never show it.
static bool check_hosts_agree(Loop *loop) {
    AUTO_FREE char *recipe = json_dumps(loop->recipe, JSON_SORT_KEYS);
    Fingerprint fingerprint = fingerprint_of(slice_of(recipe));
    fingerprint.hex[7] = '\0';
    int32_t min, max;
    if (!hosts_range(loop->device, (int32_t)loop->step, &min, &max)) return false;
    if (min != max)
        return fail("one host is at step %d and another at %d: all must see the same %s", min, max, loop->folder.path);
    return hosts_range(loop->device, (int32_t)strtol(fingerprint.hex, NULL, 16), &min, &max) &&
           (min == max || fail("the hosts differ in their options, data or starting weights"));
}

static char *tag_of(const Run *run) {
    const Config *config = &run->config;
    return run->options->tag ? format_string("%s", run->options->tag)
           : config->architecture->is_upstreams
               ? format_string("d%lld", (long long)config->layers)
               : format_string("%s-%lld", config->architecture->name, (long long)config->layers);
}

bool loop_open(Loop *loop, Run *run, TrainResult *result) {
    const TrainOptions *options = run->options;
    *loop = (Loop){.run = run,
                   .options = options,
                   .result = result,
                   .tag = tag_of(run),
                   .saver = {.folder = &loop->folder},
                   .saved_step = -1,
                   .validated_step = -1};
    *result = (TrainResult){.has_rewards = run->rollout, .validation_bpb = NAN, .scores = json_object()};
    if (!config_check(&run->config)) return fail_usage("--max-seq-len: %s", error_message());
    loop->device = device_open(options->device);
    if (!loop->device) return false;
    if (!run_folder_open(&loop->folder, run->stage, loop->tag, options, !loop->device->host)) return false;
    if (loop->folder.resumed.path && run->start) {
        keep_older_windows(&loop->folder.resumed, &run->start->config, &run->config);
        if (run->stage == STAGE_BASE) keep_older_rates(&loop->folder.resumed, run->given_rates, &run->options->rates);
    }
    loop->recipe = recipe_of(run);
    if (!run_folder_check_recipe(&loop->folder, loop->recipe, options)) return false;
    const json_t *resumed = loop->folder.resumed.meta;
    if (resumed) loop->step = loop->saved_step = result->resumed_from = line_step(resumed);
    loop->evaluation_pending = !loop->step || json_is_true(json_object_get(resumed, EVALUATION_PENDING));
    // A run that is resumed with no --run keeps its name, so that its curves stay whole.
    const char *earlier = json_text(resumed, "metrics");
    AUTO_FREE char *earlier_run =
        *earlier && *earlier != '.' && *earlier != '/' ? duplicate(earlier, strcspn(earlier, "/")) : NULL;
    loop->metrics_name = metrics_name(options->run_name ? options->run_name : earlier_run, run->stage, loop->tag);
    return check_hosts_agree(loop);
}

static bool restore_position(Loop *loop) {
    const Checkpoint *checkpoint = &loop->folder.resumed;
    const Run *run = loop->run;
    bool has_place = checkpoint->is_ours
                         ? loop->folder.same_data
                         : run->upstream_position && run->upstream_position(run, checkpoint, &loop->data_state);
    if (has_place) return run->rows->restore(run->rows, &loop->data_state) || fail_in("%s", checkpoint->path);
    note("The data differs from the saved run's, so it is read from its start");
    loop->data_state.count = 0;
    run->rows->save(run->rows, &loop->data_state);
    return true;
}

static bool load_state(Loop *loop) {
    const Run *run = loop->run;
    const Checkpoint *resumed = &loop->folder.resumed, *from = resumed->path ? resumed : run->start;
    ModelOptions for_training = {0};
    loop->model = from ? checkpoint_model(from, &run->config, loop->device, for_training)
                       : model_new(&run->config, loop->device, for_training);
    if (!loop->model || (!from && !model_initialize(loop->model, loop->options->seed))) return false;
    loop->optimizer = optimizer_new(loop->model);
    if (!resumed->path) return !run->start_with_optimizer || checkpoint_load_optimizer(from, loop->optimizer, NULL);
    if (!checkpoint_load_optimizer(resumed, loop->optimizer, &loop->data_state) ||
        (run->rows && !restore_position(loop)))
        return false;
    note("Resuming from step %lld of %s", (long long)loop->step, loop->folder.path);
    return true;
}

static void open_metrics(Loop *loop) {
    ModelStats stats = model_stats(&loop->run->config);
    AUTO_JSON json_t *facts =
        json_pack("{s:s, s:s, s:s, s:I, s:I, s:f, s:O}", "stage", stage_name(loop->run->stage), "device",
                  loop->device->description, "dtype", dtype_name(loop->device->dtype), "parameters",
                  (json_int_t)stats.parameters, "scaling_parameters", (json_int_t)stats.scaling_parameters,
                  "flops_per_token", stats.flops_per_token, "recipe", loop->recipe);
    // The metrics of a run that is being replaced last as long as its checkpoints.
    loop->metrics = metrics_open(loop->metrics_name, facts, loop->step ? loop->step : -1, loop->folder.replaced.count);
}

bool loop_prepare(Loop *loop) {
    const Run *run = loop->run;
    if ((loop->folder.writes && !make_writable_folder(loop->folder.path)) ||
        !train_step_check_memory(&run->config, loop->device, run->shape) || !load_state(loop))
        return false;
    if (!loop->device->compiles_quickly) note("Compiling for %s, unless that is cached", loop->device->description);
    // The engine comes first, so that the micro-batch is chosen to fit beside its memory.
    if (run->rollout) loop->engine = text_engine_new(loop->model, run->tokenizer, (EngineOptions){0});
    loop->train_step = (run->rollout ? train_step_new_weighted : train_step_new)(loop->optimizer, run->shape);
    if (!loop->train_step) return false;
    BatchShape shape = loop->train_step->shape;
    note("Training %.2fM parameters on %s in %s: %lld steps of %s%lld tokens, %lld x %lld at a time%s",
         (double)model_stats(&run->config).parameters / 1e6, loop->device->description, dtype_name(loop->device->dtype),
         (long long)loop->options->steps, run->rollout ? "up to " : "", (long long)loop->options->step_tokens,
         (long long)shape.micro_rows, (long long)shape.length, shape.recompute ? ", with recomputation" : "");
    if (loop->folder.writes) open_metrics(loop);
    if (run->rollout) {
        loop->rollouts = (RolloutBatch){NEW(int32_t, shape.rows * shape.length),
                                        NEW(int32_t, shape.rows * shape.length), .weights = NEW(float, shape.rows)};
        return true;
    }
    loop->batches = prefetcher_new(run->rows, shape.rows, loop->options->steps - loop->step);
    return loop->batches;
}
