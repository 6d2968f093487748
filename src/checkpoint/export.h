// Writes a model for PyTorch, or quantized. For PyTorch, weights that are stored as bf16 stay so, and others become
// f32.
#pragma once

#include "checkpoint/checkpoint.h"

// `tokenizer` may be NULL. Files that are already there are an error, unless `overwrite`.
typedef struct {
    const Checkpoint *checkpoint;
    const Tokenizer *tokenizer;
    const char *folder;
    bool overwrite;
} Export;

// As a base directory of upstream's, with the model under `stage` and `tag`.
bool export_for_upstream(Export job, Stage stage, const char *tag);
bool export_for_transformers(Export job);
bool export_quantized(Export job, int bits);

bool export_may_write(Export job, const char *path); // for those three
