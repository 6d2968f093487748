// `export --quant int4 --calibrate`: rounds a model's matrices with the help of a sample of text.
#pragma once

#include "checkpoint/checkpoint.h"

typedef struct {
    Ints tokens;    // [rows, length]
    int64_t length; // of a row
} CalibrationRows;

// Fills the checkpoint's `calibrated`, from which an export then takes the layers' matrices.
// `threads` is 0 for one per core.
bool calibrate(Checkpoint *checkpoint, const CalibrationRows *rows, int threads);
