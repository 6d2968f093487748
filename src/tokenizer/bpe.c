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
        int32_t merged = tokenizer->has_merges ? tokenizer->merged_ids.items[rank] : rank;
        if (tokenizer->has_special_keys && tokenizer->tokens.items[merged].is_special) continue;

        symbols[right].id = -1;
        symbols[left].id = merged;
        symbols[left].next = end;
        if (end < size) symbols[end].previous = left;
        queue_merge(bpe, piece, symbols[left].previous);
        queue_merge(bpe, piece, left);
    }
}

// The list of symbols while it is being made.
typedef struct {
    Symbol *symbols;
    int64_t size;        // of the piece
    int64_t first, last; // `size` and -1 while there are none
    bool ends_in_unknown;
} SymbolList;

static void append_symbol(SymbolList *list, int64_t at, int32_t id) {
    list->symbols[at] = (Symbol){.id = id, .previous = list->last, .next = list->size};
    if (list->last >= 0)
        list->symbols[list->last].next = at;
    else
        list->first = at;
    list->last = at;
    list->ends_in_unknown = false;
}

// With no token for the unknown, Transformers leaves out what a vocabulary lacks, and so must we to give the same ids.
static void append_unknown(const Tokenizer *tokenizer, SymbolList *list, Slice piece, int64_t at) {
    static atomic_bool has_warned;
    if (tokenizer->unknown >= 0) {
        if (!tokenizer->fuses_unknown || !list->ends_in_unknown) append_symbol(list, at, tokenizer->unknown);
        list->ends_in_unknown = true;
    } else if (!atomic_exchange(&has_warned, true)) {
        note("This tokenizer has no token for the byte 0x%02x, so such bytes are left out",
             (unsigned char)piece.data[at]);
    }
}

// Appends a symbol for each byte from `begin` to `end`, or else one unknown for them all.
static void append_bytes(const Tokenizer *tokenizer, SymbolList *list, Slice piece, int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; at++) {
        if (tokenizer->byte_ids[(unsigned char)piece.data[at]] >= 0) continue;
        append_unknown(tokenizer, list, piece, begin);
        return;
    }
    for (int64_t at = begin; at < end; at++)
        append_symbol(list, at, tokenizer->byte_ids[(unsigned char)piece.data[at]]);
}

// Returns the index of the first symbol.
static int64_t start_symbols(Bpe *bpe, Slice piece) {
    const Tokenizer *tokenizer = bpe->tokenizer;
    RESERVE(&bpe->symbols, piece.size);
    int64_t size = (int64_t)piece.size;
    SymbolList list = {.symbols = bpe->symbols.items, .size = size, .first = size, .last = -1};
    for (int64_t begin = 0; begin < size;) {
        int64_t end = begin + 1;
        int32_t id = tokenizer->byte_ids[(unsigned char)piece.data[begin]];
        if (tokenizer->is_on_characters) {
            while (end < size && utf8_is_continuation(piece.data[end])) end++;
            id = tokenizer_find(tokenizer, (Slice){piece.data + begin, (size_t)(end - begin)});
        }
        if (id >= 0)
            append_symbol(&list, begin, id);
        else
            append_bytes(tokenizer, &list, piece, begin, end);
        begin = end;
    }
    return list.first;
}

bool bpe_encode(Bpe *bpe, Slice piece, Ints *ids, ByteRanges *ranges) {
    const Tokenizer *tokenizer = bpe->tokenizer;
    if (piece.size > MAX_PIECE_BYTES && tokenizer->is_on_characters)
        return fail("a text that this tokenizer does not split is longer than the limit of %d bytes", MAX_PIECE_BYTES);
    if (piece.size > MAX_PIECE_BYTES)
        return fail("a word, or a run of one kind of character, is longer than the limit of %d bytes", MAX_PIECE_BYTES);
    int32_t whole = tokenizer->ignore_merges ? tokenizer_find(tokenizer, piece) : -1;
    if (whole >= 0) {
        PUSH(ids, whole);
        if (ranges) PUSH(ranges, (ByteRange){0, piece.size});
        return true;
    }

    int64_t size = (int64_t)piece.size;
    int64_t first = start_symbols(bpe, piece);
    const Symbol *symbols = bpe->symbols.items;
    for (int64_t at = first; at < size; at = symbols[at].next) queue_merge(bpe, piece, at);
    apply_merges(bpe, piece);
    for (int64_t at = first; at < size; at = symbols[at].next) {
        PUSH(ids, symbols[at].id);
        if (ranges) PUSH(ranges, (ByteRange){(size_t)at, (size_t)symbols[at].next});
    }
    return true;
}
