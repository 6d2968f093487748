// The flags of `export --calibrate`.
#pragma once

#include "calibrate/sample.h"
#include "cli/flags.h"

// Start from {0}.
typedef struct {
    CalibrationText text;
    int64_t threads;
} CalibrationFlags;

void declare_calibration(Flags *flags, CalibrationFlags *given);
bool check_calibration(const CalibrationFlags *given, int bits); // after parsing; `bits` is 0 without --quant
void calibration_flags_free(CalibrationFlags *given);

// With no text, it only says what plain rounding costs.
bool calibrate_if_asked(const CalibrationFlags *given, int bits, Checkpoint *checkpoint, const Tokenizer *tokenizer);
