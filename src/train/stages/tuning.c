// Turns the settings and the data into a Run. A user's own conversations are examples, which never see each other
// (packed/examples.h). Upstream's mixture is packed as upstream does it, into rows that the model reads as one text.
#include "train/stages/tuning.h"

#include "checkpoint/optimizer_state.h"
#include "data/identity.h"
#include "os/progress.h"
#include "train/packed/batches.h"
#include "train/packed/prompts.h"
#include "train/saved_run.h"

enum { SAMPLES = 2 };

bool tuning_open(Tuning *tuning, Stage stage, const TuningOptions *options) {
    *tuning = (Tuning){.stage = stage, .options = *options};
    if (!check_tuning_flags(options)) return false;
    if (!checkpoint_open(&tuning->start, options->train.start)) return false;
    tuning->saved = saved_recipe(stage, &options->train, &tuning->start.config);
    tuning->tokenizer = checkpoint_tokenizer(&tuning->start, options->train.tokenizer);
    return tuning->tokenizer != NULL;
}

void tuning_close(Tuning *tuning) {
    batch_source_close(tuning->run.batches);
    json_decref(tuning->run.recipe);
    examples_free(&tuning->examples);
    examples_free(&tuning->validation_examples);
    json_decref(tuning->sample_prompts);
    pairs_free(&tuning->training);
    pairs_free(&tuning->validation);
    data_splits_free(&tuning->files);
    json_decref(tuning->saved);
    tokenizer_free(tuning->tokenizer);
    checkpoint_close(&tuning->start);
}

static StepSettings schedule(const Run *run, int64_t step) {
    const Tuning *tuning = run->stage_data;
    return tuning_step_settings(&tuning->options, step);
}

static RowSource *open_validation(const Run *run) {
    const Tuning *tuning = run->stage_data;
    return pack_chats(&tuning->validation.chosen, run->shape.length, 0, true, NULL);
}

static json_t *stage_recipe(const Tuning *tuning) {
    json_t *data = data_identity(&tuning->files.training, &tuning->options.train.reading);
    json_object_set_new(data, "conversations", json_integer((json_int_t)tuning->training.chosen.chats.count));
    if (!tuning->options.is_as_upstream) {
        json_object_set_new(data, "held_out_tokens", json_integer(tuning->held_out_tokens));
        // The saved place in the data is counted in these.
        json_object_set_new(data, "unit", json_string(tuning->options.batch_size ? "examples" : "rows"));
    }
    json_t *recipe = json_object();
    add_tuning_recipe(&tuning->options, recipe);
    json_object_set_new(recipe, "data", data);
    return recipe;
}

// A step is the conversations that fill --total-batch-size, in rows of --max-seq-len.
static bool plan_steps_of_rows(Tuning *tuning, DataSize size) {
    TuningOptions *options = &tuning->options;
    const TrainOptions *train = &options->train;
    bool is_one_epoch = train->steps <= 0 && (options->epochs < 0 || options->epochs == 1);
    int64_t rows = train->step_tokens / train->length, rows_per_epoch;
    RowSource *packer = pack_chats(&tuning->training.chosen, train->length, train->seed, is_one_epoch, &rows_per_epoch);
    Run *run = &tuning->run;
    if (options->is_as_upstream) {
        run->batches = batches_of_rows(packer);
        run->shape.rows = rows;
        run->shape.micro_rows = train->micro_rows;
    } else {
        run->batches = batches_of_packed_chats(&tuning->examples, packer, rows);
        tuning->packing.per_step = divide_up(size.examples * rows, rows_per_epoch);
        tuning->packing.micro_tokens = MIN(train->micro_rows, rows) * train->length;
    }
    return decide_duration(options, size, (double)rows_per_epoch / (double)rows);
}

// A step is --batch-size examples.
static bool plan_steps_of_examples(Tuning *tuning, DataSize size) {
    TuningOptions *options = &tuning->options;
    tuning->run.batches = batches_of_examples(&tuning->examples, options->batch_size, options->train.seed);
    tuning->packing.per_step = MIN(options->batch_size, size.examples);
    tuning->packing.micro_examples = options->train.micro_rows;
    return decide_duration(options, size, (double)divide_up(size.examples, options->batch_size));
}

static void plan_validation(Tuning *tuning) {
    if (!tuning->validation.chosen.chats.count || tuning->options.train.eval_every <= 0) return;
    if (tuning->options.is_as_upstream) {
        tuning->run.open_validation = open_validation;
        return;
    }
    thin_examples(&tuning->validation_examples, tuning->options.train.eval_tokens);
    tuning->run.validation_examples = &tuning->validation_examples;
}

// Replies to a few conversations that it has not trained on, if there are any.
static void plan_samples(Tuning *tuning) {
    int64_t *every = &tuning->options.train.sample_every;
    bool has_held_out = tuning->validation_examples.count > 0;
    if (*every == AS_UPSTREAM) *every = has_held_out ? tuning->options.train.steps : -1;
    if (*every <= 0) return;
    ExampleList examples = has_held_out ? tuning->validation_examples : tuning->examples;
    tuning->sample_prompts = prompts_of_examples(&examples, MIN(examples.count, SAMPLES), tuning->tokenizer);
    tuning->run.sample_prompts = tuning->sample_prompts;
}

bool tuning_plan_run(Tuning *tuning) {
    TuningOptions *options = &tuning->options;
    TrainOptions *train = &options->train;
    if (!options->is_as_upstream) {
        tuning->examples = examples_of(&tuning->training);
        tuning->validation_examples = examples_of(&tuning->validation);
    }
    DataSize size = {
        .examples = (int64_t)tuning->training.chosen.chats.count,
        .tokens = examples_tokens(&tuning->examples),
        .validation_tokens = examples_tokens(&tuning->validation_examples),
    };
    if (!decide_batch(options, &tuning->start, size)) return false;

    bool has_optimizer = checkpoint_has_optimizer(&tuning->start);
    if (options->load_optimizer && !has_optimizer)
        note("%s has no optimizer state that we can read, so the optimizer starts fresh", tuning->start.path);
    tuning->packing = (PackingOptions){.all = &tuning->examples, .recompute = train->recompute, .beta = options->beta};
    tuning->run = (Run){
        .stage = tuning->stage,
        .options = train,
        .config = tuning->start.config,
        .shape = {.length = train->length, .rows = 1, .recompute = train->recompute},
        .method = tuning_method(options),
        .tokenizer = tuning->tokenizer,
        .start = &tuning->start,
        .start_with_optimizer = options->load_optimizer && has_optimizer,
        .recipe = stage_recipe(tuning),
        .packing = options->is_as_upstream ? NULL : &tuning->packing,
        .schedule = schedule,
        .stage_data = tuning,
    };
    config_extend_context(&tuning->run.config, train->length);
    bool planned = options->batch_size ? plan_steps_of_examples(tuning, size) : plan_steps_of_rows(tuning, size);
    if (!planned) return false;
    plan_validation(tuning);
    plan_samples(tuning);
    note_tuning_settings(options);
    return true;
}
