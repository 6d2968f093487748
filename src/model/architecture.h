// What makes one kind of model. Each is a file in architectures/.
#pragma once

#include "model/pass.h"

struct Architecture {
    const char *name; // in our checkpoints, and Transformers' model_type
    const char *transformers_class;
    const char *embedding; // the name of the table that a tied head shares
    int rope_sign;         // 1 for nanochat's direction, -1 for the usual one, 0 for no rotary
    void (*declare)(Model *model);
    Value (*embed)(const Pass *pass); // [N, C]
    void (*layer)(const Pass *pass, int index, Residual *residual);
    Value (*finish)(const Pass *pass, Residual residual); // the last hidden states, [N, C]
    bool has_inputs_first;                                // its layers' matrices are [in, out]
};

extern const Architecture NANOCHAT, GPT2, LLAMA;

const Architecture *architecture_named(const char *name); // NULL and an error if there is none
