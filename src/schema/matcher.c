// Makes masks. A reply's state is a term, and a token is allowed if deriving by its bytes leaves something. Each
// derivative by a byte is kept in a table, so the grammar becomes a finite automaton as far as the reply explores it.
// A mask is then a walk down the vocabulary's tries, with one look-up for each node.
#include "schema/matcher.h"

#include "schema/derive.h"
#include "schema/grammar_parts.h"
#include "schema/string_rules.h"

enum {
    // Masks are made on the engine's thread, and every other reply waits meanwhile. So a matcher may spend many steps
    // of deriving now and then, but not on token after token.
    MAX_STEPS = 5000000,         // it starts with these, and can save up no more
    STEPS_EARNED = 100000,       // with each mask that it makes, and each token that it takes
    MAX_CACHE_BYTES = 8 << 20,   // past this, a matcher forgets all but its state before it goes on
    MAX_MATCHER_BYTES = 1 << 27, // past this, within one mask, it gives up
    TERM_BYTES = 192,            // roughly, with its notes and its place in the tables
    MIN_NODES_TO_KEEP = 1000,    // a mask that took a shorter walk is quicker to make again than to store
};
enum { BYTE_COUNT = 256, NOT_DERIVED = -1 };

typedef struct {
    TermId *next;   // [BYTE_COUNT], or NULL
    uint32_t *mask; // or NULL
} Cached;

struct Matcher {
    Grammar *grammar;
    const Vocabulary *vocabulary;
    TermId state;

    // All the rest is there only while the reply is under way, since far more replies wait their turn than run.
    bool is_under_way;
    Rules rules;          // the grammar's terms, and then those derived from them
    ARRAY(Cached) cached; // for each term
    Arena arena;          // what those point to
    size_t arena_bytes;
    uint32_t *scratch_mask;

    // The plain tokens that were allowed the last time that they had to be tried, and where that was.
    uint32_t *plain_mask;
    StringState plain_mask_state;
};

// ---- The cache ----

// Less the grammar's own terms, which forgetting can't free.
static size_t bytes_used(const Matcher *matcher) {
    size_t derived_terms = term_pool_size(&matcher->rules.pool) - term_pool_size(&matcher->grammar->rules.pool);
    return matcher->arena_bytes + derived_terms * TERM_BYTES;
}

static void cover_new_terms(Matcher *matcher) {
    while (matcher->cached.count < term_pool_size(&matcher->rules.pool)) PUSH(&matcher->cached, (Cached){0});
}

static void *cache_allocate(Matcher *matcher, size_t bytes) {
    matcher->arena_bytes += bytes;
    return arena_allocate(&matcher->arena, bytes, 1);
}

static void forget(Matcher *matcher) {
    Rules kept = rules_copy(&matcher->rules, term_pool_size(&matcher->grammar->rules.pool), &matcher->state);
    kept.steps_left = MAX(matcher->rules.steps_left, 0);
    rules_free(&matcher->rules);
    matcher->rules = kept;
    arena_free(&matcher->arena);
    matcher->arena_bytes = 0;
    matcher->cached.count = 0;
    cover_new_terms(matcher);
}

// This comes straight after the work, so that of a whole batch only one matcher at a time is over the limit.
static void trim_cache(Matcher *matcher) {
    if (bytes_used(matcher) > MAX_CACHE_BYTES) forget(matcher);
}

static void get_under_way(Matcher *matcher) {
    if (matcher->is_under_way) return;
    matcher->is_under_way = true;
    const Rules *base = &matcher->grammar->rules;
    matcher->rules = rules_copy(base, term_pool_size(&base->pool), &matcher->state);
    matcher->rules.steps_left = MAX_STEPS;
    matcher->scratch_mask = NEW(uint32_t, matcher->vocabulary->mask_words);
    matcher->plain_mask = NEW(uint32_t, matcher->vocabulary->mask_words);
    cover_new_terms(matcher);
}

// These two go around any deriving.
static void begin_work(Matcher *matcher) {
    get_under_way(matcher);
    matcher->rules.steps_left = MIN(matcher->rules.steps_left + STEPS_EARNED, MAX_STEPS);
}

