// Writes tokens as they lie in memory, and reads rows back in the order of a keyed permutation.
#include "data/token_file.h"

#include <assert.h>
#include <unistd.h>

#include "base/random.h"
#include "os/scratch.h"

static bool cannot_write(void) {
    cannot("keep the corpus's tokens in", scratch_folder());
    return fail("%s (set TMPDIR to another folder, or pass --no-shuffle)", error_message());
}

bool token_file_append(TokenFile *file, const Ints *tokens) {
    if (!file->stream) file->stream = scratch_file_open();
    if (!file->stream) return cannot_write();
    if (fwrite(tokens->items, sizeof *tokens->items, tokens->count, file->stream) != tokens->count)
        return cannot_write();
    file->count += (int64_t)tokens->count;
    return true;
}

bool token_file_finish(TokenFile *file) { return !file->stream || fflush(file->stream) == 0 || cannot_write(); }

void token_file_close(TokenFile *file) {
    if (file->stream) fclose(file->stream);
    *file = (TokenFile){0};
}

// After its last token the stream starts again.
static bool read_tokens(const TokenFile *file, int64_t first, int64_t count, int32_t *tokens) {
    for (int64_t done = 0; done < count;) {
        int64_t at = (first + done) % file->count;
        size_t bytes = (size_t)MIN(count - done, file->count - at) * sizeof *tokens;
        ssize_t got = pread(fileno(file->stream), tokens + done, bytes, at * (off_t)sizeof *tokens);
        if (got < (ssize_t)sizeof *tokens) return fail_errno("cannot read the corpus's tokens in %s", scratch_folder());
        done += got / (ssize_t)sizeof *tokens;
    }
    return true;
}

// ---- Shuffling ----

enum { FEISTEL_ROUNDS = 6 };

// Where `index` goes in a random permutation of `count` items, with no table. A Feistel network permutes the numbers
// of an even count of bits: each round adds a hash of one half to the other, which can be undone. A result that is out
// of range goes through again.
static int64_t permuted(int64_t index, int64_t count, uint64_t key) {
    int half_bits = 1;
    while ((count - 1) >> (2 * half_bits)) half_bits++;
    uint64_t mask = ((uint64_t)1 << half_bits) - 1;
    uint64_t number = (uint64_t)index;
    do {
        for (uint64_t round = 0; round < FEISTEL_ROUNDS; round++) {
            uint64_t high = number >> half_bits;
            uint64_t low = number & mask;
            Random hash = random_stream(key, low * FEISTEL_ROUNDS + round);
            number = low << half_bits | ((high ^ random_bits(&hash)) & mask);
        }
    } while (number >= (uint64_t)count);
    return (int64_t)number;
}

typedef struct {
    RowSource source;
    const TokenFile *file;
    uint64_t seed;
    bool one_pass;
    int64_t rows_given;
    int32_t *tokens; // [length + 1]
} ShuffledRows;

static bool next_row(RowSource *source, int32_t *inputs, int32_t *targets, bool *ended) {
    ShuffledRows *rows = (ShuffledRows *)source;
    int64_t T = source->length;
    int64_t epoch_rows = divide_up(MAX(1, rows->file->count - 1), T); // the first token, a BOS, is no target
    int64_t epoch = rows->rows_given / epoch_rows;
    int64_t index = rows->rows_given % epoch_rows;
    *ended = rows->one_pass && epoch > 0;
    if (*ended) return true;
    if (epoch > 0 && index == 0) note_new_epoch(epoch + 1);

    Random random = random_stream(rows->seed, (uint64_t)epoch);
    int64_t first = T * permuted(index, epoch_rows, random_bits(&random));
    if (epoch > 0) first += (int64_t)random_below(&random, (uint64_t)T);
    int64_t count = rows->one_pass ? MIN(T + 1, rows->file->count - first) : T + 1;
    if (!read_tokens(rows->file, first, count, rows->tokens)) return false;
    fill_row(rows->tokens, NULL, count, T, inputs, targets);
    rows->rows_given++;
    return true;
}

enum { STATE_WORDS = sizeof(int64_t) / sizeof(int32_t) };

static void save_rows(const RowSource *source, Ints *state) {
    ints_append(state, (const int32_t *)&((const ShuffledRows *)source)->rows_given, STATE_WORDS);
}

static bool restore_rows(RowSource *source, const Ints *state) {
    int64_t rows_given = -1;
    if (state->count == STATE_WORDS) memcpy(&rows_given, state->items, sizeof rows_given);
    if (rows_given < 0 || rows_given > INT64_MAX / 2) return fail("the saved place in the data is damaged");
    ((ShuffledRows *)source)->rows_given = rows_given;
    return true;
}

static void close_rows(RowSource *source) {
    free(((ShuffledRows *)source)->tokens);
    free(source);
}

RowSource *shuffled_rows(const TokenFile *file, int64_t length, uint64_t seed, bool one_pass) {
    assert(file->count > 0);
    ShuffledRows *rows = NEW(ShuffledRows, 1);
    *rows = (ShuffledRows){.file = file, .seed = seed, .one_pass = one_pass, .tokens = NEW(int32_t, length + 1)};
    rows->source = (RowSource){
        .length = length, .next = next_row, .save = save_rows, .restore = restore_rows, .close = close_rows};
    return &rows->source;
}
