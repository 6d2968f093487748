// Decides fine-tuning's sizes and rates, reads its conversations, and hands them to the training loop.
#include "train/stages/sft.h"

#include <math.h>

#include "checkpoint/optimizer_state.h"
#include "data/files.h"
#include "data/tasks_mixture.h"
#include "engine/text_engine.h"
#include "eval/chatcore.h"
#include "os/progress.h"
#include "train/loop.h"

enum { MOMENTUM_WARMUP_STEPS = 300, CHATCORE_EVERY = 200, DEFAULT_EVAL_TOKENS = 40 << 19 };

typedef struct {
    SftOptions options;
    Checkpoint start;
    Tokenizer *tokenizer;
    Strings files, validation_files;
    Chats training, validation;
    ChatCore chatcore;
    bool has_sought_chatcore; // its data is looked for only once
    Run run;
} FineTuning;

SftOptions sft_defaults(void) {
    return (SftOptions){
        .train = {.seed = 42,
                  .start = {.stage = STAGE_BASE, .step = -1},
                  .rates = RATES_NOT_GIVEN,
                  .warmdown_ratio = 0.5,
                  .eval_every = 200,
                  .eval_tokens = DEFAULT_EVAL_TOKENS,
                  .benchmark_every = AS_UPSTREAM,
                  .benchmark_items = 24,
                  .save_every = -1,
                  .resume_step = -1},
        .initial_lr_fraction = 0.8,
        .load_optimizer = 1,
        .mmlu_epochs = 3,
        .gsm8k_epochs = 4,
    };
}

StepSettings sft_settings(const SftOptions *options, int64_t step) {
    const TrainOptions *train = &options->train;
    double progress = (double)step / (double)train->steps;
    double factor;
    if (progress < options->warmup_ratio)
        factor = fmin(1, (double)(step + 1) / (double)train->steps / options->warmup_ratio);
    else
        factor = warmdown_factor(progress, train->warmdown_ratio, train->final_lr_fraction);
    return (StepSettings){
        .rates = train->rates,
        .lr_factor = options->initial_lr_fraction * factor,
        .momentum = 0.85 + 0.10 * fmin(1, (double)step / MOMENTUM_WARMUP_STEPS), // rising to 0.95
    };
}

static StepSettings schedule(const Run *run, int64_t step) {
    const FineTuning *stage = run->stage_data;
    return sft_settings(&stage->options, step);
}

static void fine_tuning_close(FineTuning *stage) {
    batch_source_close(stage->run.batches);
    json_decref(stage->run.recipe);
    chatcore_free(&stage->chatcore);
    chats_free(&stage->training);
    chats_free(&stage->validation);
    strings_free(&stage->files);
    strings_free(&stage->validation_files);
    tokenizer_free(stage->tokenizer);
    checkpoint_close(&stage->start);
}

// A setting of the run that made the starting model. Ours are under "recipe". Upstream has its sizes at the top level,
// and its rates under "user_config".
static double inherited(const Checkpoint *start, const char *name, double otherwise) {
    const json_t *objects[] = {json_object_get(start->meta, "recipe"), start->meta,
                               json_object_get(start->meta, "user_config")};
    for (int i = 0; i < COUNT_OF(objects); i++) {
        const json_t *setting = json_object_get(objects[i], name);
        double value = json_number_value(setting);
        if (json_is_number(setting) && value >= 0 && value <= INT32_MAX) return value;
    }
    return otherwise;
}

// What no flag gave comes from the starting model's run, and failing that from its architecture.
static void inherit_options(TrainOptions *train, const Checkpoint *start) {
    const TrainingDefaults *defaults = start->config.architecture->training;
    if (train->length <= 0) {
        int64_t length =
            defaults->sft_length ? MIN(defaults->sft_length, start->config.context) : start->config.context;
        train->length = MAX(1, (int64_t)inherited(start, "max_seq_len", (double)length));
    }
    if (train->step_tokens <= 0) {
        int64_t tokens = (int64_t)inherited(start, "total_batch_size", (double)defaults->sft_batch_tokens);
        train->step_tokens = round_up(MAX(1, tokens), train->length * MAX(1, train->micro_rows));
    }
    LearningRates rates = {
        .embedding = inherited(start, "embedding_lr", defaults->rates.embedding),
        .unembedding = inherited(start, "unembedding_lr", defaults->rates.unembedding),
        .matrix = inherited(start, "matrix_lr", defaults->rates.matrix),
        .scalar = inherited(start, "scalar_lr", defaults->rates.scalar),
    };
    train->rates = rates_or(train->rates, rates);
}

static bool read_upstreams_mixture(FineTuning *stage) {
    const SftOptions *options = &stage->options;
    const TrainOptions *train = &options->train;
    const MixtureEntry training[] = {
        {.task = &SMOLTALK, .split = "train", .epochs = 1},
        {.task = &MMLU, .split = "auxiliary_train", .epochs = options->mmlu_epochs},
        {.task = &GSM8K, .split = "train", .epochs = options->gsm8k_epochs},
    };
    if (!mixture_read(&stage->training, training, COUNT_OF(training), stage->tokenizer, train->length, train->seed,
                      &stage->files))
        return false;
    if (stage->validation_files.count || train->eval_every <= 0) return true;

    // These sizes give about the training mixture's proportions.
    const MixtureEntry validation[] = {
        {.task = &SMOLTALK, .split = "test", .epochs = 1},
        {.task = &MMLU, .split = "test", .epochs = 1, .max_rows = 5200},
        {.task = &GSM8K, .split = "test", .epochs = 1, .max_rows = 420},
    };
    return mixture_read(&stage->validation, validation, COUNT_OF(validation), stage->tokenizer, train->length,
                        TASK_SEED, &stage->validation_files);
}

