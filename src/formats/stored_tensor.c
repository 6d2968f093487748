// Converts stored tensors of any element type and strides to dense rows.
#include "formats/stored_tensor.h"

#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

size_t stored_size(Stored stored) {
    static const size_t sizes[] = {[STORED_F32] = 4, [STORED_BF16] = 2, [STORED_F16] = 2, [STORED_F64] = 8,
                                   [STORED_I32] = 4, [STORED_I64] = 8,  [STORED_U8] = 1,  [STORED_BOOL] = 1};
    return sizes[stored];
}

bool shape_extend(Type *shape, int64_t size) {
    int64_t max = INT64_C(1) << 40; // a dimension of 0 excuses no other, as strides multiply them too
    for (int axis = 0; axis < shape->rank; axis++) max /= MAX(1, shape->dims[axis]);
    if (shape->rank == MAX_RANK || size < 0 || size > max) return false;
    shape->dims[shape->rank++] = size;
    return true;
}

bool tensor_is_dense(const StoredTensor *tensor) {
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        if (tensor->shape.dims[axis] > 1 &&
            tensor->strides[axis] != type_span(tensor->shape, axis + 1, tensor->shape.rank))
            return false;
    return true;
}

static Stored stored_as(DType dtype) { return dtype == F32 ? STORED_F32 : dtype == BF16 ? STORED_BF16 : STORED_I32; }

StoredTensor tensor_in_memory(const char *name, Type type, const void *data) {
    StoredTensor tensor = {name, stored_as(type.dtype), type, .data = data};
    for (int axis = 0; axis < type.rank; axis++) tensor.strides[axis] = type_span(type, axis + 1, type.rank);
    return tensor;
}

const void *tensor_as_stored(const StoredTensor *tensor, Type type) {
    return tensor->stored == stored_as(type.dtype) && same_shape(tensor->shape, type) && tensor_is_dense(tensor)
               ? tensor->data
               : NULL;
}

void tensor_drop_pages(const StoredTensor *tensor) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), bytes = type_count(tensor->shape) * stored_size(tensor->stored);
    size_t lead = (page - (uintptr_t)tensor->data % page) % page;
    if (tensor_is_dense(tensor) && bytes > lead + page)
        madvise((char *)tensor->data + lead, (bytes - lead) / page * page, MADV_DONTNEED);
}

static float half_to_float(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                                : ldexpf((float)(fraction + (exponent ? 1024 : 0)), MAX(exponent, 1) - 25);
    return bits >> 15 ? -size : size;
}

static double element_at(Stored stored, const char *data) {
    union {
        float f32;
        double f64;
        uint16_t half;
        int32_t i32;
        int64_t i64;
    } element;
    switch (stored) {
    case STORED_F32: memcpy(&element, data, 4); return element.f32;
    case STORED_BF16: memcpy(&element, data, 2); return bf16_to_float(element.half);
    case STORED_F16: memcpy(&element, data, 2); return half_to_float(element.half);
    case STORED_F64: memcpy(&element, data, 8); return element.f64;
    case STORED_I32: memcpy(&element, data, 4); return element.i32;
    case STORED_I64: memcpy(&element, data, 8); return (double)element.i64;
    default: return (unsigned char)*data;
    }
}

static void read_row(Stored stored, const char *from, int64_t stride, int64_t count, DType dtype, void *out) {
    if (stride == 1 && stored == stored_as(dtype)) {
        memcpy(out, from, count * dtype_size(dtype));
        return;
    }
    if (stride == 1 && stored == STORED_BF16 && dtype == F32) { // most published models; worth a loop of its own
        for (int64_t i = 0; i < count; i++) {
            uint16_t half;
            memcpy(&half, from + i * sizeof half, sizeof half);
            ((uint32_t *)out)[i] = (uint32_t)half << 16;
        }
        return;
    }
    for (int64_t i = 0, step = stride * (int64_t)stored_size(stored); i < count; i++) {
        double value = element_at(stored, from + i * step);
        if (dtype == F32)
            ((float *)out)[i] = (float)value;
        else if (dtype == BF16)
            ((uint16_t *)out)[i] = bf16_from_float((float)value);
        else
            ((int32_t *)out)[i] = (int32_t)fmax(INT32_MIN, fmin(value, INT32_MAX));
    }
}

void tensor_read(const StoredTensor *tensor, DType dtype, void *out) {
    int last = tensor->shape.rank - 1;
    int64_t width = last < 0 ? 1 : tensor->shape.dims[last], rows = width ? type_count(tensor->shape) / width : 0;
    for (int64_t row = 0; row < rows; row++) {
        int64_t offset = 0, rest = row;
        for (int axis = last - 1; axis >= 0; rest /= tensor->shape.dims[axis--])
            offset += rest % tensor->shape.dims[axis] * tensor->strides[axis];
        read_row(tensor->stored, tensor->data + offset * stored_size(tensor->stored),
                 last < 0 ? 1 : tensor->strides[last], width, dtype, (char *)out + row * width * dtype_size(dtype));
    }
}
