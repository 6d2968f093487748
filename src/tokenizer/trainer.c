#include "tokenizer/trainer.h"

#include "base/heap.h"
#include "os/progress.h"
#include "tokenizer/special_tokens.h"

enum { THREAD_TALLY_PIECES = 1 << 15 }; // with no limit, each thread would come to hold every piece of the corpus

typedef struct {
    StringTable pieces;
    ARRAY(int64_t) counts;
    char *error;
    char padding[64]; // keeps threads off each other's cache lines
} Tally;

struct BpeTrainer {
    Pool *pool;
    Splitter *splitter;
    Tally *tallies; // one for each thread
    const Slice *documents;
};

BpeTrainer *bpe_trainer_new(Pool *pool) {
    Splitter *splitter = splitter_new(NANOCHAT_SPLIT_PATTERN);
    if (!splitter) return NULL;
    BpeTrainer *trainer = NEW(BpeTrainer, 1);
    *trainer = (BpeTrainer){pool, splitter, NEW(Tally, pool_threads(pool)), NULL};
    return trainer;
}

static void tally_free(Tally *tally) {
    string_table_free(&tally->pieces);
    free(tally->counts.items);
    free(tally->error);
    *tally = (Tally){0};
}

void bpe_trainer_free(BpeTrainer *trainer) {
    if (!trainer) return;
    for (int i = 0; i < pool_threads(trainer->pool); i++) tally_free(&trainer->tallies[i]);
    free(trainer->tallies);
    splitter_free(trainer->splitter);
    free(trainer);
}

static void tally_add(Tally *tally, Slice piece, int64_t count) {
    size_t index = string_table_add(&tally->pieces, piece);
    if (index == tally->counts.count) PUSH(&tally->counts, 0);
    tally->counts.items[index] += count;
}

static bool count_piece(void *tally, Slice piece) {
    tally_add(tally, piece, 1);
    return true;
}

static void count_document(void *context, int64_t index, int worker) {
    BpeTrainer *trainer = context;
    Tally *tally = &trainer->tallies[worker];
    if (!tally->error && !splitter_run(trainer->splitter, trainer->documents[index], count_piece, tally))
        tally->error = format_string("%s", error_message());
}

// Empties the other threads' tallies into the first, if they have more than `most` pieces.
static void gather_tallies(BpeTrainer *trainer, size_t max) {
    Tally *all = &trainer->tallies[0];
    for (Tally *other = all + 1; other < all + pool_threads(trainer->pool); other++) {
        if (other->counts.count <= max) continue;
        for (size_t i = 0; i < other->counts.count; i++)
            tally_add(all, other->pieces.keys.items[i], other->counts.items[i]);
        tally_free(other);
    }
}

bool bpe_trainer_count(BpeTrainer *trainer, const Slice *documents, size_t count) {
    trainer->documents = documents;
    pool_run(trainer->pool, (int64_t)count, count_document, trainer);
    for (int i = 0; i < pool_threads(trainer->pool); i++)
        if (trainer->tallies[i].error) return fail("%s", trainer->tallies[i].error);
    gather_tallies(trainer, THREAD_TALLY_PIECES);
    return true;
}

typedef struct {
    int32_t *ids;
    size_t size;
    int64_t count;
} Word;

typedef struct {
    int32_t ids[2];
    int64_t count;
    Ints words; // that have held it; some may no longer
} Pair;

typedef struct {
    Arena arena;
    Word *words;
    StringTable pair_index; // keyed by the bytes of `ids`
    ARRAY(Pair) pairs;
    size_t queued; // the pairs before this one are in the queue
    Heap queue;    // (-count, both ids, index); a count may have fallen since
} Merger;

static void count_pair(Merger *merger, int32_t left, int32_t right, int32_t word, int sign) {
    Pair fresh = {.ids = {left, right}};
    size_t index = string_table_add(&merger->pair_index, (Slice){(const char *)fresh.ids, sizeof fresh.ids});
    if (index == merger->pairs.count) PUSH(&merger->pairs, fresh);
    Pair *pair = &merger->pairs.items[index];
    pair->count += sign * merger->words[word].count;
    if (sign > 0 && (!pair->words.count || pair->words.items[pair->words.count - 1] != word)) PUSH(&pair->words, word);
}

static void enqueue(Merger *merger, size_t index) {
    const Pair *pair = &merger->pairs.items[index];
    if (pair->count > 0)
        heap_push(&merger->queue,
                  (HeapEntry){-pair->count, (int64_t)pair->ids[0] << 32 | pair->ids[1], (int64_t)index});
}