static bool read_files(FineTuning *stage) {
    const TrainOptions *train = &stage->options.train;
    if (!find_data_files(&train->data, &stage->files)) return false;
    if (!find_data_files(&train->validation_data, &stage->validation_files)) return false;
    if (!chats_read(&stage->validation, &stage->validation_files, stage->tokenizer, train->length)) return false;
    if (train->data.count) return chats_read(&stage->training, &stage->files, stage->tokenizer, train->length);
    if (!read_upstreams_mixture(stage)) return fail_in("with no --data, upstream's mixture is needed");
    return true;
}

static bool read_conversations(FineTuning *stage) {
    const TrainOptions *train = &stage->options.train;
    Pool *pool = pool_new((int)train->device.threads);
    stage->training.pool = pool;
    stage->validation.pool = pool;
    bool ok = read_files(stage);
    stage->training.pool = NULL;
    stage->validation.pool = NULL;
    pool_free(pool);
    if (!ok) return false;

    if (!stage->validation_files.count && train->eval_every > 0)
        chats_hold_out(&stage->training, train->eval_tokens, &stage->validation);
    note("%zu conversations to train on, and %zu to validate on", stage->training.chats.count,
         stage->validation.chats.count);
    if (stage->training.cut || stage->training.skipped)
        note("Cut %lld conversations to the context of %lld tokens, and skipped %lld with no reply inside it",
             (long long)stage->training.cut, (long long)train->length, (long long)stage->training.skipped);
    return true;
}

static RowSource *open_validation(const Run *run) {
    const FineTuning *stage = run->stage_data;
    return pack_chats(&stage->validation, run->shape.length, 0, true, NULL);
}

static void add_unless_nan(json_t *metrics, const char *name, double value) {
    if (!isnan(value)) json_object_set_new(metrics, name, json_real(value));
}

static bool has_any_task(const ChatCore *chatcore) {
    for (int task = 0; task < CHATCORE_TASK_COUNT; task++)
        if (chatcore->problems[task]) return true;
    return false;
}

static bool measure_chatcore(const Run *run, EvalModel model, json_t *metrics) {
    FineTuning *stage = run->stage_data;
    if (!stage->has_sought_chatcore) {
        for (int task = 0; task < CHATCORE_TASK_COUNT; task++)
            if (!chatcore_add(&stage->chatcore, task, false, model.model->device)) return false;
        stage->has_sought_chatcore = true;
    }
    if (!has_any_task(&stage->chatcore)) return true;

    TaskEvalOptions options = task_eval_defaults();
    options.max_problems = run->options->benchmark_items;
    options.threads = run->options->device.threads;
    AUTO_JSON json_t *accuracies = json_object();
    // The engine lives only this long, since training may need its memory.
    model.engine = text_engine_new(model.model, model.tokenizer, (EngineOptions){0});
    bool ok = chatcore_run(&stage->chatcore, model, options, stage->options.benchmark_choices, accuracies);
    engine_free(model.engine);
    add_unless_nan(metrics, "chatcore_metric", chatcore_metric(accuracies, false));
    add_unless_nan(metrics, "chatcore_cat", chatcore_metric(accuracies, true));
    add_details(metrics, "chatcore", accuracies);
    return ok;
}

static json_t *stage_recipe(const FineTuning *stage) {
    const SftOptions *options = &stage->options;
    json_t *data = json_pack("{s:s, s:I}", "files", files_fingerprint(&stage->files).hex, "conversations",
                             (json_int_t)stage->training.chats.count);
    json_t *recipe = json_pack("{s:o}", "data", data);
    json_object_set_new(recipe, "init_lr_frac", json_real(options->initial_lr_fraction));
    json_object_set_new(recipe, "warmup_ratio", json_real(options->warmup_ratio));
    json_object_set_new(recipe, "load_optimizer", json_boolean(options->load_optimizer));
    return recipe;
}

bool fine_tune(const SftOptions *options, TrainResult *result) {
    AUTO(fine_tuning_close) FineTuning stage = {.options = *options};
    TrainOptions *decided = &stage.options.train;
    decide_benchmarks(decided, CHATCORE_EVERY);
    if (!checkpoint_open(&stage.start, decided->start)) return false;
    inherit_options(decided, &stage.start);
    BatchShape shape = {.recompute = decided->recompute};
    if (!check_batch_shape(decided->step_tokens, decided->length, decided->micro_rows, 1, &shape)) return false;
    stage.tokenizer = checkpoint_tokenizer(&stage.start, decided->tokenizer);
    if (!stage.tokenizer) return false;
    if (!read_conversations(&stage)) return false;

    bool is_one_epoch = decided->steps <= 0;
    int64_t rows_per_epoch;
    RowSource *rows = pack_chats(&stage.training, decided->length, decided->seed, is_one_epoch, &rows_per_epoch);
    if (is_one_epoch) decided->steps = divide_up(rows_per_epoch, shape.rows);

    bool has_optimizer = checkpoint_has_optimizer(&stage.start);
    if (options->load_optimizer && !has_optimizer)
        note("%s has no optimizer state that we can read, so the optimizer starts fresh", stage.start.path);

    stage.run = (Run){
        .stage = STAGE_SFT,
        .options = decided,
        .config = stage.start.config,
        .shape = shape,
        .tokenizer = stage.tokenizer,
        .start = &stage.start,
        .start_with_optimizer = options->load_optimizer && has_optimizer,
        .recipe = stage_recipe(&stage),
        .batches = batches_of_rows(rows),
        .schedule = schedule,
        .open_validation = stage.validation.chats.count ? open_validation : NULL,
        .benchmark = measure_chatcore,
        .stage_data = &stage,
    };
    config_extend_context(&stage.run.config, decided->length);
    return train(&stage.run, result);
}
