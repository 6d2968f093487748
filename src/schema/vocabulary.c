// Sorts a tokenizer's tokens into tries. That must be quick, since the first reply waits for it.
#include "schema/vocabulary.h"

#include <utf8proc.h>

#include "schema/char_set.h"

enum { NOT_PLAIN = -1 };
enum { KEY_BYTES = 8 };

// A token that is being sorted. Its first bytes are at hand, since following each pointer would miss the cache.
typedef struct {
    const uint8_t *bytes;
    int32_t token;
    uint32_t size;
    uint8_t first_bytes[KEY_BYTES];
} Entry;
typedef ARRAY(Entry) Entries;

// ---- Tries ----

enum { ENDED = 0, KEY_COUNT = 257, FEW_ENTRIES = 24 };

// ENDED, or one more than the byte.
static int key_at(const Entry *entry, size_t depth) {
    if (depth >= entry->size) return ENDED;
    return 1 + (depth < KEY_BYTES ? entry->first_bytes[depth] : entry->bytes[depth]);
}

static void insertion_sort(Entry *entries, size_t count, size_t depth) {
    for (size_t i = 1; i < count; i++) {
        Entry moved = entries[i];
        size_t at = i;
        for (; at > 0 && key_at(&entries[at - 1], depth) > key_at(&moved, depth); at--) entries[at] = entries[at - 1];
        entries[at] = moved;
    }
}

static void counting_sort(Entry *entries, size_t count, size_t depth, Entry *scratch) {
    uint32_t starts[KEY_COUNT + 1] = {0};
    for (size_t i = 0; i < count; i++) starts[key_at(&entries[i], depth) + 1]++;
    for (int key = 1; key < KEY_COUNT; key++) starts[key] += starts[key - 1];
    for (size_t i = 0; i < count; i++) scratch[starts[key_at(&entries[i], depth)]++] = entries[i];
    memcpy(entries, scratch, count * sizeof *entries);
}

typedef struct {
    ByteTrie *trie;
    int32_t no_token;
    Entry *scratch;
} TrieBuilder;

static void sort_by_byte(const TrieBuilder *builder, Entry *entries, size_t count, size_t depth) {
    if (count <= FEW_ENTRIES)
        insertion_sort(entries, count, depth);
    else
        counting_sort(entries, count, depth, builder->scratch);
}

// The rest of a token that shares it with no other. Most of a trie's nodes are such.
static void add_tail(const TrieBuilder *builder, const Entry *entry, size_t depth) {
    ByteTrie *trie = builder->trie;
    uint32_t after = (uint32_t)(trie->count + entry->size - depth);
    for (; depth < entry->size; depth++) {
        int32_t token = depth + 1 == entry->size ? entry->token : builder->no_token;
        PUSH(trie, (TrieNode){after, token, (uint16_t)depth, (uint8_t)(key_at(entry, depth) - 1)});
    }
}

// The entries agree before `depth`, are sorted by their byte there, and all have one.
static void add_children(const TrieBuilder *builder, Entry *entries, size_t count, size_t depth) {
    ByteTrie *trie = builder->trie;
    for (size_t first = 0, end = 0; first < count; first = end) {
        int key = key_at(&entries[first], depth);
        while (end < count && key_at(&entries[end], depth) == key) end++;
        if (end - first == 1) {
            add_tail(builder, &entries[first], depth);
            continue;
        }
        sort_by_byte(builder, entries + first, end - first, depth + 1);

        // Several tokens may have the same bytes, as "A" and <0x41> do. Each gets a node, and the last has the
        // children.
        TrieNode node = {.token = builder->no_token, .depth = (uint16_t)depth, .byte = (uint8_t)(key - 1)};
        do {
            if (key_at(&entries[first], depth + 1) == ENDED) node.token = entries[first++].token;
            node.after = (uint32_t)trie->count + 1;
            PUSH(trie, node);
        } while (first < end && key_at(&entries[first], depth + 1) == ENDED);

        size_t parent = trie->count - 1;
        add_children(builder, entries + first, end - first, depth + 1);
        trie->items[parent].after = (uint32_t)trie->count;
    }
}

