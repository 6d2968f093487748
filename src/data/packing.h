// Packs documents, each after a <|bos|>, into rows for pretraining.
#pragma once

#include "data/documents.h"
#include "data/rows.h"
#include "os/pool.h"
#include "tokenizer/tokenizer.h"

typedef enum {
    PACKING_SPLIT, // one stream cut into rows: every token is a target once
    PACKING_CROP,  // upstream's: each row starts a document, and what does not fit is dropped
} Packing;

// The state of a source that is about to read that row group of that file, with nothing buffered.
bool packing_state_at_group(Span span, int64_t file, int64_t group, int64_t passes_done, Ints *state);

// Training goes round the span for ever; validation ends after one pass. It borrows all of its arguments.
RowSource *pack_documents(Span span, const Tokenizer *tokenizer, Pool *pool, Packing packing, int64_t length,
                          bool one_pass);
