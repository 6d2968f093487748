// Chooses a model from a ladder of sizes, and then the batch, the steps and the optimizer's settings for it.
#include "train/stages/sizing.h"

#include <math.h>

#include "model/architectures/table.h"
#include "model/stats.h"

// ---- The two ends: upstream's reference run, and a small one ----

static const double REFERENCE_TOKENS = 1.3e9, SMALL_TOKENS = 1e6;
static const double REFERENCE_PARAMETERS = 1.1e8; // scaling parameters, here and below

static const double SMALL_BATCH = 2048, MIN_BATCH = 512; // in tokens
static const double SMALL_WARMUP_STEPS = 10, SMALL_WARMDOWN = 0.8, SMALL_FINAL_LR = 0.02;

// Factors on upstream's rates. Those fall with the root of the batch size, which is far too fast for a short run.
static const LearningRates SMALL_RATE_FACTORS = {.embedding = 16, .unembedding = 7, .matrix = 16, .scalar = 1};

// rate * weight decay * steps: how many times over the weights forget in a run.
static const double REFERENCE_FORGETTING = 14, SMALL_FORGETTING = 2;

// 0 for a run as long as the reference run or longer, and 1 for the small one. A shorter one is above 1.
static double smallness_of(double tokens) {
    return fmax(0, log(REFERENCE_TOKENS / tokens) / log(REFERENCE_TOKENS / SMALL_TOKENS));
}

static double between(double reference, double small, double smallness) {
    return reference * pow(small / reference, smallness);
}

// The best use of arithmetic: 12 tokens for each parameter at the reference size, and about 4 in the small run.
static double best_tokens_for(double parameters) {
    return parameters * UPSTREAM_DATA_RATIO * fmin(1, pow(parameters / REFERENCE_PARAMETERS, 0.2));
}

// ---- Repeating the corpus ----

// Up to four epochs teach nearly as much as new text would (Muennighoff et al., Scaling Data-Constrained Language
// Models, 2023). The model is sized for that many at most, and time that is left over goes to some more.
// On a small corpus 6 epochs did better than 3, and 17 worse than either.
static const double FRESH_EPOCHS = 4, MAX_EPOCHS = 8;

// With no limit on time: three epochs of a few million tokens, falling to one of a hundred million or more.
static double tokens_for_corpus(double corpus_tokens) {
    return corpus_tokens * fmax(1, fmin(3, pow(1e8 / corpus_tokens, 1.0 / 3)));
}

enum { MIN_STEPS = 10 };

int64_t most_useful_steps(Budget budget, int64_t step_tokens) {
    return (int64_t)fmax(MIN_STEPS, fmin(INT32_MAX, MAX_EPOCHS * budget.corpus_tokens / (double)step_tokens));
}

// ---- The vocabulary ----

static double nearest_power_of_two(double value) { return exp2(rint(log2(value))); }

// The head costs a product for each token of the vocabulary, and a token must occur often enough to be learned.
int64_t choose_vocab_size(double text_bytes, double flops) {
    const double small_vocab = 4096, small_flops = 6e12, min_vocab = 512, max_vocab = 32768;
    const double bytes_per_token = 3.5, bytes_for_each_token = 250;
    double tokens = tokens_for_corpus(text_bytes / bytes_per_token);
    double corpus_flops = 2 * tokens * tokens; // roughly, for the model that suits it
    if (flops <= 0 || flops > corpus_flops) flops = corpus_flops;
    double size = fmin(small_vocab * pow(flops / small_flops, 0.2), text_bytes / bytes_for_each_token);
    return (int64_t)fmax(min_vocab, fmin(max_vocab, nearest_power_of_two(size)));
}

// ---- The model ----

typedef struct {
    int64_t depth, width, head_dim, length;
} Rung;

// From depth 6 on, the widths and heads are upstream's.
static const Rung LADDER[] = {
    {1, 32, 32, 64},       {1, 48, 24, 64},       {2, 48, 24, 64},
    {2, 64, 32, 64},       {2, 96, 32, 128},      {3, 96, 32, 128},
    {3, 128, 32, 128},     {4, 160, 32, 256},     {4, 192, 64, 256},
    {5, 256, 64, 256},     {6, 384, 128, 512},    {8, 512, 128, 1024},
    {10, 640, 128, 1024},  {12, 768, 128, 2048},  {14, 896, 128, 2048},
    {16, 1024, 128, 2048}, {18, 1152, 128, 2048}, {20, 1280, 128, 2048},
    {24, 1536, 128, 2048}, {28, 1792, 128, 2048}, {MAX_CHOSEN_DEPTH, 2048, 128, 2048},
};

static void fill(int64_t *option, double value) {
    if (*option < 0) *option = (int64_t)value;
}

