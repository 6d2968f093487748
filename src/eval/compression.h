// Evaluates a tokenizer: how many tokens it needs for several kinds of text, and how fast it encodes them. The fewer
// tokens for the same bytes, the better its compression, and the more text fits in a model's context.
#pragma once

#include "data/corpus.h"
#include "os/pool.h"

// One kind of text.
typedef struct {
    const char *name;
    ARRAY(Slice) documents;
    int64_t bytes; // of all the documents
    Arena arena;   // holds their text
} TextSample;

typedef ARRAY(TextSample) TextSamples;
void text_samples_free(TextSamples *samples);

void add_built_in_samples(TextSamples *samples); // prose, Korean, code, mathematics and science
// Adds "train", and "val" if the corpus has validation files. Each is the first `characters` of that text.
bool add_corpus_samples(TextSamples *samples, const Corpus *corpus, int64_t characters);

typedef struct {
    int64_t tokens;
    double seconds; // of encoding alone
    bool is_exact;  // decoding gives the text back
} Compression;
bool measure_compression(const Tokenizer *tokenizer, const TextSample *sample, Pool *pool, Compression *result);
