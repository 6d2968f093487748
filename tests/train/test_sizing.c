// Sizing a pretraining run, and keeping it to its time on a simulated clock.
#include "support/support.h"

#include <math.h>

#include "model/stats.h"
#include "train/stages/pacing.h"
#include "train/stages/saved_plan.h"
#include "train/stages/sizing.h"

static Recipe sized(PretrainOptions options, Budget budget, int64_t vocab_size) {
    open_options(&options);
    Recipe recipe;
    OK(fit_options(&options, budget, vocab_size, NULL));
    OK(recipe_decide(&recipe, &options, vocab_size, NULL));
    return recipe;
}

static double tokens_of(const Recipe *recipe) {
    return (double)(recipe->options.train.steps * recipe->options.train.step_tokens);
}

TEST(more_time_buys_a_larger_model_and_at_last_upstreams) {
    int64_t parameters = 0;
    for (int exponent = 11; exponent < 21; exponent++) {
        double flops = pow(10, exponent);
        Budget budget = {.corpus_tokens = 1e12, .flops = flops, .replicas = flops > 1e15 ? 8 : 1};
        Recipe recipe = sized(pretrain_defaults(), budget, choose_vocab_size(4e12, flops));
        ModelStats stats = model_stats(&recipe.config);
        assert_true(stats.scaling_parameters > parameters);
        parameters = stats.scaling_parameters;
        double spent = tokens_of(&recipe) * stats.flops_per_token;
        CHECK(spent > 0.25 * flops && spent < flops, "%g of %g", spent, flops);
        assert_int_equal(recipe.shape.rows % budget.replicas, 0);
        if (flops < 1e19) continue;
        assert_int_equal(recipe.config.width, 64 * recipe.config.layers);
        assert_true(recipe.options.train.rates.matrix == 0.02 && recipe.options.weight_decay == 0.28);
        assert_in_range(tokens_of(&recipe) / (double)parameters, 8, 18);
    }
}

TEST(a_small_corpus_bounds_the_model_and_its_repeats) {
    for (int exponent = 4; exponent < 9; exponent++)
        for (int has_time = 0; has_time <= 1; has_time++) {
            double tokens = pow(10, exponent), flops = has_time * 1e21;
            Budget budget = {.corpus_tokens = tokens, .flops = flops, .replicas = 1};
            Recipe recipe = sized(pretrain_defaults(), budget, choose_vocab_size(3.5 * tokens, flops));
            CHECK(tokens_of(&recipe) > 0.9 * tokens && tokens_of(&recipe) <= 8 * tokens, "%g", tokens);
            CHECK((double)model_stats(&recipe.config).scaling_parameters < 3 * tokens, "%g", tokens);
        }
}

// A step takes `before` seconds until a third of the time is over, and then `after`. Returns when the run ends.
static double simulate(int64_t estimate, double before, double after, int64_t most_steps) {
    TrainOptions options = {.steps = estimate, .eval_every = 100};
    Pace pace = {.deadline = 60, .validation_steps = 10, .most_steps = most_steps};
    double now = 3;
    for (int64_t step = 1; step <= options.steps; step++) {
        double seconds = now < 20 ? before : after;
        now += seconds;
        options.steps = pace_last_step(&pace, &options, step, now);
        pace_wait(&pace, step, options.steps);
        if (step % options.eval_every == 0 || step == options.steps) now += pace.validation_steps * seconds;
    }
    return now;
}

TEST(a_run_ends_on_time_whatever_the_estimate_and_the_load) {
    static const int64_t estimates[] = {10, 1000, 100000};
    static const double speeds[][2] = {{0.05, 0.05}, {0.05, 0.25}, {0.25, 0.02}, {0.001, 0.004}, {1, 2}};
    for (int i = 0; i < COUNT_OF(estimates); i++)
        for (int j = 0; j < COUNT_OF(speeds); j++) {
            double ended = simulate(estimates[i], speeds[j][0], speeds[j][1], INT32_MAX);
            CHECK(fabs(ended - 60) < (speeds[j][0] < 1 ? 3 : 12), "%d, %d: %g", i, j, ended);
        }
    assert_true(simulate(1000, 0.05, 0.05, 200) < 15);
}

RUN_TESTS(ONCE(more_time_buys_a_larger_model_and_at_last_upstreams),
          ONCE(a_small_corpus_bounds_the_model_and_its_repeats),
          ONCE(a_run_ends_on_time_whatever_the_estimate_and_the_load))