static bool end_work(Matcher *matcher) {
    cover_new_terms(matcher);
    if (matcher->rules.steps_left >= 0) return true;
    matcher->plain_mask_state = (StringState){0};
    forget(matcher); // what was derived after the steps ran out is wrong
    return fail("the JSON schema has too many alternatives that fit the reply so far");
}

static TermId *transitions_of(Matcher *matcher, TermId state) {
    Cached *cached = &matcher->cached.items[state];
    if (cached->next) return cached->next;
    cached->next = cache_allocate(matcher, BYTE_COUNT * sizeof(TermId));
    for (int byte = 0; byte < BYTE_COUNT; byte++) cached->next[byte] = NOT_DERIVED;
    return cached->next;
}

static TermId derive_within_limits(Matcher *matcher, TermId state, uint8_t byte) {
    if (bytes_used(matcher) > MAX_MATCHER_BYTES) matcher->rules.steps_left = -1;
    TermId next = derive_by_byte(&matcher->rules, state, byte);
    cover_new_terms(matcher);
    return next;
}

// ---- Following a reply ----

Matcher *matcher_new(Grammar *grammar, const Vocabulary *vocabulary) {
    Matcher *matcher = NEW(Matcher, 1);
    atomic_fetch_add(&grammar->owners, 1);
    *matcher = (Matcher){.grammar = grammar, .vocabulary = vocabulary, .state = grammar->root};
    return matcher;
}

void matcher_stop(Matcher *matcher) {
    rules_free(&matcher->rules);
    free(matcher->cached.items);
    arena_free(&matcher->arena);
    free(matcher->scratch_mask);
    free(matcher->plain_mask);
    *matcher = (Matcher){.grammar = matcher->grammar, .vocabulary = matcher->vocabulary, .state = TERM_NOTHING};
}

void matcher_free(Matcher *matcher) {
    if (!matcher) return;
    matcher_stop(matcher);
    grammar_free(matcher->grammar);
    free(matcher);
}

bool matcher_accept_text(Matcher *matcher, Slice text) {
    begin_work(matcher);
    TermId state = matcher->state;
    size_t taken = 0;
    while (taken < text.size && state != TERM_NOTHING)
        state = derive_within_limits(matcher, state, (uint8_t)text.data[taken++]);
    if (!end_work(matcher)) return false;
    if (state == TERM_NOTHING) return fail("the text leaves the required format at its byte %zu", taken);
    matcher->state = state;
    trim_cache(matcher);
    return true;
}

bool matcher_accept_token(Matcher *matcher, int32_t token) {
    Token known = tokenizer_token(matcher->vocabulary->tokenizer, token);
    if (!known.is_special) return matcher_accept_text(matcher, known.bytes);
    begin_work(matcher);
    TermId state = derive_by_special_token(&matcher->rules, matcher->state, token, known.bytes);
    if (!end_work(matcher)) return false;
    if (state == TERM_NOTHING) return fail("the required format has no place for %s here", known.bytes.data);
    matcher->state = state;
    trim_cache(matcher);
    return true;
}

bool matcher_is_complete(const Matcher *matcher) {
    const Rules *rules = matcher->is_under_way ? &matcher->rules : &matcher->grammar->rules;
    return rule_traits(rules, matcher->state).is_nullable;
}

// ---- Masks ----

// Adds the trie's allowed tokens to the mask, and says how many nodes that took.
static size_t walk(Matcher *matcher, const ByteTrie *trie, uint32_t *mask) {
    // For each depth, the state before that byte.
    TermId states[MAX_TOKEN_BYTES + 1];
    TermId *transitions[MAX_TOKEN_BYTES + 1];
    states[0] = matcher->state;
    transitions[0] = transitions_of(matcher, matcher->state);
    size_t visited = 0;
    for (size_t at = 0; at < trie->count; visited++) {
        TrieNode node = trie->items[at++];
        TermId *next = &transitions[node.depth][node.byte];
        if (*next == NOT_DERIVED) *next = derive_within_limits(matcher, states[node.depth], node.byte);
        TermId state = *next;
        if (state == TERM_NOTHING) {
            at = node.after;
            continue;
        }
        set_token_bit(mask, node.token);
        states[node.depth + 1] = state;
        // Whether a node has children is hard to predict, so that is asked only if the state has no table yet.
        transitions[node.depth + 1] = matcher->cached.items[state].next;
        if (!transitions[node.depth + 1] && node.after > at)
            transitions[node.depth + 1] = transitions_of(matcher, state);
    }
    return visited;
}

