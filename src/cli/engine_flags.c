// Declares the flags for sampling and for the engine, and works out which early exit they ask for.
#include "cli/engine_flags.h"

#include "engine/generation_config.h"
#include "model/exit.h"
#include "os/memory_info.h"
#include "os/progress.h"

enum { NOT_GIVEN = -1 };

// For --lossless without --early-exit. It can be low, since a wrong draft costs only time.
static const double DRAFT_CONFIDENCE = 0.3;

static const double MIN_REPETITION_PENALTY = 0.01;

// Roughly what the host's index of the KV cache takes.
static const double INDEX_BYTES_PER_TOKEN = 6;

void declare_penalties(Flags *flags, Sampling *sampling) {
    sampling->repetition_penalty = 1;
    flag_real(flags, "min-p", &sampling->min_p, 0, 1, "drop tokens less likely than this share of the likeliest");
    flag_real(flags, "repetition-penalty", &sampling->repetition_penalty, MIN_REPETITION_PENALTY,
              MAX_REPETITION_PENALTY, "above 1 discourages every token of the prompt and the reply so far");
    flag_real(flags, "presence-penalty", &sampling->presence_penalty, -MAX_PENALTY, MAX_PENALTY,
              "taken off the logit of a token that the reply already has");
    flag_real(flags, "frequency-penalty", &sampling->frequency_penalty, -MAX_PENALTY, MAX_PENALTY,
              "the same, for each time that it has it");
}

void declare_sampling(Flags *flags, Sampling *sampling, int64_t *max_tokens) {
    *sampling = (Sampling){.temperature = 0.6, .top_k = 50, .top_p = 1};
    *max_tokens = 256;

    flag_integer(flags, "max-tokens", max_tokens, 1, INT32_MAX, "most new tokens in a reply");
    flag_real(flags, "temperature|t", &sampling->temperature, 0, 1000,
              "0 always takes the likeliest token. A model may bring its own default for this and the next six");
    flag_integer(flags, "top-k|k", &sampling->top_k, 0, INT32_MAX, "sample among this many tokens; 0 for all");
    flag_real(flags, "top-p", &sampling->top_p, 0, 1, "sample among the likeliest tokens that hold this probability");
    declare_penalties(flags, sampling);
}

bool decide_sampling(const Flags *flags, const json_t *generation_config, Sampling *sampling) {
    Sampling defaults = *sampling;
    if (!read_sampling_defaults(generation_config, &defaults)) return false;
    if (!flag_was_given(flags, "temperature")) sampling->temperature = defaults.temperature;
    if (!flag_was_given(flags, "top-k")) sampling->top_k = defaults.top_k;
    if (!flag_was_given(flags, "top-p")) sampling->top_p = defaults.top_p;
    if (!flag_was_given(flags, "min-p")) sampling->min_p = defaults.min_p;
    if (!flag_was_given(flags, "repetition-penalty")) sampling->repetition_penalty = defaults.repetition_penalty;
    if (!flag_was_given(flags, "presence-penalty")) sampling->presence_penalty = defaults.presence_penalty;
    if (!flag_was_given(flags, "frequency-penalty")) sampling->frequency_penalty = defaults.frequency_penalty;
    note_unsupported_settings(generation_config);
    return true;
}

void declare_exit(Flags *flags, EngineFlags *engine) {
    engine->options.confidence = NOT_GIVEN;
    flag_real(flags, "early-exit", &engine->options.confidence, 0, 1,
              "skip the later layers for a token whose probability at the exit is above this");
    flag_switch(flags, "lossless", &engine->is_lossless, "only draft from the exit, and give the whole model's tokens");
    if (!engine->speculate) engine->speculate = "auto";
    flag_choice(flags, "speculate", &engine->speculate, "auto|off",
                "auto drafts from the prompt and the reply where that is faster, and changes no token");
}

void declare_engine(Flags *flags, EngineFlags *engine) {
    flag_integer(flags, "batch-size", &engine->options.rows, 1, 1024,
                 engine->options.rows ? "replies at once on each chip"
                                      : "replies at once on each chip (default: up to 64)");
    flag_integer(flags, "cache-tokens", &engine->options.cache_tokens, 1, 1 << 28,
                 "the KV cache's size on each chip (default: chosen to fit)");
    flag_integer(flags, "launch-steps", &engine->options.steps, 1, MAX_STEPS,
                 "most tokens a reply gets from one launch (default: 1 on cpu, else 8)");
    declare_exit(flags, engine);
}

static ExitMode exit_mode(EngineFlags engine) {
    if (engine.is_lossless) return EXIT_LOSSLESS;
    return engine.options.confidence == NOT_GIVEN ? EXIT_NEVER : EXIT_CONFIDENT;
}

bool decide_engine(EngineFlags engine, const Config *config, EngineOptions *options) {
    // The device checks that the cache itself fits, but only after the host has allocated the index.
    double index_bytes = INDEX_BYTES_PER_TOKEN * (double)engine.options.cache_tokens;
    if (!memory_check(memory_now(), index_bytes, "the index of --cache-tokens")) return false;

    *options = engine.options;
    options->exit = exit_mode(engine);
    options->drafts_from_prompt = engine.speculate && strcmp(engine.speculate, "auto") == 0;
    if (options->confidence == NOT_GIVEN) options->confidence = DRAFT_CONFIDENCE;
    if (options->exit == EXIT_NEVER) return true;
    if (!check_can_exit(config)) return false;
    if (!config->has_exit) note("This model was not trained with --train-exit, so its exit will seldom pay");
    return true;
}
