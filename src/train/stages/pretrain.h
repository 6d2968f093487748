// Pretraining on documents.
#pragma once

#include "train/stages/recipe.h"

bool pretrain(const PretrainOptions *options, TrainResult *result);
// Reads, tokenizes and packs the run's batches, and does nothing with them.
bool measure_loader(const PretrainOptions *options, double *tokens_per_second);
