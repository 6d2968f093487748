// The text of a pretraining run, as rows to train and to validate on. It is read in one of two ways:
//
//     shuffled   The user's own text. It is tokenized first (data/tokenized.h), and passages of every file are
//                held out.
//     in order   Upstream's shards, which are shuffled already; any text with --no-shuffle or --packing crop; and a
//                run that began that way. It is tokenized as it is needed (data/packing.h), and its end is held out.
#pragma once

#include "data/corpus.h"
#include "data/packing.h"
#include "data/tokenized.h"
#include "train/stages/recipe.h"

// Start from {0}.
typedef struct {
    Corpus corpus;
    json_t *identity; // of the training files: members of the recipe's "data"
    Survey survey;    // once it is asked for
    const Tokenizer *tokenizer;
    json_t *prompts; // for samples; NULL for the fixed ones
    bool shuffles, validates;

    // In order.
    Span training, validation;
    Packing packing;
    Pool *pool, *validation_pool; // for tokenizing; the first is in use on the prefetcher's thread

    // Shuffled.
    Shares shares;
    Tokenized text, validation_text; // the second is for validation files
} PretrainData;

// It finds the files, and compares them with any that are held out. `saved` is the recipe of the run that is resumed,
// or NULL.
bool pretrain_data_open(PretrainData *data, const TrainOptions *options, const json_t *saved);
void pretrain_data_close(PretrainData *data);
bool has_same_files(const json_t *recipe, const json_t *identity);

bool pretrain_data_survey(PretrainData *data); // does nothing the second time
bool pretrain_data_count_tokens(PretrainData *data, const Tokenizer *tokenizer, double *tokens); // an estimate

// Divides the text, and tokenizes it if it is to be shuffled. `options` have every size decided. If the saved run has
// the same files, they are read and divided as they were then.
bool pretrain_data_divide(PretrainData *data, const PretrainOptions *options, const Tokenizer *tokenizer,
                          const json_t *saved);

json_t *pretrain_data_recipe(const PretrainData *data);
double validation_tokens(const PretrainData *data); // INFINITY if they are not counted
RowSource *training_rows(const PretrainData *data, int64_t length, uint64_t seed);
RowSource *validation_rows(const PretrainData *data, int64_t length); // if it `validates`
