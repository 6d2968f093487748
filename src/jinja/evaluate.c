// One function for each kind of expression. Operands are evaluated from left to right, as in Python.
#include "jinja/evaluate.h"

#include "jinja/access.h"
#include "jinja/compare.h"
#include "jinja/filters.h"
#include "jinja/tests.h"

static List evaluate_items(Interpreter *vm, Frame *frame, const Syntax *node) {
    List list = {0};
    for (size_t i = 0; i < node->items.count; i++)
        VM_PUSH(vm, &list, evaluate_expression(vm, frame, node->items.items[i]));
    return list;
}

static Object evaluate_dict(Interpreter *vm, Frame *frame, const Syntax *node) {
    List items = evaluate_items(vm, frame, node);
    Dict *dict = VM_NEW(vm, Dict, 1);
    for (size_t i = 0; i < items.count; i += 2) dict_store(vm, dict, items.items[i], items.items[i + 1]);
    return dict_object(OBJECT_DICT, dict);
}

static Object evaluate_slice(Interpreter *vm, Frame *frame, const Syntax *node, Object value) {
    Object start = evaluate_expression(vm, frame, node->items.items[0]);
    Object stop = evaluate_expression(vm, frame, node->items.items[1]);
    Object step = evaluate_expression(vm, frame, node->items.items[2]);
    return object_slice(vm, value, start, stop, step);
}

static Call evaluate_arguments(Interpreter *vm, Frame *frame, const Syntax *node) {
    Call call = {0};
    for (size_t i = 0; i < node->items.count; i++) {
        const Syntax *argument = node->items.items[i];
        if (argument->kind == SYNTAX_KEYWORD) {
            DictEntry keyword = {str_object(argument->name), evaluate_expression(vm, frame, argument->value)};
            VM_PUSH(vm, &call.keywords, keyword);
        } else {
            VM_PUSH(vm, &call.positional, evaluate_expression(vm, frame, argument));
        }
    }
    return call;
}

static Object evaluate_call(Interpreter *vm, Frame *frame, const Syntax *node, Object function) {
    Call arguments = evaluate_arguments(vm, frame, node);
    if (function.kind != OBJECT_CALLABLE) fail_wrong_kind(vm, function, "a function");
    return function.callable->call(vm, function.callable, arguments);
}

static Object evaluate_filter_or_test(Interpreter *vm, Frame *frame, const Syntax *node, Object value) {
    Call arguments = evaluate_arguments(vm, frame, node);
    const Builtin *builtin = node->builtin;
    if (!builtin) builtin = node->kind == SYNTAX_FILTER ? require_filter(vm, node->name) : require_test(vm, node->name);
    return builtin_call(vm, builtin, value, arguments);
}

// a < b < c is a < b and b < c.
static Object evaluate_comparison(Interpreter *vm, Frame *frame, const Syntax *node, Object left) {
    for (size_t i = 0; i < node->items.count; i++) {
        const Syntax *compared = node->items.items[i];
        Object right = evaluate_expression(vm, frame, compared->value);
        if (!object_is_true(vm, operator_apply(vm, compared->op, left, right))) return bool_object(false);
        left = right;
    }
    return bool_object(true);
}

static Object evaluate_conditional(Interpreter *vm, Frame *frame, const Syntax *node) {
    const Syntax *chosen = evaluate_condition(vm, frame, node->condition) ? node->value : node->other;
    return chosen ? evaluate_expression(vm, frame, chosen) : undefined_object((Str){0});
}

// The kinds that begin by evaluating the node's `value`, which is given.
static Object apply_to_value(Interpreter *vm, Frame *frame, const Syntax *node, Object value) {
    switch (node->kind) {
    case SYNTAX_ATTRIBUTE: return object_attribute(vm, value, node->name);
    case SYNTAX_ITEM: return object_item(vm, value, evaluate_expression(vm, frame, node->other));
    case SYNTAX_SLICE: return evaluate_slice(vm, frame, node, value);
    case SYNTAX_CALL: return evaluate_call(vm, frame, node, value);
    case SYNTAX_FILTER:
    case SYNTAX_TEST: return evaluate_filter_or_test(vm, frame, node, value);
    case SYNTAX_SIGN: return operator_apply_sign(vm, node->op, value);
    case SYNTAX_BINARY: return operator_apply(vm, node->op, value, evaluate_expression(vm, frame, node->other));
    case SYNTAX_COMPARISON: return evaluate_comparison(vm, frame, node, value);
    case SYNTAX_NOT: return bool_object(!object_is_true(vm, value));
    case SYNTAX_AND: return object_is_true(vm, value) ? evaluate_expression(vm, frame, node->other) : value;
    case SYNTAX_OR: return object_is_true(vm, value) ? value : evaluate_expression(vm, frame, node->other);
    default: abort(); // not an expression
    }
}

static Object evaluate_by_kind(Interpreter *vm, Frame *frame, const Syntax *node) {
    switch (node->kind) {
    case SYNTAX_CONSTANT: return node->constant;
    case SYNTAX_VARIABLE: return *frame_variable(vm, frame, node->address);
    case SYNTAX_LIST: return list_object(OBJECT_LIST, evaluate_items(vm, frame, node));
    case SYNTAX_TUPLE: return list_object(OBJECT_TUPLE, evaluate_items(vm, frame, node));
    case SYNTAX_DICT: return evaluate_dict(vm, frame, node);
    case SYNTAX_CONDITIONAL: return evaluate_conditional(vm, frame, node);
    case SYNTAX_CAPTURE: return str_object(frame->capture(vm, frame, node->body));
    default: return apply_to_value(vm, frame, node, evaluate_expression(vm, frame, node->value));
    }
}

Object evaluate_expression(Interpreter *vm, Frame *frame, const Syntax *node) {
    int outer_line = vm->line;
    vm->line = node->line;
    vm_enter(vm);
    Object result = evaluate_by_kind(vm, frame, node);
    vm_leave(vm);
    vm->line = outer_line;
    return result;
}

bool evaluate_condition(Interpreter *vm, Frame *frame, const Syntax *node) {
    return object_is_true(vm, evaluate_expression(vm, frame, node));
}
