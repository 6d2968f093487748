#include "train/loop.h"

#include <math.h>

#include "base/progress.h"
#include "base/system.h"
#include "data/prefetch.h"
#include "eval/samples.h"
#include "eval/score.h"
#include "graph/ops.h"
#include "model/architecture.h"
#include "train/run_folder.h"

static const double SECONDS_BETWEEN_SAVES = 600;
enum { FIRST_TRACED_STEP = 2, TRACED_STEPS = 3 }; // counted within this call

typedef struct {
    const Run *run;
    const TrainOptions *options;
    TrainResult *result;
    json_t *recipe;
    RunFolder folder;
    Device *device;
    Model *model;
    Optimizer *optimizer;
    Stepper *stepper;
    Program *scorer;
    Prefetcher *batches;
    const Ints *data_state; // after the last step
    bool stopping, tracing;
    int64_t step, saved_step, validated_step;
    double saved_at, timed_seconds;
    int64_t timed_steps;
} Loop;

double warmdown_factor(double progress, double warmdown, double final) {
    return progress <= 1 - warmdown ? 1 : final + (1 - final) * (1 - progress) / warmdown;
}

static void loop_close(Loop *loop) {
    prefetcher_free(loop->batches);
    program_free(loop->scorer);
    stepper_free(loop->stepper);
    optimizer_free(loop->optimizer);
    model_free(loop->model);
    device_close(loop->device);
    run_folder_close(&loop->folder);
    json_decref(loop->recipe);
}

static json_t *recipe_of(const Run *run) {
    const TrainOptions *o = run->options;
    json_t *recipe = json_pack(
        "{s:o, s:s, s:s, s:I, s:I, s:I, s:I, s:f, s:f, s:f, s:f, s:f, s:f}", "model", config_to_json(&run->config),
        "tokenizer", tokenizer_fingerprint(run->tokenizer).hex, "starting_weights",
        run->start ? checkpoint_fingerprint(run->start).hex : "", "seed", (json_int_t)o->seed, "max_seq_len",
        (json_int_t)o->length, "total_batch_size", (json_int_t)o->step_tokens, "num_iterations", (json_int_t)o->steps,
        "embedding_lr", o->embedding_lr, "unembedding_lr", o->unembedding_lr, "matrix_lr", o->matrix_lr, "scalar_lr",
        o->scalar_lr, "warmdown_ratio", o->warmdown_ratio, "final_lr_frac", o->final_lr_fraction);
    json_object_update(recipe, run->recipe);
    return recipe;
}

static bool resume(Loop *loop) {
    const Checkpoint *checkpoint = &loop->folder.resumed;
    AUTO(ints_free) Ints data_state = {0};
    if (!checkpoint_load_optimizer(checkpoint, loop->optimizer, &data_state)) return false;
    const Run *run = loop->run;
    bool has_place = checkpoint->is_ours ? loop->folder.same_data
                                         : run->upstreams_place && run->upstreams_place(run, checkpoint, &data_state);
    if (!has_place)
        note("The data differs from the saved run's, so it is read from its start");
    else if (!loop->run->rows->restore(loop->run->rows, &data_state))
        return fail_in("%s", checkpoint->path);
    note("Resuming from step %lld of %s", (long long)loop->step, loop->folder.path);
    return true;
}

static bool prepare(Loop *loop) {
    const Run *run = loop->run;
    const Checkpoint *from = loop->folder.resumed.path ? &loop->folder.resumed : run->start;

    loop->model = from ? checkpoint_model(from, &run->config, loop->device) : model_new(&run->config, loop->device);
    if (!loop->model || (!from && !model_initialize(loop->model, loop->options->seed))) return false;
    loop->optimizer = optimizer_new(loop->model);
    if (loop->folder.resumed.path
            ? !resume(loop)
            : run->start_with_optimizer && !checkpoint_load_optimizer(from, loop->optimizer, NULL))
        return false;
    if (!loop->device->compiles_quickly) note("Compiling for %s, unless that is cached", loop->device->description);
    loop->stepper = stepper_new(loop->optimizer, run->shape);
    if (!loop->stepper) return false;
    note("Training %.2fM parameters on %s in %s: %lld steps of %lld tokens, %lld x %lld at a time%s",
         (double)census_of(&run->config).parameters / 1e6, loop->device->description, dtype_name(loop->device->dtype),
         (long long)loop->options->steps, (long long)loop->options->step_tokens,
         (long long)loop->stepper->shape.micro_rows, (long long)run->shape.length,
         loop->stepper->shape.recompute ? ", with recomputation" : "");
    loop->batches = prefetcher_new(run->rows, run->shape.rows, loop->options->steps - loop->step);
    return loop->batches;
}

