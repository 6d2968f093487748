#include "train/stages/rl.h"

#include "data/downloads.h"
#include "data/files.h"
#include "os/progress.h"
#include "train/stages/rollouts.h"

enum { DEFAULT_EVAL_SAMPLES = 8, MAX_STEP_TOKENS = 1 << 28 };

typedef struct {
    RlOptions options;
    Checkpoint start;
    Tokenizer *tokenizer;
    const ChatTask *task;
    Strings files, validation_files;
    json_t *validation;
    Prompts prompts;
    Run run;
} Reinforcement;

RlOptions rl_defaults(void) {
    return (RlOptions){
        .train = {.seed = 42,
                  .start = {.stage = STAGE_SFT, .step = -1},
                  .rates = RATES_NOT_GIVEN,
                  .warmdown_ratio = 1,
                  .eval_every = 60,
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

static void reinforcement_close(Reinforcement *r) {
    json_decref(r->run.recipe);
    prompts_free(&r->prompts);
    json_decref(r->validation);
    strings_free(&r->files);
    strings_free(&r->validation_files);
    tokenizer_free(r->tokenizer);
    checkpoint_close(&r->start);
}

static StepSettings schedule(const Run *run, int64_t step) {
    const RlOptions *options = &((const Reinforcement *)run->stage_data)->options;
    const TrainOptions *o = &options->train;
    return (StepSettings){
        .rates = o->rates,
        .lr_factor = options->initial_lr_fraction *
                     warmdown_factor((double)step / (double)o->steps, o->warmdown_ratio, o->final_lr_fraction),
        .momentum = 0.95,
        .weight_decay = options->weight_decay,
    };
}

static bool rollout(const Run *run, EvalModel eval_model, int64_t step, RolloutBatch *rollouts, json_t *metrics) {
    const Reinforcement *r = run->stage_data;
    const char *log_path = eval_model.model->device->host ? NULL : r->options.rollouts;
    AUTO(text_free) Text log = {0};
    return roll_out(&r->prompts, &r->options, eval_model, step, rollouts, metrics, log_path ? &log : NULL) &&
           (!log_path || append_file(log_path, text_slice(&log)));
}

static bool measure_pass_at_k(const Run *run, EvalModel eval_model, json_t *metrics) {
    const Reinforcement *r = run->stage_data;
    TaskEvalOptions eval_options = task_eval_defaults();
    eval_options.sampling.temperature = 1;
    eval_options.max_tokens = r->options.max_tokens;
    eval_options.samples = r->options.eval_samples;
    eval_options.max_problems = r->options.eval_problems;
    eval_options.seed = r->options.train.seed;
    AUTO_FREE double *pass_at = NEW(double, eval_options.samples);
    if (!evaluate_task(eval_model, r->task, r->validation, eval_options, pass_at)) return false;
    for (int64_t k = 1; k <= eval_options.samples; k++) {
        AUTO_FREE char *name = format_string("pass@%lld", (long long)k);
        json_object_set_new(metrics, name, json_real(pass_at[k - 1]));
    }
    return true;
}

static bool find_files(Reinforcement *r) {
    const TrainOptions *o = &r->options.train;
    r->task = o->data.count ? &OWN_PROBLEMS : &GSM8K;
    if (!find_data_files(&o->data, &r->files) || !find_data_files(&o->validation_data, &r->validation_files))
        return false;
    bool needs_test = !r->validation_files.count && o->eval_every > 0;
    return o->data.count ||
           (task_files(GSM8K.repo, GSM8K.subset, "train", &r->files) &&
            (!needs_test || task_files(GSM8K.repo, GSM8K.subset, "test", &r->validation_files))) ||
           fail_in("with no --data, GSM8K is needed");
}

static void hold_out(json_t *problems, int64_t max, json_t *held_out) {
    int64_t count = (int64_t)json_array_size(problems);
    for (int64_t moved = 0; moved < MIN(max, MIN(count - 1, divide_up(count, 20))); moved++) {
        json_array_append(held_out, json_array_get(problems, count - 1 - moved));
        json_array_remove(problems, count - 1 - moved);
    }
}

static bool read_problems(Reinforcement *r) {
    const TrainOptions *o = &r->options.train;
    AUTO_JSON json_t *problems = json_array();
    r->validation = json_array();
    if (!find_files(r) || !problems_read(r->task, &r->files, o->seed, problems) ||
        !problems_read(r->task, &r->validation_files, TASK_SEED, r->validation))
        return false;
    if (!r->validation_files.count && o->eval_every > 0) hold_out(problems, r->options.eval_problems, r->validation);
    if (!prompts_render(&r->prompts, problems, r->tokenizer, o->length)) return fail_in("%s", r->files.items[0]);
    note("%zu problems to train on, and %zu to validate on", r->prompts.ends.count,
         MIN(json_array_size(r->validation), (size_t)r->options.eval_problems));
    return true;
}

// A row holds the longest question and its reply. The chips' attention kernels take multiples of 128 tokens.
static bool decide_sizes(Reinforcement *r) {
    RlOptions *options = &r->options;
    TrainOptions *o = &options->train;
    int64_t needed = r->prompts.longest + options->max_tokens - 1, rows = options->problems_per_step * options->samples;
    o->length = MIN(o->length, round_up(needed, needed > 64 ? 128 : 16));
    o->step_tokens = rows * o->length;
    if (o->steps <= 0) o->steps = MAX(1, (int64_t)r->prompts.ends.count / options->problems_per_step) * options->epochs;
    if (!options->eval_samples) options->eval_samples = o->micro_rows ? o->micro_rows : DEFAULT_EVAL_SAMPLES;
    r->run.shape = (BatchShape){o->length, rows, o->micro_rows, o->recompute};
    return (o->step_tokens <= MAX_STEP_TOKENS ||
            fail_usage("a step of %lld replies is too large: lower --examples-per-step or --num-samples",
                       (long long)rows)) &&
           (o->steps <= INT32_MAX ||
            fail_usage("--num-epochs comes to %lld steps, which is too many", (long long)o->steps));
}

static json_t *stage_recipe(const Reinforcement *r) {
    const RlOptions *o = &r->options;
    return json_pack("{s:{s:s, s:I}, s:I, s:I, s:I, s:f, s:I, s:f, s:f}", "data", "files",
                     files_fingerprint(&r->files).hex, "problems", (json_int_t)r->prompts.ends.count,
                     "examples_per_step", (json_int_t)o->problems_per_step, "num_samples", (json_int_t)o->samples,
                     "max_new_tokens", (json_int_t)o->max_tokens, "temperature", o->sampling.temperature, "top_k",
                     (json_int_t)o->sampling.top_k, "init_lr_frac", o->initial_lr_fraction, "weight_decay",
                     o->weight_decay);
}

bool reinforce(const RlOptions *options, TrainResult *result) {
    AUTO(reinforcement_close) Reinforcement r = {.options = *options};
    TrainOptions *o = &r.options.train;
    if (options->sampling.temperature == 0 || options->sampling.top_k == 1)
        return fail_usage("with --temperature 0 or --top-k 1 a problem's replies are all alike, so none is better");
    if (!checkpoint_open(&r.start, o->start)) return false;
    r.run = (Run){.stage = STAGE_RL,
                  .options = o,
                  .config = r.start.config,
                  .start = &r.start,
                  .schedule = schedule,
                  .rollout = rollout,
                  .stage_data = &r};
    if (o->length <= 0) o->length = r.start.config.context;
    o->rates = rates_or(o->rates, r.start.config.architecture->training->rl_rates);
    r.run.tokenizer = r.tokenizer = checkpoint_tokenizer(&r.start, o->tokenizer);
    if (!r.tokenizer || !read_problems(&r) || !decide_sizes(&r)) return false;
    config_extend_context(&r.run.config, o->length);
    r.run.validate = json_array_size(r.validation) ? measure_pass_at_k : NULL;
    r.run.recipe = stage_recipe(&r);
    return train(&r.run, result);
}
