// The rough copy of a large quantized head.
#include "support/support.h"

#include "base/random.h"
#include "checkpoint/initialize.h"
#include "graph/ops.h"
#include "model/architectures/table.h"
#include "model/create.h"
#include "model/head.h"

enum { ROWS = 3, WIDTH = 64, LIKELIEST = 20 };

// `exact` and `sampled` are [ROWS, vocab_size].
static void both_logits(int64_t vocab_size, float *exact, float *sampled) {
    ModelSizes sizes = {vocab_size,    .layers = 1,    .width = WIDTH, .heads = 1,
                        .kv_heads = 1, .head_dim = 64, .context = 8};
    const Architecture *llama = architecture_named("llama");
    Config config;
    OK(llama->fresh_config(llama, sizes, &config));
    Model *model = model_new(&config, test_device("cpu"), (ModelOptions){.inference_only = true, .weight_bits = 8});
    OK(model && model_initialize(model, 0));

    Graph *graph = graph_new("logits");
    Value hidden = graph_feed(graph, TYPE(F32, ROWS, WIDTH));
    Pass pass = {.model = model, .graph = graph};
    graph_fetch(pass_logits(&pass, hidden));
    graph_fetch(pass_likeliest_logits(&pass, hidden, op_constant(graph, TYPE(F32, ROWS, 1), LIKELIEST)));
    Program *program = program_compile(model->device, graph);
    float states[ROWS * WIDTH];
    Random random = {1};
    for (int i = 0; i < ROWS * WIDTH; i++) states[i] = (float)(300 * random_normal(&random));
    OK(program && program_run(program, FEEDS(states), FETCHES(exact, sampled)));
    program_free(program);
    model_free(model);
}

TEST(the_likeliest_tokens_are_exact_and_the_rest_have_four_bits) {
    enum { VOCAB = 33000 };
    static float exact[ROWS][VOCAB], sampled[ROWS][VOCAB];
    both_logits(VOCAB, exact[0], sampled[0]);
    for (int row = 0; row < ROWS; row++) {
        NEAR(relative_error(sampled[row], exact[row], VOCAB), 0.075, 0.015);
        for (int rank = 0; rank < LIKELIEST; rank++) {
            int best = 0;
            for (int id = 0; id < VOCAB; id++) best = exact[row][id] > exact[row][best] ? id : best;
            assert_true(sampled[row][best] == exact[row][best]);
            exact[row][best] = -INFINITY;
        }
    }
}

RUN_TESTS(ONCE(the_likeliest_tokens_are_exact_and_the_rest_have_four_bits))
