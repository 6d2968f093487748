// Measures training speed on random tokens. A first round, which compiles and touches memory, is never counted.
#pragma once

#include "train/stages/recipe.h"

bool measure_training(const Recipe *recipe, double *tokens_per_second); // the median of the recipe's steps
