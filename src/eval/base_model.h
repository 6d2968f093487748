// Measures a base model, one that is pretrained but not fine-tuned, on a corpus's two splits: its training text and its
// validation text. The measure is bits per byte, which eval/score.h defines.
#pragma once

#include "data/reading.h"
#include "formats/json.h"
#include "model/model.h"
#include "tokenizer/tokenizer.h"

typedef struct {
    Strings data, validation_data; // paths, as for training. With only `validation_data`, only that is measured
    DataReading reading;
    const char *packing; // "split" or "crop"; NULL to choose as training does
    int64_t tokens;      // the most to measure in each split
    int64_t rows;        // in a batch, for each device; 0 to choose
    int64_t length;      // of a row; 0 for the model's context
    int64_t threads;     // for tokenizing; 0 for one per core
} BpbOptions;

// `splits` becomes {"train": x, "val": x}, with null for a split that has no text. It is NULL, after a note, if no data
// was named and no shards are downloaded. `meta` is the checkpoint's metadata: if its run trained on the same files,
// they are divided and packed as they were then.
bool measure_splits(const Model *model, const Tokenizer *tokenizer, const json_t *meta, const BpbOptions *options,
                    json_t **splits);
