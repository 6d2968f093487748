#include "cli/loaded.h"

#include "os/progress.h"

void declare_model(Flags *flags, Loaded *loaded) {
    loaded->choice.step = -1;
    flag_text(flags, "model", &loaded->choice.path, "a checkpoint's file or folder, or owner/name on Hugging Face");
    flag_choice(flags, "source|i", &loaded->source, "base|sft|rl", "without --model, the stage to load from");
    flag_text(flags, "model-tag|g", &loaded->choice.tag, "and the run (default: the deepest)");
    flag_integer(flags, "step|s", &loaded->choice.step, -1, INT32_MAX, "and the step (default: the last)");
    flag_text(flags, "revision", &loaded->choice.revision, "of an upstream checkpoint, where its tensors don't tell");
    flag_text(flags, "tokenizer", &loaded->tokenizer_path, "a tokenizer's file or folder, if the model brings none");
}

void declare_inference(Flags *flags, Loaded *loaded) {
    declare_model(flags, loaded);
    declare_quantization(flags, &loaded->quantization);
    declare_device(flags, &loaded->device_options);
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
    options->inference_only = true;
    loaded->device = device_open(*options);
    return loaded->device;
}

bool loaded_open_model(Loaded *loaded) {
    ModelOptions options = inference_options(loaded->quantization, &loaded->device_options);
    loaded->model = checkpoint_model(&loaded->checkpoint, &loaded->checkpoint.config, loaded->device, options);
    return loaded->model;
}

bool loaded_open(Loaded *loaded, bool needs_tokenizer) {
    if (!loaded_open_checkpoint(loaded) || !loaded_open_tokenizer(loaded, needs_tokenizer)) return false;
    bool ok = loaded_open_device(loaded) && loaded_open_model(loaded);
    checkpoint_close(&loaded->checkpoint);
    return ok;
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
        PUSH(ids, loaded->tokenizer->bos);
        return tokenizer_encode(loaded->tokenizer, slice_of(prompt.text), ids) || fail_in("--prompt");
    }
    for (size_t i = 0; i < ids->count; i++)
        if (ids->items[i] >= loaded->model->config.vocab_size)
            return fail_usage("--ids has %d, and the model's vocabulary has only %lld tokens", ids->items[i],
                              (long long)loaded->model->config.vocab_size);
    return true;
}
