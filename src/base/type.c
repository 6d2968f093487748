#include "base/type.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

const char *dtype_name(DType dtype) {
    static const char *const names[] = {[F32] = "f32", [BF16] = "bf16", [I32] = "i32", [BOOL] = "bool", [I8] = "i8"};
    return names[dtype];
}

size_t dtype_size(DType dtype) { return dtype == BOOL || dtype == I8 ? 1 : dtype == BF16 ? 2 : 4; }

int64_t type_span(Type type, int first_axis, int end_axis) {
    int64_t count = 1;
    for (int axis = first_axis; axis < end_axis; axis++) count *= type.dims[axis];
    return count;
}

bool same_shape(Type a, Type b) { return a.rank == b.rank && !memcmp(a.dims, b.dims, a.rank * sizeof *a.dims); }

bool same_type(Type a, Type b) { return a.dtype == b.dtype && same_shape(a, b); }

Type with_dtype(Type type, DType dtype) {
    type.dtype = dtype;
    return type;
}

Type with_dim(Type type, int axis, int64_t size) {
    type.dims[axis] = size;
    return type;
}

TypeName shape_name(Type type) {
    TypeName name = {"["};
    size_t used = 1;
    for (int axis = 0; axis < type.rank; axis++)
        used += snprintf(name.text + used, sizeof name.text - used, "%s%" PRId64, axis ? ", " : "", type.dims[axis]);
    name.text[used] = ']';
    return name;
}

uint16_t bf16_from_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? 0x7FC0 : (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

float bf16_to_float(uint16_t bits) {
    uint32_t wide = (uint32_t)bits << 16;
    float value;
    memcpy(&value, &wide, sizeof value);
    return value;
}
