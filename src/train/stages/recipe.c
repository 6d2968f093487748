#include "train/stages/recipe.h"

#include <math.h>
#include <strings.h>

#include "checkpoint/revisions.h"
#include "model/exit.h"
#include "model/stats.h"
#include "train/loop.h"

enum { REFERENCE_DEPTH = 12, REFERENCE_BATCH = 1 << 19, MOMENTUM_WARMUP_STEPS = 400 };

PretrainOptions pretrain_defaults(void) {
    return (PretrainOptions){
        .train = {.seed = 42,
                  .start = {.step = -1},
                  .rates = RATES_NOT_GIVEN,
                  .warmdown_ratio = 0.65,
                  .final_lr_fraction = 0.05,
                  .eval_every = 250,
                  .eval_tokens = 80 * (int64_t)REFERENCE_BATCH,
                  .sample_every = 2000,
                  .save_every = -1,
                  .resume_step = -1},
        .target_flops = -1,
        .data_ratio = 12,
        .weight_decay = 0.28,
        .warmup_steps = 40,
    };
}

static void default_to(int64_t *size, int64_t value) {
    if (*size <= 0) *size = value;
}

static bool config_at_depth(const PretrainOptions *o, int64_t depth, int64_t kv_heads, int64_t vocab_size,
                            Config *config) {
    int64_t width = round_up(depth * o->aspect_ratio, o->head_dim), heads = width / o->head_dim;
    Sizes sizes = {vocab_size, depth, width, heads, kv_heads ? kv_heads : heads, o->train.length, o->window_pattern};
    return config_of_current_revision(sizes, config) || fail_usage("%s", error_message());
}

static bool check_against_start(const char *flag, bool agrees) {
    return agrees || fail_usage("--%s does not match the model that training starts from: leave it out", flag);
}

static bool adopt_start(Recipe *recipe, const Config *start) {
    PretrainOptions *o = &recipe->options;
    default_to(&o->depth, start->layers);
    default_to(&o->aspect_ratio, MAX(1, start->width / start->layers));
    default_to(&o->head_dim, start->head_dim);
    default_to(&o->kv_heads, start->kv_heads);
    default_to(&o->train.length, start->context);
    if (!o->window_pattern) o->window_pattern = start->window_pattern;
    recipe->config = *start;
    config_extend_context(&recipe->config, o->train.length);
    return check_against_start("depth", o->depth == start->layers) &&
           check_against_start("train-exit", !o->trains_exit || start->has_exit) &&
           check_against_start("head-dim", o->head_dim == start->head_dim) &&
           check_against_start("aspect-ratio", o->aspect_ratio == MAX(1, start->width / start->layers) ||
                                                   round_up(o->depth * o->aspect_ratio, o->head_dim) == start->width) &&
           check_against_start("n-kv-head", o->kv_heads == start->kv_heads) &&
           check_against_start("window-pattern", !strcasecmp(o->window_pattern, start->window_pattern));
}

static bool size_from_dial(Recipe *recipe, int64_t vocab_size) {
    PretrainOptions *o = &recipe->options;
    default_to(&o->depth, 20);
    default_to(&o->aspect_ratio, 64);
    default_to(&o->head_dim, 128);
    default_to(&o->train.length, 2048);
    if (!o->window_pattern) o->window_pattern = "SSSL";
    if (!config_at_depth(o, o->depth, o->kv_heads, vocab_size, &recipe->config)) return false;
    recipe->config.has_exit = o->trains_exit;
    return !o->trains_exit || check_can_exit(&recipe->config);
}

// The horizon as a multiple of depth 12's, on which the batch size and weight decay were tuned.
static double relative_horizon(const Recipe *recipe, ModelStats stats) {
    Config reference = recipe->config;
    reference.layers = REFERENCE_DEPTH;
    reference.width = round_up(REFERENCE_DEPTH * recipe->options.aspect_ratio, reference.head_dim);
    reference.heads = reference.width / reference.head_dim;
    reference.kv_heads = MAX(1, reference.heads * recipe->config.kv_heads / recipe->config.heads);
    reference.mlp_width = reference.width * recipe->config.mlp_width / recipe->config.width;
    return (double)stats.scaling_parameters / (double)model_stats(&reference).scaling_parameters;
}

static bool check_horizon(const PretrainOptions *o) {
    return o->data_ratio > 0 || (o->data_ratio < 0 && (o->train.steps > 0 || o->target_flops > 0)) ||
           fail_usage("--target-param-data-ratio must be above 0, or -1 beside --num-iterations or --target-flops");
}

bool recipe_check(const PretrainOptions *options) {
    Recipe recipe = {.options = *options};
    const TrainOptions *train = &recipe.options.train;
    return check_horizon(options) && size_from_dial(&recipe, 1) &&
           (train->step_tokens <= 0 ||
            check_batch_shape(train->step_tokens, train->length, train->micro_rows, 1, &recipe.shape));
}

bool recipe_decide(Recipe *recipe, const PretrainOptions *options, int64_t vocab_size, const Config *start) {
    *recipe = (Recipe){.options = *options};
    TrainOptions *train = &recipe->options.train;
    if (!check_horizon(options) || !(start ? adopt_start(recipe, start) : size_from_dial(recipe, vocab_size)))
        return false;
    train->rates = rates_or(train->rates, recipe->config.architecture->training->rates);

    ModelStats stats = model_stats(&recipe->config);
    double horizon = relative_horizon(recipe, stats);
    int64_t best_batch = (int64_t)exp2(rint(log2(REFERENCE_BATCH * pow(horizon, 0.383))));
    default_to(&train->step_tokens, round_up(best_batch, train->length * MAX(1, train->micro_rows)));
    double batch = (double)train->step_tokens;
    double steps = options->target_flops > 0 ? rint(options->target_flops / (stats.flops_per_token * batch))
                                             : floor(options->data_ratio * (double)stats.scaling_parameters / batch);
    if (train->steps <= 0 && (steps < 1 || steps > INT32_MAX))
        return fail_usage("the training horizon comes to %.0f steps of %.0f tokens: pass --num-iterations or another "
                          "--total-batch-size",
                          steps, batch);
    default_to(&train->steps, (int64_t)fmin(steps, INT32_MAX));
    recipe->lr_scale = sqrt(batch / REFERENCE_BATCH);
    recipe->weight_decay = options->weight_decay * recipe->lr_scale / horizon;
    recipe->shape.recompute = train->recompute;
    return check_batch_shape(train->step_tokens, train->length, train->micro_rows, 1, &recipe->shape);
}

StepSettings recipe_settings(const Recipe *recipe, int64_t step) {
    const TrainOptions *o = &recipe->options.train;
    double t = (double)step, n = (double)o->steps, warmup = (double)recipe->options.warmup_steps;
    double warmdown = rint(o->warmdown_ratio * n) / n; // a whole number of steps
    return (StepSettings){
        .rates = {.embedding = o->rates.embedding * recipe->lr_scale,
                  .unembedding = o->rates.unembedding * recipe->lr_scale,
                  .matrix = o->rates.matrix * recipe->lr_scale,
                  .scalar = o->rates.scalar * recipe->lr_scale},
        .lr_factor = t < warmup ? (t + 1) / warmup : warmdown_factor(t / n, warmdown, o->final_lr_fraction),
        .momentum = step < MOMENTUM_WARMUP_STEPS ? 0.85 + 0.12 * t / MOMENTUM_WARMUP_STEPS
                                                 : 0.90 + 0.07 * warmdown_factor(t / n, warmdown, 0),
        .weight_decay = recipe->weight_decay * (1 + cos(M_PI * t / n)) / 2,
    };
}
