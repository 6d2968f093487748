#include "cli/commands.h"
#include "cli/loaded.h"
#include "cli/output.h"
#include "tokenizer/store.h"

static bool run(Flags *flags) {
    AUTO(loaded_close) Loaded loaded = {0};
    declare_model(flags, &loaded);
    if (!flags_parse(flags)) return false;
    bool names_model = loaded.choice.path || loaded.choice.tag || loaded.source;
    if (names_model && !loaded_open_checkpoint(&loaded)) return false;
    loaded.tokenizer = names_model ? checkpoint_tokenizer(&loaded.checkpoint, loaded.tokenizer_path)
                                   : tokenizer_load(loaded.tokenizer_path);
    AUTO(text_free) Text text = {0};
    AUTO(ints_free) Ints ids = {0};
    if (!loaded.tokenizer || !read_stream(stdin, "standard input", &text)) return false;
    if (!tokenizer_encode(loaded.tokenizer, text_slice(&text), &ids)) return fail_in("standard input");
    if (flags->json)
        print_json(json_pack("{s:o}", "ids", json_from_ids(ids.items, ids.count)));
    else
        print_ids(ids.items, ids.count);
    return true;
}

const Command tokenize_command = {"tokenize", "print the token ids of standard input",
                                  "echo 'Hello, world' | nanochat tokenize", run};
