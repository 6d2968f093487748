// Direct preference optimization (DPO): from pairs of replies to one prompt, the model learns to make the chosen one
// likelier, and the rejected one less likely, than the starting model does. optim/preference.h has the loss.
#pragma once

#include "train/stages/tuning_settings.h"

bool tune_on_preferences(const TuningOptions *options, TrainResult *result); // its beta must be above 0
