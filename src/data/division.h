// How a run divided and read its corpus, as its recipe records that under "data". A resumed run and base-eval divide
// the same files the same way, so that what was held out stays held out.
#pragma once

#include "data/packing.h"
#include "data/tokenized.h"

typedef struct {
    bool is_shuffled;
    Shares shares; // if it is
    Packing packing;
    DataPosition end; // if it isn't: of the training text
} Division;

void division_to_json(Division division, json_t *data);          // adds its members
bool division_from_json(const json_t *data, Division *division); // false, which is no error, if it has none
