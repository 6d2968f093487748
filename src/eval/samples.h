// A glance at a base model: its greedy continuations of a few fixed prompts, and free texts.
#pragma once

#include "model/model.h"
#include "tokenizer/tokenizer.h"

// {"conditioned": [...], "unconditioned": [...]}
json_t *draw_samples(const Model *model, const Tokenizer *tokenizer, uint64_t seed);
bool show_samples(const Model *model, const Tokenizer *tokenizer); // the continuations alone, as notes
