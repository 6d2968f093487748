// Masks, with their tries, caches and short cuts, against trying each token on its own.
#include "support/support.h"

#include "base/random.h"
#include "schema/derive.h"
#include "schema/grammar_parts.h"
#include "schema/matcher.h"

enum { PADDING = 70, MASK_WORDS = 16, MAX_REPLY_TOKENS = 60 };
enum { BOS, CALL_MARK, FIRST_BYTE }; // the ids of two special tokens, and then of each byte

// As in SentencePiece, a character may have a token of its own besides its bytes'. Other tokens split characters, span
// JSON's punctuation, or are too long to count as plain.
static Tokenizer *mixed_tokenizer(void) {
    // clang-format off
    static const char *const pieces[] = {
        "a", "\"", "é", " {", "{\"", "\":", "\": \"", "\",", "\"}", "\"]", "},", "}}", "[]", "\n  ", "  ", "ab", "abc",
        " the", "cde", "true", "null", "ull,", "12", "007", "99", ".5", "e-", "0,", "-1", "\\n", "\\\"", "\\u", "\\u00",
        "d83d", "a\"", "aé", "日本", "\xE6\x97", "\xA5\xE6", "\x98\x80\"", "😀", "α", "\xE2\x80\xA8", "a\nb", ".com",
        "abcdefghijklmnop", "abcdefghijklmnopq", "abcdefghijklmnopqrstuvw", ">{", ">x", "<call"};
    // clang-format on
    Tokenizer *tokenizer = tokenizer_new();
    tokenizer_add_pattern(tokenizer, "(?s).+");
    OK(tokenizer_add(tokenizer, slice_of("<|bos|>"), true) && tokenizer_add(tokenizer, slice_of("<call>"), true));
    for (int byte = 0; byte < 256; byte++) OK(tokenizer_add(tokenizer, (Slice){&(char){(char)byte}, 1}, false));
    for (int i = 0; i < COUNT_OF(pieces); i++) {
        AUTO_FREE char *key = format_string("piece %s", pieces[i]);
        OK(tokenizer_add_token(tokenizer, slice_of(pieces[i]), slice_of(key), NULL));
    }
    OK(tokenizer_finish(tokenizer));
    return tokenizer;
}

static bool has_bit(const uint32_t *mask, int32_t token) { return mask[token / 32] >> (token % 32) & 1; }

static TermId derive_by_token(Rules *rules, TermId state, const Tokenizer *tokenizer, int32_t id) {
    Token token = tokenizer_token(tokenizer, id);
    if (token.is_special) return derive_by_special_token(rules, state, id, token.bytes);
    for (size_t i = 0; i < token.bytes.size; i++) state = derive_by_byte(rules, state, (uint8_t)token.bytes.data[i]);
    return token.bytes.size ? state : TERM_NOTHING;
}

static void check_a_random_reply(const char *name, Grammar *grammar, const Vocabulary *vocabulary, Random *random) {
    AUTO(matcher_release) Matcher *matcher = matcher_new(grammar, vocabulary);
    TermId state = grammar->root;
    AUTO(rules_free) Rules rules = rules_copy(&grammar->rules, term_pool_size(&grammar->rules.pool), &state);
    rules.steps_left = INT64_MAX;
    int32_t vocab_size = tokenizer_size(vocabulary->tokenizer) + PADDING;
    for (int count = 0; count < MAX_REPLY_TOKENS; count++) {
        uint32_t mask[MASK_WORDS];
        OK(matcher_fill_mask(matcher, mask, vocab_size) != MASK_FAILED);
        AUTO(ints_free) Ints allowed = {0};
        for (int32_t token = 0; token < vocab_size; token++) {
            bool fits = derive_by_token(&rules, state, vocabulary->tokenizer, token) != TERM_NOTHING;
            CHECK(fits == has_bit(mask, token), "%s: the mask is wrong about token %d, after %d", name, token, count);
            if (fits) PUSH(&allowed, token);
        }
        CHECK(allowed.count || matcher_is_complete(matcher), "%s: a dead end", name);
        if (!allowed.count) return;
        // Half the time it is one of the last few, which are the longer tokens.
        size_t choices = random_below(random, 2) ? allowed.count : allowed.count / 5 + 1;
        int32_t token = allowed.items[allowed.count - 1 - random_below(random, choices)];
        OK(matcher_accept_token(matcher, token));
        state = derive_by_token(&rules, state, vocabulary->tokenizer, token);
    }
}

