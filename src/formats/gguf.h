// Writes GGUF, the one-file format of llama.cpp and Ollama: metadata, a list of tensors, and then the tensors' rows.
#pragma once

#include "formats/gguf_blocks.h"
#include "formats/json.h"

typedef struct {
    const char *name;
    GgufType type;
    int64_t rows, columns; // a vector has one row
    bool is_vector;
} GgufTensor;

// `metadata` is an object whose values are strings, booleans, reals (written as f32), integers (as u32), or arrays of
// one of these. An array's integers are written as i32, and an empty array is one of strings.
void gguf_write_header(NewFile *file, const json_t *metadata, const GgufTensor *tensors, size_t count);
// After the header, write each tensor's rows (see gguf_encode_row), and then call this.
void gguf_end_tensor(NewFile *file, const GgufTensor *tensor);
