#include "cli/common.h"

#include <unistd.h>

#include "base/progress.h"
#include "base/room.h"
#include "model/exit.h"

void print_json(json_t *document) {
    json_dumpf(document, stdout, JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(document);
}

void print_ids(const int32_t *ids, size_t count) {
    for (size_t i = 0; i < count; i++) printf("%s%d", i ? "," : "", ids[i]);
    putchar('\n');
}

// A model must not be able to send commands to the terminal.
static bool print_now(const Text *text) {
    bool terminal = isatty(STDOUT_FILENO);
    for (size_t i = 0; i < text->count; i++) {
        unsigned char byte = (unsigned char)text->items[i];
        if (terminal && byte < ' ' && byte != '\n' && byte != '\t')
            printf("^%c", byte + '@');
        else
            putchar(byte);
    }
    return !fflush(stdout);
}

bool stream_token(ReplyText *reply, int32_t token) {
    AUTO(text_free) Text text = {0};
    reply_text_add(reply, token, &text);
    return print_now(&text);
}

void stream_end(ReplyText *reply) {
    AUTO(text_free) Text text = {0};
    reply_text_finish(reply, &text);
    text_add(&text, "\n");
    print_now(&text);
}

void declare_threads(Flags *flags, int64_t *threads) {
    flag_integer(flags, "threads", threads, 1, 1024, "threads for the cpu device and the data (default: one per core)");
}

void declare_seed(Flags *flags, int64_t *seed) {
    flag_integer(flags, "seed", seed, 0, 0x1p53, "for every random draw");
}

void declare_device(Flags *flags, DeviceOptions *device) {
    flag_text(flags, "device|device-type", &device->name,
              "auto, cpu, xla-cpu, cuda or tpu (default: $NANOCHAT_DEVICE, else auto)");
    flag_hints(flags, "auto|cpu|xla-cpu|cuda|tpu");
    flag_choice(flags, "dtype", &device->dtype, "f32|bf16", "of activations (default: bf16 on a TPU or GPU, else f32)");
    flag_integer(flags, "num-devices", &device->replicas, 1, 1 << 13,
                 "chips to use (default: all, but one to generate or measure decoding)");
    flag_choice(flags, "attention", &device->attention, "fused|plain|emulated",
                "in bf16: the chip's kernel, plain ops, or the TPU kernel's arithmetic");
    declare_threads(flags, &device->threads);
}

void declare_quantization(Flags *flags, DeviceOptions *device) {
    flag_choice(flags, "quant", &device->quant, "bf16|int8|int4", "round the weights to this as they are loaded");
    flag_choice(flags, "cache-dtype", &device->cache_dtype, "f32|bf16",
                "of the KV cache (default: bf16 with --quant on cpu, else as --dtype)");
}

void declare_inference(Flags *flags, Loaded *loaded) {
    declare_model(flags, loaded);
    declare_quantization(flags, &loaded->device_options);
    declare_device(flags, &loaded->device_options);
}

void declare_sampling(Flags *flags, Sampling *sampling, int64_t *max_tokens, int64_t *seed) {
    *sampling = (Sampling){.temperature = 0.6, .top_k = 50, .top_p = 1};
    *max_tokens = 256;

    flag_integer(flags, "max-tokens", max_tokens, 1, INT32_MAX, "most new tokens in a reply");
    flag_real(flags, "temperature|t", &sampling->temperature, 0, 1000, "0 always takes the likeliest token");
    flag_integer(flags, "top-k|k", &sampling->top_k, 0, INT32_MAX, "sample among this many tokens; 0 for all");
    flag_real(flags, "top-p", &sampling->top_p, 0, 1, "sample among the likeliest tokens that hold this probability");
    if (!seed) return;
    *seed = 42;
    declare_seed(flags, seed);
}

void declare_exit(Flags *flags, EngineFlags *engine) {
    engine->options.confidence = -1;
    flag_real(flags, "early-exit", &engine->options.confidence, 0, 1,
              "skip the later layers for a token whose probability at the exit is above this");
    flag_switch(flags, "lossless", &engine->is_lossless, "only draft from the exit, and give the whole model's tokens");
}

void declare_engine(Flags *flags, EngineFlags *engine) {
    flag_integer(flags, "batch-size", &engine->options.rows, 1, 1024,
                 "replies at once on each chip (at most 64 unless given)");
    flag_integer(flags, "cache-tokens", &engine->options.cache_tokens, 1, 1 << 28,
                 "the KV cache's size on each chip (default: chosen to fit)");
    flag_integer(flags, "launch-steps", &engine->options.steps, 1, MOST_STEPS,
                 "most tokens a reply gets from one launch (default: 1 on cpu, else 8)");
    declare_exit(flags, engine);
}

bool decide_engine(EngineFlags engine, const Config *config, EngineOptions *options) {
    static const double DRAFT_CONFIDENCE = 0.3; // a wrong draft costs only time
    *options = engine.options;
    // The device counts the cache itself, but only after the host has made its index, at about 6 bytes a token.
    if (!room_check(room_now(), 6 * (double)options->cache_tokens, "the index of --cache-tokens")) return false;
    options->exit = engine.is_lossless ? EXIT_LOSSLESS : options->confidence >= 0 ? EXIT_CONFIDENT : EXIT_NEVER;
    if (options->confidence < 0) options->confidence = DRAFT_CONFIDENCE;
    if (options->exit == EXIT_NEVER) return true;
    if (!check_can_exit(config)) return false;
    if (!config->has_exit) note("This model was not trained with --train-exit, so its exit will seldom pay");
    return true;
}

void declare_model(Flags *flags, Loaded *loaded) {
    loaded->choice.step = -1;
    flag_text(flags, "model", &loaded->choice.path, "a checkpoint's file or folder, or owner/name on Hugging Face");
    flag_choice(flags, "source|i", &loaded->source, "base|sft|rl", "without --model, the stage to load from");
    flag_text(flags, "model-tag|g", &loaded->choice.tag, "and the run (default: the deepest)");
    flag_integer(flags, "step|s", &loaded->choice.step, -1, INT32_MAX, "and the step (default: the last)");
    flag_text(flags, "revision", &loaded->choice.revision, "of an upstream checkpoint, where its tensors don't tell");
    flag_text(flags, "tokenizer", &loaded->tokenizer_path, "a tokenizer's file or folder, if the model brings none");
}

bool loaded_open_checkpoint(Loaded *loaded) {
    const char *source = loaded->source ? loaded->source : "base";
    loaded->choice.stage = !strcmp(source, "sft") ? STAGE_SFT : !strcmp(source, "rl") ? STAGE_RL : STAGE_BASE;
    return checkpoint_open(&loaded->checkpoint, loaded->choice);
}

bool loaded_open_tokenizer(Loaded *loaded, bool needs_tokenizer) {
    loaded->tokenizer = checkpoint_tokenizer(&loaded->checkpoint, loaded->tokenizer_path);
    if (loaded->tokenizer || needs_tokenizer || loaded->tokenizer_path) return loaded->tokenizer;
    if (checkpoint_brings_tokenizer(&loaded->checkpoint)) note("Going on with no tokenizer: %s", error_message());
    return true;
}

bool loaded_open_device(Loaded *loaded) {
    DeviceOptions *options = &loaded->device_options;
    if (loaded->chips == CHIPS_ONE || (loaded->chips == CHIPS_ASKED_FOR && !options->replicas)) options->replicas = 1;
    options->only_infers = true;
    loaded->device = device_open(*options);
    return loaded->device;
}

bool loaded_open(Loaded *loaded, bool needs_tokenizer) {
    if (!loaded_open_checkpoint(loaded) || !loaded_open_tokenizer(loaded, needs_tokenizer)) return false;
    if (loaded_open_device(loaded))
        loaded->model = checkpoint_model(&loaded->checkpoint, &loaded->checkpoint.config, loaded->device);
    checkpoint_close(&loaded->checkpoint);
    return loaded->model;
}

void loaded_close(Loaded *loaded) {
    model_free(loaded->model);
    device_close(loaded->device);
    tokenizer_free(loaded->tokenizer);
    checkpoint_close(&loaded->checkpoint);
}

void declare_prompt(Flags *flags, PromptFlags *prompt) {
    flag_text(flags, "prompt|p", &prompt->text, "the text, which gets a <|bos|> in front");
    flag_text(flags, "ids", &prompt->ids, "or token ids with commas between, taken as they are");
}

static bool parse_ids(const char *text, Ints *ids) {
    for (const char *at = text;; at++) {
        char *end;
        long id = strtol(at, &end, 10);
        bool is_id = end > at && id >= 0 && id <= INT32_MAX;
        at = end + strspn(end, " ");
        if (!is_id || (*at && *at != ','))
            return fail_usage("--ids takes token ids such as 1,2,3, not \"%.60s\"", text);
        PUSH(ids, (int32_t)id);
        if (!*at) return true;
    }
}

bool loaded_open_with_prompt(Loaded *loaded, PromptFlags prompt, Ints *ids) {
    if (!prompt.ids == !prompt.text) return fail_usage("pass either --prompt or --ids");
    if ((prompt.ids && !parse_ids(prompt.ids, ids)) || !loaded_open(loaded, prompt.text)) return false;
    if (prompt.text) {
        PUSH(ids, loaded->tokenizer->special[TOKEN_BOS]);
        return tokenizer_encode(loaded->tokenizer, slice_of(prompt.text), ids) || fail_in("--prompt");
    }
    for (size_t i = 0; i < ids->count; i++)
        if (ids->items[i] >= loaded->model->config.vocab_size)
            return fail_usage("--ids has %d, and the model's vocabulary has only %lld tokens", ids->items[i],
                              (long long)loaded->model->config.vocab_size);
    return true;
}