TEST(masks_equal_trying_each_token) {
    Tokenizer *tokenizer = mixed_tokenizer();
    Vocabulary *vocabulary = vocabulary_new(tokenizer);
    AUTO_JSON json_t *schemas = json_read_object(GOLDEN "../schema/schemas.json");
    OK(schemas);
    Random random = random_stream(1, 0);
    for (void *at = json_object_iter(schemas); at; at = json_object_iter_next(schemas, at)) {
        AUTO(grammar_release) Grammar *grammar = grammar_for_schema(json_object_iter_value(at));
        OK(grammar);
        for (int i = 0; i < 4; i++) check_a_random_reply(json_object_iter_key(at), grammar, vocabulary, &random);
    }
    vocabulary_free(vocabulary);
    tokenizer_free(tokenizer);
}

// Each character is a new state, and the last differ in which tokens still fit. The cache is emptied on the way.
TEST(a_long_counted_string_ends_exactly_at_its_limit) {
    enum { LENGTH = 6000 };
    Tokenizer *tokenizer = mixed_tokenizer();
    Vocabulary *vocabulary = vocabulary_new(tokenizer);
    int32_t sixteen_letters = tokenizer_find(tokenizer, slice_of("piece abcdefghijklmnop"));
    AUTO_JSON json_t *schema = json_pack("{s{ss si}}", "items", "pattern", "^[a-z]*$", "maxLength", LENGTH);
    Grammar *grammar = grammar_for_schema(schema);
    Matcher *matcher = matcher_new(grammar, vocabulary);
    grammar_free(grammar); // the matcher keeps it
    OK(matcher_accept_text(matcher, slice_of("[\"")));
    for (int length = 0; length <= LENGTH; length++) {
        uint32_t mask[MASK_WORDS];
        matcher_fill_mask(matcher, mask, tokenizer_size(tokenizer));
        assert_int_equal(has_bit(mask, sixteen_letters), length + 16 <= LENGTH);
        assert_int_equal(matcher_accept_text(matcher, slice_of("z")), length < LENGTH);
    }
    OK(matcher_accept_text(matcher, slice_of("\"]")) && matcher_is_complete(matcher));
    matcher_free(matcher);
    vocabulary_free(vocabulary);
    tokenizer_free(tokenizer);
}

TEST(a_matcher_that_meets_its_limit_says_so_and_stays_where_it_was) {
    enum { BRANCHES = 1000 };
    Tokenizer *tokenizer = mixed_tokenizer();
    Vocabulary *vocabulary = vocabulary_new(tokenizer);
    json_t *branches = json_array();
    for (int i = 0; i < BRANCHES; i++)
        json_array_append_new(branches, json_pack("{ss si}", "type", "string", "maxLength", BRANCHES + i));
    AUTO_JSON json_t *schema = json_pack("{so}", "anyOf", branches);
    AUTO(grammar_release) Grammar *grammar = grammar_for_schema(schema);
    Matcher *matcher = matcher_new(grammar, vocabulary);
    char letters[BRANCHES];
    memset(letters, 'a', sizeof letters);
    OK(matcher_accept_text(matcher, slice_of("\"")));
    REFUSED(matcher_accept_text(matcher, (Slice){letters, sizeof letters}), "too many alternatives");
    OK(matcher_accept_text(matcher, slice_of("aaa\"")) && matcher_is_complete(matcher));
    matcher_free(matcher);
    vocabulary_free(vocabulary);
    tokenizer_free(tokenizer);
}

