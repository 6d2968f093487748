// The loosest limits that any chip gets must still catch a back end that is wrong.
#include "support/support.h"

#include "cpu/cpu.h"
#include "measure/golden.h"
#include "xla/estimate/chips.h"

typedef enum { NO_FAULT, LONGER_WINDOW, SHORTER_WINDOW, WRONG_SIGN, WRONG_LAYOUT, BACKWARD_WINDOW, FAULTS } Fault;
static Fault fault;
static const Backend *real_backend;

// Each of these returns whether the node is one that it can spoil.

static bool change_window(Value node, Op op, int change) {
    if (node->op != op) return false;
    int64_t length = node->inputs[0]->type.dims[1];
    if (node->attributes.attention.window >= length) return false; // such a window hides nothing
    node->attributes.attention.window += change;
    return true;
}

static bool add_instead_of_subtracting(Value node) {
    if (node->op != OP_MAP || node->attributes.map != MAP_SUB) return false;
    node->attributes.map = MAP_ADD;
    return true;
}

static bool transpose_square_matrix(Value node) {
    if (node->op != OP_MATMUL) return false;
    const int64_t *dims = node->inputs[1]->type.dims;
    if (dims[0] != dims[1]) return false;
    node->attributes.matmul.transpose_b = !node->attributes.matmul.transpose_b;
    return true;
}

static bool spoil(Value node) {
    switch (fault) {
    case LONGER_WINDOW: return change_window(node, OP_ATTENTION, 1);
    case SHORTER_WINDOW: return change_window(node, OP_ATTENTION, -1);
    case BACKWARD_WINDOW: return change_window(node, OP_ATTENTION_GRADIENT, -1);
    case WRONG_SIGN: return add_instead_of_subtracting(node);
    case WRONG_LAYOUT: return transpose_square_matrix(node);
    default: return true;
    }
}

// Only one op of the whole program goes wrong: the first that the fault applies to.
static bool compile_wrongly(Program *program) {
    const Values *nodes = &program->graph->root->nodes;
    bool is_spoiled = false;
    for (size_t i = 0; i < nodes->count && !is_spoiled; i++) is_spoiled = spoil(nodes->items[i]);
    CHECK(is_spoiled, "fault %d found nothing to spoil", fault);
    return real_backend->compile(program);
}

TEST(the_loosest_limits_catch_a_wrong_window_sign_or_layout) {
    Device *device = cpu_open(1, NULL);
    real_backend = device->backend;
    Backend faulty = *real_backend;
    faulty.compile = compile_wrongly;
    device->backend = &faulty;
    device->math_errors = worst_tpu_math_errors();
    for (fault = NO_FAULT; fault < FAULTS; fault++) {
        GoldenErrors errors;
        OK(measure_golden_errors(device, &errors));
        print_message("fault %d: logits %.1e, loss %.1e, gradients %.1e\n", fault, errors.logits, errors.loss,
                      errors.gradients);
        assert_int_equal(golden_is_within(errors, golden_limits(device)), fault == NO_FAULT);
    }
    device_close(device);
}

TEST(an_exact_device_gets_no_slack) {
    GoldenErrors limits = golden_limits(test_device("cpu"));
    assert_true(limits.logits == 1e-4 && limits.loss == 1e-4 && limits.gradients == 1e-4);
}

RUN_TESTS(ONCE(the_loosest_limits_catch_a_wrong_window_sign_or_layout), ONCE(an_exact_device_gets_no_slack))
