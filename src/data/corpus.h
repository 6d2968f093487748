// A corpus is the text that a model is pretrained on: either the user's own files, or upstream's data set, which comes
// in many Parquet files called shards. This module divides it into training and validation text.
#pragma once

#include "data/documents.h"
#include "tokenizer/tokenizer.h"

typedef struct {
    Strings files;         // the training files, and then any validation files
    size_t training_files; // how many of them are for training
    bool is_shards;        // upstream's, as opposed to the user's own
} Corpus;

// With no `paths` it takes upstream's shards, of which the last is for validation unless there are `validation_paths`.
bool corpus_open(Corpus *corpus, const Strings *paths, const Strings *validation_paths);
void corpus_close(Corpus *corpus);

// If there are no validation files, the last 5% of the text is held out, up to about `max_tokens`. The spans borrow the
// corpus.
bool corpus_divide(const Corpus *corpus, const Tokenizer *tokenizer, int64_t max_tokens, Span *training,
                   Span *validation);
