// The second stage of encoding: byte-pair encoding (BPE). A piece starts as one token for each byte, and the
// neighbouring pair with the lowest rank is merged into one token, again and again, until no pair can merge.
#pragma once

#include "base/heap.h"
#include "tokenizer/tokenizer.h"

enum { MAX_PIECE_BYTES = 16 << 20 }; // merging takes some 50 bytes of memory for each byte of a piece

// Working memory that one thread reuses from piece to piece. Start from {.tokenizer}.
typedef struct {
    const Tokenizer *tokenizer;
    Text encodable; // the piece, without any bytes that the vocabulary lacks
    ARRAY(struct Symbol) symbols;
    Heap candidates; // merges that were possible when they were queued
} Bpe;

bool bpe_encode(Bpe *bpe, Slice piece, Ints *ids); // appends to `ids`
void bpe_free(Bpe *bpe);
