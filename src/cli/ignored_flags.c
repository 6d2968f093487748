// Commands share groups of flags, and so accept some that they don't use. These rules need only the command line. What
// depends on the model or the device is noted where that is opened, with flags_note_ignored.
#include "cli/ignored_flags.h"

// Parts of base-train's flags, which `plan` and `bench` take too.
#define TEXT "data|val-data|text-column|tokenizer|packing|eval-every|eval-tokens"
#define HORIZON "target-flops|target-param-data-ratio"
#define SCHEDULE                                                                                                       \
    "embedding-lr|unembedding-lr|matrix-lr|scalar-lr|weight-decay|warmup-steps|warmdown-ratio|final-lr-frac"
#define OUTPUTS "run|save-every|keep-checkpoints|profile|core-metric-every|core-metric-max-per-task"
#define RUN "model-tag|resume-from-step|overwrite|sample-every"

#define RANDOM_DRAWS "top-k|top-p|min-p|seed"
#define CHATCORE_LIMITS "chatcore-max-cat|chatcore-max-sample"
#define ON_A_MODEL "base-eval|chat-eval|chat|serve|tokenize|score|generate|bench infer|bench batch"

// Where several rules name a flag, the first that applies gives the note.
const IgnoredFlags IGNORED_FLAGS[] = {
    // ---- Planning and measuring ----
    {"plan|bench train|bench loader", SCHEDULE, .reason = "on speed or memory"},
    {"plan|bench train|bench loader", OUTPUTS, .reason = "here, as no run is saved or evaluated"},
    {"plan|bench train|bench loader", "fp8|fp8-recipe", .reason = "here, as fp8 is not supported"},
    {"plan|bench train", RUN, .reason = "here, as no run is saved or evaluated"},
    {"plan|bench train", TEXT, .reason = "here, as no text is read"},
    {"plan", "seed|threads", .reason = "here, as nothing is run"},
    {"plan", "device", .reason = "here, as --topology names the chips"},
    {"plan", "price|speculate|total-batch-size|device-batch-size|num-iterations|recompute|" HORIZON, "with --serving",
     .with = "serving"},
    {"plan", "context|cache-dtype|cache-tokens|launch-steps|early-exit|lossless|speculate", "without --serving",
     .without = "serving"},
    {"plan", "batch-size", "without --serving or --tuning", .without = "serving|tuning"},
    {"plan", "total-batch-size|" HORIZON, "with --tuning", .with = "tuning"},
    {"plan", "example-tokens|optimizer", "without --tuning", .without = "tuning"},
    {"bench train|bench loader", HORIZON, .reason = "here, as --num-iterations says how many steps are timed"},
    {"bench train", "init-from|revision", .reason = "here, as the weights are random"},
    {"bench loader", "device|dtype|num-devices|attention|recompute", .reason = "here, as no device is opened"},
    {"bench infer|bench batch", "vocab-size|window-pattern", "without --depth, as a saved model has its own",
     .without = "depth"},
    {"bench infer|bench batch", "model|source|model-tag|step|revision|tokenizer",
     "with --depth, which measures random weights", .with = "depth"},
    {"bench infer", "data|prompts", "without --early-exit or --lossless", .without = "early-exit|lossless"},
    {"devices", "device|attention", "without --check or --check-attention, as this only lists the devices",
     .without = "check|check-attention"},

    // ---- Training ----
    {"base-train", "fp8-recipe", .reason = "here, as fp8 is not supported"},
    {"base-train|plan", HORIZON, "with --num-iterations, which sets the run's length", .with = "num-iterations"},
    {"base-train|plan", "target-param-data-ratio", "with --target-flops, which sets the run's length",
     .with = "target-flops"},
    {"base-train|plan|bench loader", "revision", "without --init-from", .without = "init-from"},
    {"base-train", "no-shuffle", "without --data, as upstream's shards are read in order", .without = "data"},
    {"base-train", "core-metric-max-per-task", "with --data, unless --core-metric-every asks for CORE", .with = "data",
     .without = "core-metric-every"},
    {"base-train", "core-metric-max-per-task", "as --core-metric-every turns CORE off", .off = "core-metric-every"},
    {"chat-sft", "mmlu-epochs|gsm8k-epochs", "with --data", .with = "data"},
    {"chat-sft", CHATCORE_LIMITS, "with --data, unless --chatcore-every asks for ChatCORE", .with = "data",
     .without = "chatcore-every"},
    {"chat-sft", CHATCORE_LIMITS, "as --chatcore-every turns ChatCORE off", .off = "chatcore-every"},
    {"chat-rl", "num-epochs", "with --num-iterations, which sets the run's length", .with = "num-iterations"},
    {"base-train|chat-sft|chat-dpo|chat-rl", "eval-tokens|eval-examples|eval-samples",
     "as --eval-every turns validation off", .off = "eval-every"},
    {"base-train|chat-sft|chat-dpo|chat-rl", "final-lr-frac", "with --warmdown-ratio 0, as the rates never fall",
     .off = "warmdown-ratio"},
    {"chat-sft|chat-rl|chat-eval", "prompt-column|reply-column", "without --data", .without = "data|val-data"},

    // ---- Running a model ----
    {ON_A_MODEL, "source|model-tag", "with --model, which names the model itself", .with = "model"},
    {"tokenize", "step|revision", "without --model, --source or --model-tag", .without = "model|source|model-tag"},
    {"chat|score", "num-devices", .reason = "here, as one chip does the work"},
    {"score", "cache-dtype", .reason = "on scoring, which uses no KV cache"},
    {"chat|generate|chat-eval", RANDOM_DRAWS, "at temperature 0, which takes the likeliest token",
     .off = "temperature"},
    {"chat-eval", RANDOM_DRAWS, "without a --temperature above 0", .without = "temperature"},
    {"chat|generate|serve|bench infer|bench batch", "speculate", "with --early-exit, unless that is --lossless",
     .with = "early-exit", .without = "lossless"},
    {"serve", "allow-host", "with --api-key, as any host's name is then allowed", .with = "api-key"},
    {0},
};
