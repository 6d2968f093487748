// Declares and checks the flags, looks the input over, and decides whether its prompts are chats.
#include "cli/batch/batch_flags.h"

#include "chat/chat.h"
#include "cli/batch/prompt_file.h"
#include "os/progress.h"
#include "os/same_file.h"
#include "tokenizer/special_tokens.h"

#define NEED_DATA "output|template|system|prompt-column|reply-column"

// A name that promises one of these would be a lie.
static const char *const UNWRITTEN_ENDINGS[] = {".parquet", ".xlsx", ".xls", ".gz", ".zst", ".xz", ".bz2", ".zip"};

void batch_flags_free(BatchFlags *batch) { json_decref(batch->columns); }

void declare_batch(Flags *flags, BatchFlags *batch) {
    batch->template_use = "auto";
    flag_text(flags, "data", &batch->data, "or a file of prompts: lines of text, CSV, JSON Lines or Parquet");
    flag_text(flags, "output|o", &batch->output,
              "for its rows with their replies: CSV or TSV by name, else JSON Lines");
    flag_choice(flags, "template", &batch->template_use, "auto|chat|none",
                "whether its prompts go through the chat template; auto does so for a chat model");
    flag_text(flags, "system", &batch->system, "a system message, for its rows that have none");
    declare_columns(flags, &batch->reading, DATA_EXAMPLES);
}

static bool refuse_any_given(const Flags *flags, const char *names, const char *why) {
    Slice name = {.data = names};
    while (next_word(&name))
        if (flag_named(flags, name)->was_given) return fail_usage("--%.*s %s", (int)name.size, name.data, why);
    return true;
}

static bool check_flags(const Flags *flags, const BatchFlags *batch) {
    if (!refuse_any_given(flags, "prompt|ids", "does not go with --data")) return false;
    if (!batch->output || !*batch->output) return fail_usage("--data needs --output, a file for the replies");
    if (is_same_file(batch->data, batch->output))
        return fail_usage("--output is the file of prompts itself: name another");
    bool is_something_else = file_size(batch->data) >= 0 && !is_file(batch->data);
    if (is_something_else || strcmp(batch->data, "-") == 0)
        return fail_usage("--data takes one file, which is read twice, and not a folder or a pipe");
    for (int i = 0; i < COUNT_OF(UNWRITTEN_ENDINGS); i++)
        if (ends_with(batch->output, UNWRITTEN_ENDINGS[i]))
            return fail_usage("--output can be .jsonl, .csv or .tsv, and not %s", UNWRITTEN_ENDINGS[i]);
    if (batch->system && strcmp(batch->template_use, "none") == 0)
        return fail_usage("--system needs the chat template, which --template none turns off");
    return true;
}

bool survey_prompts(const Flags *flags, BatchFlags *batch) {
    if (!batch->data) return refuse_any_given(flags, NEED_DATA, "goes with --data");
    if (!check_flags(flags, batch)) return false;
    AUTO(prompt_file_close) PromptFile *file = prompt_file_open(batch->data, &batch->reading);
    if (!file) return false;
    batch->columns = json_object();
    const Strings *header = prompt_file_columns(file);
    for (size_t i = 0; header && i < header->count; i++)
        json_object_set_new(batch->columns, header->items[i], json_true());
    AUTO_FREE char *first_error = NULL;
    bool has_prompt = false;
    for (;; batch->rows++) {
        AUTO(prompt_row_free) PromptRow row = {0};
        if (!prompt_file_next(file, &row)) return false;
        if (!row.record) break;
        const char *name;
        const json_t *value;
        json_object_foreach(row.record, name, value) { json_object_set_new(batch->columns, name, json_true()); }
        has_prompt |= !row.error;
        if (row.error && !first_error) first_error = format_string("%s", row.error);
    }
    if (!has_prompt) return first_error ? fail("%s", first_error) : fail("%s has no prompts", batch->data);
    prompt_file_note_unused(file);
    return true;
}

static bool is_from_stage(const Loaded *loaded, Stage stage) {
    if (!loaded->choice.path) return loaded->choice.stage == stage;
    AUTO_FREE char *path = realpath(loaded->choice.path, NULL);
    return path && strstr(path, stage_folder_name(stage));
}

// Our own tokenizers have the tokens for chats from the start, so there the stage tells.
static bool is_chat_model(const Loaded *loaded) {
    const Tokenizer *tokenizer = loaded->tokenizer;
    if (!chat_format_of(tokenizer).is_our_choice) return true;
    if (is_from_stage(loaded, STAGE_BASE)) return false;
    if (is_from_stage(loaded, STAGE_SFT) || is_from_stage(loaded, STAGE_RL)) return true;
    return tokenizer->chat_template || tokenizer_special_named(tokenizer, SPECIAL_TOKEN_NAMES[TOKEN_USER_START]) >= 0;
}

bool uses_chat_template(const BatchFlags *batch, const Loaded *loaded) {
    if (strcmp(batch->template_use, "auto") != 0) return strcmp(batch->template_use, "chat") == 0;
    if (batch->system || is_chat_model(loaded)) {
        note("Each prompt is a user's message, in the model's chat template. --template none continues it as text");
        return true;
    }
    note("This is no chat model, so each prompt is continued as text. --template chat makes it a user's message");
    return false;
}
