// Declares the flags of the training commands, and prints a run's result.
#include "cli/training.h"

#include "cli/data_flags.h"
#include "cli/output.h"

// Each stage has its own default learning rates, which also depend on the model's architecture. They are known only
// once the model is, so the help spells them out. The numbers are those of the architectures' TrainingDefaults.
static const struct {
    const char *embedding, *unembedding, *matrix, *scalar;
} RATE_HELP[] = {
    [STAGE_BASE] =
        {
            .embedding = "AdamW's rate for the embeddings (default: 0.3 for nanochat, else 1e-4)",
            .unembedding = "AdamW's rate for the head (default: 0.008 for nanochat, else 1e-4)",
            .matrix = "Muon's rate (default: 0.02 for nanochat, else 0.001)",
            .scalar = "AdamW's rate for the lambdas (default: 0.5 for nanochat, else 0.01)",
        },
    [STAGE_SFT] =
        {
            .embedding = "AdamW's rate for the embeddings (default: the base run's, else as in base-train)",
            .unembedding = "AdamW's rate for the head (default: the base run's, else as in base-train)",
            .matrix = "Muon's rate (default: the base run's, else as in base-train)",
            .scalar = "AdamW's rate for the lambdas (default: the base run's, else as in base-train)",
        },
    [STAGE_RL] =
        {
            .embedding = "AdamW's rate for the embeddings (default: 0.2 for nanochat, else 1e-4)",
            .unembedding = "AdamW's rate for the head (default: 0.004 for nanochat, else 1e-4)",
            .matrix = "Muon's rate (default: 0.02 for nanochat, else 0.001)",
            .scalar = "AdamW's rate for the lambdas (default: 0.5 for nanochat, else 0.01)",
        },
};

static void declare_rates(Flags *flags, LearningRates *rates, Stage stage) {
    if (stage == STAGE_DPO) stage = STAGE_SFT; // whose defaults it has
    flag_real(flags, "embedding-lr", &rates->embedding, 0, 1e30, RATE_HELP[stage].embedding);
    flag_real(flags, "unembedding-lr", &rates->unembedding, 0, 1e30, RATE_HELP[stage].unembedding);
    flag_real(flags, "matrix-lr", &rates->matrix, 0, 1e30, RATE_HELP[stage].matrix);
    flag_real(flags, "scalar-lr", &rates->scalar, 0, 1e30, RATE_HELP[stage].scalar);
}

void declare_training(Flags *flags, TrainOptions *options, Stage stage) {
    bool is_tuning = stage == STAGE_SFT || stage == STAGE_DPO;
    flag_list(flags, "data", &options->data, "a file or folder to train on; may be repeated");
    flag_list(flags, "val-data", &options->validation_data, "the same, to validate on (default: up to 5% of --data)");
    declare_columns(flags, &options->reading, stage == STAGE_BASE ? DATA_TEXT : DATA_EXAMPLES);
    flag_text(flags, "tokenizer", &options->tokenizer, "a tokenizer's file or folder");
    flag_text(flags, "revision", &options->start.revision, "of an upstream checkpoint, where its tensors don't tell");
    flag_integer(flags, "max-seq-len", &options->length, 1, 1 << 20,
                 is_tuning
                     ? "the most tokens of a conversation (default: the starting model's, up to 8192)"
                     : "tokens in a row (default: the starting model's, up to 8192; else 2048, or as suits --data)");
    flag_integer(flags, "device-batch-size", &options->micro_rows, 1, 1 << 20,
                 is_tuning ? "examples on each device at a time, or rows of a batch in tokens (default: chosen to fit)"
                           : "rows on each device at a time (default: chosen to fit)");
    flag_integer(flags, "num-iterations", &options->steps, -1, INT32_MAX, "steps; -1 to choose");

    declare_rates(flags, &options->rates, stage);
    flag_real(flags, "warmdown-ratio", &options->warmdown_ratio, 0, 1,
              "the share of the run over which the rates fall");
    flag_real(flags, "final-lr-frac", &options->final_lr_fraction, 0, 1, "the fraction that they fall to");

    flag_integer(flags, "eval-every", &options->eval_every, -1, INT32_MAX, "steps between validations; -1 for none");
    flag_integer(flags, "save-every", &options->save_every, -1, INT32_MAX,
                 "steps between saves (default: every 10 minutes)");
    flag_integer(flags, "keep-checkpoints", &options->keep, 1, INT32_MAX,
                 "how many to keep (default: 2, or all with --save-every)");
    flag_integer(flags, "resume-from-step", &options->resume_step, -1, INT32_MAX,
                 "go on from this save (default: the last)");
    flag_switch(flags, "overwrite", &options->overwrite, "replace the run that has this tag");

    flag_switch(flags, "recompute", &options->recompute, "trade time for memory, even if it would fit without");
    flag_text(flags, "profile", &options->profile, "write a trace of a few steps to this folder, for XProf");
    declare_seed(flags, &options->seed);
    declare_device(flags, &options->device);
    flag_text(flags, "run", &options->run_name, "names the metrics; a report puts those of one name together");
}

void declare_eval_tokens(Flags *flags, TrainOptions *options) {
    flag_integer(flags, "eval-tokens", &options->eval_tokens, 1, MAX_EXACT_INTEGER, "most tokens to validate on");
}

