#include "train/stages/sft.h"

#include <math.h>

#include "data/files.h"
#include "data/tasks_mixture.h"
#include "engine/text_engine.h"
#include "eval/chatcore.h"
#include "os/progress.h"
#include "train/loop.h"
#include "train/stages/recipe.h"

enum { MOMENTUM_WARMUP_STEPS = 300, DEFAULT_BATCH = 1 << 19, CHATCORE_EVERY = 200 };

typedef struct {
    SftOptions options;
    Checkpoint start;
    Tokenizer *tokenizer;
    Strings files, validation_files;
    Chats training, validation;
    ChatCore chatcore;
    bool has_sought_chatcore;
    Run run;
} FineTuning;

SftOptions sft_defaults(void) {
    return (SftOptions){
        .train = {.seed = 42,
                  .start = {.stage = STAGE_BASE, .step = -1},
                  .rates = RATES_NOT_GIVEN,
                  .warmdown_ratio = 0.5,
                  .eval_every = 200,
                  .eval_tokens = 40 * (int64_t)DEFAULT_BATCH,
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
    const TrainOptions *o = &options->train;
    double progress = (double)step / (double)o->steps;
    double factor = progress < options->warmup_ratio
                        ? fmin(1, (double)(step + 1) / (double)o->steps / options->warmup_ratio)
                        : warmdown_factor(progress, o->warmdown_ratio, o->final_lr_fraction);
    return (StepSettings){
        .rates = o->rates,
        .lr_factor = options->initial_lr_fraction * factor,
        .momentum = 0.85 + 0.10 * fmin(1, (double)step / MOMENTUM_WARMUP_STEPS),
    };
}

static void fine_tuning_close(FineTuning *f) {
    rows_close(f->run.rows);
    json_decref(f->run.recipe);
    chatcore_free(&f->chatcore);
    chats_free(&f->training);
    chats_free(&f->validation);
    strings_free(&f->files);
    strings_free(&f->validation_files);
    tokenizer_free(f->tokenizer);
    checkpoint_close(&f->start);
}

// Ours are under "recipe". Upstream has its sizes at the top level, and its rates under "user_config".
static double inherited(const Checkpoint *start, const char *name, double otherwise) {
    const json_t *places[] = {json_object_get(start->meta, "recipe"), start->meta,
                              json_object_get(start->meta, "user_config")};
    for (int i = 0; i < COUNT_OF(places); i++) {
        const json_t *value = json_object_get(places[i], name);
        if (json_is_number(value) && json_number_value(value) >= 0 && json_number_value(value) <= INT32_MAX)
            return json_number_value(value);
    }
    return otherwise;
}

static void inherit_options(TrainOptions *o, const Checkpoint *start) {
    const TrainingDefaults *defaults = start->config.architecture->training;
    if (o->length <= 0) {
        int64_t length =
            defaults->sft_length ? MIN(defaults->sft_length, start->config.context) : start->config.context;
        o->length = MAX(1, (int64_t)inherited(start, "max_seq_len", (double)length));
    }
    if (o->step_tokens <= 0) {
        int64_t tokens = (int64_t)inherited(start, "total_batch_size", (double)defaults->sft_batch_tokens);
        o->step_tokens = round_up(MAX(1, tokens), o->length * MAX(1, o->micro_rows));
    }
    LearningRates rates = {
        .embedding = inherited(start, "embedding_lr", defaults->rates.embedding),
        .unembedding = inherited(start, "unembedding_lr", defaults->rates.unembedding),
        .matrix = inherited(start, "matrix_lr", defaults->rates.matrix),
        .scalar = inherited(start, "scalar_lr", defaults->rates.scalar),
    };
    o->rates = rates_or(o->rates, rates);
}

static bool read_mixture(FineTuning *f) {
    const TrainOptions *o = &f->options.train;
    const MixtureEntry training[] = {{&SMOLTALK, "train", 1, 0},
                                     {&MMLU, "auxiliary_train", f->options.mmlu_epochs, 0},
                                     {&GSM8K, "train", f->options.gsm8k_epochs, 0}};
    // These sizes give about the training mixture's proportions.
    const MixtureEntry validation[] = {{&SMOLTALK, "test", 1, 0}, {&MMLU, "test", 1, 5200}, {&GSM8K, "test", 1, 420}};
    return (mixture_read(&f->training, training, COUNT_OF(training), f->tokenizer, o->length, o->seed, &f->files) &&
            (f->validation_files.count || o->eval_every <= 0 ||
             mixture_read(&f->validation, validation, COUNT_OF(validation), f->tokenizer, o->length, TASK_SEED,
                          &f->validation_files))) ||
           fail_in("with no --data, upstream's mixture is needed");
}

static bool read_chats(FineTuning *f) {
    const TrainOptions *o = &f->options.train;
    Pool *pool = f->training.pool = f->validation.pool = pool_new((int)o->device.threads);
    bool ok = find_data_files(&o->data, &f->files) && find_data_files(&o->validation_data, &f->validation_files) &&
              chats_read(&f->validation, &f->validation_files, f->tokenizer, o->length) &&
              (o->data.count ? chats_read(&f->training, &f->files, f->tokenizer, o->length) : read_mixture(f));
    pool_free(pool);
    f->training.pool = f->validation.pool = NULL;
    if (!ok) return false;
    if (!f->validation_files.count && o->eval_every > 0) chats_hold_out(&f->training, o->eval_tokens, &f->validation);
    note("%zu conversations to train on, and %zu to validate on", f->training.chats.count, f->validation.chats.count);
    if (f->training.cut || f->training.skipped)
        note("Cut %lld conversations to the context of %lld tokens, and skipped %lld with no reply inside it",
             (long long)f->training.cut, (long long)o->length, (long long)f->training.skipped);
    return true;
}

static RowSource *open_validation(const Run *run) {
    return pack_chats(&((const FineTuning *)run->stage_data)->validation, run->shape.length, 0, true, NULL);
}

static void add_metric(json_t *metrics, const char *name, double value) {
    if (!isnan(value)) json_object_set_new(metrics, name, json_real(value));
}

// Its engine lives only this long, since training may need that memory.
static bool measure_chatcore(const Run *run, EvalModel eval_model, json_t *metrics) {
    FineTuning *f = run->stage_data;
    bool has_any = false;
    for (int i = 0; i < CHATCORE_TASK_COUNT; i++) {
        if (!f->has_sought_chatcore && !chatcore_add(&f->chatcore, i, false, eval_model.model->device)) return false;
        has_any |= f->chatcore.problems[i] != NULL;
    }
    f->has_sought_chatcore = true;
    if (!has_any) return true;
    TaskEvalOptions eval_options = task_eval_defaults();
    eval_options.max_problems = run->options->benchmark_items;
    eval_options.threads = run->options->device.threads;
    AUTO_JSON json_t *accuracies = json_object();
    eval_model.engine = text_engine_new(eval_model.model, eval_model.tokenizer, (EngineOptions){0});
    bool ok = chatcore_run(&f->chatcore, eval_model, eval_options, f->options.benchmark_choices, accuracies);
    engine_free(eval_model.engine);
    add_metric(metrics, "chatcore_metric", chatcore_metric(accuracies, false));
    add_metric(metrics, "chatcore_cat", chatcore_metric(accuracies, true));
    add_details(metrics, "chatcore", accuracies);
    return ok;
}

static StepSettings schedule(const Run *run, int64_t step) {
    return sft_settings(&((const FineTuning *)run->stage_data)->options, step);
}

bool fine_tune(const SftOptions *options, TrainResult *result) {
    AUTO(fine_tuning_close) FineTuning f = {.options = *options};
    TrainOptions *o = &f.options.train;
    decide_benchmarks(o, CHATCORE_EVERY);
    if (!checkpoint_open(&f.start, o->start)) return false;
    inherit_options(o, &f.start);
    f.run = (Run){.stage = STAGE_SFT,
                  .options = o,
                  .config = f.start.config,
                  .start = &f.start,
                  .schedule = schedule,
                  .benchmark = measure_chatcore,
                  .stage_data = &f};
    config_extend_context(&f.run.config, o->length);
    f.run.shape.recompute = o->recompute;
    if (!check_batch_shape(o->step_tokens, o->length, o->micro_rows, 1, &f.run.shape)) return false;
    f.run.tokenizer = f.tokenizer = checkpoint_tokenizer(&f.start, o->tokenizer);
    if (!f.tokenizer || !read_chats(&f)) return false;

    int64_t rows_per_pass;
    f.run.rows = pack_chats(&f.training, o->length, o->seed, o->steps <= 0, &rows_per_pass);
    if (o->steps <= 0) o->steps = divide_up(rows_per_pass, f.run.shape.rows);
    f.run.open_validation = f.validation.chats.count ? open_validation : NULL;
    f.run.start_with_optimizer = options->load_optimizer && checkpoint_has_optimizer(&f.start);
    if (options->load_optimizer && !f.run.start_with_optimizer)
        note("%s has no optimizer state that we can read, so the optimizer starts fresh", f.start.path);
    f.run.recipe =
        json_pack("{s:{s:s, s:I}, s:f, s:f, s:b}", "data", "files", files_fingerprint(&f.files).hex, "conversations",
                  (json_int_t)f.training.chats.count, "init_lr_frac", options->initial_lr_fraction, "warmup_ratio",
                  options->warmup_ratio, "load_optimizer", (int)options->load_optimizer);
    return train(&f.run, result);
}