// To three digits, which is more than is known, and reads well in the report.
static void fill_real(double *option, double value) {
    char digits[32];
    snprintf(digits, sizeof digits, "%.3g", value);
    if (*option < 0) *option = strtod(digits, NULL);
}

typedef struct {
    PretrainOptions options; // with the model's sizes filled in
    Config config;
    ModelStats stats;
    double tokens; // that it would train on
} Candidate;

// The share of the speed of large matrix products that training reaches. A narrow model spends more of its time on
// everything else. The cpu's figures are measured, and an accelerator's are a guess, which the run's pace corrects.
static double efficiency(Budget budget, int64_t width) {
    const double at_best = 0.7;
    double half_speed_width = budget.is_accelerator ? 400 : 36;
    return at_best * (double)width / ((double)width + half_speed_width);
}

static double batch_for(double tokens) {
    if (tokens > REFERENCE_TOKENS) return REFERENCE_BATCH * pow(tokens / REFERENCE_TOKENS, BATCH_EXPONENT);
    return fmax(MIN_BATCH, between(REFERENCE_BATCH, SMALL_BATCH, smallness_of(tokens)));
}

// The first of these that there is decides: the steps, the FLOPs, the time, and the corpus.
static double tokens_for(const Candidate *candidate, Budget budget) {
    const TrainOptions *train = &candidate->options.train;
    double by_corpus = tokens_for_corpus(budget.corpus_tokens);
    double flops_per_token = candidate->stats.flops_per_token;
    if (train->steps > 0 && train->step_tokens > 0) return (double)train->steps * (double)train->step_tokens;
    if (train->steps > 0) return fmin(by_corpus, (double)train->steps * batch_for(by_corpus));
    if (candidate->options.target_flops > 0) return candidate->options.target_flops / flops_per_token;
    if (budget.flops > 0) return budget.flops * efficiency(budget, candidate->config.width) / flops_per_token;
    return by_corpus;
}

static bool measure_candidate(Candidate *candidate, Budget budget, int64_t vocab_size, const Config *start) {
    Config config;
    if (!recipe_model(&candidate->options, vocab_size, start, &config)) return false;
    candidate->config = config;
    candidate->stats = model_stats(&candidate->config);
    candidate->tokens = tokens_for(candidate, budget);
    return true;
}

// A row is as long as a model of that width can make use of. A given batch must hold whole rows on every device.
static void fill_length(PretrainOptions *options, int64_t width, int replicas, const Config *start) {
    int rung = 0;
    while (rung + 1 < COUNT_OF(LADDER) && LADDER[rung].width < width) rung++;
    int64_t length = start ? MIN(LADDER[rung].length, config_default_row(start)) : LADDER[rung].length;
    int64_t tokens_per_row_slot = options->train.step_tokens / (replicas * MAX(1, options->train.micro_rows));
    if (tokens_per_row_slot > 0) length = largest_divisor(tokens_per_row_slot, length);
    fill(&options->train.length, (double)length);
}

// The rung whose size is nearest to the best for its tokens. One that the given flags rule out is passed over.
static bool choose_rung(Candidate *chosen, Budget budget, int64_t vocab_size) {
    const PretrainOptions given = chosen->options;
    bool has_chosen = false;
    double least_misfit = 0;
    for (int i = 0; i < COUNT_OF(LADDER); i++) {
        if (budget.flops <= 0 && LADDER[i].depth > DEFAULT_DEPTH) break;
        Candidate candidate = {.options = given};
        candidate.options.depth = LADDER[i].depth;
        fill(&candidate.options.aspect_ratio, floor((double)LADDER[i].width / (double)LADDER[i].depth));
        fill(&candidate.options.head_dim, (double)LADDER[i].head_dim);
        int64_t width = candidate.options.depth * candidate.options.aspect_ratio;
        fill_length(&candidate.options, width, budget.replicas, NULL);
        if (!measure_candidate(&candidate, budget, vocab_size, NULL)) continue;
        double fresh_tokens = fmin(candidate.tokens, FRESH_EPOCHS * budget.corpus_tokens);
        double misfit = fabs(log(fresh_tokens / best_tokens_for((double)candidate.stats.scaling_parameters)));
        if (has_chosen && misfit >= least_misfit) continue;
        has_chosen = true;
        least_misfit = misfit;
        *chosen = candidate;
    }
    return has_chosen; // or else the last rung's error stands
}

// ---- The run ----