void declare_token_counts(Flags *flags, TrainOptions *options) {
    flag_integer(flags, "total-batch-size", &options->step_tokens, -1, 1 << 28, "tokens in a step; -1 to choose");
    declare_eval_tokens(flags, options);
}

void declare_start(Flags *flags, TrainOptions *options) {
    flag_text(flags, "model-tag", &options->tag,
              "the last stage's run to start from (default: the deepest), and the output's name");
    flag_integer(flags, "model-step|step", &options->start.step, -1, INT32_MAX, "its step (default: the last)");
    flag_text(flags, "model", &options->start.path, "or a checkpoint's file or folder");
}

static void declare_model_size(Flags *flags, PretrainOptions *options) {
    flag_text(flags, "architecture", &options->architecture,
              "nanochat (the default), or llama or qwen3, which other programs run too");
    flag_hints(flags, "nanochat|llama|qwen3");
    flag_integer(flags, "depth", &options->depth, 1, 256,
                 "layers, which set every other size (default: 20, or to suit --data)");
    flag_integer(flags, "aspect-ratio", &options->aspect_ratio, 1, 1 << 16, "width for each layer (default 64)");
    flag_integer(flags, "head-dim", &options->head_dim, 2, 1 << 12, "the size of an attention head (default 128)");
    flag_integer(flags, "n-kv-head", &options->kv_heads, 1, 1 << 10, "key-value heads (default: as many as heads)");
    flag_text(flags, "window-pattern", &options->window_pattern,
              "short and long windows, over the layers (default: SSSL for nanochat)");
}

static void declare_core_metric(Flags *flags, TrainOptions *options) {
    options->benchmark_every = AS_UPSTREAM;
    options->benchmark_items = 500;
    flag_integer(flags, "core-metric-every", &options->benchmark_every, -1, INT32_MAX,
                 "steps between CORE evaluations (default: 2000, or none with --data)");
    flag_integer(flags, "core-metric-max-per-task", &options->benchmark_items, -1, INT32_MAX,
                 "most items of each task; -1 for all");
}

// There is no fp8 training. These are accepted so that upstream's run scripts work unchanged.
static void declare_fp8(Flags *flags, PretrainOptions *options) {
    static const char *unused;
    flag_text(flags, "fp8-recipe", &unused, "upstream's; no effect");
    flag_switch(flags, "fp8", &options->asks_for_fp8, "upstream's; training stays in --dtype, and says so");
}

void declare_pretraining(Flags *flags, PretrainOptions *options) {
    declare_model_size(flags, options);
    flag_real(flags, "target-param-data-ratio", &options->data_ratio, -1, 1e9,
              "tokens to train on, for each parameter");
    flag_real(flags, "target-flops", &options->target_flops, -1, 1e30, "or train for this many FLOPs");
    flag_real(flags, "weight-decay", &options->weight_decay, 0, 1e3, "Muon's");
    flag_integer(flags, "warmup-steps", &options->warmup_steps, 0, INT32_MAX, "steps over which the rates rise");
    flag_choice(flags, "packing", &options->packing, "split|crop",
                "drop nothing, or crop as upstream does (default: split with --data)");
    flag_switch(flags, "train-exit", &options->trains_exit, "also train an early exit, for faster decoding");
    flag_text(flags, "model-tag", &options->train.tag, "names the output (default: d<depth>)");
    flag_text(flags, "init-from", &options->train.start.path, "start from this checkpoint's weights");
    flag_integer(flags, "sample-every", &options->train.sample_every, -1, INT32_MAX,
                 "steps between samples; -1 for none");
    declare_token_counts(flags, &options->train);
    declare_training(flags, &options->train, STAGE_BASE);
    declare_core_metric(flags, &options->train);
    declare_fp8(flags, options);
}

bool check_tag(const char *tag) {
    if (!tag) return true;
    if (tag[0] == '\0' || tag[0] == '.' || strchr(tag, '/'))
        return fail_usage("--model-tag names one folder, so it cannot be \"%s\"", tag);
    return true;
}

bool check_steps(const Flags *flags, const TrainOptions *options) {
    if (options->steps == 0 && flag_named(flags, slice_of("num-iterations"))->was_given)
        return fail_usage("--num-iterations must be at least 1, or -1 to choose");
    return true;
}

static json_t *json_from_floats(const float *values, size_t count) {
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++) json_array_append_new(array, json_real(values[i]));
    return array;
}

void print_train_result(const Flags *flags, const TrainResult *result) {
    if (!flags->json) return;
    json_t *losses = json_from_floats(result->losses.items, result->losses.count);
    json_t *rewards = result->has_rewards ? json_from_floats(result->rewards.items, result->rewards.count) : NULL;
    print_json(json_pack("{s:o, s:o*, s:o, s:O, s:f, s:o, s:I}", "step_losses", losses, "step_rewards", rewards,
                         "val_bpb", json_from_double(result->validation_bpb), "scores", result->scores,
                         "tokens_per_second", result->tokens_per_second, "checkpoint",
                         json_from_path(result->checkpoint), "resumed_from_step", (json_int_t)result->resumed_from));
}
