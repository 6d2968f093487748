// Text from a base model, for a person to judge it by. Conditioned samples are its greedy continuations of a few fixed
// prompts. Unconditioned samples start from BOS alone, and are drawn at temperature 1.
#pragma once

#include "model/model.h"
#include "tokenizer/tokenizer.h"

// Returns {"conditioned": [...], "unconditioned": [...]}
json_t *draw_samples(const Model *model, const Tokenizer *tokenizer, uint64_t seed);
// Prints the conditioned samples as notes, during training.
bool show_samples(const Model *model, const Tokenizer *tokenizer);
