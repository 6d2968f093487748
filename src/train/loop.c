#include "train/loop.h"

#include <math.h>

#include "base/progress.h"
#include "base/system.h"
#include "eval/samples.h"
#include "eval/score.h"
#include "train/run_folder.h"

static const double SECONDS_BETWEEN_SAVES = 600;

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
    int32_t *inputs, *targets; // [rows, length]
    int64_t step, saved_step, validated_step;
    double saved_at, timed_seconds;
    int64_t timed_steps;
} Loop;

double warmdown_factor(double progress, double warmdown, double final) {
    return progress <= 1 - warmdown ? 1 : final + (1 - final) * (1 - progress) / warmdown;
}

static void loop_close(Loop *loop) {
    free(loop->inputs);
    free(loop->targets);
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
    if (!loop->folder.same_data)
        note("The data differs from the saved run's, so it is read from its start");
    else if (!loop->run->rows->restore(loop->run->rows, &data_state))
        return fail_in("%s", checkpoint->path);
    note("Resuming from step %lld of %s", (long long)loop->step, loop->folder.path);
    return true;
}

static bool prepare(Loop *loop) {
    const Run *run = loop->run;
    const Checkpoint *from = loop->folder.resumed.path ? &loop->folder.resumed : run->start;
    loop->device = device_open(loop->options->device);
    if (!loop->device) return false;

    loop->model = from ? checkpoint_model(from, &run->config, loop->device) : model_new(&run->config, loop->device);
    if (!loop->model || (!from && !model_initialize(loop->model, loop->options->seed))) return false;
    note("Training %.2fM parameters on %s: %lld steps of %lld tokens, %lld x %lld at a time",
         (double)census_of(&run->config).parameters / 1e6, loop->device->description, (long long)loop->options->steps,
         (long long)loop->options->step_tokens, (long long)run->shape.micro_rows, (long long)run->shape.length);
    loop->optimizer = optimizer_new(loop->model);
    if (loop->folder.resumed.path
            ? !resume(loop)
            : run->start_with_optimizer && !checkpoint_load_optimizer(from, loop->optimizer, NULL))
        return false;
    loop->inputs = NEW(int32_t, loop->options->step_tokens);
    loop->targets = NEW(int32_t, loop->options->step_tokens);
    loop->stepper = stepper_new(loop->optimizer, run->shape);
    return loop->stepper;
}

static bool validate(Loop *loop) {
    const Run *run = loop->run;
    if (!run->open_validation) return true;
    if (!loop->scorer) loop->scorer = compile_scorer(loop->model, run->shape.micro_rows, run->shape.length);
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
    AUTO(ints_free) Ints data_state = {0};
    loop->run->rows->save(loop->run->rows, &data_state);
    double bpb = loop->validated_step == loop->step ? loop->result->validation_bpb : NAN;
    AUTO_JSON json_t *notes = json_pack("{s:o, s:O}", "val_bpb", json_from_double(bpb), "recipe", loop->recipe);
    if (!run_folder_save(&loop->folder,
                         (Snapshot){loop->optimizer, loop->run->tokenizer, &data_state, loop->step, notes}))
        return false;
    loop->saved_step = loop->step;
    loop->saved_at = seconds_now();
    return true;
}

static bool take_step(Loop *loop, Progress *progress) {
    const Run *run = loop->run;
    double started = seconds_now();
    int64_t taken;
    float loss;
    if (!take_rows(run->rows, run->shape.rows, run->shape.rows, loop->inputs, loop->targets, &taken) ||
        !stepper_step(loop->stepper, loop->inputs, loop->targets, run->schedule(run, loop->step), &loss))
        return false;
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

static bool run_steps(Loop *loop) {
    const TrainOptions *options = loop->options;
    Progress progress = progress_start(loop->step, options->steps);
    loop->saved_at = seconds_now();
    if (!loop->step && is_due(loop, options->eval_every) && !validate(loop)) return false;
    while (loop->step < options->steps && !interrupted()) {
        if (!take_step(loop, &progress)) return false;
        bool by_clock = options->save_every <= 0 && seconds_now() - loop->saved_at > SECONDS_BETWEEN_SAVES;
        bool saves = by_clock || is_due(loop, options->save_every) || loop->step == options->steps;
        bool ok = !is_due(loop, options->eval_every) || validate(loop);
        if ((saves && !save(loop)) || !ok) return false; // bad validation data must not cost the weights
        if (is_due(loop, options->sample_every) && !interrupted() && !show_samples(loop->model, loop->run->tokenizer))
            return false;
    }
    if (loop->step == options->steps) return true;
    if (loop->step && !save(loop)) return false;
    return fail("stopped at step %lld%s: run the same command%s to carry on", (long long)loop->step,
                loop->step ? ", which is saved" : "", options->overwrite && loop->step ? " without --overwrite" : "");
}

bool train(const Run *run, TrainResult *result) {
    const TrainOptions *options = run->options;
    AUTO(loop_close) Loop loop = {run, options, result, recipe_of(run), .saved_step = -1, .validated_step = -1};
    AUTO_FREE char *default_tag = format_string("d%lld", (long long)run->config.layers);
    *result = (TrainResult){.validation_bpb = NAN};
    if (!run_folder_open(&loop.folder, run->stage, options->tag ? options->tag : default_tag, loop.recipe, options))
        return false;
    const json_t *resumed = loop.folder.resumed.meta;
    if (resumed)
        loop.step = loop.saved_step = result->resumed_from = json_integer_value(json_object_get(resumed, "step"));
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
    result->checkpoint = step_weights_path(loop.folder.path, loop.step);
    note("Saved %s", result->checkpoint);
    return true;
}
