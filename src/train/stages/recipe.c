// Upstream tuned its settings on one reference model, of depth 12. Scaling laws carry them over to other depths.
#include "train/stages/recipe.h"

#include <math.h>
#include <strings.h>

#include "model/architectures/table.h"
#include "model/exit.h"
#include "model/stats.h"
#include "train/run.h"

enum { REFERENCE_DEPTH = 12, MOMENTUM_WARMUP_STEPS = 400 };
enum { DEFAULT_ASPECT_RATIO = 64, DEFAULT_HEAD_DIM = 128, DEFAULT_LENGTH = 2048 };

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
        .data_ratio = UPSTREAM_DATA_RATIO,
        .weight_decay = 0.28,
        .warmup_steps = 40,
    };
}

static void default_to(int64_t *size, int64_t value) {
    if (*size <= 0) *size = value;
}

static int64_t width_at(int64_t depth, int64_t aspect_ratio, int64_t head_dim) {
    return round_up(depth * aspect_ratio, head_dim);
}

// The flag that contradicts the starting model; NULL if none does.
static const char *flag_against(const PretrainOptions *options, const Config *start) {
    if (options->architecture && strcmp(options->architecture, start->architecture->name) != 0) return "architecture";
    if (options->depth != start->layers) return "depth";
    if (options->trains_exit && !start->has_exit) return "train-exit";
    if (options->head_dim != start->head_dim) return "head-dim";
    bool gives_its_width = width_at(options->depth, options->aspect_ratio, options->head_dim) == start->width;
    if (!gives_its_width && options->aspect_ratio != MAX(1, start->width / start->layers)) return "aspect-ratio";
    if (options->kv_heads != start->kv_heads) return "n-kv-head";
    if (strcasecmp(options->window_pattern, start->window_pattern) != 0) return "window-pattern";
    return NULL;
}

static bool size_from_start(Recipe *recipe, const Config *start) {
    PretrainOptions *options = &recipe->options;
    default_to(&options->depth, start->layers);
    default_to(&options->aspect_ratio, MAX(1, start->width / start->layers));
    default_to(&options->head_dim, start->head_dim);
    default_to(&options->kv_heads, start->kv_heads);
    default_to(&options->train.length, config_default_row(start));
    if (!options->window_pattern) options->window_pattern = start->window_pattern;
    const char *flag = flag_against(options, start);
    if (flag) return fail_usage("--%s does not match the model that training starts from: leave it out", flag);
    recipe->config = *start;
    config_extend_context(&recipe->config, options->train.length);
    return true;
}

static bool size_from_dial(Recipe *recipe, int64_t vocab_size) {
    PretrainOptions *options = &recipe->options;
    default_to(&options->depth, DEFAULT_DEPTH);
    default_to(&options->aspect_ratio, DEFAULT_ASPECT_RATIO);
    default_to(&options->head_dim, DEFAULT_HEAD_DIM);
    default_to(&options->train.length, DEFAULT_LENGTH);
    const Architecture *architecture = options->architecture ? architecture_named(options->architecture) : &NANOCHAT;
    if (!architecture) return fail_usage("%s", error_message());
    if (!architecture->fresh_config)
        return fail_usage("a %s model can be fine-tuned, but not made anew", architecture->name);

    int64_t width = width_at(options->depth, options->aspect_ratio, options->head_dim);
    int64_t heads = width / options->head_dim;
    ModelSizes sizes = {
        .vocab_size = vocab_size,
        .layers = options->depth,
        .width = width,
        .heads = heads,
        .kv_heads = options->kv_heads ? options->kv_heads : heads,
        .head_dim = options->head_dim,
        .context = options->train.length,
        .window_pattern = options->window_pattern,
    };
    if (!architecture->fresh_config(architecture, sizes, &recipe->config)) return fail_usage("%s", error_message());
    if (options->trains_exit && !check_can_exit(&recipe->config)) return false;
    recipe->config.has_exit = options->trains_exit;
    return true;
}

bool recipe_model(const PretrainOptions *options, int64_t vocab_size, const Config *start, Config *config) {
    Recipe recipe = {.options = *options};
    bool is_sized = start ? size_from_start(&recipe, start) : size_from_dial(&recipe, vocab_size);
    *config = recipe.config;
    return is_sized;
}

// The horizon as a multiple of the reference model's. A horizon is in proportion to the scaling parameters.
static double relative_horizon(const Recipe *recipe, ModelStats stats) {
    const Config *config = &recipe->config;
    Config reference = *config;
    reference.layers = REFERENCE_DEPTH;
    reference.width = width_at(REFERENCE_DEPTH, recipe->options.aspect_ratio, config->head_dim);
    reference.heads = reference.width / config->head_dim;
    reference.kv_heads = MAX(1, reference.heads * config->kv_heads / config->heads);
    reference.mlp_width = reference.width * config->mlp_width / config->width;
    return (double)stats.scaling_parameters / (double)model_stats(&reference).scaling_parameters;
}

