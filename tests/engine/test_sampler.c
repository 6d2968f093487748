// The sampler must draw from the right distribution, and its two forms must draw the same tokens.
#include "support/support.h"

#include "base/random.h"
#include "engine/job.h"
#include "engine/programs/sampler.h"
#include "graph/ops.h"

enum { VOCAB = 21, DRAWS = 20000 };

// A token's rank is its place by likelihood. Ids are shuffled, so that the sampler can't rely on their order.
static int rank_of(int token) { return token * 8 % VOCAB; }
static double logit_at(int rank) { return 2 - 0.2 * rank; }

static int tokens_after_top_k(Sampling sampling) {
    if (sampling.temperature == 0) return 1;
    if (sampling.top_k == 0) return VOCAB;
    return (int)MIN(sampling.top_k, VOCAB);
}

// Top-k and top-p in the usual way, on sorted probabilities.
static void exact_distribution(Sampling sampling, double *by_rank) {
    double total = 0;
    for (int rank = 0; rank < VOCAB; rank++) {
        double weight = exp((logit_at(rank) - logit_at(0)) / fmax(sampling.temperature, 1e-9));
        by_rank[rank] = rank < tokens_after_top_k(sampling) ? weight : 0;
        total += by_rank[rank];
    }
    double kept = 0;
    for (int rank = 0; rank < VOCAB; rank++) {
        if (rank > 0 && kept >= sampling.top_p * total) by_rank[rank] = 0;
        kept += by_rank[rank];
    }
    for (int rank = 1; rank < VOCAB; rank++) {
        if (by_rank[rank] >= sampling.min_p * by_rank[0]) continue;
        kept -= by_rank[rank];
        by_rank[rank] = 0;
    }
    for (int rank = 0; rank < VOCAB; rank++) by_rank[rank] /= kept;
}

// Pearson's chi-squared test. A token that was filtered out must never be drawn.
static void check_frequencies(Program *program, Sampling sampling) {
    static int32_t keys[DRAWS * KEY_WORDS];
    static int32_t tokens[DRAWS];
    Random random = {5};
    for (int i = 0; i < DRAWS * KEY_WORDS; i++) keys[i] = (int32_t)random_bits(&random);
    float logits[VOCAB];
    for (int token = 0; token < VOCAB; token++) logits[token] = (float)logit_at(rank_of(token));
    float settings[SAMPLING_SETTINGS] = {(float)sampling.temperature, (float)sampling.top_k, (float)sampling.top_p};
    OK(program_run(program, FEEDS(logits, settings, keys, &(float){(float)sampling.min_p}), FETCHES(tokens)));

    double counts[VOCAB] = {0};
    for (int i = 0; i < DRAWS; i++) counts[rank_of(tokens[i])]++;
    double expected[VOCAB];
    exact_distribution(sampling, expected);
    double chi_squared = 0;
    for (int rank = 0; rank < VOCAB; rank++) {
        if (expected[rank] == 0)
            NEAR(counts[rank], 0, 0);
        else
            chi_squared += pow(counts[rank] - DRAWS * expected[rank], 2) / (DRAWS * expected[rank]);
    }
    CHECK(chi_squared < 45.3, "chi-squared is %g", chi_squared); // p = 0.001 at 20 degrees of freedom
}

TEST(frequencies_match_the_exact_distribution) {
    Graph *graph = graph_new("sample");
    Value logits = op_broadcast(graph_feed(graph, TYPE(F32, VOCAB)), TYPE(F32, DRAWS, VOCAB));
    Value settings = op_broadcast(graph_feed(graph, TYPE(F32, SAMPLING_SETTINGS)), TYPE(F32, DRAWS, SAMPLING_SETTINGS));
    Value keys = graph_feed(graph, TYPE(I32, DRAWS, KEY_WORDS));
    SamplerInputs inputs = sampler_inputs(settings, keys);
    inputs.min_p = graph_feed(graph, TYPE(F32, 1, 1));
    graph_fetch(sample_tokens(logits, inputs));
    Program *program = program_compile(test_device(*state), graph);
    OK(program);
    const Sampling cases[] = {
        {.temperature = 1, .top_p = 1},
        {.temperature = 0.6, .top_k = 5, .top_p = 1},
        {.temperature = 2, .top_k = 1000, .top_p = 1},
        {.temperature = 1, .top_p = 0.7},
        {.temperature = 1.5, .top_k = 9, .top_p = 0.8},
        {.temperature = 1, .top_k = 1, .top_p = 1},
        {.temperature = 1, .top_p = 0},
        {.temperature = 2, .top_p = 1, .min_p = 0.35},
        {.temperature = 1.5, .top_k = 12, .top_p = 0.9, .min_p = 0.25},
        {.temperature = 1, .top_p = 1, .min_p = 1},
        {.temperature = 0, .top_k = 50, .top_p = 0.9},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) check_frequencies(program, cases[i]);
    program_free(program);
}

