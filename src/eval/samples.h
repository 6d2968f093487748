// A glance at a base model: its greedy continuations of a few fixed prompts.
#pragma once

#include "model/model.h"
#include "tokenizer/tokenizer.h"

bool show_samples(const Model *model, const Tokenizer *tokenizer); // as notes
