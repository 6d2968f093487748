// The defaults that several architectures share.
#include "model/training_defaults.h"

const TrainingDefaults FINETUNE_DEFAULTS = {
    .rates = {.embedding = 1e-4, .unembedding = 1e-4, .matrix = 1e-3, .scalar = 1e-2},
    .rl_rates = {.embedding = 1e-4, .unembedding = 1e-4, .matrix = 1e-3, .scalar = 1e-2},
    .sft_length = 1024,
    .sft_batch_tokens = 16384,
};

const TrainingDefaults PRETRAIN_DEFAULTS = {
    .rates = {.embedding = 0.3, .unembedding = 0.008, .matrix = 0.02, .scalar = 0.5},
    .rl_rates = {.embedding = 0.2, .unembedding = 0.004, .matrix = 0.02, .scalar = 0.5},
    .sft_batch_tokens = 1 << 19,
};
