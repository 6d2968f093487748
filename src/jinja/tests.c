// The tests, and their table.
#include "jinja/tests.h"

#include "jinja/compare.h"
#include "jinja/operators.h"

// Sets of kinds, as bits. An undefined value has a length and can be indexed and called, if only to fail.
#define KIND(name) (1 << OBJECT_##name)
enum {
    NUMBERS = KIND(BOOL) | KIND(INT) | KIND(FLOAT),
    SEQUENCES = KIND(UNDEFINED) | KIND(STR) | KIND(LIST) | KIND(TUPLE) | KIND(RANGE) | KIND(DICT),
    ITERABLES = SEQUENCES | KIND(VIEW) | KIND(ITERATOR) | KIND(LOOP),
    CALLABLES = KIND(UNDEFINED) | KIND(CALLABLE) | KIND(LOOP),
};

static Object test_kind(Interpreter *vm, const Call *call) {
    (void)vm;
    return bool_object(call->builtin->variant & (1 << call->self.kind));
}

static Object test_boolean_value(Interpreter *vm, const Call *call) {
    (void)vm;
    return bool_object(call->self.kind == OBJECT_BOOL && call->self.integer == call->builtin->variant);
}

// Python's `is`. For other objects than none, true and false, it depends on what the interpreter happens to share.
static Object test_sameas(Interpreter *vm, const Call *call) {
    Object other = required_argument(vm, call, "other");
    if (other.kind != call->self.kind) return bool_object(false);
    if (other.kind != OBJECT_NONE && other.kind != OBJECT_BOOL)
        vm_fail_unsupported(vm, "the test 'sameas' on %s", object_kind_name(other));
    return bool_object(objects_equal(vm, call->self, other));
}

static Object has_remainder(Interpreter *vm, Object number, Object divisor, int remainder) {
    return bool_object(objects_equal(vm, operator_apply(vm, OPERATOR_MODULO, number, divisor), int_object(remainder)));
}

static Object test_parity(Interpreter *vm, const Call *call) {
    return has_remainder(vm, call->self, int_object(2), call->builtin->variant);
}

static Object test_divisibleby(Interpreter *vm, const Call *call) {
    return has_remainder(vm, call->self, required_argument(vm, call, "num"), 0);
}

static Object test_operator(Interpreter *vm, const Call *call) {
    return operator_apply(vm, call->builtin->variant, call->self, required_argument(vm, call, "other"));
}

#define OPERATOR_TEST(name, op)                                                                                        \
    { name, test_operator, .parameters = {"other"}, .variant = (op), .is_positional_only = true }

static const Builtin TESTS[] = {
    {"defined", test_kind, .variant = ~KIND(UNDEFINED)},
    {"undefined", test_kind, .variant = KIND(UNDEFINED)},
    {"none", test_kind, .variant = KIND(NONE)},
    {"boolean", test_kind, .variant = KIND(BOOL)},
    {"integer", test_kind, .variant = KIND(INT)},
    {"float", test_kind, .variant = KIND(FLOAT)},
    {"number", test_kind, .variant = NUMBERS},
    {"string", test_kind, .variant = KIND(STR)},
    {"mapping", test_kind, .variant = KIND(DICT)},
    {"sequence", test_kind, .variant = SEQUENCES},
    {"iterable", test_kind, .variant = ITERABLES},
    {"callable", test_kind, .variant = CALLABLES},
    {"true", test_boolean_value, .variant = true},
    {"false", test_boolean_value, .variant = false},
    {"sameas", test_sameas, .parameters = {"other"}},
    {"even", test_parity, .variant = 0},
    {"odd", test_parity, .variant = 1},
    {"divisibleby", test_divisibleby, .parameters = {"num"}},
    OPERATOR_TEST("in", OPERATOR_IN),
    OPERATOR_TEST("==", OPERATOR_EQUAL),
    OPERATOR_TEST("eq", OPERATOR_EQUAL),
    OPERATOR_TEST("equalto", OPERATOR_EQUAL),
    OPERATOR_TEST("!=", OPERATOR_NOT_EQUAL),
    OPERATOR_TEST("ne", OPERATOR_NOT_EQUAL),
    OPERATOR_TEST("<", OPERATOR_LESS),
    OPERATOR_TEST("lt", OPERATOR_LESS),
    OPERATOR_TEST("lessthan", OPERATOR_LESS),
    OPERATOR_TEST("<=", OPERATOR_LESS_EQUAL),
    OPERATOR_TEST("le", OPERATOR_LESS_EQUAL),
    OPERATOR_TEST(">", OPERATOR_GREATER),
    OPERATOR_TEST("gt", OPERATOR_GREATER),
    OPERATOR_TEST("greaterthan", OPERATOR_GREATER),
    OPERATOR_TEST(">=", OPERATOR_GREATER_EQUAL),
    OPERATOR_TEST("ge", OPERATOR_GREATER_EQUAL),
};

const Builtin *require_test(Interpreter *vm, Str name) {
    const Builtin *test = builtin_find(TESTS, COUNT_OF(TESTS), name);
    if (!test) vm_fail_unsupported(vm, "the test '%s'", vm_excerpt(vm, str_slice(name)));
    return test;
}
