#include "cli/training.h"
#include "cli/output.h"

// Takes a flag of upstream's that has no effect here, so that its run scripts work unchanged.
static void declare_unused(Flags *flags, const char *names, const char *help) {
    static const char *ignored;
    flag_text(flags, names, &ignored, help);
}

void declare_training(Flags *flags, TrainOptions *o) {
    flag_list(flags, "data", &o->data, "a file or folder to train on; may be repeated");
    flag_list(flags, "val-data", &o->validation_data, "the same, to validate on (default: the last 5% of --data)");
    flag_text(flags, "tokenizer", &o->tokenizer, "a tokenizer's file or folder");
    flag_text(flags, "revision", &o->start.revision, "of an upstream checkpoint, where its tensors don't tell");
    flag_integer(flags, "max-seq-len", &o->length, 1, 1 << 20,
                 "tokens in a row (default: the starting model's, or 2048)");
    flag_integer(flags, "device-batch-size", &o->micro_rows, 1, 1 << 20,
                 "rows on each device at a time (default: chosen to fit)");
    flag_integer(flags, "num-iterations", &o->steps, -1, INT32_MAX, "steps; -1 to choose");
    flag_real(flags, "embedding-lr", &o->rates.embedding, 0, 1e30,
              "AdamW's rate for the embeddings (base-train's default: 0.3, or 1e-4 if not nanochat)");
    flag_real(flags, "unembedding-lr", &o->rates.unembedding, 0, 1e30, "AdamW's rate for the head (0.008, or 1e-4)");
    flag_real(flags, "matrix-lr", &o->rates.matrix, 0, 1e30, "Muon's rate (0.02, or 0.001)");
    flag_real(flags, "scalar-lr", &o->rates.scalar, 0, 1e30, "AdamW's rate for the lambdas (0.5, or 0.01)");
    flag_real(flags, "warmdown-ratio", &o->warmdown_ratio, 0, 1, "the share of the run over which the rates fall");
    flag_real(flags, "final-lr-frac", &o->final_lr_fraction, 0, 1, "the fraction that they fall to");
    flag_integer(flags, "eval-every", &o->eval_every, -1, INT32_MAX, "steps between validations; -1 for none");
    flag_integer(flags, "save-every", &o->save_every, -1, INT32_MAX, "steps between saves (default: every 10 minutes)");
    flag_integer(flags, "keep-checkpoints", &o->keep, 1, INT32_MAX,
                 "how many to keep (default: 2, or all with --save-every)");
    flag_integer(flags, "resume-from-step", &o->resume_step, -1, INT32_MAX, "go on from this save (default: the last)");
    flag_switch(flags, "overwrite", &o->overwrite, "replace the run that has this tag");
    flag_switch(flags, "recompute", &o->recompute, "trade time for memory, even if it would fit without");
    flag_text(flags, "profile", &o->profile, "write a trace of a few steps to this folder, for XProf");
    declare_seed(flags, &o->seed);
    declare_device(flags, &o->device);
    flag_text(flags, "run", &o->run_name, "names the metrics; a report puts those of one name together");
}

void declare_token_counts(Flags *flags, TrainOptions *o) {
    flag_integer(flags, "total-batch-size", &o->step_tokens, -1, 1 << 28, "tokens in a step; -1 to choose");
    flag_integer(flags, "eval-tokens", &o->eval_tokens, 1, 0x1p53, "most tokens to validate on");
}

void declare_start(Flags *flags, TrainOptions *o) {
    flag_text(flags, "model-tag", &o->tag,
              "the last stage's run to start from (default: the deepest), and the output's name");
    flag_integer(flags, "model-step|step", &o->start.step, -1, INT32_MAX, "its step (default: the last)");
    flag_text(flags, "model", &o->start.path, "or a checkpoint's file or folder");
}

void declare_pretraining(Flags *flags, PretrainOptions *o) {
    flag_integer(flags, "depth", &o->depth, 1, 256, "layers, which set every other size (default 20)");
    flag_integer(flags, "aspect-ratio", &o->aspect_ratio, 1, 1 << 16, "width for each layer (default 64)");
    flag_integer(flags, "head-dim", &o->head_dim, 2, 1 << 12, "the size of an attention head (default 128)");
    flag_integer(flags, "n-kv-head", &o->kv_heads, 1, 1 << 10, "key-value heads (default: as many as heads)");
    flag_text(flags, "window-pattern", &o->window_pattern, "short and long windows, over the layers (default SSSL)");
    flag_real(flags, "target-param-data-ratio", &o->data_ratio, -1, 1e9, "tokens to train on, for each parameter");
    flag_real(flags, "target-flops", &o->target_flops, -1, 1e30, "or train for this many FLOPs");
    flag_real(flags, "weight-decay", &o->weight_decay, 0, 1e3, "Muon's");
    flag_integer(flags, "warmup-steps", &o->warmup_steps, 0, INT32_MAX, "steps over which the rates rise");
    flag_choice(flags, "packing", &o->packing, "split|crop",
                "drop nothing, or crop as upstream does (default: split with --data)");
    flag_switch(flags, "train-exit", &o->trains_exit, "also train an early exit, for faster decoding");
    flag_text(flags, "model-tag", &o->train.tag, "names the output (default: d<depth>)");
    flag_text(flags, "init-from", &o->train.start.path, "start from this checkpoint's weights");
    flag_integer(flags, "sample-every", &o->train.sample_every, -1, INT32_MAX, "steps between samples; -1 for none");
    declare_token_counts(flags, &o->train);
    declare_training(flags, &o->train);
    o->train.benchmark_every = AS_UPSTREAM;
    o->train.benchmark_items = 500;
    flag_integer(flags, "core-metric-every", &o->train.benchmark_every, -1, INT32_MAX,
                 "steps between CORE evaluations (default: 2000, or none with --data)");
    flag_integer(flags, "core-metric-max-per-task", &o->train.benchmark_items, -1, INT32_MAX,
                 "most items of each task; -1 for all");
    declare_unused(flags, "fp8-recipe", "upstream's; no effect");
    flag_switch(flags, "fp8", &o->asks_for_fp8, "upstream's; training stays in --dtype, and says so");
}

bool check_tag(const char *tag) {
    return !tag || (*tag && *tag != '.' && !strchr(tag, '/')) ||
           fail_usage("--model-tag names one folder, so it cannot be \"%s\"", tag);
}

static json_t *json_from_floats(const float *values, size_t count) {
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++) json_array_append_new(array, json_real(values[i]));
    return array;
}

void print_train_result(const Flags *flags, const TrainResult *result) {
    if (!flags->json) return;
    print_json(json_pack("{s:o, s:o*, s:o, s:O, s:f, s:o, s:I}", "step_losses",
                         json_from_floats(result->losses.items, result->losses.count), "step_rewards",
                         result->has_rewards ? json_from_floats(result->rewards.items, result->rewards.count) : NULL,
                         "val_bpb", json_from_double(result->validation_bpb), "scores", result->scores,
                         "tokens_per_second", result->tokens_per_second, "checkpoint",
                         json_from_path(result->checkpoint), "resumed_from_step", (json_int_t)result->resumed_from));
}
