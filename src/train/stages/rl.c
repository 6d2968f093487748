// Reads RL's problems, decides its sizes, reward and schedule, and hands them to the training loop.
#include "train/stages/rl.h"

#include "data/downloads.h"
#include "data/identity.h"
#include "data/problems.h"
#include "data/splits.h"
#include "os/progress.h"
#include "os/same_file.h"
#include "train/loop.h"
#include "train/saved_run.h"

enum { DEFAULT_EVAL_SAMPLES = 8, MAX_STEP_TOKENS = 1 << 28, SAMPLE_PROMPTS = 3 };
enum { HELD_OUT_DIVISOR = 20 }; // with no --val-data, 5% of the problems are for validation

typedef struct {
    RlOptions options;
    Checkpoint start;
    Tokenizer *tokenizer;
    const ChatTask *task;
    DataSplits files;
    json_t *training, *validation; // arrays of problems
    json_t *sample_prompts;        // a few of the validation problems
    Prompts prompts;               // of the training problems
    Run run;
} Reinforcement;

RlOptions rl_defaults(void) {
    return (RlOptions){
        .train = {.seed = 42,
                  .start = {.stage = STAGE_SFT, .step = -1},
                  .rates = RATES_NOT_GIVEN,
                  .warmdown_ratio = 1,
                  .eval_every = 60,
                  .sample_every = INT32_MAX, // at the last step
                  .save_every = -1,
                  .resume_step = -1},
        .epochs = 1,
        .problems_per_step = 16,
        .samples = 16,
        .sampling = {.temperature = 1, .top_k = 50, .top_p = 1},
        .max_tokens = 256,
        .initial_lr_fraction = 0.05,
        .eval_problems = 400,
    };
}

static void reinforcement_close(Reinforcement *stage) {
    batch_source_close(stage->run.batches);
    json_decref(stage->run.recipe);
    prompts_free(&stage->prompts);
    json_decref(stage->sample_prompts);
    json_decref(stage->training);
    json_decref(stage->validation);
    data_splits_free(&stage->files);
    tokenizer_free(stage->tokenizer);
    checkpoint_close(&stage->start);
}

static StepSettings schedule(const Run *run, int64_t step) {
    const Reinforcement *stage = run->stage_data;
    const TrainOptions *train = &stage->options.train;
    double factor =
        warmdown_factor((double)step / (double)train->steps, train->warmdown_ratio, train->final_lr_fraction);
    return (StepSettings){
        .rates = train->rates,
        .lr_factor = stage->options.initial_lr_fraction * factor,
        .momentum = 0.95,
        .weight_decay = stage->options.weight_decay,
    };
}

// pass@k is the share of the validation problems that have a right reply among their first k.
static bool measure_pass_at_k(const Run *run, EvalModel model, json_t *metrics) {
    const Reinforcement *stage = run->stage_data;
    TaskEvalOptions options = task_eval_defaults();
    options.sampling.temperature = 1;
    options.max_tokens = stage->options.max_tokens;
    options.samples = stage->options.eval_samples;
    options.max_problems = stage->options.eval_problems;
    options.seed = stage->options.train.seed;
    options.grader = stage->options.grader;
    options.threads = stage->options.train.device.threads;
    AUTO_FREE double *pass_at = NEW(double, options.samples);
    if (!evaluate_task(model, stage->task, stage->validation, options, pass_at)) return false;
    for (int64_t k = 1; k <= options.samples; k++) {
        AUTO_FREE char *name = format_string("pass@%lld", (long long)k);
        json_object_set_new(metrics, name, json_real(pass_at[k - 1]));
    }
    return true;
}

static bool find_gsm8k(Reinforcement *stage) {
    if (!task_files(GSM8K.repo, GSM8K.subset, "train", &stage->files.training)) return false;
    if (stage->files.validation.count || stage->options.train.eval_every <= 0) return true;
    return task_files(GSM8K.repo, GSM8K.subset, "test", &stage->files.validation);
}

// One file, spelled the same for both flags, asks for pass@k on the very problems that are being learned.
static bool validates_on_training_file(const TrainOptions *train) {
    if (train->data.count != 1 || train->validation_data.count != 1) return false;
    return is_file(train->data.items[0]) && !strcmp(train->data.items[0], train->validation_data.items[0]);
}

static bool check_rollouts_apart(const char *rollouts, const DataSplits *files) {
    const Strings *splits[] = {&files->training, &files->validation, &files->test};
    for (int split = 0; rollouts && split < COUNT_OF(splits); split++)
        for (size_t i = 0; i < splits[split]->count; i++)
            if (is_same_file(rollouts, splits[split]->items[i]))
                return fail_usage("--rollouts would append to %s, which holds problems", splits[split]->items[i]);
    return true;
}

