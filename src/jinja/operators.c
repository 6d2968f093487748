// Python's arithmetic and comparisons.
#include "jinja/operators.h"

#include "jinja/compare.h"
#include "jinja/format.h"
#include "jinja/iterator.h"
#include "jinja/number.h"
#include "jinja/print.h"

const char *operator_symbol(Operator op) {
    static const char *const symbols[] = {
        [OPERATOR_ADD] = "+",
        [OPERATOR_SUBTRACT] = "-",
        [OPERATOR_MULTIPLY] = "*",
        [OPERATOR_DIVIDE] = "/",
        [OPERATOR_FLOOR_DIVIDE] = "//",
        [OPERATOR_MODULO] = "%",
        [OPERATOR_CONCATENATE] = "~",
        [OPERATOR_EQUAL] = "==",
        [OPERATOR_NOT_EQUAL] = "!=",
        [OPERATOR_LESS] = "<",
        [OPERATOR_LESS_EQUAL] = "<=",
        [OPERATOR_GREATER] = ">",
        [OPERATOR_GREATER_EQUAL] = ">=",
        [OPERATOR_IN] = "in",
        [OPERATOR_NOT_IN] = "not in",
    };
    return symbols[op];
}

static double to_double(Object number) { return number.kind == OBJECT_FLOAT ? number.real : (double)number.integer; }

static Object float_arithmetic(Interpreter *vm, Operator op, double a, double b) {
    switch (op) {
    case OPERATOR_ADD: return float_object(vm, a + b);
    case OPERATOR_SUBTRACT: return float_object(vm, a - b);
    case OPERATOR_MULTIPLY: return float_object(vm, a * b);
    case OPERATOR_DIVIDE:
        if (b == 0) vm_fail(vm, "division by zero");
        return float_object(vm, a / b);
    default: vm_fail_unsupported(vm, "'%s' on a float", operator_symbol(op));
    }
}

static bool fits_double(int64_t value) { return value >= -(1LL << 53) && value <= 1LL << 53; }

static Object divide_integers(Interpreter *vm, Operator op, int64_t a, int64_t b) {
    if (b == 0) vm_fail(vm, "division by zero");
    if (op == OPERATOR_DIVIDE) {
        if (!fits_double(a) || !fits_double(b)) vm_fail_unsupported(vm, "'/' on an integer of more than 53 bits");
        return float_object(vm, (double)a / (double)b);
    }
    if (a == INT64_MIN && b == -1) fail_large_integer(vm);
    int64_t quotient = a / b;
    int64_t remainder = a % b;
    if (remainder && (remainder < 0) != (b < 0)) { // C rounds toward zero, and Python rounds down
        quotient--;
        remainder += b;
    }
    return int_object(op == OPERATOR_MODULO ? remainder : quotient);
}

static Object integer_arithmetic(Interpreter *vm, Operator op, int64_t a, int64_t b) {
    int64_t result;
    bool overflows;
    switch (op) {
    case OPERATOR_ADD: overflows = __builtin_add_overflow(a, b, &result); break;
    case OPERATOR_SUBTRACT: overflows = __builtin_sub_overflow(a, b, &result); break;
    case OPERATOR_MULTIPLY: overflows = __builtin_mul_overflow(a, b, &result); break;
    default: return divide_integers(vm, op, a, b);
    }
    if (overflows) fail_large_integer(vm);
    return int_object(result);
}

static Object arithmetic(Interpreter *vm, Operator op, Object a, Object b) {
    Object result = is_integral(a) && is_integral(b) ? integer_arithmetic(vm, op, a.integer, b.integer)
                                                     : float_arithmetic(vm, op, to_double(a), to_double(b));
    result.is_trusted_number = a.is_trusted_number && b.is_trusted_number;
    return result;
}

static Str to_markup(Interpreter *vm, Object string) {
    static const char *const entities[] = {
        ['"'] = "&#34;", ['&'] = "&amp;", ['\''] = "&#39;", ['<'] = "&lt;", ['>'] = "&gt;"};
    if (string.is_markup) return string.str;
    Str escaped = {0};
    for (size_t at = 0; at < string.str.size;) {
        Character character = str_character_at(string.str, at);
        Origin origin = str_origin(string.str, at);
        if (character.code_point < COUNT_OF(entities) && entities[character.code_point])
            str_append_ascii(vm, &escaped, origin, "%s", entities[character.code_point]);
        else
            str_append_character(vm, &escaped, character.code_point, origin);
        at = character.end;
    }
    return escaped;
}

static Object concatenate(Interpreter *vm, Str a, Str b) {
    str_append(vm, &a, b);
    return str_object(a);
}

