// Low-rank adaptation (LoRA; Hu et al., 2021). The model's own weights are frozen, and each linear layer learns two
// thin matrices in their place, A [rank, in] and B [out, rank]:
//
//     y = x Wᵀ + (alpha / rank) (x Aᵀ) Bᵀ
//
// layers.c computes that. The names, shapes and starting values are PEFT's with target_modules="all-linear", which
// leaves out the embedding and the head.
#pragma once

#include "model/model.h"

// In place of the ".weight" that ends the name of the layer's matrix.
#define LORA_A_SUFFIX ".lora_A.weight"
#define LORA_B_SUFFIX ".lora_B.weight"

enum { MAX_LORA_RANK = 1024 };

static inline double lora_scale(LoraOptions lora) { return lora.alpha / (double)lora.rank; }

// Call it once all the model's own parameters are declared.
void declare_adapter(Model *model);
