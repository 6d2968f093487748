// The settings that an architecture trains with, where neither a flag nor the starting checkpoint gives any.
#pragma once

#include <stdint.h>

// Peak learning rates. optim/optimizer.c says how each parameter's follows from them.
typedef struct {
    double embedding, unembedding; // AdamW's, for the token embeddings and for the head
    double matrix;                 // Muon's
    double scalar;                 // AdamW's, for vectors and scalars
} LearningRates;

typedef struct {
    LearningRates rates; // for base-train and chat-sft
    LearningRates rl_rates;
    int64_t sft_length;       // tokens in a row, at most the context; 0 for the whole context
    int64_t sft_batch_tokens; // in a step
} TrainingDefaults;

// For a model that others pretrained: rates far below nanochat's, so that it keeps what it knows.
extern const TrainingDefaults FINETUNE_DEFAULTS;
// Upstream's, for a model that starts from random weights here. Pretraining scales the rates with the batch size.
extern const TrainingDefaults PRETRAIN_DEFAULTS;