// Only pairs with the newest token ever gain, so each pair is queued once with its highest count.
static Pair *most_frequent(Merger *merger) {
    while (merger->queued < merger->pairs.count) enqueue(merger, merger->queued++);
    while (merger->queue.count) {
        HeapEntry entry = heap_pop(&merger->queue);
        if (merger->pairs.items[entry.payload].count == -entry.key) return &merger->pairs.items[entry.payload];
        enqueue(merger, entry.payload);
    }
    return NULL;
}

static void merge_in_word(Merger *merger, int32_t index, int32_t left, int32_t right, int32_t merged) {
    Word *word = &merger->words[index];
    int32_t *ids = word->ids;
    size_t kept = 0;
    for (size_t at = 0; at < word->size; at++) {
        if (ids[at] != left || at + 1 == word->size || ids[at + 1] != right) {
            ids[kept++] = ids[at];
            continue;
        }
        if (kept) {
            count_pair(merger, ids[kept - 1], left, index, -1);
            count_pair(merger, ids[kept - 1], merged, index, 1);
        }
        if (++at + 1 < word->size) {
            count_pair(merger, right, ids[at + 1], index, -1);
            count_pair(merger, merged, ids[at + 1], index, 1);
        }
        ids[kept++] = merged;
    }
    word->size = kept;
}

static void merger_start(Merger *merger, const Tally *tally) {
    merger->words = ARENA_NEW(&merger->arena, Word, tally->counts.count);
    for (int32_t index = 0; index < (int32_t)tally->counts.count; index++) {
        Slice piece = tally->pieces.keys.items[index];
        int32_t *ids = ARENA_NEW(&merger->arena, int32_t, piece.size);
        merger->words[index] = (Word){ids, piece.size, tally->counts.items[index]};
        for (size_t at = 0; at < piece.size; at++) {
            ids[at] = (unsigned char)piece.data[at];
            if (at) count_pair(merger, ids[at - 1], ids[at], index, 1);
        }
    }
}

static void merger_free(Merger *merger) {
    for (size_t i = 0; i < merger->pairs.count; i++) ints_free(&merger->pairs.items[i].words);
    free(merger->pairs.items);
    free(merger->queue.items);
    string_table_free(&merger->pair_index);
    arena_free(&merger->arena);
}

static bool learn_merges(const Tally *tally, Tokenizer *tokenizer, int32_t ordinary_count) {
    AUTO(merger_free) Merger merger = {0};
    AUTO(text_free) Text joined = {0};
    merger_start(&merger, tally);
    Progress progress = progress_start(256, ordinary_count);
    for (Pair *best; tokenizer_size(tokenizer) < ordinary_count && (best = most_frequent(&merger));) {
        Pair pair = *best;
        *best = (Pair){0}; // merging may move the array
        int32_t merged = tokenizer_size(tokenizer);
        for (size_t i = 0; i < pair.words.count; i++)
            merge_in_word(&merger, pair.words.items[i], pair.ids[0], pair.ids[1], merged);
        ints_free(&pair.words);
        joined.count = 0;
        for (int side = 0; side < 2; side++) {
            Slice bytes = tokenizer->tokens.items[pair.ids[side]].bytes;
            text_append(&joined, bytes.data, bytes.size);
        }
        if (!tokenizer_add(tokenizer, text_slice(&joined), false)) return false;
        progress_show(&progress, merged + 1, "merge %d/%d", merged - 255, ordinary_count - 256);
    }
    return true;
}

Tokenizer *bpe_trainer_finish(BpeTrainer *trainer, int32_t vocab_size) {
    gather_tallies(trainer, 0);
    Tokenizer *tokenizer = tokenizer_new();
    tokenizer_add_pattern(tokenizer, NANOCHAT_SPLIT_PATTERN);
    bool ok = true;
    for (int byte = 0; byte < 256 && ok; byte++) ok = tokenizer_add(tokenizer, (Slice){&(char){(char)byte}, 1}, false);
    ok = ok && learn_merges(&trainer->tallies[0], tokenizer, vocab_size - SPECIAL_TOKEN_COUNT);
    for (int i = 0; i < SPECIAL_TOKEN_COUNT && ok; i++)
        ok = tokenizer_add(tokenizer, slice_of(SPECIAL_TOKEN_NAMES[i]), true);
    if (ok && tokenizer_finish(tokenizer)) return tokenizer;
    tokenizer_free(tokenizer);
    return NULL;
}
