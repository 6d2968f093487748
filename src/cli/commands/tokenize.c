// `nanochat tokenize`: encodes standard input, and prints the token ids.
#include "cli/commands.h"
#include "cli/loaded.h"
#include "cli/output.h"
#include "tokenizer/store.h"

// If any flag names a model, the tokenizer is that model's. Otherwise there need not be a model at all.
static bool open_tokenizer(Loaded *loaded) {
    bool names_model = loaded->choice.path || loaded->choice.tag || loaded->source;
    if (names_model) return loaded_open_checkpoint(loaded) && loaded_open_tokenizer(loaded, true);
    loaded->tokenizer = tokenizer_load(loaded->tokenizer_path);
    return loaded->tokenizer != NULL;
}

static bool run(Flags *flags) {
    AUTO(loaded_close) Loaded loaded = {0};
    declare_model(flags, &loaded);
    if (!flags_parse(flags)) return false;

    if (!open_tokenizer(&loaded)) return false;
    AUTO(text_free) Text text = {0};
    if (!read_stream(stdin, "standard input", &text)) return false;
    AUTO(ints_free) Ints ids = {0};
    if (!tokenizer_encode(loaded.tokenizer, text_slice(&text), &ids)) return fail_in("standard input");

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
