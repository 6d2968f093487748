// A corpus is the text that a model is pretrained on: either the user's own files, or upstream's data set, which comes
// in many Parquet files called shards. This module divides it into training and validation text.
#pragma once

#include "data/documents.h"
#include "data/splits.h"
#include "tokenizer/tokenizer.h"

typedef struct {
    Strings files;         // the training files, and then any validation files
    size_t training_files; // how many of them are for training
    bool is_shards;        // upstream's, as opposed to the user's own
    DataReading training_reading, validation_reading;
    Strings test_files;   // which are only compared with
    SharedText shared;    // what is cut out of the training text, after corpus_keep_apart
    int64_t shared_bytes; // how much that is
} Corpus;

// With no `paths` it takes upstream's shards, of which the last is for validation unless there are `validation_paths`.
bool corpus_open_as(Corpus *corpus, const Strings *paths, const Strings *validation_paths, DataUse use,
                    DataReading reading);
bool corpus_open(Corpus *corpus, const Strings *paths, const Strings *validation_paths); // to train on, read as usual
bool corpus_open_for_validation(Corpus *corpus, const Strings *paths, DataReading reading); // it has no training files
void corpus_close(Corpus *corpus);

// Leaves out of the training text what the validation and test files have too, and says so. If the validation files
// have nearly all of it, they are dropped instead. Upstream's shards, and a run of release 0.1.0, stay as they are.
bool corpus_keep_apart(Corpus *corpus);

// These borrow the corpus.
Strings corpus_training_files(const Corpus *corpus);
Span corpus_training_text(const Corpus *corpus);
Span corpus_validation_text(const Corpus *corpus); // of the validation files

// If there are no validation files, the last 5% of the text is held out, up to about `max_tokens`. The spans borrow the
// corpus.
bool corpus_divide(const Corpus *corpus, const Tokenizer *tokenizer, int64_t max_tokens, Span *training,
                   Span *validation);
// The same, with the cut where an earlier call put it. If the corpus has no such place, nothing is held out.
void corpus_divide_at(const Corpus *corpus, DataPosition cut, Span *training, Span *validation);
bool span_is_empty(Span span);
