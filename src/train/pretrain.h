// Pretraining on documents.
#pragma once

#include "train/recipe.h"

bool pretrain(const PretrainOptions *options, TrainResult *result);
