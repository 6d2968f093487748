// `nanochat tok-train`: learns a byte-pair encoding (BPE) from text, and saves it. The work is in
// train/tokenizer_training.c.
#include "cli/commands.h"
#include "cli/data_flags.h"
#include "cli/output.h"
#include "cli/training.h"
#include "os/progress.h"
#include "os/system.h"
#include "tokenizer/special_tokens.h"
#include "tokenizer/store.h"
#include "train/tokenizer_training.h"

enum { MIN_VOCAB_SIZE = 256 + SPECIAL_TOKEN_COUNT }; // a token for each byte, and no merges

static bool run(Flags *flags) {
    TokenizerOptions options = {
        .vocab_size = DEFAULT_VOCAB_SIZE, .max_characters = 2000000000, .document_cap = DOCUMENT_CAP};
    AUTO(strings_free) Strings data = {0};
    DataReading reading = {0};
    const char *output = NULL;
    flag_list(flags, "data", &data, "a file or folder of text; may be repeated (default: upstream's shards)");
    declare_columns(flags, &reading, DATA_TEXT);
    flag_integer(flags, "vocab-size", &options.vocab_size, MIN_VOCAB_SIZE, MAX_VOCAB_SIZE, "tokens in all");
    flag_integer(flags, "max-chars", &options.max_characters, 1, MAX_EXACT_INTEGER, "most characters to read");
    flag_integer(flags, "doc-cap", &options.document_cap, 1, 1 << 28, "most characters from one document");
    flag_text(flags, "output", &output, "the folder to write to (default: tokenizer/ in the base directory)");
    declare_threads(flags, &options.threads);
    if (!flags_parse(flags)) return false;

    AUTO(corpus_close) Corpus corpus = {0};
    if (!corpus_open_as(&corpus, &data, &(Strings){0}, TRAIN_ON_TEXT, reading)) return false;
    AUTO_FREE char *folder = output ? format_string("%s", output) : base_dir_path("tokenizer");
    AUTO_FREE char *path = path_join(folder, TOKENIZER_FILE);
    if (!make_writable_folder(folder)) return false; // now, and not after minutes of training

    double started = seconds_now();
    int64_t characters;
    Tokenizer *tokenizer = train_tokenizer(&corpus, options, &characters);
    if (!tokenizer) return false;
    double seconds = seconds_now() - started;
    int32_t size = tokenizer_size(tokenizer);
    bool saved = tokenizer_save(tokenizer, path);
    tokenizer_free(tokenizer);
    if (!saved) return false;

    if (size < options.vocab_size) note("The text has only enough pairs for %d tokens", size);
    note("Learned %d tokens from %lld characters in %.1f s: %s", size, (long long)characters, seconds, path);
    if (flags->json)
        print_json(json_pack("{s:o, s:i, s:I, s:f}", "tokenizer", json_from_path(path), "vocab_size", size,
                             "characters", (json_int_t)characters, "seconds", seconds));
    return true;
}

const Command tok_train_command = {
    .name = "tok-train",
    .summary = "learn a tokenizer from text",
    .example = "nanochat tok-train --data books/ --vocab-size 4096",
    .run = run,
};
