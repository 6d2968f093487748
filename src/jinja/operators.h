// The operators that always evaluate both of their operands.
#pragma once

#include "jinja/object.h"

typedef enum {
    OPERATOR_ADD,
    OPERATOR_SUBTRACT,
    OPERATOR_MULTIPLY,
    OPERATOR_DIVIDE,
    OPERATOR_FLOOR_DIVIDE,
    OPERATOR_MODULO,
    OPERATOR_CONCATENATE, // ~, which first turns both into strings
    OPERATOR_EQUAL,
    OPERATOR_NOT_EQUAL,
    OPERATOR_LESS,
    OPERATOR_LESS_EQUAL,
    OPERATOR_GREATER,
    OPERATOR_GREATER_EQUAL,
    OPERATOR_IN,
    OPERATOR_NOT_IN,
} Operator;

const char *operator_symbol(Operator op);
Object operator_apply(Interpreter *vm, Operator op, Object a, Object b);
Object operator_apply_sign(Interpreter *vm, Operator op, Object number); // +number or -number
