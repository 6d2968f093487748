// Reads fine-tuning's conversations, and sets some aside for validation. A resumed run splits them as it did before.
#include "data/identity.h"
#include "data/tasks_mixture.h"
#include "os/progress.h"
#include "train/older_runs.h"
#include "train/stages/tuning.h"

enum { FEW_EXAMPLES = 50 }; // of which the user may well want every one to be learned

static bool read_upstreams_mixture(Tuning *tuning) {
    const TuningOptions *options = &tuning->options;
    const TrainOptions *train = &options->train;
    const MixtureEntry training[] = {
        {.task = &SMOLTALK, .split = "train", .epochs = 1},
        {.task = &MMLU, .split = "auxiliary_train", .epochs = options->mmlu_epochs},
        {.task = &GSM8K, .split = "train", .epochs = options->gsm8k_epochs},
    };
    if (!mixture_read(&tuning->training.chosen, training, COUNT_OF(training), tuning->tokenizer, train->length,
                      train->seed, &tuning->files.training))
        return false;
    if (tuning->files.validation.count || !validates(options)) return true;

    // These sizes give about the training mixture's proportions.
    const MixtureEntry validation[] = {
        {.task = &SMOLTALK, .split = "test", .epochs = 1},
        {.task = &MMLU, .split = "test", .epochs = 1, .max_rows = 5200},
        {.task = &GSM8K, .split = "test", .epochs = 1, .max_rows = 420},
    };
    return mixture_read(&tuning->validation.chosen, validation, COUNT_OF(validation), tuning->tokenizer, train->length,
                        TASK_SEED, &tuning->files.validation);
}

static bool read_examples(const Tuning *tuning, const Strings *files, Pairs *examples) {
    int64_t length = tuning->options.train.length;
    if (tuning->stage == STAGE_DPO) return pairs_read(examples, files, tuning->tokenizer, length);
    return chats_read(&examples->chosen, files, tuning->tokenizer, length);
}

// A test file that can't be read as examples, such as one with no replies, shares none with training.
static void drop_tested_examples(Tuning *tuning) {
    for (size_t i = 0; i < tuning->files.test.count; i++) {
        AUTO(pairs_free) Pairs test = {0};
        test.chosen.pool = tuning->training.chosen.pool;
        test.chosen.reading = &tuning->options.train.reading;
        Strings file = {.items = &tuning->files.test.items[i], .count = 1};
        if (read_examples(tuning, &file, &test)) pairs_drop_overlap(&tuning->training, &test, PURPOSE_TESTING);
    }
}

static bool read_splits(Tuning *tuning) {
    if (!read_examples(tuning, &tuning->files.validation, &tuning->validation)) return false;
    if (!tuning->options.train.data.count)
        return read_upstreams_mixture(tuning) || fail_in("with no --data, upstream's mixture is needed");
    if (!read_examples(tuning, &tuning->files.training, &tuning->training)) return false;
    drop_tested_examples(tuning);
    return true;
}

static bool read_on_threads(Tuning *tuning) {
    const TrainOptions *train = &tuning->options.train;
    Chats *training = &tuning->training.chosen, *validation = &tuning->validation.chosen;
    Pool *pool = pool_new((int)train->device.threads);
    DataReading for_training = train->reading;
    for_training.is_for_training = true;
    *training = (Chats){.pool = pool, .reading = &for_training};
    *validation = (Chats){.pool = pool, .reading = &train->reading};
    bool ok = read_splits(tuning);
    training->reading = NULL;
    training->pool = NULL;
    validation->pool = NULL;
    pool_free(pool);
    return ok;
}

static void draw_hold_out(const Tuning *tuning, Pairs *training, Pairs *held_out) {
    uint64_t seed = tuning->options.train.seed;
    if (tuning->stage == STAGE_DPO)
        pairs_draw_hold_out(training, seed, tuning->held_out_tokens, held_out);
    else
        chats_draw_hold_out(&training->chosen, seed, tuning->held_out_tokens, &held_out->chosen);
}

static void split_own_data(Tuning *tuning) {
    const TrainOptions *train = &tuning->options.train;
    Pairs *training = &tuning->training, *validation = &tuning->validation;
    const json_t *saved = json_object_get(tuning->saved, "data");
    if (train->reading.is_older) {
        keep_older_split(saved, &training->chosen, validation->chosen.chats.count ? NULL : &validation->chosen);
        return;
    }
    pairs_drop_overlap(training, validation, PURPOSE_VALIDATION);

    bool has_validation = validation->chosen.chats.count > 0;
    if (data_identity_matches(tuning->saved, &tuning->files.training, &train->reading))
        tuning->held_out_tokens = json_integer_value(json_object_get(saved, "held_out_tokens"));
    else if (!has_validation && validates(&tuning->options))
        tuning->held_out_tokens = tokens_to_hold_out(&tuning->options);
    AUTO(pairs_free) Pairs unused = {0};
    if (tuning->held_out_tokens > 0) draw_hold_out(tuning, training, has_validation ? &unused : validation);
}

static void describe_data(const Tuning *tuning) {
    const Chats *training = &tuning->training.chosen;
    bool has_pairs = tuning->stage == STAGE_DPO;
    note("%zu %s to train on, and %zu to validate on", training->chats.count, has_pairs ? "pairs" : "conversations",
         tuning->validation.chosen.chats.count);
    bool has_drawn_some = tuning->held_out_tokens > 0 && tuning->validation.chosen.chats.count > 0;
    if (has_drawn_some && training->chats.count < FEW_EXAMPLES) note("To train on them all, pass --eval-every -1");
    if (training->cut || training->skipped)
        note("Cut %lld conversations to --max-seq-len, which is %lld tokens, and skipped %lld with no reply inside it",
             (long long)training->cut, (long long)tuning->options.train.length, (long long)training->skipped);
    if (!tuning->options.train.data.count) return;
    chats_show(training, 0, tuning->tokenizer, has_pairs ? "A chosen reply" : "An example");
    if (has_pairs) chats_show(&tuning->training.rejected, 0, tuning->tokenizer, "Its rejected one");
}

bool tuning_read_data(Tuning *tuning) {
    TuningOptions *options = &tuning->options;
    TrainOptions *train = &options->train;
    // No run of release 0.1.0 had a batch size in conversations, so that flag means another run.
    if (options->batch_size <= 0) keep_older_reading(tuning->saved, &train->data, &train->reading);
    options->is_as_upstream = !train->data.count || train->reading.is_older;
    if (!decide_method(options, &tuning->start)) return false;
    decide_length(options, &tuning->start);

    if (!find_splits(&train->data, &train->validation_data, TRAIN_ON_EXAMPLES, &train->reading, &tuning->files))
        return false;
    if (!read_on_threads(tuning)) return false;
    if (train->data.count) split_own_data(tuning);
    describe_data(tuning);
    return true;
}
