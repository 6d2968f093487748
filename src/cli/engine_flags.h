// The flags of the commands that generate text: how tokens are sampled, and how the engine runs.
#pragma once

#include "cli/flags.h"
#include "engine/engine.h"
#include "formats/json.h"

// Also sets both targets to their defaults.
void declare_sampling(Flags *flags, Sampling *sampling, int64_t *max_tokens);
void declare_penalties(Flags *flags, Sampling *sampling); // a part of those: the three penalties, and --min-p
// After parsing: a setting that no flag gave comes from the model's generation_config.json, if it is there.
bool decide_sampling(const Flags *flags, const json_t *generation_config, Sampling *sampling);

// Start from {0}, or with the command's own defaults in `options`.
typedef struct {
    EngineOptions options;
    bool is_lossless;
    const char *speculate; // "auto" unless the command sets it
} EngineFlags;
void declare_exit(Flags *flags, EngineFlags *engine);   // --early-exit, --lossless and --speculate
void declare_engine(Flags *flags, EngineFlags *engine); // the engine's sizes, and the exit's flags too

// Checks the parsed flags against the model, and turns them into the engine's options.
bool decide_engine(EngineFlags engine, const Config *config, EngineOptions *options);
