// Measures speed on random tokens. A first round, which compiles and touches memory, is never counted.
#pragma once

#include "train/recipe.h"

bool measure_training(const Recipe *recipe, double *tokens_per_second); // the median of the recipe's steps
// Both lengths are cut to the model's context. Speeds are in tokens per second.
bool measure_inference(const Model *model, int64_t prompt_tokens, int64_t new_tokens, double *prefill, double *decode);
