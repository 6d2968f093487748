// Fusion, the memory plan, and independence from the number of threads.
#include "support/support.h"

#include "checkpoint/initialize.h"
#include "checkpoint/revisions.h"
#include "cpu/cpu.h"
#include "cpu/lowering.h"
#include "graph/ops.h"
#include "model/create.h"
#include "train/step.h"

static void assert_plan(Graph *graph, int steps, int64_t arena_words) {
    graph_prune(graph);
    Plan *plan = plan_new(graph, 1);
    OK(plan);
    int running = 0;
    for (size_t i = 0; i < plan->steps.count; i++) running += plan->steps.items[i].kind != STEP_NOTHING;
    assert_int_equal(running, steps);
    assert_int_equal(plan->arena_words, arena_words);
    plan_free(plan);
    graph_free(graph);
}

TEST(a_chain_and_its_sum_are_one_step) {
    Graph *graph = graph_new("chain");
    Value x = graph_feed(graph, TYPE(F32, 64, 64)), e = op_exp(TRANSPOSE(x, 1, 0));
    graph_fetch(op_sum(op_div(e, op_add(e, op_slice(x, 0, 0, 1))), 1));
    assert_plan(graph, 1, 0);
}

TEST(dead_values_give_up_their_memory) {
    Graph *graph = graph_new("deep");
    Value w = graph_feed(graph, TYPE(F32, 64, 64)), x = w;
    for (int i = 0; i < 10; i++) x = op_tanh(op_matmul(x, w, 0));
    graph_fetch(x);
    assert_plan(graph, 20, INT64_C(2) * 64 * 64);
}

TEST(a_product_widens_its_bf16_weights_and_adds_in_place) {
    Variable *frozen = variable_new(test_device("cpu"), TYPE(BF16, 64, 64));
    Variable *gradient = variable_new(test_device("cpu"), TYPE(F32, 64, 64));
    Graph *graph = graph_new("folded");
    Value x = graph_feed(graph, TYPE(F32, 64, 64));
    Value y = op_matmul(x, op_cast(graph_read(graph, frozen), F32), TRANSPOSE_B);
    y = op_add(y, op_matmul(x, x, 0));
    Value sum = graph_read(graph, gradient);
    graph_assign(gradient, op_add(sum, op_matmul(y, x, TRANSPOSE_A)));
    assert_plan(graph, 3, INT64_C(64) * 64);
    variable_free(frozen);
    variable_free(gradient);
}

TEST(a_cache_is_written_in_place) {
    Variable *cache = variable_new(test_device("cpu"), TYPE(F32, 1000, 8));
    Graph *graph = graph_new("write");
    Value at = graph_feed(graph, SCALAR(I32));
    graph_assign(cache, op_update_slice(graph_read(graph, cache), 0, at, graph_feed(graph, TYPE(F32, 1, 8))));
    assert_plan(graph, 1, 0);
    variable_free(cache);
}

TEST(a_donation_that_needs_a_copy_is_refused) {
    Variable *w = variable_new(test_device("cpu"), TYPE(F32, 8, 8));
    Graph *graph = graph_new("square");
    graph_assign(w, op_matmul(graph_read(graph, w), graph_read(graph, w), 0));
    REFUSED(program_compile(test_device("cpu"), graph), "cannot be updated in place");
    variable_free(w);
}

TEST(a_model_too_large_for_memory_is_refused) {
    Variable *huge = variable_new(test_device("cpu"), TYPE(F32, 1 << 22, 1 << 22));
    REFUSED(variable_write(huge, NULL), "the machine has");
    variable_free(huge);
}

static Fingerprint weights_after_training(TrainMethod method, int threads) {
    enum { LENGTH = 100, ROWS = 6, VOCAB = 700 };
    Config config;
    OK(config_of_current_revision((Sizes){VOCAB, 2, 208, 4, 2, LENGTH, "SL"}, &config));
    Device *device = cpu_open(threads, NULL);
    Model *model = model_new(&config, device, method_model_options(method));
    OK(model && model_initialize(model, 1));
    Optimizer *optimizer = optimizer_new_for(model, method.adamw);
    TrainStep *train_step = train_step_new(optimizer, (BatchShape){LENGTH, ROWS, ROWS / 2, false});
    int32_t tokens[ROWS * LENGTH + 1];
    for (int i = 0; i < COUNT_OF(tokens); i++) tokens[i] = i * i % VOCAB;
    StepSettings settings = {{0.1, 0.01, 0.02, 0.1}, .lr_factor = 1, .momentum = 0.9, .weight_decay = 0.1, .lr = 0.01};
    for (int step = 0; step < 3; step++)
        OK(train_step && train_step_run(train_step, (Batch){.inputs = tokens, .targets = tokens + 1}, NULL, settings,
                                        &(StepResult){0}));
    AUTO(text_free) Text all = {0};
    for (size_t i = 0; i < model->parameters.count; i++)
        text_append(&all, model->parameters.items[i].variable->storage, type_bytes(model->parameters.items[i].type));
    train_step_free(train_step);
    optimizer_free(optimizer);
    model_free(model);
    device_close(device);
    return fingerprint_of(text_slice(&all));
}

TEST(the_number_of_threads_changes_no_bit) {
    const TrainMethod methods[] = {{.lora = {0}}, {.lora = {.rank = 5, .alpha = 8}, .adamw = PLAIN_ADAMW}};
    for (int i = 0; i < COUNT_OF(methods); i++) {
        Fingerprint alone = weights_after_training(methods[i], 1);
        assert_string_equal(weights_after_training(methods[i], 2).hex, alone.hex);
        assert_string_equal(weights_after_training(methods[i], 7).hex, alone.hex);
    }
}

RUN_TESTS(ONCE(a_chain_and_its_sum_are_one_step), ONCE(dead_values_give_up_their_memory),
          ONCE(a_product_widens_its_bf16_weights_and_adds_in_place), ONCE(a_cache_is_written_in_place),
          ONCE(a_donation_that_needs_a_copy_is_refused), ONCE(a_model_too_large_for_memory_is_refused),
          ONCE(the_number_of_threads_changes_no_bit))