typedef enum { ORDINARY, MANY_TIES, NEIGHBOURING_FLOATS, UNDERFLOWING_WEIGHTS, ROW_KINDS } RowKind;

static double random_logit(RowKind kind, Random *random) {
    double x = random_normal(random);
    switch (kind) {
    case MANY_TIES: return round(x);
    case NEIGHBOURING_FLOATS: return round(9 * x) * 1e-7;
    case UNDERFLOWING_WEIGHTS: return 90 * x;
    default: return 3 * x;
    }
}

static void random_settings(float *settings, Random *random) {
    static const float temperatures[] = {0, 0.3F, 1, 1, 50};
    static const float top_ks[] = {0, 1, 7, 500, 2000};
    static const float top_ps[] = {1, 1, 0, 0.37F, 0.93F};
    settings[SETTING_TEMPERATURE] = temperatures[random_below(random, COUNT_OF(temperatures))];
    settings[SETTING_TOP_K] = top_ks[random_below(random, COUNT_OF(top_ks))];
    settings[SETTING_TOP_P] = top_ps[random_below(random, COUNT_OF(top_ps))];
}

TEST(both_samplers_draw_the_same_tokens) {
    enum { ROWS = 240, WIDE_VOCAB = 1003 };
    static float logits[ROWS][WIDE_VOCAB];
    static float settings[ROWS][SAMPLING_SETTINGS];
    static int32_t keys[ROWS][KEY_WORDS];
    static float min_ps[ROWS];
    Random random = {3};
    for (int row = 0; row < ROWS; row++) {
        for (int token = 0; token < WIDE_VOCAB; token++)
            logits[row][token] = (float)random_logit(row % ROW_KINDS, &random);
        random_settings(settings[row], &random);
        min_ps[row] = row % 3 == 2 ? 0.3F : 0;
        for (int word = 0; word < KEY_WORDS; word++) keys[row][word] = (int32_t)random_bits(&random);
    }

    Graph *graph = graph_new("both");
    Value logits_feed = graph_feed(graph, TYPE(F32, ROWS, WIDE_VOCAB));
    Value settings_feed = graph_feed(graph, TYPE(F32, ROWS, SAMPLING_SETTINGS));
    Value keys_feed = graph_feed(graph, TYPE(I32, ROWS, KEY_WORDS));
    SamplerInputs inputs = sampler_inputs(settings_feed, keys_feed);
    inputs.min_p = graph_feed(graph, TYPE(F32, ROWS, 1));
    graph_fetch(sample_tokens(logits_feed, inputs));
    graph_fetch(sample_tokens_unrolled(logits_feed, inputs));
    Program *program = program_compile(test_device(*state), graph);
    OK(program);
    static int32_t looped[ROWS], unrolled[ROWS];
    OK(program_run(program, FEEDS(logits, settings, keys, min_ps), FETCHES(looped, unrolled)));
    for (int row = 0; row < ROWS; row++)
        CHECK(looped[row] == unrolled[row], "row %d drew %d, not %d", row, unrolled[row], looped[row]);
    program_free(program);
}

// Plain decoding has one row where a check of drafts has several, and top-p compares sums over the vocabulary.
TEST(a_long_row_sums_to_the_same_bits_alone_as_among_others) {
    enum { ROWS = 8, LONG_VOCAB = 151936 };
    static float weights[ROWS][LONG_VOCAB];
    Random random = {9};
    for (int row = 0; row < ROWS; row++)
        for (int token = 0; token < LONG_VOCAB; token++) weights[row][token] = (float)exp(3 * random_normal(&random));
    Graph *graph = graph_new("sums");
    Value all = graph_feed(graph, TYPE(F32, ROWS, LONG_VOCAB));
    Value each[ROWS];
    for (int row = 0; row < ROWS; row++) each[row] = op_sum(op_slice(all, 0, row, 1), 1);
    graph_fetch(op_concat(each, ROWS, 0));
    graph_fetch(op_sum(all, 1));
    Program *program = program_compile(test_device("cpu"), graph);
    float alone[ROWS], together[ROWS];
    OK(program && program_run(program, FEEDS(weights), FETCHES(alone, together)));
    assert_memory_equal(alone, together, sizeof alone);
    program_free(program);
}

RUN_TESTS(ONCE(a_long_row_sums_to_the_same_bits_alone_as_among_others),
          ON_BOTH(frequencies_match_the_exact_distribution),
          ON_BOTH_UNLESS_SANITIZED(both_samplers_draw_the_same_tokens))
