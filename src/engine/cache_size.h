// Chooses how many blocks of each kind one chip's KV cache has. prefix_cache.h explains long and short blocks.
#pragma once

#include "engine/options.h"

// `options` must have its rows and steps set.
void choose_cache_size(const Model *model, const EngineOptions *options, int64_t block_counts[LAYER_KINDS]);
