#include "train/loop.h"

#include <math.h>

#include "device/hosts.h"
#include "eval/samples.h"
#include "os/progress.h"
#include "train/loop_state.h"

static const double SECONDS_BETWEEN_SAVES = 600;

double warmdown_factor(double progress, double warmdown, double final) {
    return progress <= 1 - warmdown ? 1 : final + (1 - final) * (1 - progress) / warmdown;
}

// The metrics go first, so that they never end before a step that can be resumed.
static bool save(Loop *loop, bool in_background) {
    if (loop->saved_step == loop->step) return true;
    double bpb = loop->validated_step == loop->step ? loop->result->validation_bpb : NAN;
    AUTO_JSON json_t *notes = json_pack("{s:o, s:O, s:o}", "val_bpb", json_from_double(bpb), "recipe", loop->recipe,
                                        "metrics", json_from_path(loop->metrics_name));
    if (loop->evaluation_pending) json_object_set_new(notes, EVALUATION_PENDING, json_true());
    if (loop->step == loop->options->steps) json_object_set(notes, "scores", loop->result->scores);
    metrics_flush(loop->metrics);
    loop->saved_step = loop->step;
    loop->saved_at = seconds_now();
    return saver_start(&loop->saver,
                       snapshot_new(loop->optimizer, loop->run->tokenizer, &loop->data_state, loop->step, notes),
                       in_background);
}

// No host may leave before the save is over, or its next stage would start from an earlier step.
static bool save_and_wait(Loop *loop) {
    bool saved = save(loop, false) && saver_finish(&loop->saver), saved_everywhere;
    if (!hosts_all(loop->device, saved, &saved_everywhere) || !saved) return false;
    return (saved_everywhere || fail("another host could not save step %lld", (long long)loop->step)) &&
           (loop->folder.writes || run_folder_await(&loop->folder, loop->step));
}

// After a fault that may pass, of the disk or of the device.
static bool say_what_is_saved(Loop *loop) {
    AUTO_FREE char *cause = format_string("%s", error_message());
    saver_close(&loop->saver);
    int64_t step = run_folder_last_step(&loop->folder);
    if (step >= 0)
        return fail("%s (step %lld is saved, and the same command%s carries on from it)", cause, (long long)step,
                    loop->options->overwrite ? " without --overwrite" : "");
    return fail("%s (%s, so the same command starts afresh)", cause,
                loop->folder.replaced.count ? "nothing was replaced" : "no step is saved yet");
}

// Weights that stopped being finite would do so again.
static bool save_failed(Loop *loop) { return !strstr(error_message(), NOT_FINITE) && say_what_is_saved(loop); }

// A fault in the data comes to light between steps, when the weights are good and worth keeping.
static bool save_before_failing(Loop *loop) {
    AUTO_FREE char *cause = format_string("%s", error_message());
    if (!loop->result->losses.count) return false;
    if (save(loop, false) && saver_finish(&loop->saver))
        return fail("%s (step %lld is saved)", cause, (long long)loop->step);
    fail("%s", cause);
    return say_what_is_saved(loop);
}

static bool learn_from_rows(Loop *loop, StepSettings settings, StepResult *outcome) {
    int64_t index = loop->step - loop->result->resumed_from;
    const Prefetched *now = prefetcher_get(loop->batches, index);
    if (!now) return save_before_failing(loop);
    const Prefetched *next = loop->step + 1 < loop->options->steps ? prefetcher_get(loop->batches, index + 1) : NULL;
    loop->data_state.count = 0;
    ints_append(&loop->data_state, now->state.items, now->state.count);
    return train_step_run(loop->train_step, (Batch){now->inputs, now->targets},
                          next ? &(Batch){next->inputs, next->targets} : NULL, settings, outcome) ||
           say_what_is_saved(loop);
}

static bool learn_from_rollouts(Loop *loop, StepSettings settings, StepResult *outcome, json_t *metrics) {
    RolloutBatch *e = &loop->rollouts;
    if (!loop->run->rollout(loop->run, eval_model_of(loop), loop->step, e, metrics))
        return error_kind() != ERROR_INTERRUPTED && save_before_failing(loop);
    int64_t rows = loop->train_step->shape.rows, length = loop->train_step->shape.length;
    for (int64_t row = e->count; row < rows; row++)
        fill_row(NULL, NULL, 0, length, e->inputs + row * length, e->targets + row * length);
    outcome->signals[SIGNAL_STOP] = interrupted(); // the replies took most of the step's time
    if (!train_step_run_weighted(loop->train_step, (Batch){e->inputs, e->targets}, e->weights, settings, outcome))
        return say_what_is_saved(loop);
    engine_reset_cache(loop->engine);
    PUSH(&loop->result->rewards, (float)e->reward);
    return true;
}

