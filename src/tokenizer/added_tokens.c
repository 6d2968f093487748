// Finds added tokens in a text, by the rules of the `tokenizers` library.
#include "tokenizer/added_tokens.h"

#include <utf8proc.h>

typedef struct {
    int32_t parent, byte;
} Edge;

static Slice edge_key(const Edge *edge) { return (Slice){(const char *)edge, sizeof *edge}; }

bool trie_add(TokenTrie *trie, Slice spelling, AddedToken token) {
    if (!spelling.size) return fail("the added token %d is empty", token.id);
    if (spelling.size > MAX_ADDED_TOKEN_BYTES)
        return fail("the added token %d is longer than the limit of %d bytes", token.id, MAX_ADDED_TOKEN_BYTES);
    if (trie->token_at.count + spelling.size > MAX_ADDED_BYTES)
        return fail("its added tokens together are longer than the limit of %d bytes", MAX_ADDED_BYTES);
    int32_t node = 0;
    for (size_t i = 0; i < spelling.size; i++) {
        Edge edge = {node, (unsigned char)spelling.data[i]};
        node = string_table_add(&trie->edges, edge_key(&edge)) + 1;
        if ((size_t)node > trie->token_at.count) PUSH(&trie->token_at, -1);
    }
    if (trie->token_at.items[node - 1] < 0) trie->token_at.items[node - 1] = (int32_t)trie->tokens.count;
    PUSH(&trie->tokens, token);
    trie->is_first_byte[(unsigned char)spelling.data[0]] = true;
    return true;
}

void trie_free(TokenTrie *trie) {
    string_table_free(&trie->edges);
    ints_free(&trie->token_at);
    free(trie->tokens.items);
}

// ---- The characters around a match ----

static int32_t character_at(Slice text, size_t at) {
    int32_t character;
    utf8proc_iterate((const uint8_t *)text.data + at, (utf8proc_ssize_t)(text.size - at), &character);
    return character;
}

static size_t previous_start(Slice text, size_t at) {
    at--;
    while (at && utf8_is_continuation(text.data[at])) at--;
    return at;
}

static size_t next_start(Slice text, size_t at) {
    at++;
    while (at < text.size && utf8_is_continuation(text.data[at])) at++;
    return at;
}

static bool is_white_space(int32_t character) {
    enum { NEXT_LINE = 0x85 };
    if ((character >= '\t' && character <= '\r') || character == NEXT_LINE) return true;
    utf8proc_category_t category = utf8proc_category(character);
    return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

// A regular expression's \w: letters, marks, digits, the underscore and its kin, and the two joiners.
static bool is_word_character(int32_t character) {
    enum { NON_JOINER = 0x200C, JOINER = 0x200D };
    utf8proc_category_t category = utf8proc_category(character);
    if (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) return true;
    return category == UTF8PROC_CATEGORY_PC || character == NON_JOINER || character == JOINER;
}

static bool touches_word(Slice text, ByteRange name) {
    if (name.begin && is_word_character(character_at(text, previous_start(text, name.begin)))) return true;
    return name.end < text.size && is_word_character(character_at(text, name.end));
}

static ByteRange with_stripped_space(const TokenSearch *search, const AddedToken *token, ByteRange match) {
    Slice text = search->text;
    while (token->lstrip && match.begin > search->taken) {
        size_t before = previous_start(text, match.begin);
        if (!is_white_space(character_at(text, before))) break;
        match.begin = before;
    }
    if (!token->rstrip) return match;
    match.end = MAX(match.end, search->taken);
    while (match.end < text.size && is_white_space(character_at(text, match.end)))
        match.end = next_start(text, match.end);
    return match;
}

// ---- Searching ----

static bool may_match(const TokenSearch *search, const AddedToken *token, ByteRange name) {
    if (!token->is_special) return true;
    return search->allows_special && search->allows_special(search->context, name);
}

static const AddedToken *longest_at(const TokenSearch *search, size_t begin, ByteRange *name) {
    const TokenTrie *trie = search->trie;
    const AddedToken *longest = NULL;
    int32_t node = 0;
    for (size_t at = begin; at < search->text.size; at++) {
        Edge edge = {node, (unsigned char)search->text.data[at]};
        node = string_table_find(&trie->edges, edge_key(&edge)) + 1;
        if (!node) break;
        int32_t index = trie->token_at.items[node - 1];
        ByteRange range = {begin, at + 1};
        if (index < 0 || !may_match(search, &trie->tokens.items[index], range)) continue;
        longest = &trie->tokens.items[index];
        *name = range;
    }
    return longest;
}

const AddedToken *token_search_next(TokenSearch *search, ByteRange *match) {
    if (!search->trie->tokens.count) return NULL;
    while (search->at < search->text.size) {
        ByteRange name = {0};
        bool may_start = search->trie->is_first_byte[(unsigned char)search->text.data[search->at]];
        const AddedToken *token = may_start ? longest_at(search, search->at, &name) : NULL;
        if (!token) {
            search->at++;
            continue;
        }
        search->at = name.end;
        if (token->single_word && touches_word(search->text, name)) continue;
        *match = with_stripped_space(search, token, name);
        search->taken = match->end;
        return token;
    }
    return NULL;
}
