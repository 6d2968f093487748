// Merges the bytes of one piece into tokens. The tokens form a linked list and the possible merges a priority queue,
// which keeps a piece of a million letters from taking quadratic time.
#include "tokenizer/bpe.h"

#include <stdatomic.h>

#include "os/progress.h"

// A token of the piece so far. It is stored at the index of its first byte.
typedef struct Symbol {
    int32_t id;       // -1 once it has been merged into the symbol before
    int64_t previous; // -1 for the first
    int64_t next;     // the piece's size for the last
} Symbol;

void bpe_free(Bpe *bpe) {
    text_free(&bpe->encodable);
    free(bpe->symbols.items);
    free(bpe->candidates.items);
}

// Queues the merge of the symbol at `left` with the next, if they can merge. Among equal ranks the leftmost goes first.
static void queue_merge(Bpe *bpe, Slice piece, int64_t left) {
    const Tokenizer *tokenizer = bpe->tokenizer;
    const Symbol *symbols = bpe->symbols.items;
    if (left < 0 || symbols[left].next == (int64_t)piece.size) return;
    int64_t right = symbols[left].next;
    int64_t end = symbols[right].next;
    int32_t rank;
    if (tokenizer->has_merges) {
        int32_t pair[] = {symbols[left].id, symbols[right].id};
        rank = string_table_find(&tokenizer->merges, (Slice){(const char *)pair, sizeof pair});
    } else {
        rank = tokenizer_find(tokenizer, (Slice){piece.data + left, (size_t)(end - left)});
    }
    if (rank >= 0) heap_push(&bpe->candidates, (HeapEntry){.key = rank, .tie = left, .payload = end});
}

static void apply_merges(Bpe *bpe, Slice piece) {
    const Tokenizer *tokenizer = bpe->tokenizer;
    Symbol *symbols = bpe->symbols.items;
    int64_t size = (int64_t)piece.size;
    while (bpe->candidates.count) {
        HeapEntry merge = heap_pop(&bpe->candidates);
        int32_t rank = (int32_t)merge.key;
        int64_t left = merge.tie;
        int64_t right = symbols[left].next;
        int64_t end = merge.payload;
        // Either symbol may have merged with its other neighbour since this was queued.
        if (symbols[left].id < 0 || right == size || symbols[right].next != end) continue;

        symbols[right].id = -1;
        symbols[left].id = tokenizer->has_merges ? tokenizer->merged_ids.items[rank] : rank;
        symbols[left].next = end;
        if (end < size) symbols[end].previous = left;
        queue_merge(bpe, piece, symbols[left].previous);
        queue_merge(bpe, piece, left);
    }
}

// Transformers leaves out the bytes that a vocabulary lacks, and so must we to give the same ids.
static Slice without_unknown_bytes(Bpe *bpe, Slice piece) {
    static atomic_bool has_warned;
    bpe->encodable.count = 0;
    for (size_t i = 0; i < piece.size; i++) {
        unsigned char byte = (unsigned char)piece.data[i];
        if (bpe->tokenizer->byte_ids[byte] >= 0)
            PUSH(&bpe->encodable, (char)byte);
        else if (!atomic_exchange(&has_warned, true))
            note("This tokenizer has no token for the byte 0x%02x, so such bytes are left out", byte);
    }
    return text_slice(&bpe->encodable);
}

bool bpe_encode(Bpe *bpe, Slice piece, Ints *ids) {
    const Tokenizer *tokenizer = bpe->tokenizer;
    if (piece.size > MAX_PIECE_BYTES)
        return fail("a word, or a run of one kind of character, is longer than the limit of %d bytes", MAX_PIECE_BYTES);
    int32_t whole = tokenizer->ignore_merges ? tokenizer_find(tokenizer, piece) : -1;
    if (whole >= 0) {
        PUSH(ids, whole);
        return true;
    }
    if (tokenizer->has_merges) piece = without_unknown_bytes(bpe, piece);

    int64_t size = (int64_t)piece.size;
    RESERVE(&bpe->symbols, piece.size);
    Symbol *symbols = bpe->symbols.items;
    for (int64_t at = 0; at < size; at++) {
        unsigned char byte = (unsigned char)piece.data[at];
        symbols[at] = (Symbol){.id = tokenizer->byte_ids[byte], .previous = at - 1, .next = at + 1};
    }
    for (int64_t at = 0; at < size; at++) queue_merge(bpe, piece, at);
    apply_merges(bpe, piece);
    for (int64_t at = 0; at < size; at = symbols[at].next) PUSH(ids, symbols[at].id);
    return true;
}
