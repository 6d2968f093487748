// The pairs are counted once. After that, a merge visits only the words that hold its pair, and corrects the counts of
// the pairs on either side. A priority queue gives the most frequent pair.
#include "tokenizer/merges.h"

#include "base/heap.h"
#include "os/memory_info.h"
#include "os/progress.h"

// One distinct piece, as the tokens that it has been merged into so far.
typedef struct {
    int32_t *ids;
    size_t size;
    int64_t occurrences;
} Word;

typedef struct {
    int32_t left, right;
    int64_t occurrences;
    Ints words; // the indices of the words that have held it. Some may no longer
} Pair;

typedef struct {
    Arena arena; // holds the words
    Word *words;
    ARRAY(Pair) pairs;
    StringTable pair_index; // finds a pair by the bytes of its two ids
    size_t queued_pairs;    // the pairs from this index on are not yet in the queue
    Heap queue;
    size_t pairs_allowed; // there was memory for this many
} Learner;

static void learner_free(Learner *learner) {
    for (size_t i = 0; i < learner->pairs.count; i++) ints_free(&learner->pairs.items[i].words);
    free(learner->pairs.items);
    free(learner->queue.items);
    string_table_free(&learner->pair_index);
    arena_free(&learner->arena);
}

static Pair *find_or_add_pair(Learner *learner, int32_t left, int32_t right) {
    int32_t key[] = {left, right};
    size_t index = string_table_add(&learner->pair_index, (Slice){(const char *)key, sizeof key});
    if (index == learner->pairs.count) PUSH(&learner->pairs, (Pair){.left = left, .right = right});
    return &learner->pairs.items[index];
}

static void count_pair(Learner *learner, int32_t left, int32_t right, int32_t word) {
    Pair *pair = find_or_add_pair(learner, left, right);
    pair->occurrences += learner->words[word].occurrences;
    bool is_listed = pair->words.count && pair->words.items[pair->words.count - 1] == word;
    if (!is_listed) PUSH(&pair->words, word);
}

static void uncount_pair(Learner *learner, int32_t left, int32_t right, int32_t word) {
    find_or_add_pair(learner, left, right)->occurrences -= learner->words[word].occurrences;
}

// Small allocations abort when memory runs out, so it is asked for ahead: for each token of a word, its id and its
// place in a list that grows by doubling; for each pair, its entries in three such tables.
enum { BYTES_PER_WORD = 40, BYTES_PER_ID = 12, BYTES_PER_PAIR = 200, UNCHECKED_PAIRS = 1 << 16 };

static bool check_memory_for_words(const PieceCounts *counts) {
    double bytes = 0;
    for (size_t i = 0; i < counts->occurrences.count; i++)
        bytes += BYTES_PER_WORD + BYTES_PER_ID * (double)counts->pieces.keys.items[i].size;
    return memory_check(memory_now(), bytes + BYTES_PER_PAIR * UNCHECKED_PAIRS, "learning a tokenizer");
}

static bool check_memory_for_pairs(Learner *learner) {
    if (learner->pairs.count < learner->pairs_allowed) return true;
    learner->pairs_allowed = learner->pairs.count + MAX(learner->pairs.count / 4, UNCHECKED_PAIRS);
    return memory_check(memory_now(), BYTES_PER_PAIR * (double)learner->pairs.count, "learning more tokens");
}

static void learner_start(Learner *learner, const PieceCounts *counts) {
    learner->words = ARENA_NEW(&learner->arena, Word, counts->occurrences.count);
    for (int32_t word = 0; word < (int32_t)counts->occurrences.count; word++) {
        Slice piece = counts->pieces.keys.items[word];
        int32_t *ids = ARENA_NEW(&learner->arena, int32_t, piece.size);
        learner->words[word] = (Word){.ids = ids, .size = piece.size, .occurrences = counts->occurrences.items[word]};
        for (size_t at = 0; at < piece.size; at++) {
            ids[at] = (unsigned char)piece.data[at];
            if (at > 0) count_pair(learner, ids[at - 1], ids[at], word);
        }
    }
}

// The heap gives its smallest key first, so the key is the count negated.
static void enqueue(Learner *learner, size_t index) {
    const Pair *pair = &learner->pairs.items[index];
    if (pair->occurrences <= 0) return;
    int64_t both_ids = (int64_t)pair->left << 32 | pair->right;
    heap_push(&learner->queue, (HeapEntry){.key = -pair->occurrences, .tie = both_ids, .payload = (int64_t)index});
}

// The queue is updated lazily. A count rises only in the merge that creates its pair, so a queued count is never too
// low, and one that has fallen since is queued again when it comes to the top. Returns NULL if no pair is left.
static Pair *most_frequent_pair(Learner *learner) {
    for (; learner->queued_pairs < learner->pairs.count; learner->queued_pairs++)
        enqueue(learner, learner->queued_pairs);
    while (learner->queue.count) {
        HeapEntry top = heap_pop(&learner->queue);
        Pair *pair = &learner->pairs.items[top.payload];
        if (pair->occurrences == -top.key) return pair;
        enqueue(learner, (size_t)top.payload);
    }
    return NULL;
}

// Replaces each `left right` in the word with `merged`, in place.
static void merge_in_word(Learner *learner, int32_t word, int32_t left, int32_t right, int32_t merged) {
    int32_t *ids = learner->words[word].ids;
    size_t size = learner->words[word].size;
    size_t written = 0;
    for (size_t at = 0; at < size; written++) {
        bool is_pair = ids[at] == left && at + 1 < size && ids[at + 1] == right;
        if (!is_pair) {
            ids[written] = ids[at];
            at += 1;
            continue;
        }
        if (written > 0) {
            int32_t before = ids[written - 1];
            uncount_pair(learner, before, left, word);
            count_pair(learner, before, merged, word);
        }
        if (at + 2 < size) {
            int32_t after = ids[at + 2];
            uncount_pair(learner, right, after, word);
            count_pair(learner, merged, after, word);
        }
        ids[written] = merged;
        at += 2;
    }
    learner->words[word].size = written;
}

static bool add_joined_token(Tokenizer *tokenizer, int32_t left, int32_t right) {
    Slice first = tokenizer_bytes(tokenizer, left);
    Slice second = tokenizer_bytes(tokenizer, right);
    AUTO(text_free) Text joined = {0};
    text_append(&joined, first.data, first.size);
    text_append(&joined, second.data, second.size);
    return tokenizer_add(tokenizer, text_slice(&joined), false);
}

bool learn_merges(const PieceCounts *counts, int32_t token_count, Tokenizer *tokenizer) {
    if (!check_memory_for_words(counts)) return false;
    AUTO(learner_free) Learner learner = {.pairs_allowed = UNCHECKED_PAIRS};
    learner_start(&learner, counts);
    int32_t byte_tokens = tokenizer_size(tokenizer);
    Progress progress = progress_start(byte_tokens, token_count);
    for (int32_t merged = byte_tokens; merged < token_count; merged++) {
        if (!check_memory_for_pairs(&learner)) return false;
        Pair *best = most_frequent_pair(&learner);
        if (!best) break;
        Pair pair = *best; // taken out of the array, which merging may move
        *best = (Pair){0};
        for (size_t i = 0; i < pair.words.count; i++)
            merge_in_word(&learner, pair.words.items[i], pair.left, pair.right, merged);
        ints_free(&pair.words);
        if (!add_joined_token(tokenizer, pair.left, pair.right)) return false;
        progress_show(&progress, merged + 1, "merge %d/%d", merged + 1 - byte_tokens, token_count - byte_tokens);
    }
    return true;
}
