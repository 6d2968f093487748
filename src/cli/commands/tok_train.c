#include "cli/commands.h"
#include "cli/common.h"
#include "cli/output.h"
#include "os/progress.h"
#include "os/system.h"
#include "tokenizer/special_tokens.h"
#include "tokenizer/store.h"
#include "train/tokenizer_training.h"

static bool run(Flags *flags) {
    TokenizerOptions options = {.vocab_size = 32768, .max_characters = 2000000000, .document_cap = DOCUMENT_CAP};
    AUTO(strings_free) Strings data = {0};
    const char *output = NULL;
    flag_list(flags, "data", &data, "a file or folder of text; may be repeated (default: upstream's shards)");
    flag_integer(flags, "vocab-size", &options.vocab_size, 256 + SPECIAL_TOKEN_COUNT, MAX_VOCAB_SIZE, "tokens in all");
    flag_integer(flags, "max-chars", &options.max_characters, 1, 0x1p53, "most characters to read");
    flag_integer(flags, "doc-cap", &options.document_cap, 1, 1 << 28, "most characters from one document");
    flag_text(flags, "output", &output, "the folder to write to (default: tokenizer/ in the base directory)");
    declare_threads(flags, &options.threads);
    AUTO(corpus_close) Corpus corpus = {0};
    if (!flags_parse(flags) || !corpus_open(&corpus, &data, &(Strings){0})) return false;
    AUTO_FREE char *folder = output ? format_string("%s", output) : base_dir_path("tokenizer");
    AUTO_FREE char *path = path_join(folder, TOKENIZER_FILE);
    if (!make_writable_folder(folder)) return false;

    double started = seconds_now();
    int64_t characters;
    Tokenizer *tokenizer = train_tokenizer(&corpus, options, &characters);
    if (!tokenizer) return false;
    double seconds = seconds_now() - started;
    int32_t size = tokenizer_size(tokenizer);
    bool ok = tokenizer_save(tokenizer, path);
    tokenizer_free(tokenizer);
    if (!ok) return false;
    if (size < options.vocab_size) note("The text has only enough pairs for %d tokens", size);
    note("Learned %d tokens from %lld characters in %.1f s: %s", size, (long long)characters, seconds, path);
    if (flags->json)
        print_json(json_pack("{s:o, s:i, s:I, s:f}", "tokenizer", json_from_path(path), "vocab_size", size,
                             "characters", (json_int_t)characters, "seconds", seconds));
    return true;
}

const Command tok_train_command = {"tok-train", "learn a tokenizer from text",
                                   "nanochat tok-train --data books/ --vocab-size 4096", run};
