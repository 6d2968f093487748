// What a general decode program (feed.h) does to the logits before it samples. In PyTorch:
//
//     logits += biases
//     logits = where(seen, where(logits < 0, logits * repetition_penalty, logits / repetition_penalty), logits)
//     logits -= frequency_penalty * counts + presence_penalty * (counts > 0)
//     logits = where(mask, logits, -inf)
//
// A row that asks for none of this keeps its logits exactly, so it gets the tokens that the plain program gives it.
//
// Shapes: N sequences, T positions of each, and V in the vocabulary.
#pragma once

#include "engine/programs/decoding.h"

// f32 [N * T, V] -> the same. The host has counted the tokens from before this launch. `uncounted`, i32 [N, T, any],
// has the reply's further tokens that come before each position, padded with negative numbers. It may be NULL.
// A plain program's logits come back as they are.
Value adjust_logits(const Decoding *decoding, Value logits, Value uncounted);