// No one token meets the limit, but at this rate the reply would hold up all the others for as long as it went on.
TEST(a_matcher_may_not_spend_much_on_every_token) {
    enum { BRANCHES = 1000, LETTERS = 60 };
    Tokenizer *tokenizer = mixed_tokenizer();
    Vocabulary *vocabulary = vocabulary_new(tokenizer);
    json_t *branches = json_array();
    for (int i = 0; i < BRANCHES; i++)
        json_array_append_new(branches, json_pack("{ss si}", "type", "string", "maxLength", 100 * BRANCHES + i));
    AUTO_JSON json_t *schema = json_pack("{so}", "anyOf", branches);
    AUTO(grammar_release) Grammar *grammar = grammar_for_schema(schema);
    Matcher *matcher = matcher_new(grammar, vocabulary);
    char letters[LETTERS];
    memset(letters, 'a', sizeof letters);
    OK(matcher_accept_text(matcher, slice_of("\"")));
    int taken = 0;
    while (taken < 100 && matcher_accept_text(matcher, (Slice){letters, sizeof letters})) taken++;
    assert_in_range(taken, 2, 99);

    matcher_stop(matcher);
    uint32_t mask[MASK_WORDS];
    matcher_fill_mask(matcher, mask, tokenizer_size(tokenizer));
    for (int32_t token = 0; token < tokenizer_size(tokenizer); token++) assert_false(has_bit(mask, token));
    assert_false(matcher_is_complete(matcher));
    matcher_free(matcher);
    vocabulary_free(vocabulary);
    tokenizer_free(tokenizer);
}

TEST(special_tokens_fit_only_free_text_and_their_own_names) {
    Tokenizer *tokenizer = mixed_tokenizer();
    Vocabulary *vocabulary = vocabulary_new(tokenizer);
    Grammar *grammar = grammar_new();
    AUTO_JSON json_t *schema = json_pack("{ss}", "const", "<|bos|>");
    Rule call[] = {grammar_schema(grammar, schema, SCHEMA_STRICT), grammar_literal(grammar, slice_of("<|bos|>!"))};
    Trigger trigger = {slice_of("<call>"), grammar_sequence(grammar, call, COUNT_OF(call))};
    OK(grammar_set_root(grammar, grammar_free_text(grammar, &trigger, 1, true)));
    Matcher *matcher = matcher_new(grammar, vocabulary);
    uint32_t mask[MASK_WORDS];
    int32_t size = tokenizer_size(tokenizer);

    assert_int_equal(matcher_fill_mask(matcher, mask, size), MASK_ALL);
    OK(matcher_accept_token(matcher, BOS) && matcher_accept_text(matcher, slice_of("<call")));
    assert_int_equal(matcher_fill_mask(matcher, mask, size), MASK_SOME); // the token ">x" would break the call
    OK(matcher_accept_token(matcher, CALL_MARK) && !matcher_is_complete(matcher));
    OK(matcher_accept_text(matcher, slice_of("\"")));
    REFUSED(matcher_accept_token(matcher, BOS), "no place for <|bos|>");
    REFUSED(matcher_accept_text(matcher, slice_of("<|x")), "at its byte 3");
    OK(matcher_accept_text(matcher, slice_of("<|bos|>\"")));
    // A model may have fewer tokens than its tokenizer.
    matcher_fill_mask(matcher, mask, FIRST_BYTE + '<');
    OK(mask[0] == 1U << BOS && mask[1] == 0);
    OK(matcher_accept_token(matcher, BOS) && matcher_accept_token(matcher, FIRST_BYTE + '!'));
    OK(matcher_is_complete(matcher));

    matcher_free(matcher);
    grammar_free(grammar);
    vocabulary_free(vocabulary);
    tokenizer_free(tokenizer);
}

RUN_TESTS(ONCE(masks_equal_trying_each_token), ONCE(a_long_counted_string_ends_exactly_at_its_limit),
          ONCE(a_matcher_that_meets_its_limit_says_so_and_stays_where_it_was),
          ONCE(a_matcher_may_not_spend_much_on_every_token),
          ONCE(special_tokens_fit_only_free_text_and_their_own_names))
