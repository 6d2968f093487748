// Writes a model for another program: for upstream or Transformers, or quantized for this one. Each of the three has a
// file of its own. For upstream, weights that are stored as bf16 stay so, and others become f32. For Transformers
// they have the precision that the model came in.
#pragma once

#include "checkpoint/checkpoint.h"

typedef struct {
    const Checkpoint *checkpoint;
    const Tokenizer *tokenizer; // may be NULL
    Stage stage;                // that trained the model last
    const char *folder;
    bool overwrite; // without it, a file that is already there is an error
} Export;

// As a base directory of upstream's, with the model under its stage and `tag`.
bool export_for_upstream(Export job, const char *tag);
bool export_for_transformers(Export job);
bool export_quantized(Export job, int bits);

// ---- For those three ----

bool export_may_write(Export job, const char *path);

// Whether the format can hold this model. If not, the error says why, and what can.
typedef enum { EXPORT_UPSTREAM, EXPORT_TRANSFORMERS } ExportFormat;
bool export_check_format(Export job, ExportFormat format);
