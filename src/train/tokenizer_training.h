// Learns a tokenizer from a corpus.
#pragma once

#include "data/corpus.h"
#include "data/survey.h"

typedef struct {
    int64_t vocab_size;
    int64_t max_characters; // to read in all
    int64_t document_cap;   // characters to read from each document
    int64_t threads;
} TokenizerOptions;

Tokenizer *train_tokenizer(const Corpus *corpus, TokenizerOptions options, int64_t *characters_read);
// From text that is drawn evenly from the whole corpus.
Tokenizer *train_tokenizer_on_sample(const Survey *survey, int64_t vocab_size, int64_t threads);
