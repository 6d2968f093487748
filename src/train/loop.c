// The training loop: get a batch, take an optimizer step, and now and then evaluate, save and show samples.
#include "train/loop.h"

#include <math.h>

#include "eval/samples.h"
#include "os/progress.h"
#include "train/loop_state.h"

static const double SECONDS_BETWEEN_SAVES = 600; // without --save-every
enum { STEPS_BEFORE_ESTIMATE = 4 };

static void record_speed(Loop *loop, int64_t tokens, double seconds) {
    if (loop->result->losses.count == 2) { // the first step also pays for touching memory, so it is left out
        loop->timed_seconds = 0;
        loop->timed_tokens = 0;
    }
    loop->timed_seconds += seconds;
    loop->timed_tokens += tokens;
    loop->result->tokens_per_second = (double)loop->timed_tokens / loop->timed_seconds;
}

// Once, when the speed has settled. The progress line keeps it up to date.
static void note_time_estimate(const Loop *loop) {
    if (loop->result->losses.count != STEPS_BEFORE_ESTIMATE || loop->run->pace) return;
    double seconds_each = loop->timed_seconds / (STEPS_BEFORE_ESTIMATE - 1);
    double minutes = seconds_each * (double)(loop->options->steps - loop->step) / 60;
    if (minutes >= 120)
        note("At %s seconds a step, the rest will take about %.1f hours", figure_of(seconds_each).text, minutes / 60);
    else if (minutes >= 0.5)
        note("At %s seconds a step, the rest will take about %.1f minutes", figure_of(seconds_each).text, minutes);
}

static void report_step(Loop *loop, Progress *progress, const StepBatch *batch, float loss, double seconds,
                        json_t *metrics) {
    TrainResult *result = loop->result;
    PUSH(&result->losses, loss);
    if (result->has_rewards) PUSH(&result->rewards, (float)batch->reward);
    record_speed(loop, batch->tokens, seconds);
    note_time_estimate(loop);
    json_object_set_new(metrics, "train/loss", json_real(loss));
    json_object_set_new(metrics, "train/dt", json_real(seconds));
    json_object_set_new(metrics, "train/tok_per_sec", json_from_double((double)batch->tokens / seconds));
    metrics_add(loop->metrics, loop->step, metrics);
    // A policy gradient's loss says little about progress, so RL shows its reward.
    progress_show(progress, loop->step, "step %lld/%lld | %s %.4f | %.0f tokens/s", (long long)loop->step,
                  (long long)loop->options->steps, result->has_rewards ? "reward" : "loss",
                  result->has_rewards ? batch->reward : loss, result->tokens_per_second);
}

// One optimizer step. `clock_says_save` gets whether a save is due by any host's clock.
static bool take_step(Loop *loop, Progress *progress, bool *clock_says_save) {
    const Run *run = loop->run;
    double started = seconds_now();
    StepSettings settings = run->schedule(run, loop->step);
    AUTO_JSON json_t *metrics = json_pack("{s:f}", "train/lrm", settings.lr_factor);

    BatchRequest request = {
        .step = loop->step,
        .end_step = loop->options->steps,
        .shape = loop->train_step->shape,
        .model = eval_model_of(loop),
    };
    StepBatch batch;
    if (!run->batches->next_batch(run->batches, request, &batch, metrics)) {
        if (error_kind() == ERROR_INTERRUPTED) return false;
        return loop_fail_after_saving(loop);
    }

    StepResult outcome = {0};
    outcome.signals[SIGNAL_STOP] = interrupted();
    outcome.signals[SIGNAL_SAVE] = loop->options->save_every <= 0 && started - loop->saved_at > SECONDS_BETWEEN_SAVES;
    const Batch *following = batch.following.inputs ? &batch.following : NULL;
    bool stepped = batch.examples ? loop_step_on_examples(loop, batch.examples, settings, &outcome, metrics)
                                  : train_step_run(loop->train_step, batch.batch, following, settings, &outcome);
    if (!stepped) return loop_fail_without_saving(loop);
    if (!isfinite(outcome.loss))
        return fail(
            "the loss became %s at step %lld, so the run stopped and saved nothing more: try lower learning rates",
            isnan(outcome.loss) ? "NaN" : "infinite", (long long)loop->step + 1);

    loop->step++;
    loop->stopping = outcome.signals[SIGNAL_STOP] > 0;
    *clock_says_save = outcome.signals[SIGNAL_SAVE] > 0;
    if (batch.data_state) {
        loop->data_state.count = 0;
        ints_append(&loop->data_state, batch.data_state->items, batch.data_state->count);
    }
    if (loop->engine) engine_reset_cache(loop->engine); // its keys and values came from the old weights
    report_step(loop, progress, &batch, outcome.loss, seconds_now() - started, metrics);
    return true;
}

