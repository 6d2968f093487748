// The training benchmark, for `bench train`. It needs no data: it trains a new model on random tokens.
#pragma once

#include "train/stages/recipe.h"

// The median over the recipe's steps. One more step comes first, as a warm-up, and is not counted.
bool measure_training(const Recipe *recipe, Device *device, double *tokens_per_second);
