// Writes a model for another program: for upstream, Transformers or PEFT, or quantized for this one. Each has a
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
bool export_adapter(Export job); // of a LoRA run, as PEFT saves one

// ---- For those four ----

bool export_may_write(Export job, const char *path);

// `files` has a member for each small file of a folder for Transformers: its JSON, or its text. The first of these adds
// the tokenizer's, and checks that they and the weights may be written. The second writes them, ending with `last`.
bool export_prepare_files(Export job, json_t *files, const char *weights_name);
bool export_save_files(Export job, json_t *files, const char *last);

// Whether the format can hold this model. If not, the error says why, and what can.
typedef enum { EXPORT_UPSTREAM, EXPORT_TRANSFORMERS } ExportFormat;
bool export_check_format(Export job, ExportFormat format);
