// The flags that chat-sft and chat-dpo share.
#pragma once

#include "cli/training.h"
#include "train/stages/tuning_settings.h"

typedef struct {
    TuningOptions options;
    const char *init_from;
} TuningFlags;

static inline void tuning_flags_free(TuningFlags *tuning) { train_options_free(&tuning->options.train); }

void declare_tuning(Flags *flags, TuningFlags *tuning, Stage stage); // the starting model, and the main settings
void declare_tuning_details(Flags *flags, TuningOptions *options, Stage stage); // those that few users need
bool parse_tuning(Flags *flags, TuningFlags *tuning);                           // in place of flags_parse