// Hosts that started from different steps would train on, and never show it.
static bool check_hosts_agree(Loop *loop) {
    if (loop->device->hosts == 1) return true;
    Graph *graph = graph_new("agree");
    graph_fetch(op_all_gather(graph_feed(graph, TYPE(I32, 1)), loop->device->replicas));
    Program *program = program_compile(loop->device, graph);
    AUTO_FREE int32_t *steps = NEW(int32_t, loop->device->replicas);
    bool ok = program && program_run(program, FEEDS(&(int32_t){(int32_t)loop->step}), FETCHES(steps));
    program_free(program);
    for (int i = 0; i < loop->device->replicas && ok; i++)
        ok = steps[i] == loop->step || fail("this host is at step %lld and another at %d: all must see the same %s",
                                            (long long)loop->step, steps[i], loop->folder.path);
    return ok;
}

static bool validate(Loop *loop) {
    const Run *run = loop->run;
    if (!run->open_validation) return true;
    if (!loop->scorer) loop->scorer = compile_scorer(loop->model, loop->stepper->shape.micro_rows, run->shape.length);
    if (!loop->scorer) return false;
    RowSource *rows = run->open_validation(run);
    double *bpb = &loop->result->validation_bpb;
    bool ok =
        bits_per_byte(loop->scorer, rows, MAX(1, loop->options->eval_tokens / run->shape.length), run->tokenizer, bpb);
    rows_close(rows);
    if (!ok || isnan(*bpb)) return ok;
    loop->validated_step = loop->step;
    note("step %lld | validation bpb %.6f", (long long)loop->step, *bpb);
    return true;
}

static bool save(Loop *loop) {
    if (loop->saved_step == loop->step) return true;

    double bpb = loop->validated_step == loop->step ? loop->result->validation_bpb : NAN;
    AUTO_JSON json_t *notes = json_pack("{s:o, s:O}", "val_bpb", json_from_double(bpb), "recipe", loop->recipe);
    if (!run_folder_save(&loop->folder,
                         (Snapshot){loop->optimizer, loop->run->tokenizer, loop->data_state, loop->step, notes}))
        return false;
    loop->saved_step = loop->step;
    loop->saved_at = seconds_now();
    return true;
}

// Call it before each step and after the last.
static bool trace(Loop *loop, bool is_over) {
    const Backend *backend = loop->device->backend;
    int64_t done = loop->step - loop->result->resumed_from, left = loop->options->steps - loop->step;
    if (!loop->options->profile) return true;
    if (loop->tracing && (is_over || done == FIRST_TRACED_STEP + TRACED_STEPS)) {
        loop->tracing = false;
        return backend->finish_profile(loop->device, loop->options->profile);
    }
    if (loop->tracing || is_over || (done != FIRST_TRACED_STEP && (done > FIRST_TRACED_STEP || left > 1))) return true;
    loop->tracing = backend->start_profile ? backend->start_profile(loop->device)
                                           : fail("the %s device has no profiler for XProf", loop->device->name);
    if (!loop->tracing) note("No trace will be written: %s", error_message());
    return true;
}

// The clock and signals differ between hosts, so what they call for is agreed on through the devices.
static bool take_step(Loop *loop, Progress *progress, bool *clock_saves) {
    const Run *run = loop->run;
    double started = seconds_now();
    int64_t index = loop->step - loop->result->resumed_from;
    const Prefetched *now = prefetcher_get(loop->batches, index);

    const Prefetched *next = loop->step + 1 < loop->options->steps ? prefetcher_get(loop->batches, index + 1) : NULL;
    StepResult outcome = {.signals = {[SIGNAL_STOP] = interrupted(),
                                      [SIGNAL_SAVE] = loop->options->save_every <= 0 &&
                                                      started - loop->saved_at > SECONDS_BETWEEN_SAVES}};
    if (!stepper_step(loop->stepper, (Batch){now->inputs, now->targets},
                      next ? &(Batch){next->inputs, next->targets} : NULL, run->schedule(run, loop->step), &outcome))
        return false;
    float loss = outcome.loss;
    loop->stopping = outcome.signals[SIGNAL_STOP] > 0;
    *clock_saves = outcome.signals[SIGNAL_SAVE] > 0;
    loop->data_state = &now->state;
    if (!isfinite(loss))
        return fail(
            "the loss became %s at step %lld, so the run stopped and saved nothing more: try lower learning rates",
            isnan(loss) ? "NaN" : "infinite", (long long)loop->step + 1);
    PUSH(&loop->result->losses, loss);
    if (loop->result->losses.count == 2) { // the first step also pays for touching memory
        loop->timed_seconds = 0;
        loop->timed_steps = 0;
    }
    loop->timed_seconds += seconds_now() - started;
    loop->result->tokens_per_second = (double)(++loop->timed_steps * loop->options->step_tokens) / loop->timed_seconds;
    loop->step++;
    progress_show(progress, loop->step, "step %lld/%lld | loss %.4f | %.0f tokens/s", (long long)loop->step,
                  (long long)loop->options->steps, loss, loop->result->tokens_per_second);
    return true;
}

