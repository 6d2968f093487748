// Supervised fine-tuning (SFT): next-token prediction on conversations, with a loss on the assistant's replies alone.
#pragma once

#include "train/stages/tuning_settings.h"

bool fine_tune(const TuningOptions *options, TrainResult *result);