static Object add_strings(Interpreter *vm, Object a, Object b) {
    if (!a.is_markup && !b.is_markup) return concatenate(vm, a.str, b.str);
    Object sum = concatenate(vm, to_markup(vm, a), to_markup(vm, b));
    sum.is_markup = true;
    return sum;
}

static void extend_list(Interpreter *vm, List *list, List tail) {
    vm_step(vm, tail.count);
    for (size_t i = 0; i < tail.count; i++) VM_PUSH(vm, list, tail.items[i]);
}

static Object add_lists(Interpreter *vm, Object a, Object b) {
    List sum = {.capacity = a.list.count + b.list.count};
    sum.items = VM_NEW(vm, Object, sum.capacity);
    extend_list(vm, &sum, a.list);
    extend_list(vm, &sum, b.list);
    return list_object(a.kind, sum);
}

static bool is_repeatable(Object object) { return object.kind == OBJECT_STR || is_list_or_tuple(object); }

static Object repeat(Interpreter *vm, Object sequence, int64_t times) {
    if (sequence.kind == OBJECT_STR) {
        sequence.str = str_repeat(vm, sequence.str, times);
        return sequence;
    }
    List repeated = {0};
    for (int64_t i = 0; i < times && sequence.list.count; i++) extend_list(vm, &repeated, sequence.list);
    return list_object(sequence.kind, repeated);
}

static Object apply_to_non_numbers(Interpreter *vm, Operator op, Object a, Object b) {
    if (op == OPERATOR_ADD && a.kind == b.kind) {
        if (a.kind == OBJECT_STR) return add_strings(vm, a, b);
        if (is_list_or_tuple(a)) return add_lists(vm, a, b);
    }
    if (op == OPERATOR_MULTIPLY && is_repeatable(a) && is_integral(b)) return repeat(vm, a, b.integer);
    if (op == OPERATOR_MULTIPLY && is_integral(a) && is_repeatable(b)) return repeat(vm, b, a.integer);
    if (op == OPERATOR_MODULO && a.kind == OBJECT_STR && !a.is_markup) {
        List arguments = b.kind == OBJECT_TUPLE ? b.list : (List){.items = &b, .count = 1};
        return str_object(format_with_percent(vm, a.str, arguments));
    }
    if (a.is_markup || a.kind == OBJECT_VIEW || b.kind == OBJECT_VIEW)
        vm_fail_unsupported(vm, "'%s' on %s and %s", operator_symbol(op), object_kind_name(a), object_kind_name(b));
    require_defined(vm, a);
    require_defined(vm, b);
    vm_fail(vm, "'%s' cannot take %s and %s", operator_symbol(op), object_kind_name(a), object_kind_name(b));
}

static bool contains(Interpreter *vm, Object container, Object wanted) {
    if (container.kind == OBJECT_STR) return str_find(vm, container.str, 0, object_as_str(vm, wanted)) != STR_NOT_FOUND;
    if (container.kind == OBJECT_VIEW && (holds_list(wanted) || wanted.kind == OBJECT_DICT))
        vm_fail_unsupported(vm, "looking for %s in %s", object_kind_name(wanted), object_kind_name(container));
    if (container.kind == OBJECT_DICT) require_hashable(vm, wanted);
    Iterator *items = object_iterate(vm, container);
    Object item;
    while (iterator_next(vm, items, &item))
        if (objects_equal(vm, item, wanted)) return true;
    return false;
}

Object operator_apply(Interpreter *vm, Operator op, Object a, Object b) {
    switch (op) {
    case OPERATOR_CONCATENATE: return concatenate(vm, object_to_str(vm, a), object_to_str(vm, b));
    case OPERATOR_EQUAL: return bool_object(objects_equal(vm, a, b));
    case OPERATOR_NOT_EQUAL: return bool_object(!objects_equal(vm, a, b));
    case OPERATOR_LESS: return bool_object(objects_order(vm, a, b) < 0);
    case OPERATOR_LESS_EQUAL: return bool_object(objects_order(vm, a, b) <= 0);
    case OPERATOR_GREATER: return bool_object(objects_order(vm, a, b) > 0);
    case OPERATOR_GREATER_EQUAL: return bool_object(objects_order(vm, a, b) >= 0);
    case OPERATOR_IN: return bool_object(contains(vm, b, a));
    case OPERATOR_NOT_IN: return bool_object(!contains(vm, b, a));
    default: return is_numeric(a) && is_numeric(b) ? arithmetic(vm, op, a, b) : apply_to_non_numbers(vm, op, a, b);
    }
}

Object operator_apply_sign(Interpreter *vm, Operator op, Object number) {
    if (!is_numeric(number)) fail_wrong_kind(vm, number, "a number");
    Object sign = int_object(op == OPERATOR_SUBTRACT ? -1 : 1);
    sign.is_trusted_number = true;
    return arithmetic(vm, OPERATOR_MULTIPLY, sign, number);
}
