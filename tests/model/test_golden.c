// The model against numbers recorded from upstream.
#include "support/support.h"

#include "eval/golden.h"
#include "model/pass.h"

enum { LENGTH = 256, VOCAB = 330 };

TEST(logits_loss_and_every_gradient) {
    GoldenErrors errors;
    OK(measure_golden_errors(test_device(*state), &errors));
    print_message("largest errors: logits %.1e, gradients %.1e\n", errors.logits, errors.gradients);
    NEAR(errors.logits, 0, 1e-4);
    NEAR(errors.loss, 0, 1e-4);
    NEAR(errors.gradients, 0, 1e-4);
}

// `chunks` ends with 0.
static void check_chunks(const Model *model, const int *chunks) {
    AUTO_FREE int32_t *inputs = golden_tensor("inputs", I32);
    AUTO_FREE float *expected = golden_tensor("logits_row0", F32);
    int32_t tokens[1 + LENGTH] = {-1};
    memcpy(tokens + 1, inputs, LENGTH * sizeof *inputs);
    KvCache cache = kv_cache_new(model, LENGTH);
    Program *program = NULL;
    for (int32_t start = 0; *chunks; start += *chunks++) {
        if (!start || chunks[0] != chunks[-1]) {
            Graph *graph = graph_new("chunk");
            Value fed = graph_feed(graph, TYPE(I32, 1 + *chunks));
            Pass pass = pass_over_chunk(model, fed, graph_feed(graph, SCALAR(I32)), &cache);
            graph_fetch(pass_logits(&pass, pass_forward(&pass)));
            program_free(program);
            program = program_compile(model->device, graph);
        }
        static float logits[LENGTH * VOCAB];
        OK(program && program_run(program, FEEDS(tokens + start, &start), FETCHES(logits)));
        NEAR(largest_error(logits, expected + (int64_t)start * VOCAB, (int64_t)*chunks * VOCAB), 0, 1e-4);
    }
    program_free(program);
    kv_cache_free(&cache);
}

TEST(prefill_gives_the_same_logits_however_it_is_cut) {
    Model *model = golden_model(test_device(*state));
    check_chunks(model, (int[]){8, 0});
    check_chunks(model, (int[]){3, 5, 0});
    check_chunks(model, (int[]){1, 1, 1, 1, 1, 1, 1, 1, 0});
    check_chunks(model, (int[]){125, 125, 1, 1, 0}); // past the short window
    model_free(model);
}

RUN_TESTS(ON_BOTH(logits_loss_and_every_gradient), ON_BOTH(prefill_gives_the_same_logits_however_it_is_cut))
