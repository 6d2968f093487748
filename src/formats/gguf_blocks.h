// How a GGUF file stores the numbers of a tensor: as floats, or in blocks of 32 small integers that share a scale.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The values are the file format's.
typedef enum { GGUF_F32 = 0, GGUF_F16 = 1, GGUF_Q4_0 = 2, GGUF_Q8_0 = 8, GGUF_BF16 = 30 } GgufType;

enum { GGUF_BLOCK = 32 }; // numbers in a block. A row of Q4_0 or Q8_0 is a whole number of blocks

size_t gguf_row_bytes(GgufType type, int64_t count);
// Writes gguf_row_bytes to `out`. False, with no error set, if a value is not finite or is too large for the type.
bool gguf_encode_row(GgufType type, const float *values, int64_t count, uint8_t *out);
// One block of Q4_0 whose codes, 0 to 15, are already chosen. False if f16 cannot hold the scale.
bool gguf_store_q4_block(float scale, const uint8_t *codes, uint8_t *out);
