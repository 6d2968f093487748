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

Value sample_tokens(Value logits, SamplerInputs inputs); // f32 [R, V] -> i32 [R]
