// Turns the values of --data and --val-data into the files to train, validate and test on.
//
// A data set's folder names its splits as Hugging Face's do: data/train-00000-of-00002.parquet, valid.jsonl,
// test/a.csv. Nothing that is meant for validation or testing is trained on, and neither is the data set's card. A note
// says what was done with each file that is not simply used.
#pragma once

#include "data/reading.h"
#include "os/file.h"

typedef enum {
    TRAIN_ON_TEXT,
    TRAIN_ON_EXAMPLES,
    EVALUATE_ON_TEXT, // `validation` is then a folder's test split, if it has one, and `training` may be empty
} DataUse;

// Start from {0}. Each list is in the order of the paths, and within a folder sorted by name.
typedef struct {
    Strings training, validation, test;
} DataSplits;

// Either list of paths may be empty. With no validation files, the caller holds out some of the training data.
bool find_splits(const Strings *paths, const Strings *validation_paths, DataUse use, const DataReading *reading,
                 DataSplits *splits);
void data_splits_free(DataSplits *splits);

// Adds the files of examples to evaluate on: of a folder its test split, or else its validation split, or else all.
bool find_test_files(const Strings *paths, const DataReading *reading, Strings *files);
