// The builder's errors, state on the device, and edge cases with known answers.
#include "support/support.h"

#include "graph/autodiff.h"
#include "graph/layers.h"
#include "graph/ops.h"

static void run_once(Device *device, Graph *graph, const void *const *feeds, void *const *fetches) {
    Program *program = program_compile(device, graph);
    OK(program && program_run(program, feeds, fetches));
    program_free(program);
}

TEST(the_first_mistake_is_the_one_reported) {
    Graph *graph = graph_new("wrong");
    Value x = graph_feed(graph, TYPE(F32, 2, 3)), product = op_matmul(x, x, 0);
    graph_fetch(op_rms_norm(op_slice(op_add(product, x), 4, 0, 9), (NormOptions){0}));
    REFUSED(program_compile(test_device("cpu"), graph),
            "program wrong: cannot multiply the matrices [2, 3] and [2, 3]");
}

TEST(a_missing_gradient_is_an_error) {
    Graph *graph = graph_new("wrong");
    Value x = graph_feed(graph, SCALAR(F32)), y = op_scalar_like(x, 0), gradient = NULL;
    Region *body = if_begin(op_less(y, x), &y, 1);
    y = op_exp(x);
    region_end(body, &y);
    graph_gradients(y, &x, &gradient, 1);
    REFUSED(program_compile(test_device("cpu"), graph), "if has no gradient");
}

TEST(state_stays_on_the_device) {
    Device *device = test_device(*state);
    Variable *total = variable_new(device, TYPE(F32, 2, 500));
    Graph *graph = graph_new("count");
    Value before = graph_read(graph, total);
    graph_fetch(op_sum_all(before));
    graph_assign(total, op_add(before, graph_feed(graph, SCALAR(F32))));
    Program *program = program_compile(device, graph);
    OK(program);
    DeviceStats start = device->stats;
    for (int i = 0; i < 3; i++) {
        float sum;
        OK(program_run(program, FEEDS(&(float){2}), FETCHES(&sum)));
        NEAR(sum, 2000 * i, 0);
    }
    assert_int_equal(device->stats.bytes_to_device - start.bytes_to_device, 12);
    assert_int_equal(device->stats.bytes_to_host - start.bytes_to_host, 12);
    float values[1000];
    OK(variable_read(total, values));
    NEAR(values[999], 6, 0);
    program_free(program);
    variable_free(total);
}

// XLA's CPU plugin, left to itself, packs a large right operand once and never looks at it again.
TEST(a_product_sees_weights_that_changed_in_place) {
    Device *device = test_device(*state);
    Variable *w = variable_new(device, TYPE(F32, 2048, 128));
    Graph *multiply = graph_new("multiply"), *grow = graph_new("grow");
    Value x = op_exp(op_broadcast(graph_feed(multiply, TYPE(F32, 2048)), TYPE(F32, 2048, 2048)));
    graph_fetch(op_matmul(x, graph_read(multiply, w), 0));
    graph_assign(w, op_offset(graph_read(grow, w), 1));
    Program *programs[] = {program_compile(device, multiply), program_compile(device, grow)};
    for (int round = 0; round < 3; round++) {
        static float zeros[2048], product[2048 * 128];
        OK(programs[0] && programs[1] && program_run(programs[0], FEEDS(zeros), FETCHES(product)) &&
           program_run(programs[1], NULL, NULL));
        NEAR(product[777], 2048 * round, 0);
    }
    program_free(programs[0]);
    program_free(programs[1]);
    variable_free(w);
}

TEST(a_window_of_128_at_position_300_sees_keys_172_to_300) {
    enum { KEYS = 320 };
    Graph *graph = graph_new("window");
    Value index = op_iota(graph, KEYS); // with equal scores and one-hot values, the result is each key's weight
    Value v = RESHAPE(op_cast(op_equal(RESHAPE(index, KEYS, 1), index), F32), 1, KEYS, KEYS);
    Value q = op_constant(graph, TYPE(F32, 1, 1, KEYS), 0), sequences = op_constant(graph, TYPE(I32, 1), 0);
    Value positions = op_constant(graph, TYPE(I32, 1), 300),
          block_refs = graph_feed(graph, TYPE(I32, 1, BLOCK_REF_WORDS));
    PagedAttention attention = {q,
                                op_concat((Value[]){v, v}, 2, 0),
                                sequences,
                                positions,
                                block_refs,
                                op_constant(graph, SCALAR(I32), 1),
                                {.window = 128, .scale = 1, .tiles = 1}};
    graph_fetch(op_paged_attention(&attention));
    attention.options.is_dense = true;
    graph_fetch(op_paged_attention(&attention));
    float weights[2][KEYS];
    run_once(test_device(*state), graph, FEEDS(&(BlockRef){.size = KEYS}), FETCHES(weights[0], weights[1]));
    for (int way = 0; way < 2; way++)
        for (int key = 0; key < KEYS; key++) NEAR(weights[way][key], key >= 172 && key <= 300 ? 1.0 / 129 : 0, 1e-8);
}

TEST(a_preactivation_of_300_becomes_90000) {
    Graph *graph = graph_new("square");
    graph_fetch(op_relu_squared(graph_feed(graph, TYPE(F32, 3))));
    float out[3];
    run_once(test_device(*state), graph, FEEDS((float[]){300, -300, NAN}), FETCHES(out));
    NEAR(out[0], 90000, 0);
    NEAR(out[1], 0, 0);
    assert_true(isnan(out[2])); // or a run that diverged could hide it
}

TEST(an_ignored_row_may_hold_anything) {
    Graph *graph = graph_new("loss");
    Value leaves[] = {graph_feed(graph, TYPE(F32, 2, 1)), op_constant(graph, TYPE(F32, 4, 1), 0)}, gradients[2] = {0};
    Loss loss = op_linear_cross_entropy(leaves[0], leaves[1], graph_feed(graph, TYPE(I32, 2)),
                                        op_constant(graph, TYPE(F32, 2), 1),
                                        (LossOptions){.vocab_size = 4, .cap = 15, .chunk_rows = 8});
    graph_gradients(loss.total, leaves, gradients, 2);
    graph_fetch(loss.total);
    graph_fetch(gradients[1]);
    float total, head[4];
    run_once(test_device(*state), graph, FEEDS((float[]){NAN, 1}, (int32_t[]){-1, 2}), FETCHES(&total, head));
    NEAR(total, log(4), 1e-6);
    NEAR(largest_error(head, (float[]){0.25F, 0.25F, -0.75F, 0.25F}, 4), 0, 1e-6);
}

TEST(sizes_are_64_bits) { assert_int_equal(type_bytes(TYPE(F32, 32, 2048, 32768)), INT64_C(8) << 30); }

RUN_TESTS(ONCE(the_first_mistake_is_the_one_reported), ONCE(a_missing_gradient_is_an_error),
          ON_BOTH(state_stays_on_the_device), ON_BOTH(a_product_sees_weights_that_changed_in_place),
          ON_BOTH(a_window_of_128_at_position_300_sees_keys_172_to_300), ON_BOTH(a_preactivation_of_300_becomes_90000),
          ON_BOTH(an_ignored_row_may_hold_anything), ONCE(sizes_are_64_bits))
