// Declares the flags that choose a model, and opens its checkpoint, tokenizer, device and weights.
#include "cli/loaded.h"

#include "engine/generation_config.h"
#include "os/progress.h"

void declare_model(Flags *flags, Loaded *loaded) {
    loaded->flags = flags;
    loaded->choice.step = -1;
    flag_text(flags, "model", &loaded->choice.path, "a checkpoint's file or folder, or owner/name on Hugging Face");
    flag_choice(flags, "source|i", &loaded->source, "base|sft|dpo|rl", "without --model, the stage to load from");
    flag_text(flags, "model-tag|g", &loaded->choice.tag, "and the run (default: the deepest)");
    flag_integer(flags, "step|s", &loaded->choice.step, -1, INT32_MAX, "and the step (default: the last)");
    flag_text(flags, "revision", &loaded->choice.revision, "of an upstream checkpoint, where its tensors don't tell");
    flag_text(flags, "tokenizer", &loaded->tokenizer_path, "a tokenizer's file or folder, if the model brings none");
}

void declare_inference(Flags *flags, Loaded *loaded) {
    declare_model(flags, loaded);
    declare_storage(flags, &loaded->storage);
    declare_device(flags, &loaded->device_options);
}

static Stage stage_of_source(const char *source) {
    for (Stage stage = STAGE_BASE; source && stage < STAGE_COUNT; stage++)
        if (strcmp(source, stage_name(stage)) == 0) return stage;
    return STAGE_BASE;
}

static void note_unused_choices(const Loaded *loaded) {
    const Checkpoint *checkpoint = &loaded->checkpoint;
    const char *path = loaded->choice.path;
    bool is_one_of_steps =
        !checkpoint->adapter && !is_folder(checkpoint->path) && starts_with(path_name(checkpoint->path), "model_");
    if (!is_one_of_steps || (path && is_file(path)))
        flags_note_ignored(loaded->flags, "step", "here, as --model names one set of weights, and not a run");
    if (checkpoint->is_ours || checkpoint->adapter || is_folder(checkpoint->path))
        flags_note_ignored(
            loaded->flags, "revision",
            "here, as upstream's code did not save this model. One on Hugging Face is owner/name@revision");
}

bool loaded_open_checkpoint(Loaded *loaded) {
    loaded->choice.stage = stage_of_source(loaded->source);
    if (!checkpoint_open(&loaded->checkpoint, loaded->choice)) return false;
    note_unused_choices(loaded);
    return true;
}

bool loaded_open_tokenizer(Loaded *loaded, bool needs_tokenizer) {
    loaded->tokenizer = checkpoint_tokenizer(&loaded->checkpoint, loaded->tokenizer_path);
    if (loaded->tokenizer) {
        loaded->generation_config = json_deep_copy(loaded->tokenizer->generation_config);
        return true;
    }
    if (needs_tokenizer || loaded->tokenizer_path) return false;
    if (checkpoint_brings_tokenizer(&loaded->checkpoint)) note("Going on with no tokenizer: %s", error_message());
    loaded->generation_config = generation_config_of_folder(loaded->checkpoint.path);
    return loaded->generation_config != NULL;
}

bool loaded_open_device(Loaded *loaded) {
    DeviceOptions *options = &loaded->device_options;
    if (loaded->chips == CHIPS_ONE) options->replicas = 1;
    if (loaded->chips == CHIPS_ASKED_FOR && options->replicas == 0) options->replicas = 1;
    options->inference_only = true;
    loaded->device = device_open(*options);
    if (!loaded->device) return false;
    if (!loaded->has_work_for_threads && !loaded->storage.quant) note_idle_threads(loaded->flags, loaded->device);
    return true;
}

bool loaded_open_model(Loaded *loaded) {
    ModelOptions options = inference_options(loaded->storage, &loaded->device_options);
    options.only_scores = loaded->only_scores;
    if (loaded->has_no_cache) options.context = loaded->storage.context;
    loaded->model = checkpoint_model(&loaded->checkpoint, &loaded->checkpoint.config, loaded->device, options);
    return loaded->model != NULL;
}

bool loaded_open(Loaded *loaded, bool needs_tokenizer) {
    if (!loaded_open_checkpoint(loaded)) return false;
    if (!loaded_open_tokenizer(loaded, needs_tokenizer)) return false;
    if (!loaded_open_device(loaded)) return false;
    if (!loaded_open_model(loaded)) return false;
    checkpoint_close(&loaded->checkpoint);
    return true;
}

void loaded_close(Loaded *loaded) {
    model_free(loaded->model);
    device_close(loaded->device);
    tokenizer_free(loaded->tokenizer);
    json_decref(loaded->generation_config);
    checkpoint_close(&loaded->checkpoint);
}

bool loaded_records_scores(const Loaded *loaded) {
    return loaded->device->host == 0 && loaded->model->options.weight_bits == 0;
}
