// How few tokens a tokenizer needs for several kinds of text, and how fast it finds them.
#pragma once

#include "data/corpus.h"
#include "os/pool.h"

typedef struct {
    const char *name;
    ARRAY(Slice) documents;
    int64_t bytes;
    Arena arena;
} Specimen;

typedef ARRAY(Specimen) Specimens;
void specimens_free(Specimens *specimens);

void add_built_in_specimens(Specimens *specimens); // prose, Korean, code, mathematics and science
// "train", and "val" if the corpus has validation files: the first `characters` of each.
bool add_corpus_specimens(Specimens *specimens, const Corpus *corpus, int64_t characters);

typedef struct {
    int64_t tokens;
    double seconds; // of encoding alone
    bool is_exact;  // decoding gives the text back
} Compression;
bool measure_compression(const Tokenizer *tokenizer, const Specimen *specimen, Pool *pool, Compression *result);
