// Spells types, names, numbers and lists as MLIR does.
#include "xla/mlir.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

Word word(const char *format, ...) {
    Word result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

Word shape_word(Type type) {
    Word dims = {""};
    for (int axis = 0; axis < type.rank; axis++) dims = word("%s%" PRId64 "x", dims.text, type.dims[axis]);
    return word("%s%s", dims.text, type.dtype == BOOL ? "i1" : dtype_name(type.dtype));
}

Word tensor_word(Type type) { return word("tensor<%s>", shape_word(type).text); }

Word name_word(Value value) {
    if (value->op == OP_RESULT) return word("%%v%d#%d", value->inputs[0]->id, value->attributes.index);
    // The body of a StableHLO `if` has no arguments, so there a carried value goes by its name outside.
    if (value->op == OP_CARRIED && value->region->owner->op == OP_IF)
        return name_word(value->region->owner->inputs[value->attributes.index]);
    return word("%%v%d", value->id);
}

Word literal_word(DType dtype, double value) {
    float single = (float)value;
    uint32_t bits;
    memcpy(&bits, &single, sizeof bits);
    if (dtype == F32) return word("0x%08" PRIX32, bits);
    if (dtype == BF16) return word("0x%04X", bf16_from_float(single));
    if (dtype == I32) return word("%" PRId32, (int32_t)(uint32_t)(int64_t)value); // from 2^31 on, it wraps round
    return word("%s", value != 0 ? "true" : "false");
}

Word numbers_word(const int64_t *numbers, int count) {
    Word result = {""};
    for (int i = 0; i < count; i++) result = word("%s%s%" PRId64, result.text, i ? ", " : "", numbers[i]);
    return result;
}

Word axes_word(int first, int end) {
    int64_t axes[MAX_RANK] = {0};
    for (int axis = first; axis < end; axis++) axes[axis - first] = axis;
    return numbers_word(axes, end - first);
}

const char *map_name(Map map) {
    static const char *const names[] = {
        [MAP_NEGATE] = "negate",
        [MAP_EXP] = "exponential",
        [MAP_LOG] = "log",
        [MAP_TANH] = "tanh",
        [MAP_SIGMOID] = "logistic",
        [MAP_SQRT] = "sqrt",
        [MAP_RSQRT] = "rsqrt",
        [MAP_RELU_SQUARED] = "relu_squared", // only for messages: StableHLO has no such op
        [MAP_CAST] = "convert",
        [MAP_BITCAST] = "bitcast_convert",
        [MAP_ADD] = "add",
        [MAP_SUB] = "subtract",
        [MAP_MUL] = "multiply",
        [MAP_DIV] = "divide",
        [MAP_MAX] = "maximum",
        [MAP_MIN] = "minimum",
        [MAP_LESS] = "compare LT",
        [MAP_LESS_EQUAL] = "compare LE",
        [MAP_EQUAL] = "compare EQ",
        [MAP_AND] = "and",
        [MAP_XOR] = "xor",
        [MAP_SHIFT_RIGHT] = "shift_right_logical",
        [MAP_SELECT] = "select",
    };
    return names[map];
}

void print_list(Text *out, ListOf what, const Value *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (i) text_add(out, ", ");
        switch (what) {
        case NAMES: text_add(out, NAME(values[i])); break;
        case TYPES: text_add(out, TYPE_OF(values[i])); break;
        case NAMES_WITH_TYPES: text_printf(out, "%s: %s", NAME(values[i]), TYPE_OF(values[i])); break;
        }
    }
}

void print_string(Text *out, const char *string) {
    text_add(out, "\"");
    for (const char *quote = strchr(string, '"'); quote; quote = strchr(string, '"')) {
        text_append(out, string, (size_t)(quote - string));
        text_add(out, "\\\"");
        string = quote + 1;
    }
    text_add(out, string);
    text_add(out, "\"");
}
