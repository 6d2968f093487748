// The text of a run, divided into training and validation.
#pragma once

#include "data/documents.h"
#include "tokenizer/tokenizer.h"

typedef struct {
    Strings files; // the validation files come last
    size_t training_files;
    bool is_shards; // upstream's, as opposed to the user's own
} Corpus;

// With no `paths`, upstream's shards, of which the last is for validation unless `validation_paths` are given.
bool corpus_open(Corpus *corpus, const Strings *paths, const Strings *validation_paths);
void corpus_close(Corpus *corpus);

// With no validation file, the last 5% of the text is held out, up to about `max_tokens`. The spans borrow the corpus.
bool corpus_divide(const Corpus *corpus, const Tokenizer *tokenizer, int64_t max_tokens, Span *training,
                   Span *validation);
