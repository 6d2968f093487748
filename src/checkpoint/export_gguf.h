// Writes a model, its tokenizer and its chat template as one GGUF file, for llama.cpp and Ollama. See docs/gguf.md.
#pragma once

#include "checkpoint/export.h"
#include "checkpoint/export_gguf_splits.h"

typedef struct {
    const char *path;
    int bits;                  // of the matrices: 16 for BF16, 8 for Q8_0, or 4 for Q4_0
    const char *pre_tokenizer; // one of GGUF_PRE_TOKENIZERS, or NULL for the one that splits text as the model's does
} GgufOptions;

bool gguf_can_hold(const Config *config);          // if not, the error says why
bool export_gguf(Export job, GgufOptions options); // the job must have a tokenizer, and its folder is not used
