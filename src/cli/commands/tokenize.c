// `nanochat tokenize`: encodes standard input, as plain text or as a conversation, and prints the token ids.
#include "chat/chat.h"
#include "chat/conversation_json.h"
#include "chat/messages.h"
#include "cli/commands.h"
#include "cli/loaded.h"
#include "cli/output.h"
#include "tokenizer/store.h"

// Gets a model's tokenizer from Hugging Face without its weights. An adapter may have none but its base's, so a failure
// is left for opening the whole model to mend or to report.
static bool fetch_tokenizer_alone(Loaded *loaded) {
    const char *name = loaded->choice.path;
    if (!name || loaded->tokenizer_path || !is_hub_name(name) || file_size(name) >= 0) return false;
    loaded->tokenizer = tokenizer_fetch(name);
    if (!loaded->tokenizer) return false;
    flags_note_ignored(loaded->flags, "step|revision",
                       "on a tokenizer from Hugging Face, which takes owner/name@revision");
    return true;
}

// If any flag names a model, the tokenizer is that model's. Otherwise there need not be a model at all.
static bool open_tokenizer(Loaded *loaded) {
    if (fetch_tokenizer_alone(loaded)) return true;
    bool names_model = loaded->choice.path || loaded->choice.tag || loaded->source;
    if (names_model) return loaded_open_checkpoint(loaded) && loaded_open_tokenizer(loaded, true);
    loaded->tokenizer = tokenizer_load(loaded->tokenizer_path);
    return loaded->tokenizer != NULL;
}

// Gives the prompt that asks for the assistant's next reply.
static bool encode_chat(const Tokenizer *tokenizer, Slice text, Ints *ids) {
    json_error_t error;
    AUTO_JSON json_t *record = json_parse(text, JSON_ALLOW_NUL, &error);
    if (!record) return fail("line %d is not JSON: %s", error.line, error.text);
    AUTO_JSON json_t *messages = messages_of_record(record);
    if (!messages) return false;
    AUTO(conversation_free) Conversation conversation = {0};
    if (!conversation_from_json(messages, &conversation)) return false;
    if (!conversation_read_settings(record, &conversation)) return false;
    ChatFormat format = chat_format_of(tokenizer);
    RenderOptions options = {.add_generation_prompt = true, .numbers_messages = true};
    return chat_render(&format, &conversation, options, ids, NULL);
}

static bool run(Flags *flags) {
    AUTO(loaded_close) Loaded loaded = {0};
    bool is_chat = false;
    flag_switch(flags, "chat", &is_chat,
                "read JSON with messages and perhaps tools, and give the prompt for the reply");
    declare_model(flags, &loaded);
    if (!flags_parse(flags)) return false;

    if (!open_tokenizer(&loaded)) return false;
    AUTO(text_free) Text text = {0};
    if (!read_stream(stdin, "standard input", &text)) return false;
    AUTO(ints_free) Ints ids = {0};
    bool ok = is_chat ? encode_chat(loaded.tokenizer, text_slice(&text), &ids)
                      : tokenizer_encode(loaded.tokenizer, text_slice(&text), &ids);
    if (!ok) return fail_in("standard input");

    if (flags->json)
        print_json(json_pack("{s:o}", "ids", json_from_ids(ids.items, ids.count)));
    else
        print_ids(ids.items, ids.count);
    return true;
}

const Command tokenize_command = {
    .name = "tokenize",
    .summary = "print the token ids of standard input",
    .example = "echo 'Hello, world' | nanochat tokenize",
    .run = run,
};
