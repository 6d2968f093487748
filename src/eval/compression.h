// How few tokens a tokenizer needs for several kinds of text, and how fast it finds them.
#pragma once

#include "data/corpus.h"
#include "os/pool.h"

typedef struct {
    const char *name;
    ARRAY(Slice) documents;
    int64_t bytes;
    Arena arena;
} TextSample;

typedef ARRAY(TextSample) TextSamples;
void text_samples_free(TextSamples *samples);

void add_built_in_samples(TextSamples *samples); // prose, Korean, code, mathematics and science
// "train", and "val" if the corpus has validation files: the first `characters` of each.
bool add_corpus_samples(TextSamples *samples, const Corpus *corpus, int64_t characters);

typedef struct {
    int64_t tokens;
    double seconds; // of encoding alone
    bool is_exact;  // decoding gives the text back
} Compression;
bool measure_compression(const Tokenizer *tokenizer, const TextSample *sample, Pool *pool, Compression *result);
