// The type of a tensor: its element and its shape. Elements are laid out in row-major order.
#pragma once

#include <stdbool.h>

#include "base/memory.h"

typedef enum { F32, BF16, I32, BOOL, I8 } DType; // i8 only holds weights, on XLA

enum { MAX_RANK = 5 };

typedef struct {
    DType dtype;
    int rank;
    int64_t dims[MAX_RANK];
} Type;

#define TYPE(dtype, ...) ((Type){dtype, COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})
#define SCALAR(dtype) ((Type){dtype, 0, {0}})

static inline bool is_float(DType dtype) { return dtype == F32 || dtype == BF16; }
const char *dtype_name(DType dtype);
size_t dtype_size(DType dtype);

int64_t type_span(Type type, int first_axis, int end_axis); // the product of those dimensions
static inline int64_t type_count(Type type) { return type_span(type, 0, type.rank); }
static inline size_t type_bytes(Type type) { return (size_t)type_count(type) * dtype_size(type.dtype); }
bool same_shape(Type a, Type b);
bool same_type(Type a, Type b);
Type with_dtype(Type type, DType dtype);
Type with_dim(Type type, int axis, int64_t size);

typedef struct {
    char text[128];
} TypeName;
TypeName shape_name(Type type); // such as "[2, 3]"

uint16_t bf16_from_float(float value); // rounds to nearest, ties to even
float bf16_to_float(uint16_t bits);
