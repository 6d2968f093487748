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
    if (value->op == OP_CARRIED && value->region->owner->op == OP_IF) // its body has no arguments of its own
        return name_word(value->region->owner->inputs[value->attributes.index]);
    return word("%%v%d", value->id);
}

Word literal_word(DType dtype, double value) {
    float single = (float)value;
    uint32_t bits;
    memcpy(&bits, &single, sizeof bits);
    if (dtype == F32) return word("0x%08" PRIX32, bits);
    if (dtype == BF16) return word("0x%04X", bf16_from_float(single));
    return dtype == I32 ? word("%" PRId32, (int32_t)(uint32_t)(int64_t)value)
                        : word("%s", value != 0 ? "true" : "false");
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

void print_list(Text *out, ListOf what, const Value *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        text_printf(out, "%s%s%s%s", i ? ", " : "", what == TYPES ? "" : NAME(values[i]),
                    what == NAMES_WITH_TYPES ? ": " : "", what == NAMES ? "" : TYPE_OF(values[i]));
}

void print_string(Text *out, const char *string) {
    text_add(out, "\"");
    for (size_t plain; *string; string += plain + (string[plain] != '\0')) {
        plain = strcspn(string, "\"");
        text_append(out, string, plain);
        if (string[plain]) text_add(out, "\\\"");
    }
    text_add(out, "\"");
}
