// Turns a token's name in tokenizer.json into the bytes that it stands for. That is done once for each token, when the
// tokenizer is loaded, so decoding is only joining bytes (decode.c).
#pragma once

#include "tokenizer/byte_level.h"
#include "tokenizer/normalizer.h"

typedef struct {
    bool is_byte_level;
    ByteAlphabet alphabet;
    Normalizer replacements; // such as a space for "▁"
    bool has_byte_fallback;  // a name such as <0x0A> is that byte
} Decoder;

// Close it even if this fails. `stage` may be NULL.
bool decoder_read(Decoder *decoder, const json_t *stage, bool is_byte_level);
void decoder_free(Decoder *decoder);

bool decoder_run(const Decoder *decoder, const char *name, Text *out); // replaces what is in `out`
