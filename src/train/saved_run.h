// What a stage may need to know of a saved run before it can describe its own: how that one read and split its data.
#pragma once

#include "formats/json.h"
#include "train/options.h"

char *run_tag(const TrainOptions *options, const Config *config); // --model-tag, or the model's default

// The recipe of the checkpoint that train() would resume from. NULL if there is none, or if it cannot be read, which
// train() then reports.
json_t *saved_recipe(Stage stage, const TrainOptions *options, const Config *config);
