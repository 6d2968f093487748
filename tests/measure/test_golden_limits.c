// The loosest limits that any chip gets must still catch a back end that is wrong.
#include "support/support.h"

#include "cpu/cpu.h"
#include "measure/golden.h"
#include "xla/estimate/chips.h"

typedef enum { NO_FAULT, LONGER_WINDOW, SHORTER_WINDOW, WRONG_SIGN, WRONG_LAYOUT, BACKWARD_WINDOW, FAULTS } Fault;
static Fault fault;
static const Backend *sound;

// Returns whether the node is one that this fault can strike.
static bool spoil(Value node) {
    if (fault == LONGER_WINDOW || fault == SHORTER_WINDOW || fault == BACKWARD_WINDOW) {
        Op op = fault == BACKWARD_WINDOW ? OP_ATTENTION_GRADIENT : OP_ATTENTION;
        if (node->op != op || node->attributes.attention.window >= node->inputs[0]->type.dims[1]) return false;
        node->attributes.attention.window += fault == LONGER_WINDOW ? 1 : -1;
    } else if (fault == WRONG_SIGN) {
        if (node->op != OP_MAP || node->attributes.map != MAP_SUB) return false;
        node->attributes.map = MAP_ADD;
    } else if (fault == WRONG_LAYOUT) {
        if (node->op != OP_MATMUL || node->inputs[1]->type.dims[0] != node->inputs[1]->type.dims[1]) return false;
        node->attributes.matmul.transpose_b ^= true;
    }
    return true;
}

// Only one op of the whole program goes wrong.
static bool compile_wrongly(Program *program) {
    const Values *nodes = &program->graph->root->nodes;
    size_t at = 0;
    while (at < nodes->count && !spoil(nodes->items[at])) at++;
    CHECK(at < nodes->count, "fault %d found nothing to spoil", fault);
    return sound->compile(program);
}

TEST(the_loosest_limits_catch_a_wrong_window_sign_or_layout) {
    Device *device = cpu_open(1, NULL);
    sound = device->backend;
    Backend faulty = *sound;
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
