// A base model's bits per byte on the splits of a corpus.
#pragma once

#include "formats/json.h"
#include "model/model.h"
#include "tokenizer/tokenizer.h"

typedef struct {
    Strings data, validation_data; // as for training; validation files alone are measured alone
    const char *packing;           // "split" or "crop"; NULL to choose as training does
    int64_t tokens;                // the most, from each split
    int64_t rows, length, threads; // 0 to choose
} BpbOptions;

// `splits` becomes {"train": x, "val": x}, with null for a split that has no text; or NULL, after a note, if no data
// was named and there are no shards. If `meta` is that of a run on the same files, they are divided as they were then.
bool measure_splits(const Model *model, const Tokenizer *tokenizer, const json_t *meta, const BpbOptions *options,
                    json_t **splits);
