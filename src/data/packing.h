// Packs documents into rows for pretraining. Each document is tokenized, with a BOS (beginning of sequence) token in
// front. There are two ways to fit them into rows. Here are three documents in rows of 6, with capitals for BOS:
//
//     documents   Aaaaa  Bbbbbbb  Ccc
//     split       AaaaaB  Bbbbbb  bbCcc...    each row begins with the last token of the row before
//     crop        AaaaaC  Bbbbbb              the ends of c and b are never trained on
#pragma once

#include "data/documents.h"
#include "data/rows.h"
#include "os/pool.h"
#include "tokenizer/tokenizer.h"

typedef enum {
    // The documents make one stream, which is cut into rows. Every token is a target once, which suits scarce text.
    PACKING_SPLIT,
    // Upstream's best-fit packing with cropping. From a buffer of documents, a row takes the longest that fits in what
    // is left of it, again and again. When none fits, it takes the start of the shortest and drops the rest. So every
    // row begins with BOS and has no padding, but some of the text is lost.
    PACKING_CROP,
} Packing;

// For training the rows go round the span for ever. With `one_pass`, for validation, they end after one epoch.
// The source borrows the span's files, the tokenizer and the pool.
RowSource *pack_documents(Span span, const Tokenizer *tokenizer, Pool *pool, Packing packing, int64_t length,
                          bool one_pass);

// Makes a state for RowSource.restore: about to read that row group of that Parquet file, with nothing buffered.
// Upstream's checkpoints record their place in the data in those terms.
bool packing_state_at_group(Span span, int64_t file, int64_t group, int64_t epochs_done, Ints *state);
