// Where checkpoints lie: <base dir>/<stage>_checkpoints/<tag>/<part>_<step>.<ending>, as upstream has them.
// A tag names a run, and a part is "model", "optim" or "meta".
#pragma once

#include "os/file.h"

#define QUANTIZED_WEIGHTS_FILE "model.safetensors" // in a folder of its own, beside meta.json

typedef enum { STAGE_BASE, STAGE_SFT, STAGE_DPO, STAGE_RL, STAGE_COUNT } Stage;

const char *stage_name(Stage stage); // as --source spells it
const char *stage_folder_name(Stage stage);

// The caller frees each returned path.
char *stage_folder(Stage stage, const char *tag);
char *step_path(const char *folder, const char *part, int64_t step, const char *ending);
char *step_weights_path(const char *folder, int64_t step); // ours if it is there, else upstream's; NULL for neither

// The steps that have both weights and metadata, in rising order. A folder that is not there has none.
bool list_steps(const char *folder, Ints *steps);
// The steps that have one given file, whether or not they have the others.
bool list_steps_of(const char *folder, const char *part, const char *ending, Ints *steps);

// Which model a command is about.
typedef struct {
    const char *path; // a checkpoint's file or folder, or owner/name on Hugging Face; if NULL, stage and tag choose
    Stage stage;
    const char *tag;      // NULL for the deepest model
    int64_t step;         // -1 for the last
    const char *revision; // of an upstream checkpoint; NULL to tell from its tensors
} ModelChoice;

// A file of weights, or a folder in Transformers' format, downloaded if need be. NULL and an error if there is none.
char *find_weights(ModelChoice choice);
