// Draws calibration's rows of tokens from the user's files.
#pragma once

#include "calibrate/calibrate.h"
#include "data/reading.h"

typedef struct {
    Strings paths; // files or folders, of documents or of conversations
    DataReading reading;
    int64_t max_tokens;
} CalibrationText;

// From all over the files, and the same every time. Start `rows` from {0}, and free its tokens.
bool sample_calibration_rows(const CalibrationText *text, const Tokenizer *tokenizer, int64_t context,
                             CalibrationRows *rows);