static bool is_due(const Loop *loop, int64_t every) {
    return every > 0 && (loop->step % every == 0 || loop->step == loop->options->steps);
}

static bool should_stop(const Loop *loop) { return loop->stopping || (loop->device->hosts == 1 && interrupted()); }

static bool step_and_report(Loop *loop, Progress *progress) {
    const TrainOptions *options = loop->options;
    bool saves;
    if (!trace(loop, false) || !take_step(loop, progress, &saves)) return false;
    saves |= is_due(loop, options->save_every) || loop->step == options->steps;
    bool ok = !is_due(loop, options->eval_every) || should_stop(loop) || validate(loop);
    if ((saves && !save(loop)) || !ok) return false; // bad validation data must not cost the weights
    return !is_due(loop, options->sample_every) || should_stop(loop) || show_samples(loop->model, loop->run->tokenizer);
}

// A fault in the data comes to light between steps, when the weights are good and worth keeping.
static bool save_before_failing(Loop *loop) {
    AUTO_FREE char *cause = format_string("%s", error_message());
    return loop->data_state && save(loop) ? fail("%s (step %lld is saved)", cause, (long long)loop->step)
                                          : fail("%s", cause);
}

static bool run_steps(Loop *loop) {
    const TrainOptions *options = loop->options;
    if (!loop->step && is_due(loop, options->eval_every) && !validate(loop)) return false;
    Progress progress = progress_start(loop->step, options->steps);
    loop->saved_at = seconds_now();
    while (loop->step < options->steps && !should_stop(loop)) {
        if (!prefetcher_get(loop->batches, loop->step - loop->result->resumed_from)) return save_before_failing(loop);
        if (!step_and_report(loop, &progress)) return false;
    }
    if (!trace(loop, true)) return false;
    if (loop->step == options->steps) return true;
    if (loop->step && !save(loop)) return false;
    return fail("stopped at step %lld%s: run the same command%s to carry on", (long long)loop->step,
                loop->step ? ", which is saved" : "", options->overwrite && loop->step ? " without --overwrite" : "");
}

bool train(const Run *run, TrainResult *result) {
    const TrainOptions *options = run->options;
    AUTO(loop_close) Loop loop = {run, options, result, recipe_of(run), .saved_step = -1, .validated_step = -1};
    AUTO_FREE char *default_tag =
        run->config.architecture == &NANOCHAT
            ? format_string("d%lld", (long long)run->config.layers)
            : format_string("%s-%lld", run->config.architecture->name, (long long)run->config.layers);
    *result = (TrainResult){.validation_bpb = NAN};
    if (!config_check(&run->config)) return fail_usage("--max-seq-len: %s", error_message());
    loop.device = device_open(options->device);
    if (!loop.device || !run_folder_open(&loop.folder, run->stage, options->tag ? options->tag : default_tag,
                                         loop.recipe, options, !loop.device->host))
        return false;
    const json_t *resumed = loop.folder.resumed.meta;
    if (resumed)
        loop.step = loop.saved_step = result->resumed_from = json_integer_value(json_object_get(resumed, "step"));
    if (!check_hosts_agree(&loop)) return false;
    if (resumed && loop.step >= options->steps) {
        const json_t *bpb = json_object_get(resumed, "val_bpb");
        if (json_is_number(bpb)) result->validation_bpb = json_number_value(bpb);
        result->checkpoint = format_string("%s", loop.folder.resumed.path);
        note("This run is already finished: %s", result->checkpoint);
        return true;
    }
    if (!prepare(&loop)) return false;
    interrupts_catch();
    bool ok = run_steps(&loop);
    interrupts_release();
    if (!ok) return false;
    result->checkpoint = step_path(loop.folder.path, "model", loop.step, "safetensors");
    note("Saved %s", result->checkpoint);
    return true;
}
