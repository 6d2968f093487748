// One tensor as it lies in a file, and its conversion to the types that we compute in.
#pragma once

#include "base/text.h"
#include "base/type.h"

typedef enum { STORED_F32, STORED_BF16, STORED_F16, STORED_F64, STORED_I32, STORED_I64, STORED_U8, STORED_BOOL } Stored;
size_t stored_size(Stored stored);

typedef struct {
    const char *name;
    Stored stored;
    Type shape;                // its dtype means nothing
    int64_t strides[MAX_RANK]; // in elements
    const char *data;
} StoredTensor;

// Converts to row-major elements of `dtype`, which is not BOOL.
void tensor_read(const StoredTensor *tensor, DType dtype, void *out);

bool tensor_is_dense(const StoredTensor *tensor);
const void *tensor_as_stored(const StoredTensor *tensor,
                             Type type);            // its mapped bytes if they are just that; else NULL
void tensor_drop_pages(const StoredTensor *tensor); // from this process's memory; they come back if touched

StoredTensor tensor_in_memory(const char *name, Type type, const void *data);

// A tensor to write.
typedef struct {
    const char *name;
    Type type;
    const void *data; // for the writers that take it
} TensorEntry;

// For the formats: appends a dimension, or returns false if the rank or the number of elements grows absurd.
bool shape_extend(Type *shape, int64_t size);
