// The sampler: from logits to tokens. It is part of the graph, so the logits never leave the device.
//
//     weights = exp((logits - max(logits)) / temperature)    the probabilities, scaled so that the largest is 1
//     top-k:  zero all but the k largest weights
//     top-p:  zero all but the largest weights that together make up the share p of what is left
//     min-p:  zero the weights below p
//     token = argmax(weights / exponential noise)            the Gumbel-max trick: gumbel.h
//
// Top-k and top-p usually sort the vocabulary, which is slow on an accelerator. Here each is a threshold
// (graph/threshold.h), and the weights below it are zeroed. So there is no sort, gather or scatter.
//
// Shapes: R rows, and V in the vocabulary.
#pragma once

#include "graph/threshold.h"

// The settings are inputs of the graph, so rows may differ in them, and a change compiles nothing.
typedef struct {
    Value temperature; // f32 [R, 1]; 0 takes the likeliest token
    Value top_k;       // f32 [R, 1]; 0 keeps all. Tokens that tie with the k-th are kept too
    Value top_p;       // f32 [R, 1]; 1 keeps all
    Value min_p;       // f32 [R, 1]; 0 keeps all. May be NULL
    Value key;         // i32 [R, KEY_WORDS]: 64 random bits from the host, fresh for every token
} SamplerInputs;
enum { KEY_WORDS = 2 };

// All but min_p, from a matrix with these columns, f32 [R, SAMPLING_SETTINGS].
enum { SETTING_TEMPERATURE, SETTING_TOP_K, SETTING_TOP_P, SAMPLING_SETTINGS };
SamplerInputs sampler_inputs(Value settings, Value key);

// Two forms of the sampler, which draw the same tokens. f32 [R, V] -> i32 [R]
Value sample_tokens(Value logits, SamplerInputs inputs);          // skips what no row needs; little arithmetic
Value sample_tokens_unrolled(Value logits, SamplerInputs inputs); // no loop or branch, and few ops

#define MIN_TEMPERATURE 1e-20 // keeps a greedy row from dividing by 0

Value argmax(Value x); // [R, V] -> i32 [R, 1]: the first index of each row's largest element; 0 for a row of NaN

// The API's logprobs, f32 [R, LOGPROBS_WORDS]. A row has the log-probability of its token, and then a pair for each of
// the `count` likeliest tokens: its id and its log-probability. `count` is a scalar i32.
enum { MAX_TOP_LOGPROBS = 20, LOGPROBS_WORDS = 1 + 2 * MAX_TOP_LOGPROBS };
Value token_logprobs(Value logits, Value tokens, Value count);