static void fill_horizon(Candidate *chosen, Budget budget) {
    PretrainOptions *options = &chosen->options;
    TrainOptions *train = &options->train;
    double parameters = (double)chosen->stats.scaling_parameters;
    bool has_horizon = train->steps > 0 || options->target_flops > 0;
    bool goes_by_ratio = !has_horizon && options->given.data_ratio;
    if (goes_by_ratio)
        chosen->tokens = options->data_ratio * parameters;
    else if (!has_horizon && budget.flops > 0)
        chosen->tokens = fmin(chosen->tokens, MAX_EPOCHS * budget.corpus_tokens);
    else if (!has_horizon)
        chosen->tokens = fmin(chosen->tokens, UPSTREAM_DATA_RATIO * parameters);

    double batch = batch_for(chosen->tokens);
    if (train->steps > 0) batch = chosen->tokens / (double)train->steps;
    int64_t one_micro_batch = train->length * budget.replicas * MAX(1, train->micro_rows);
    fill(&train->step_tokens, (double)round_up((int64_t)nearest_power_of_two(fmax(1, batch)), one_micro_batch));
    if (has_horizon || goes_by_ratio) return;
    fill(&train->steps, fmax(MIN_STEPS, fmin(INT32_MAX, chosen->tokens / (double)train->step_tokens)));
}

// A model that has been trained already keeps its architecture's gentler rates.
static bool fill_optimizer(Candidate *chosen, Budget budget, int64_t vocab_size, const Config *start) {
    PretrainOptions *options = &chosen->options;
    TrainOptions *train = &options->train;
    const PretrainOptions upstreams = pretrain_defaults();
    double smallness = fmin(1, smallness_of(chosen->tokens));
    if (!start) {
        LearningRates rates = chosen->config.architecture->fresh_training->rates;
        fill_real(&train->rates.embedding, rates.embedding * pow(SMALL_RATE_FACTORS.embedding, smallness));
        fill_real(&train->rates.unembedding, rates.unembedding * pow(SMALL_RATE_FACTORS.unembedding, smallness));
        fill_real(&train->rates.matrix, rates.matrix * pow(SMALL_RATE_FACTORS.matrix, smallness));
        fill_real(&train->rates.scalar, rates.scalar * pow(SMALL_RATE_FACTORS.scalar, smallness));
    }
    fill_real(&train->warmdown_ratio, between(upstreams.train.warmdown_ratio, SMALL_WARMDOWN, smallness));
    fill_real(&train->final_lr_fraction, between(upstreams.train.final_lr_fraction, SMALL_FINAL_LR, smallness));

    // The recipe scales the flag's weight decay, so it is asked what becomes of a decay of 1.
    PretrainOptions trial = *options;
    trial.weight_decay = 1;
    Recipe recipe;
    if (!recipe_decide(&recipe, &trial, vocab_size, start)) return false;
    double steps = (double)recipe.options.train.steps;
    double warmup_steps = between((double)upstreams.warmup_steps, SMALL_WARMUP_STEPS, smallness);
    fill(&options->warmup_steps, ceil(fmin(warmup_steps, steps / 10)));
    double forgetting_at_1 = recipe.options.train.rates.matrix * recipe.lr_scale * recipe.weight_decay * steps;
    double epochs = fmax(1, chosen->tokens / budget.corpus_tokens); // more decay keeps repeats from being memorized
    double decay = epochs * between(REFERENCE_FORGETTING, SMALL_FORGETTING, smallness) / forgetting_at_1;
    fill_real(&options->weight_decay,
              start || smallness == 0 ? upstreams.weight_decay : fmin(decay, upstreams.weight_decay));
    return true;
}

bool fit_options(PretrainOptions *options, Budget budget, int64_t vocab_size, const Config *start) {
    Candidate chosen = {.options = *options};
    bool has_model = start || options->depth > 0;
    if (has_model && !measure_candidate(&chosen, budget, vocab_size, start)) return false;
    if (!has_model && !choose_rung(&chosen, budget, vocab_size)) return false;
    fill_length(&chosen.options, chosen.config.width, budget.replicas, start);
    if (!measure_candidate(&chosen, budget, vocab_size, start)) return false; // the length changes attention's cost
    fill_horizon(&chosen, budget);
    if (!fill_optimizer(&chosen, budget, vocab_size, start)) return false;
    *options = chosen.options;
    return true;
}

// ---- Validation ----

void fit_validation(PretrainOptions *options, double validation_tokens) {
    const double share_of_run = 0.04, least_tokens = 32768, most_evaluations = 10;
    TrainOptions *train = &options->train;
    // The run's tokens pay for this many to be validated on. The first evaluation comes before any step.
    double affordable = share_of_run * (double)train->steps * (double)train->step_tokens / FORWARD_SHARE;
    if (!options->given.eval_tokens)
        train->eval_tokens = (int64_t)fmin((double)train->eval_tokens, fmax(least_tokens, affordable));
    double evaluations = floor(affordable / fmin(validation_tokens, (double)train->eval_tokens)) - 1;
    if (options->given.eval_every) return;
    // With only the last, the interval must outlast a run that its pace makes longer.
    train->eval_every =
        evaluations < 2 ? INT32_MAX : divide_up(train->steps, (int64_t)fmin(evaluations, most_evaluations));
}