static bool check_horizon(const PretrainOptions *options) {
    bool has_other_horizon = options->train.steps > 0 || options->target_flops > 0;
    if (options->data_ratio > 0 || (options->data_ratio < 0 && has_other_horizon)) return true;
    return fail_usage("--target-param-data-ratio must be above 0, or -1 beside --num-iterations or --target-flops");
}

bool recipe_check(const PretrainOptions *options) {
    Recipe recipe = {.options = *options};
    if (!check_horizon(options)) return false;
    if (!size_from_dial(&recipe, 1)) return false;
    const TrainOptions *train = &recipe.options.train;
    if (train->step_tokens <= 0) return true;
    return check_batch_shape(train->step_tokens, train->length, train->micro_rows, 1, &recipe.shape);
}

static bool decide_steps(PretrainOptions *options, ModelStats stats) {
    if (options->train.steps > 0) return true;
    double batch = (double)options->train.step_tokens;
    double steps = options->target_flops > 0 ? rint(options->target_flops / (stats.flops_per_token * batch))
                                             : floor(options->data_ratio * (double)stats.scaling_parameters / batch);
    if (steps < 1 || steps > INT32_MAX)
        return fail_usage("the training horizon comes to %.0f steps of %.0f tokens: pass --num-iterations or another "
                          "--total-batch-size",
                          steps, batch);
    options->train.steps = (int64_t)steps;
    return true;
}

bool recipe_decide(Recipe *recipe, const PretrainOptions *options, int64_t vocab_size, const Config *start) {
    *recipe = (Recipe){.options = *options};
    if (!check_horizon(options)) return false;
    bool is_sized = start ? size_from_start(recipe, start) : size_from_dial(recipe, vocab_size);
    if (!is_sized) return false;
    TrainOptions *train = &recipe->options.train;
    const Architecture *architecture = recipe->config.architecture;
    const TrainingDefaults *defaults = start ? architecture->training : architecture->fresh_training;
    train->rates = rates_or(train->rates, defaults->rates);

    ModelStats stats = model_stats(&recipe->config);
    double horizon = relative_horizon(recipe, stats);
    double best_batch = REFERENCE_BATCH * pow(horizon, BATCH_EXPONENT);
    int64_t power_of_two = (int64_t)exp2(rint(log2(best_batch)));
    default_to(&train->step_tokens, round_up(power_of_two, train->length * MAX(1, train->micro_rows)));
    if (!decide_steps(&recipe->options, stats)) return false;

    // Rates grow with the root of the batch size. Weight decay then keeps batch / (rate * decay * horizon) the same,
    // which is the share of the run over which the weights forget.
    recipe->lr_scale = sqrt((double)train->step_tokens / REFERENCE_BATCH);
    recipe->weight_decay = options->weight_decay * recipe->lr_scale / horizon;
    recipe->shape.recompute = train->recompute;
    return check_batch_shape(train->step_tokens, train->length, train->micro_rows, 1, &recipe->shape);
}

StepSettings recipe_settings(const Recipe *recipe, int64_t step) {
    const TrainOptions *train = &recipe->options.train;
    double done = (double)step;
    double steps = (double)train->steps;
    double warmup_steps = (double)recipe->options.warmup_steps;
    double warmdown = rint(train->warmdown_ratio * steps) / steps; // a whole number of steps

    StepSettings settings;
    settings.rates.embedding = train->rates.embedding * recipe->lr_scale;
    settings.rates.unembedding = train->rates.unembedding * recipe->lr_scale;
    settings.rates.matrix = train->rates.matrix * recipe->lr_scale;
    settings.rates.scalar = train->rates.scalar * recipe->lr_scale;

    // The rates rise in a line, hold, and fall in a line.
    if (done < warmup_steps)
        settings.lr_factor = (done + 1) / warmup_steps;
    else
        settings.lr_factor = warmdown_factor(done / steps, warmdown, train->final_lr_fraction);

    // Muon's momentum rises from 0.85 to 0.97, and falls to 0.90 along with the rates.
    if (step < MOMENTUM_WARMUP_STEPS)
        settings.momentum = 0.85 + 0.12 * done / MOMENTUM_WARMUP_STEPS;
    else
        settings.momentum = 0.90 + 0.07 * warmdown_factor(done / steps, warmdown, 0);

    settings.weight_decay = recipe->weight_decay * (1 + cos(M_PI * done / steps)) / 2; // a cosine, down to 0
    return settings;
}