static bool find_files(Reinforcement *stage) {
    TrainOptions *train = &stage->options.train;
    stage->task = train->data.count ? &OWN_PROBLEMS : &GSM8K;
    AUTO_JSON json_t *saved = saved_recipe(STAGE_RL, train, &stage->start.config);
    keep_older_reading(saved, &train->data, &train->reading);
    bool is_one_file = validates_on_training_file(train);
    const Strings *validation_data = is_one_file ? &(Strings){0} : &train->validation_data;
    if (!find_splits(&train->data, validation_data, TRAIN_ON_EXAMPLES, &train->reading, &stage->files)) return false;
    if (is_one_file) {
        note("--val-data is the file that is trained on, so pass@k will not tell how the model does on new problems");
        PUSH(&stage->files.validation, format_string("%s", train->data.items[0]));
    }
    if (!train->data.count && !find_gsm8k(stage)) return fail_in("with no --data, GSM8K is needed");
    return check_rollouts_apart(stage->options.rollouts, &stage->files);
}

// Moves the last problems to validation, and leaves at least one. Release 0.1.0 left their copies behind.
static void hold_out(Reinforcement *stage) {
    int64_t count = (int64_t)json_array_size(stage->training);
    int64_t held_out = MIN(stage->options.eval_problems, MIN(count - 1, divide_up(count, HELD_OUT_DIVISOR)));
    bool is_older = stage->options.train.reading.is_older;
    AUTO_FREE bool *marks = is_older ? NULL : problems_mark_last(stage->training, (size_t)held_out);
    for (int64_t i = count - 1; i >= 0; i--) {
        bool is_held_out = is_older ? i >= count - held_out : marks[i];
        if (!is_held_out) continue;
        json_array_append(stage->validation, json_array_get(stage->training, i));
        json_array_remove(stage->training, i);
    }
}

static bool read_files(const Reinforcement *stage, const Strings *files, uint64_t seed, json_t *problems) {
    bool is_training = files == &stage->files.training;
    bool is_own = stage->task != &GSM8K || (!is_training && stage->options.train.validation_data.count);
    if (!is_own) return problems_read(&GSM8K, files, seed, problems);
    DataReading reading = stage->options.train.reading;
    reading.is_for_training = is_training;
    return grader_read_problems(stage->options.grader, files, &reading, seed, problems);
}

// A test file that can't be read as problems, such as one with no answers, shares none with training.
static void drop_tested_problems(Reinforcement *stage) {
    for (size_t i = 0; i < stage->files.test.count; i++) {
        AUTO_JSON json_t *test = json_array();
        Strings file = {.items = &stage->files.test.items[i], .count = 1};
        if (read_files(stage, &file, TASK_SEED, test)) problems_drop_overlap(stage->training, test, PURPOSE_TESTING);
    }
}

static void choose_sample_prompts(Reinforcement *stage) {
    stage->sample_prompts = json_array();
    for (size_t i = 0; i < MIN(json_array_size(stage->validation), (size_t)SAMPLE_PROMPTS); i++)
        json_array_append(stage->sample_prompts, json_array_get(stage->validation, i));
}

static bool read_problems(Reinforcement *stage) {
    const TrainOptions *train = &stage->options.train;
    stage->training = json_array();
    stage->validation = json_array();
    if (!find_files(stage)) return false;
    if (!read_files(stage, &stage->files.training, train->seed, stage->training)) return false;
    if (!read_files(stage, &stage->files.validation, TASK_SEED, stage->validation)) return false;
    bool keeps_apart = train->data.count && !train->reading.is_older && !validates_on_training_file(train);
    drop_tested_problems(stage);
    if (keeps_apart) problems_drop_overlap(stage->training, stage->validation, PURPOSE_VALIDATION);
    if (!json_array_size(stage->validation) && train->eval_every > 0) hold_out(stage);
    choose_sample_prompts(stage);
    if (!prompts_render(&stage->prompts, stage->training, stage->tokenizer, train->length))
        return fail_in("%s", stage->files.training.items[0]);
    note("%zu problems to train on, and %zu to validate on", stage->prompts.count,
         MIN(json_array_size(stage->validation), (size_t)stage->options.eval_problems));
    return true;
}

