// Runs a model over one growing sequence, with a KV cache.
#pragma once

#include "base/random.h"
#include "model/model.h"

typedef struct {
    double temperature; // 0 for greedy
    int64_t top_k;      // 0 for all
    double top_p;       // 1 for all
} Sampling;

typedef struct Decoder Decoder;

Decoder *decoder_new(const Model *model); // borrows the model
void decoder_free(Decoder *decoder);
void decoder_forget(Decoder *decoder); // needed after the weights change

// The program that takes the first chunk of that many tokens, compiled if need be. The decoder owns it.
Program *decoder_program(Decoder *decoder, int64_t tokens);

// Samples the token that follows `sequence`, which must fit the context. Whatever start the sequence shares with the
// previous call's is not computed again.
bool decoder_next(Decoder *decoder, const Ints *sequence, Sampling sampling, Random *random, int32_t *token);
