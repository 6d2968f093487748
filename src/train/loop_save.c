// Saves the loop's checkpoints, and after a fault tells the user which step the run can go on from.
#include <math.h>

#include "train/loop_state.h"

// What the metadata records of the run, beside the model.
static json_t *notes_of(const Loop *loop) {
    double bpb = loop->validated_step == loop->step ? loop->result->validation_bpb : NAN;
    json_t *notes = json_object();
    json_object_set_new(notes, "val_bpb", json_from_double(bpb));
    json_object_set(notes, "recipe", loop->recipe);
    if (loop->base) json_object_set(notes, "base", loop->base);
    json_object_set_new(notes, "metrics", json_from_path(loop->metrics_name));
    if (loop->evaluation_pending) json_object_set_new(notes, EVALUATION_PENDING, json_true());
    if (loop->step == loop->options->steps) json_object_set(notes, "scores", loop->result->scores);
    return notes;
}

static bool start_save(Loop *loop, bool in_background) {
    if (loop->saved_step == loop->step) return true;
    metrics_flush(loop->metrics); // first, so that the metrics never end before a step that can be resumed
    loop->saved_step = loop->step;
    loop->saved_at = seconds_now();
    AUTO_JSON json_t *notes = notes_of(loop);
    Snapshot snapshot = snapshot_new(loop->optimizer, loop->run->tokenizer, &loop->data_state, loop->step, notes);
    return saver_start(&loop->saver, snapshot, in_background);
}

// An adapter is meant to be small, so unless a flag says otherwise, a finished one drops the saves on its way.
static bool keeps_only_this_step(const Loop *loop) {
    const TrainOptions *options = loop->options;
    return loop->base && loop->step == options->steps && !options->keep && options->save_every <= 0;
}

static bool save_now(Loop *loop) {
    if (!saver_finish(&loop->saver)) return false; // after which the folder is this thread's
    if (keeps_only_this_step(loop)) loop->folder.keep = 1;
    return start_save(loop, false) && saver_finish(&loop->saver);
}

bool loop_fail_without_saving(Loop *loop) {
    AUTO_FREE char *cause = format_string("%s", error_message());
    saver_close(&loop->saver);
    int64_t step = run_folder_last_step(&loop->folder);
    if (step >= 0)
        return fail("%s (step %lld is saved, and the same command%s carries on from it)", cause, (long long)step,
                    loop->options->overwrite ? " without --overwrite" : "");
    return fail("%s (%s, so the same command starts afresh)", cause,
                loop->folder.replaced.count ? "nothing was replaced" : "no step is saved yet");
}

bool loop_fail_after_saving(Loop *loop) {
    bool has_taken_steps = loop->result->losses.count > 0;
    if (!has_taken_steps) return false;
    AUTO_FREE char *cause = format_string("%s", error_message());
    if (save_now(loop)) return fail("%s (step %lld is saved)", cause, (long long)loop->step);
    fail("%s", cause); // the first fault is the one to report
    return loop_fail_without_saving(loop);
}

static bool explain_failed_save(Loop *loop) {
    // Weights that stopped being finite would do so again, so resuming is no advice.
    if (strstr(error_message(), NOT_FINITE)) return false;
    return loop_fail_without_saving(loop);
}

bool loop_save(Loop *loop, bool in_background) {
    if (!start_save(loop, in_background)) return explain_failed_save(loop);
    return true;
}

bool loop_check_saver(Loop *loop) {
    if (!saver_check(&loop->saver)) return explain_failed_save(loop);
    return true;
}

// No host may leave before the save is over, or its next stage would start from an earlier step.
static bool save_on_all_hosts(Loop *loop) {
    bool saved_here = save_now(loop);
    bool saved_everywhere;
    if (!hosts_all(loop->device, saved_here, &saved_everywhere)) return false;
    if (!saved_here) return false;
    if (!saved_everywhere) return fail("another host could not save step %lld", (long long)loop->step);
    if (loop->folder.writes) return true;
    return run_folder_await(&loop->folder, loop->step);
}

bool loop_save_and_wait(Loop *loop) {
    if (!save_on_all_hosts(loop)) return explain_failed_save(loop);
    return true;
}
