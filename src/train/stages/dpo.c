// DPO is tuning.c's run on pairs. Its reference is the starting model, which scores every pair once, before the first
// step. So no second model is held while training, and later epochs don't pay for it again.
#include "train/stages/dpo.h"

#include "os/progress.h"
#include "train/loop.h"
#include "train/packed/batches.h"
#include "train/stages/tuning.h"

// Sets the references of the pairs at `indices`, as one batch.
static bool score_batch(PackedStep *scorer, ExampleList *pairs, const int32_t *indices, int64_t count) {
    AUTO(examples_free) ExampleList batch = {0};
    for (int64_t i = 0; i < count; i++) PUSH(&batch, pairs->items[indices[i]]);
    AUTO_FREE ExampleScore *scores = NEW(ExampleScore, count);
    if (!packed_step_score(scorer, &batch, scores)) return false;
    for (int64_t i = 0; i < count; i++)
        memcpy(pairs->items[indices[i]].reference, scores[i].log_probabilities, sizeof scores[i].log_probabilities);
    return true;
}

// A score's last bits depend on what shares its row. So pairs are always scored in the batches of the first epoch,
// wherever the run resumes. A run that ends within that epoch needs only some of them.
static bool score_training_pairs(Tuning *tuning, PackedStep *scorer, int64_t steps_left) {
    int64_t count = (int64_t)tuning->examples.count, batch_size = tuning->options.batch_size;
    int64_t taken = examples_taken(tuning->run.batches);
    int64_t end = taken + steps_left * batch_size;
    bool stays_in_first_epoch = end <= round_up(count, batch_size) && taken % batch_size == 0;
    int64_t first = stays_in_first_epoch ? taken : 0;
    end = stays_in_first_epoch ? MIN(end, count) : count;

    AUTO(ints_free) Ints order = epoch_order(count, tuning->options.train.seed, 0);
    Progress progress = progress_start(first, end);
    for (int64_t at = first; at < end; at += batch_size) {
        int64_t size = MIN(batch_size, end - at);
        if (!score_batch(scorer, &tuning->examples, order.items + at, size)) return false;
        progress_show(&progress, at + size, "scoring with the starting model: %lld/%lld pairs",
                      (long long)(at + size - first), (long long)(end - first));
    }
    return true;
}

static bool score_references(const Run *run, PackedStep *scorer, int64_t first_step) {
    Tuning *tuning = run->stage_data;
    if (!score_training_pairs(tuning, scorer, run->options->steps - first_step)) return false;
    if (!run->validation_examples) return true;
    AUTO(ints_free) Ints all = {0};
    for (size_t i = 0; i < tuning->validation_examples.count; i++) PUSH(&all, (int32_t)i);
    return score_batch(scorer, &tuning->validation_examples, all.items, (int64_t)all.count);
}

bool tune_on_preferences(const TuningOptions *options, TrainResult *result) {
    AUTO(tuning_close) Tuning tuning = {0};
    if (!tuning_open(&tuning, STAGE_DPO, options)) return false;
    if (!tuning_read_data(&tuning) || !tuning_plan_run(&tuning)) return false;
    tuning.run.score_start = score_references;
    return train(&tuning.run, result);
}