// Lets the stage move the run's end. Checkpoints record the latest, so that a resumed run keeps it.
static bool keep_pace(Loop *loop, Progress *progress) {
    const Run *run = loop->run;
    int64_t steps = run->options->steps;
    if (run->pace && !run->pace(run, loop->device, loop->step, &steps)) return false;
    if (steps == run->options->steps) return true;
    run->options->steps = steps;
    progress->total = steps;
    AUTO_JSON json_t *earlier = loop->recipe; // which a save in the background may be reading
    loop->recipe = json_copy(earlier);
    json_object_set_new(loop->recipe, "num_iterations", json_integer(steps));
    metrics_set_recipe(loop->metrics, loop->recipe);
    return true;
}

static bool sample(Loop *loop) {
    AUTO_JSON json_t *samples = show_samples(eval_model_of(loop), loop->run->sample_prompts);
    if (!samples) return false;
    metrics_add_samples(loop->metrics, loop->step, samples);
    return true;
}

// A step, and whatever is due after it.
static bool advance(Loop *loop, Progress *progress) {
    const TrainOptions *options = loop->options;
    if (!loop_check_saver(loop)) return false;
    if (!loop_trace(loop, false)) return false;

    bool clock_says_save = false;
    if (!take_step(loop, progress, &clock_says_save)) {
        if (error_kind() != ERROR_INTERRUPTED) return false;
        loop->stopping = true; // Ctrl-C during RL's rollouts: save, and redo this step on resuming
        return true;
    }
    if (!keep_pace(loop, progress)) return loop_fail_without_saving(loop);
    if (!loop_evaluate(loop)) return loop_fail_after_saving(loop); // bad validation data must not cost the weights
    if (should_stop(loop)) return true;

    bool is_last = loop->step == options->steps; // which run_steps saves, and waits for
    if (!is_last && (clock_says_save || is_due(loop, options->save_every))) {
        if (!loop_save(loop, true)) return false;
    }
    if (is_due(loop, options->sample_every) && !should_stop(loop)) {
        if (!sample(loop)) return loop_fail_after_saving(loop);
    }
    return true;
}

// Evaluates a new run before its first step, or a resumed one that a signal stopped while it was being evaluated.
static bool finish_pending_evaluation(Loop *loop) {
    if (!loop->evaluation_pending) return true;
    if (!loop_evaluate(loop)) return false;
    if (loop->evaluation_pending || loop->step == 0) return true;
    loop->saved_step = -1; // that save still says that the evaluation is pending, so it is written again
    return loop_save(loop, loop->step < loop->options->steps);
}

static bool run_steps(Loop *loop) {
    const TrainOptions *options = loop->options;
    if (!finish_pending_evaluation(loop)) return false;
    Progress progress = progress_start(loop->step, options->steps);
    loop->saved_at = seconds_now();
    while (loop->step < options->steps && !should_stop(loop))
        if (!advance(loop, &progress)) return false;

    bool has_steps = loop->step > 0;
    if (has_steps && !loop_save_and_wait(loop)) return false;
    if (!loop_trace(loop, true)) return false;
    if (loop->step >= options->steps && !loop->evaluation_pending) return true;
    return fail("stopped at step %lld%s: run the same command%s to carry on", (long long)loop->step,
                has_steps ? ", which is saved" : "", options->overwrite && has_steps ? " without --overwrite" : "");
}

static void report_finished_run(const Checkpoint *last, TrainResult *result) {
    const json_t *bpb = json_object_get(last->meta, "val_bpb");
    if (json_is_number(bpb)) result->validation_bpb = json_number_value(bpb);
    json_object_update(result->scores, json_object_get(last->meta, "scores"));
    result->checkpoint = format_string("%s", last->path);
    note("This run is already finished: %s", result->checkpoint);
}

bool train(Run *run, TrainResult *result) {
    AUTO(loop_close) Loop loop = {0};
    if (!loop_open(&loop, run, result)) return false;
    if (loop.folder.resumed.path && loop.step >= run->options->steps && !loop.evaluation_pending) {
        report_finished_run(&loop.folder.resumed, result);
        return true;
    }
    if (!loop_prepare(&loop)) return false;
    interrupts_catch();
    bool ok = run_steps(&loop);
    interrupts_release();
    if (!ok) return false;
    result->checkpoint = step_path(loop.folder.path, "model", loop.step, "safetensors");
    note("Saved %s", result->checkpoint);
    return true;
}
