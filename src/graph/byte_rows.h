// Rows of numbers rounded to 8 bits, as an 8-bit KV cache holds them. Each 32 numbers become nine i32 words: a signed
// byte for each number, and then the f32 scale that they are multiples of.
#pragma once

#include "graph/packed.h"

enum { BYTE_GROUP_WORDS = PACKED_GROUP / 4 + 1 };

static inline int64_t byte_row_words(int64_t width) { return width / PACKED_GROUP * BYTE_GROUP_WORDS; }
static inline int64_t byte_row_width(int64_t words) { return words / BYTE_GROUP_WORDS * PACKED_GROUP; }

Value op_round_to_bytes(Value x);  // f32 [N, C] -> i32 [N, byte_row_words(C)]. It has no gradient
Value op_widen_bytes(Value words); // and back
