// Counts the pieces of a corpus on several threads, and puts the trained vocabulary together.
#include "tokenizer/trainer.h"

#include "os/memory_info.h"
#include "tokenizer/merges.h"
#include "tokenizer/special_tokens.h"

// Past this many pieces, a thread's counts move to the first thread's. Otherwise each thread would come to hold every
// piece of the corpus.
enum { MAX_PIECES_PER_THREAD = 1 << 15 };

// What one thread has counted.
typedef struct {
    PieceCounts counts;
    char *error;      // its first, or NULL
    char padding[64]; // keeps threads off each other's cache lines
} ThreadCounts;

struct BpeTrainer {
    Pool *pool;
    Splitter *splitter;
    ThreadCounts *threads;  // one for each of the pool's
    const Slice *documents; // that are being counted
    size_t pieces_allowed;  // there was memory for this many
};

BpeTrainer *bpe_trainer_new(Pool *pool) {
    Splitter *splitter = splitter_new(NANOCHAT_SPLIT_PATTERN);
    if (!splitter) return NULL;
    BpeTrainer *trainer = NEW(BpeTrainer, 1);
    *trainer = (BpeTrainer){.pool = pool, .splitter = splitter, .threads = NEW(ThreadCounts, pool_threads(pool))};
    return trainer;
}

static void thread_counts_clear(ThreadCounts *thread) {
    string_table_free(&thread->counts.pieces);
    free(thread->counts.occurrences.items);
    free(thread->error);
    *thread = (ThreadCounts){0};
}

void bpe_trainer_free(BpeTrainer *trainer) {
    if (!trainer) return;
    for (int i = 0; i < pool_threads(trainer->pool); i++) thread_counts_clear(&trainer->threads[i]);
    free(trainer->threads);
    splitter_free(trainer->splitter);
    free(trainer);
}

static void add_occurrences(PieceCounts *counts, Slice piece, int64_t occurrences) {
    size_t index = string_table_add(&counts->pieces, piece);
    if (index == counts->occurrences.count) PUSH(&counts->occurrences, 0);
    counts->occurrences.items[index] += occurrences;
}

static bool count_piece(void *counts, Slice piece) {
    add_occurrences(counts, piece, 1);
    return true;
}

static void count_document(void *context, int64_t index, int worker) {
    BpeTrainer *trainer = context;
    ThreadCounts *thread = &trainer->threads[worker];
    if (thread->error) return;
    if (!splitter_run(trainer->splitter, trainer->documents[index], count_piece, &thread->counts))
        thread->error = format_string("%s", error_message());
}

// Moves to the first thread the counts of each other thread that has more than `max_pieces`.
static void gather_counts(BpeTrainer *trainer, size_t max_pieces) {
    PieceCounts *total = &trainer->threads[0].counts;
    for (int thread = 1; thread < pool_threads(trainer->pool); thread++) {
        const PieceCounts *counts = &trainer->threads[thread].counts;
        if (counts->occurrences.count <= max_pieces) continue;
        for (size_t i = 0; i < counts->occurrences.count; i++)
            add_occurrences(total, counts->pieces.keys.items[i], counts->occurrences.items[i]);
        thread_counts_clear(&trainer->threads[thread]);
    }
}

// The tables double as they grow, and the new documents may be all new pieces, of a few bytes each.
static bool check_memory_for_counts(BpeTrainer *trainer, const Slice *documents, size_t count) {
    enum { BYTES_PER_PIECE = 80, SHORT_PIECE_BYTES = 4, UNCHECKED_PIECES = 1 << 16 };
    size_t pieces = trainer->threads[0].counts.occurrences.count;
    for (size_t i = 0; i < count; i++) pieces += documents[i].size / SHORT_PIECE_BYTES;
    if (pieces <= MAX(trainer->pieces_allowed, UNCHECKED_PIECES)) return true;
    trainer->pieces_allowed = pieces + pieces / 8;
    return memory_check(memory_now(), BYTES_PER_PIECE * (double)pieces, "counting the text's words");
}

bool bpe_trainer_count(BpeTrainer *trainer, const Slice *documents, size_t count) {
    if (!check_memory_for_counts(trainer, documents, count)) return false;
    trainer->documents = documents;
    pool_run(trainer->pool, (int64_t)count, count_document, trainer);
    for (int i = 0; i < pool_threads(trainer->pool); i++)
        if (trainer->threads[i].error) return fail("%s", trainer->threads[i].error);
    gather_counts(trainer, MAX_PIECES_PER_THREAD);
    return true;
}

static bool build_vocabulary(const PieceCounts *counts, int32_t vocab_size, Tokenizer *tokenizer) {
    tokenizer_add_pattern(tokenizer, NANOCHAT_SPLIT_PATTERN);
    for (int byte = 0; byte < 256; byte++) {
        char character = (char)byte;
        if (!tokenizer_add(tokenizer, (Slice){&character, 1}, false)) return false;
    }
    if (!learn_merges(counts, vocab_size - SPECIAL_TOKEN_COUNT, tokenizer)) return false;
    for (int i = 0; i < SPECIAL_TOKEN_COUNT; i++)
        if (!tokenizer_add(tokenizer, slice_of(SPECIAL_TOKEN_NAMES[i]), true)) return false;
    return tokenizer_finish(tokenizer);
}

Tokenizer *bpe_trainer_finish(BpeTrainer *trainer, int32_t vocab_size) {
    gather_counts(trainer, 0);
    Tokenizer *tokenizer = tokenizer_new();
    if (build_vocabulary(&trainer->threads[0].counts, vocab_size, tokenizer)) return tokenizer;
    tokenizer_free(tokenizer);
    return NULL;
}
