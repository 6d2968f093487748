#include "support/support.h"

#include "base/random.h"
#include "engine/job.h"
#include "engine/programs/sampler.h"
#include "graph/ops.h"

enum { VOCAB = 21, DRAWS = 20000 };

static int rank_of(int token) { return token * 8 % VOCAB; }
static double logit_at(int rank) { return 2 - 0.2 * rank; }

static void exact_distribution(Sampling sampling, double *by_rank) {
    double total = 0, kept = 0;
    int count = sampling.temperature == 0 ? 1 : sampling.top_k ? (int)MIN(sampling.top_k, VOCAB) : VOCAB;
    for (int rank = 0; rank < VOCAB; rank++)
        total += by_rank[rank] =
            rank < count ? exp((logit_at(rank) - logit_at(0)) / fmax(sampling.temperature, 1e-9)) : 0;
    for (int rank = 0; rank < VOCAB; rank++)
        kept += by_rank[rank] = !rank || kept < sampling.top_p * total ? by_rank[rank] : 0;
    for (int rank = 0; rank < VOCAB; rank++) by_rank[rank] /= kept;
}

static void check_frequencies(Program *program, Sampling sampling) {
    static int32_t keys[2 * DRAWS], tokens[DRAWS];
    float logits[VOCAB], settings[] = {(float)sampling.temperature, (float)sampling.top_k, (float)sampling.top_p};
    Random random = {5};
    for (int i = 0; i < 2 * DRAWS; i++) keys[i] = (int32_t)random_bits(&random);
    for (int token = 0; token < VOCAB; token++) logits[token] = (float)logit_at(rank_of(token));
    OK(program_run(program, FEEDS(logits, settings, keys), FETCHES(tokens)));
    double expected[VOCAB], counts[VOCAB] = {0}, chi_squared = 0;
    exact_distribution(sampling, expected);
    for (int i = 0; i < DRAWS; i++) counts[rank_of(tokens[i])]++;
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
    Value settings = op_broadcast(graph_feed(graph, TYPE(F32, 3)), TYPE(F32, DRAWS, 3));
    graph_fetch(
        sample_tokens(logits, (SamplerInputs){op_slice(settings, 1, 0, 1), op_slice(settings, 1, 1, 1),
                                              op_slice(settings, 1, 2, 1), graph_feed(graph, TYPE(I32, DRAWS, 2))}));
    Program *program = program_compile(test_device(*state), graph);
    OK(program);
    const Sampling cases[] = {{1, 0, 1},     {0.6, 5, 1}, {2, 1000, 1}, {1, 0, 0.7},
                              {1.5, 9, 0.8}, {1, 1, 1},   {1, 0, 0},    {0, 50, 0.9}};
    for (int i = 0; i < COUNT_OF(cases); i++) check_frequencies(program, cases[i]);
    program_free(program);
}

// Rows of ties, of neighbouring floats and of weights that underflow, with every mix of settings.
TEST(both_samplers_draw_the_same_tokens) {
    enum { ROWS = 240, WIDE = 1003 };
    static float logits[ROWS][WIDE], settings[ROWS][3];
    static int32_t keys[ROWS][2], looped[ROWS], unrolled[ROWS];
    Random random = {3};
    for (int row = 0; row < ROWS; row++) {
        for (int token = 0; token < WIDE; token++) {
            double x = random_normal(&random), kinds[] = {3 * x, round(x), round(9 * x) * 1e-7, 90 * x};
            logits[row][token] = (float)kinds[row % 4];
        }
        settings[row][0] = (float[]){0, 0.3F, 1, 1, 50}[random_below(&random, 5)];
        settings[row][1] = (float[]){0, 1, 7, 500, 2000}[random_below(&random, 5)];
        settings[row][2] = (float[]){1, 1, 0, 0.37F, 0.93F}[random_below(&random, 5)];
        for (int half = 0; half < 2; half++) keys[row][half] = (int32_t)random_bits(&random);
    }
    Graph *graph = graph_new("both");
    Value scores = graph_feed(graph, TYPE(F32, ROWS, WIDE)), given = graph_feed(graph, TYPE(F32, ROWS, 3));
    SamplerInputs inputs = {op_slice(given, 1, 0, 1), op_slice(given, 1, 1, 1), op_slice(given, 1, 2, 1),
                            graph_feed(graph, TYPE(I32, ROWS, 2))};
    graph_fetch(sample_tokens(scores, inputs));
    graph_fetch(sample_tokens_unrolled(scores, inputs));
    Program *program = program_compile(test_device(*state), graph);
    OK(program && program_run(program, FEEDS(logits, settings, keys), FETCHES(looped, unrolled)));
    for (int row = 0; row < ROWS; row++)
        CHECK(looped[row] == unrolled[row], "row %d drew %d, not %d", row, unrolled[row], looped[row]);
    program_free(program);
}

RUN_TESTS(ON_BOTH(frequencies_match_the_exact_distribution),
          ON_BOTH_UNLESS_SANITIZED(both_samplers_draw_the_same_tokens))