static void report_step(Loop *loop, Progress *progress, float loss, double seconds, json_t *metrics) {
    TrainResult *result = loop->result;
    int64_t tokens = loop->engine ? loop->rollouts.tokens : loop->options->step_tokens;
    PUSH(&result->losses, loss);
    if (result->losses.count == 2) { // the first step also pays for touching memory
        loop->timed_seconds = 0;
        loop->timed_tokens = 0;
    }
    loop->timed_seconds += seconds;
    loop->timed_tokens += tokens;
    result->tokens_per_second = (double)loop->timed_tokens / loop->timed_seconds;
    json_object_set_new(metrics, "train/loss", json_real(loss));
    json_object_set_new(metrics, "train/dt", json_real(seconds));
    json_object_set_new(metrics, "train/tok_per_sec", json_from_double((double)tokens / seconds));
    metrics_add(loop->metrics, loop->step, metrics);
    progress_show(progress, loop->step, "step %lld/%lld | %s %.4f | %.0f tokens/s", (long long)loop->step,
                  (long long)loop->options->steps, loop->engine ? "reward" : "loss",
                  loop->engine ? loop->rollouts.reward : loss, result->tokens_per_second);
}

// The clock and signals differ between hosts, so what they call for is agreed on through the devices.
static bool take_step(Loop *loop, Progress *progress, bool *clock_saves) {
    double started = seconds_now();
    StepSettings settings = loop->run->schedule(loop->run, loop->step);
    AUTO_JSON json_t *metrics = json_pack("{s:f}", "train/lrm", settings.lr_factor);
    StepResult outcome = {.signals = {[SIGNAL_STOP] = interrupted(),
                                      [SIGNAL_SAVE] = loop->options->save_every <= 0 &&
                                                      started - loop->saved_at > SECONDS_BETWEEN_SAVES}};
    if (!(loop->engine ? learn_from_rollouts(loop, settings, &outcome, metrics)
                       : learn_from_rows(loop, settings, &outcome)))
        return false;
    loop->stopping = outcome.signals[SIGNAL_STOP] > 0;
    *clock_saves = outcome.signals[SIGNAL_SAVE] > 0;
    if (!isfinite(outcome.loss))
        return fail(
            "the loss became %s at step %lld, so the run stopped and saved nothing more: try lower learning rates",
            isnan(outcome.loss) ? "NaN" : "infinite", (long long)loop->step + 1);
    loop->step++;
    report_step(loop, progress, outcome.loss, seconds_now() - started, metrics);
    return true;
}

static bool advance(Loop *loop, Progress *progress) {
    const TrainOptions *options = loop->options;
    bool saves;
    if (!saver_check(&loop->saver)) return save_failed(loop);
    if (!loop_trace(loop, false)) return false;
    // Replies that a signal cut short are made again by the next start, exactly.
    if (!take_step(loop, progress, &saves)) return loop->stopping = error_kind() == ERROR_INTERRUPTED;
    if (!loop_evaluate(loop)) return save_before_failing(loop); // bad validation data must not cost the weights
    bool goes_on = loop->step < options->steps && !should_stop(loop);
    if (goes_on && (saves || is_due(loop, options->save_every)) && !save(loop, true)) return save_failed(loop);
    return !is_due(loop, options->sample_every) || should_stop(loop) ||
           show_samples(loop->model, loop->run->tokenizer) || save_before_failing(loop);
}

static bool run_steps(Loop *loop) {
    const TrainOptions *options = loop->options;
    bool was_pending = loop->evaluation_pending;
    if (was_pending && !loop_evaluate(loop)) return false;
    // That save no longer says what is so.
    if (was_pending && !loop->evaluation_pending && loop->step) {
        loop->saved_step = -1;
        if (!save(loop, loop->step < options->steps)) return save_failed(loop);
    }
    Progress progress = progress_start(loop->step, options->steps);
    loop->saved_at = seconds_now();
    while (loop->step < options->steps && !should_stop(loop))
        if (!advance(loop, &progress)) return false;
    if (loop->step && !save_and_wait(loop)) return save_failed(loop);
    if (!loop_trace(loop, true)) return false;
    if (loop->step >= options->steps && !loop->evaluation_pending) return true;
    return fail("stopped at step %lld%s: run the same command%s to carry on", (long long)loop->step,
                loop->step ? ", which is saved" : "", options->overwrite && loop->step ? " without --overwrite" : "");
}

bool train(Run *run, TrainResult *result) {
    AUTO(loop_close) Loop loop = {0};
    if (!loop_open(&loop, run, result)) return false;
    const Checkpoint *resumed = &loop.folder.resumed;
    if (resumed->path && loop.step >= run->options->steps && !loop.evaluation_pending) {
        const json_t *bpb = json_object_get(resumed->meta, "val_bpb");
        if (json_is_number(bpb)) result->validation_bpb = json_number_value(bpb);
        json_object_update(result->scores, json_object_get(resumed->meta, "scores"));
        result->checkpoint = format_string("%s", resumed->path);
        note("This run is already finished: %s", result->checkpoint);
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