static bool decide_sizes(RlOptions *options, const Prompts *prompts, BatchShape *shape) {
    TrainOptions *train = &options->train;
    // A row holds the longest question and its reply. The chips' attention kernels take multiples of 128 tokens.
    int64_t needed = longest_prompt(prompts) + options->max_tokens - 1;
    train->length = MIN(train->length, round_up(needed, needed > 64 ? 128 : 16));
    int64_t rows = options->problems_per_step * options->samples;
    train->step_tokens = rows * train->length;
    if (train->step_tokens > MAX_STEP_TOKENS)
        return fail_usage("a step of %lld replies is too large: lower --examples-per-step or --num-samples",
                          (long long)rows);

    int64_t steps_per_epoch = MAX(1, (int64_t)prompts->count / options->problems_per_step);
    if (train->steps <= 0) train->steps = steps_per_epoch * options->epochs;
    if (train->steps > INT32_MAX)
        return fail_usage("--num-epochs comes to %lld steps, which is too many", (long long)train->steps);

    if (!options->eval_samples) options->eval_samples = train->micro_rows ? train->micro_rows : DEFAULT_EVAL_SAMPLES;
    *shape = (BatchShape){
        .length = train->length, .rows = rows, .micro_rows = train->micro_rows, .recompute = train->recompute};
    return true;
}

static json_t *stage_recipe(const Reinforcement *stage) {
    const RlOptions *options = &stage->options;
    json_t *data = data_identity(&stage->files.training, &options->train.reading);
    json_object_set_new(data, "problems", json_integer((json_int_t)stage->prompts.count));
    json_t *recipe = json_pack("{s:o}", "data", data);
    json_object_set_new(recipe, "examples_per_step", json_integer(options->problems_per_step));
    json_object_set_new(recipe, "num_samples", json_integer(options->samples));
    json_object_set_new(recipe, "max_new_tokens", json_integer(options->max_tokens));
    json_object_set_new(recipe, "temperature", json_real(options->sampling.temperature));
    json_object_set_new(recipe, "top_k", json_integer(options->sampling.top_k));
    json_object_set_new(recipe, "init_lr_frac", json_real(options->initial_lr_fraction));
    json_object_set_new(recipe, "weight_decay", json_real(options->weight_decay));
    // The default is left out, since runs that were saved before there was a choice have none.
    const char *rule = options->grader.rule;
    if (rule && strcmp(rule, "auto") != 0) json_object_set_new(recipe, "grader", json_string(rule));
    // A command line may hold a key, and checkpoints get passed on, so they have only its hash.
    if (options->grader.command) {
        Fingerprint hash = fingerprint_of(slice_of(options->grader.command));
        json_object_set_new(recipe, "grader", json_sprintf("command %.8s", hash.hex));
    }
    return recipe;
}

bool reinforce(const RlOptions *options, TrainResult *result) {
    if (options->sampling.temperature == 0 || options->sampling.top_k == 1)
        return fail_usage("with --temperature 0 or --top-k 1 a problem's replies are all alike, so none is better");
    AUTO(reinforcement_close) Reinforcement stage = {.options = *options};
    TrainOptions *decided = &stage.options.train;
    if (!checkpoint_open(&stage.start, decided->start)) return false;
    if (decided->length <= 0) decided->length = stage.start.config.context;
    decided->rates = rates_or(decided->rates, stage.start.config.architecture->training->rl_rates);
    stage.tokenizer = checkpoint_tokenizer(&stage.start, decided->tokenizer);
    if (!stage.tokenizer) return false;
    if (!read_problems(&stage)) return false;
    BatchShape shape;
    if (!decide_sizes(&stage.options, &stage.prompts, &shape)) return false;

    RolloutOptions rollouts = {
        .problems_per_step = options->problems_per_step,
        .samples = options->samples,
        .sampling = options->sampling,
        .max_tokens = options->max_tokens,
        .seed = decided->seed,
        .grader = options->grader,
        .threads = decided->device.threads,
        .log_path = options->rollouts,
    };
    stage.run = (Run){
        .stage = STAGE_RL,
        .options = decided,
        .config = stage.start.config,
        .shape = shape,
        .tokenizer = stage.tokenizer,
        .start = &stage.start,
        .recipe = stage_recipe(&stage),
        .batches = batches_of_rollouts(&stage.prompts, rollouts),
        .schedule = schedule,
        .validate = json_array_size(stage.validation) ? measure_pass_at_k : NULL,
        .sample_prompts = stage.sample_prompts,
        .stage_data = &stage,
    };
    config_extend_context(&stage.run.config, decided->length);
    return train(&stage.run, result);
}