// It frees the entries.
static ByteTrie trie_of(Entries *entries, int32_t no_token) {
    ByteTrie trie = {0};
    AUTO_FREE Entry *scratch = NEW(Entry, entries->count);
    TrieBuilder builder = {&trie, no_token, scratch};
    sort_by_byte(&builder, entries->items, entries->count, 0);
    add_children(&builder, entries->items, entries->count, 0);
    free(entries->items);
    return trie;
}

// ---- Plain tokens ----

static int32_t count_plain_characters(Slice text) {
    int32_t count = 0;
    for (size_t at = 0; at < text.size; count++) {
        int32_t code_point = (uint8_t)text.data[at];
        utf8proc_ssize_t size = 1;
        if (code_point > INT8_MAX)
            size = utf8proc_iterate((const uint8_t *)text.data + at, (utf8proc_ssize_t)(text.size - at), &code_point);
        bool is_small_letter = code_point >= 'a' && code_point <= 'z'; // as most are, which saves the call
        if (size < 0 || (!is_small_letter && !has_plain_character((CharRange){code_point, code_point})))
            return NOT_PLAIN;
        at += (size_t)size;
    }
    return count <= MAX_PLAIN_CHARACTERS ? count : NOT_PLAIN;
}

Vocabulary *vocabulary_new(const Tokenizer *tokenizer) {
    Vocabulary *vocabulary = NEW(Vocabulary, 1);
    size_t words = (size_t)divide_up(tokenizer_size(tokenizer), BITS_IN_WORD) + 1;
    *vocabulary = (Vocabulary){
        .tokenizer = tokenizer,
        .mask_words = words,
        .no_token = (int32_t)(words - 1) * BITS_IN_WORD,
        .plain = NEW(uint32_t, (MAX_PLAIN_CHARACTERS + 1) * words),
        .all = NEW(uint32_t, words),
    };

    Entries plain = {0}, others = {0};
    RESERVE(&plain, (size_t)tokenizer_size(tokenizer));
    for (int32_t id = 0; id < tokenizer_size(tokenizer); id++) {
        Token token = tokenizer_token(tokenizer, id);
        if (token.bytes.size == 0 || token.bytes.size > MAX_TOKEN_BYTES) continue;
        set_token_bit(vocabulary->all, id);
        if (token.is_special) {
            PUSH(&vocabulary->special_tokens, id);
            continue;
        }
        Entry entry = {.bytes = (const uint8_t *)token.bytes.data, .token = id, .size = (uint32_t)token.bytes.size};
        memcpy(entry.first_bytes, entry.bytes, MIN(entry.size, KEY_BYTES));
        int32_t characters = count_plain_characters(token.bytes);
        if (characters != NOT_PLAIN) set_token_bit(vocabulary_plain_mask(vocabulary, characters), id);
        Entries *entries = characters == NOT_PLAIN ? &others : &plain;
        PUSH(entries, entry);
    }
    // So far each mask has the plain tokens of just its own length.
    for (size_t i = 0; i < MAX_PLAIN_CHARACTERS * words; i++) vocabulary->plain[i + words] |= vocabulary->plain[i];
    vocabulary->plain_trie = trie_of(&plain, vocabulary->no_token);
    vocabulary->other_trie = trie_of(&others, vocabulary->no_token);
    return vocabulary;
}

void vocabulary_free(Vocabulary *vocabulary) {
    if (!vocabulary) return;
    free(vocabulary->plain_trie.items);
    free(vocabulary->other_trie.items);
    ints_free(&vocabulary->special_tokens);
    free(vocabulary->plain);
    free(vocabulary->all);
    free(vocabulary);
}
