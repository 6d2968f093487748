// The model against numbers recorded from upstream.
#include "support/support.h"

#include "model/pass.h"

enum { ROWS = 2, LENGTH = 256, VOCAB = 330 };

TEST(logits_loss_and_every_gradient) {
    Model *model = golden_model(test_device(*state));
    Optimizer *optimizer = optimizer_new(model);
    AUTO_FREE int32_t *inputs = golden_tensor("inputs", I32);
    AUTO_FREE int32_t *targets = golden_tensor("targets", I32);
    int counted = 0;
    for (int i = 0; i < ROWS * LENGTH; i++) counted += targets[i] >= 0;

    Graph *graph = graph_new("golden");
    Pass pass = pass_over_rows(model, graph_feed(graph, TYPE(I32, ROWS, LENGTH)));
    Value hidden = pass_forward(&pass), weights = op_constant(graph, TYPE(F32, ROWS, LENGTH), 1.0 / counted);
    Value total = pass_loss(&pass, hidden, graph_feed(graph, TYPE(I32, ROWS, LENGTH)), weights).total;
    graph_fetch(pass_logits(&pass, op_slice(hidden, 0, 0, LENGTH)));
    graph_fetch(total);
    optimizer_accumulate(optimizer, total);
    Program *program = program_compile(model->device, graph);
    static float logits[LENGTH * VOCAB];
    float loss;
    OK(program && program_run(program, FEEDS(inputs, targets), FETCHES(logits, &loss)));

    AUTO_FREE float *expected_logits = golden_tensor("logits_row0", F32);
    AUTO_FREE float *expected_loss = golden_tensor("loss", F32);
    double logit_error = largest_error(logits, expected_logits, COUNT_OF(logits)), gradient_error = 0;
    NEAR(logit_error, 0, 1e-4);
    NEAR(loss, *expected_loss, 1e-4);
    for (size_t i = 0; i < model->parameters.count; i++) {
        const Parameter *parameter = &model->parameters.items[i];
        AUTO_FREE char *name = format_string("grad.%s", parameter->name);
        AUTO_FREE float *expected = golden_tensor(name, F32);
        AUTO_FREE float *gradient = NEW(float, type_count(parameter->type));
        OK(variable_read(optimizer->gradients[i], gradient));
        double error = relative_error(gradient, expected, type_count(parameter->type));
        CHECK(error <= 1e-4, "%s is off by %g", name, error);
        gradient_error = fmax(gradient_error, error);
    }
    print_message("largest errors: logits %.1e, gradients %.1e\n", logit_error, gradient_error);
    program_free(program);
    optimizer_free(optimizer);
    model_free(model);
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
