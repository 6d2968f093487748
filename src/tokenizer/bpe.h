// Byte-pair encoding (BPE). A piece starts as one token for each byte, or for each character, and the neighbouring pair
// with the lowest rank is merged into one token, again and again, until no pair can merge.
#pragma once

#include "base/heap.h"
#include "tokenizer/tokenizer.h"

enum { MAX_PIECE_BYTES = 16 << 20 }; // merging takes some 50 bytes of memory for each byte of a piece

// Working memory that one thread reuses from piece to piece. Start from {.tokenizer}.
typedef struct {
    const Tokenizer *tokenizer;
    ARRAY(struct Symbol) symbols;
    Heap candidates; // merges that were possible when they were queued
} Bpe;

// Appends to `ids`, and to `ranges`, unless that is NULL, the bytes of the piece that each token stands for.
bool bpe_encode(Bpe *bpe, Slice piece, Ints *ids, ByteRanges *ranges);
void bpe_free(Bpe *bpe);