static size_t add_special_tokens(Matcher *matcher, uint32_t *mask) {
    const Ints *specials = &matcher->vocabulary->special_tokens;
    for (size_t i = 0; i < specials->count; i++) {
        int32_t token = specials->items[i];
        Slice name = tokenizer_bytes(matcher->vocabulary->tokenizer, token);
        if (derive_by_special_token(&matcher->rules, matcher->state, token, name) != TERM_NOTHING)
            set_token_bit(mask, token);
    }
    return specials->count;
}

// A string that counts its characters is in a new state after every token, but mostly allows the same plain tokens.
static const uint32_t *allowed_plain_tokens(Matcher *matcher, size_t *visited) {
    const Vocabulary *vocabulary = matcher->vocabulary;
    int32_t room = rule_traits(&matcher->rules, matcher->state).plain_room;
    if (room != PLAIN_UNKNOWN) return vocabulary_plain_mask(vocabulary, room);

    StringState now = string_state_of(&matcher->rules, matcher->state), before = matcher->plain_mask_state;
    if (now.automaton && now.automaton == before.automaton &&
        automaton_places_look_alike(now.automaton, now.place, before.place, MAX_PLAIN_CHARACTERS))
        return matcher->plain_mask;
    memset(matcher->plain_mask, 0, vocabulary->mask_words * sizeof(uint32_t));
    *visited += walk(matcher, &vocabulary->plain_trie, matcher->plain_mask);
    matcher->plain_mask_state = now;
    return matcher->plain_mask;
}

// NULL if a limit is reached.
static const uint32_t *make_mask(Matcher *matcher) {
    const Vocabulary *vocabulary = matcher->vocabulary;
    uint32_t *mask = matcher->scratch_mask;
    size_t mask_bytes = vocabulary->mask_words * sizeof *mask;
    size_t visited = 0;
    begin_work(matcher);
    memcpy(mask, allowed_plain_tokens(matcher, &visited), mask_bytes);
    visited += walk(matcher, &vocabulary->other_trie, mask);
    if (rule_traits(&matcher->rules, matcher->state).takes_special) visited += add_special_tokens(matcher, mask);
    mask[vocabulary->no_token / BITS_IN_WORD] = 0;
    if (!end_work(matcher)) return NULL;
    if (visited >= MIN_NODES_TO_KEEP)
        matcher->cached.items[matcher->state].mask = memcpy(cache_allocate(matcher, mask_bytes), mask, mask_bytes);
    trim_cache(matcher);
    return mask;
}

MaskResult matcher_fill_mask(Matcher *matcher, uint32_t *mask, int64_t vocab_size) {
    const Vocabulary *vocabulary = matcher->vocabulary;
    get_under_way(matcher);
    const uint32_t *allowed = matcher->cached.items[matcher->state].mask;
    if (!allowed) allowed = make_mask(matcher);

    size_t words = (size_t)divide_up(vocab_size, BITS_IN_WORD);
    memset(mask, 0, words * sizeof *mask);
    if (!allowed) return MASK_FAILED;
    memcpy(mask, allowed, MIN(words, vocabulary->mask_words) * sizeof *mask);
    int64_t bits_in_last_word = vocab_size % BITS_IN_WORD;
    if (bits_in_last_word) mask[words - 1] &= (1U << bits_in_last_word) - 1;
    return memcmp(allowed, vocabulary->all, vocabulary->mask_words * sizeof *mask) == 0 ? MASK_ALL : MASK_SOME;
}
