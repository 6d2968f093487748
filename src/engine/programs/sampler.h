// Sampling as part of the graph, with no sort, gather or scatter over the vocabulary.
#pragma once

#include "graph/graph.h"

// Each has a row for each row of logits.
typedef struct {
    Value temperature; // f32 [R, 1]; 0 takes the likeliest token
    Value top_k;       // f32 [R, 1]; 0 for all. Ties with the last place stay in
    Value top_p;       // f32 [R, 1]; of what top_k leaves
    Value key;         // i32 [R, 2]: random bits, fresh for every token
} SamplerInputs;

// A token's weight is its probability over the likeliest token's, so its bits, as an integer, are at most these.
enum { BITS_OF_ONE = 0x3F800000, WEIGHT_BITS = 30 };

// f32 [R, V] -> i32 [R]. Both draw the same tokens. The first skips what no row needs, and does little arithmetic. The
// second has no loop or branch and few ops, which suits a few rows on an accelerator.
Value sample_tokens(Value logits, SamplerInputs inputs);
Value sample_tokens_unrolled(Value logits, SamplerInputs inputs);

Value argmax(Value x); // [R, V] -> i32 [R, 1]: the first index of each row's largest element; 0 for a row of NaN

// For each row, f32 [R, 1 + 2 * MAX_TOP_LOGPROBS]: the log-probability of its token, and then the id and
// log-probability of each of the `count` likeliest. `count` is a scalar i32.
enum { MAX_TOP_LOGPROBS = 20, LOGPROBS_WORDS = 1 + 2 * MAX_TOP_LOGPROBS };
Value token_logprobs(Value logits, Value tokens, Value count);
