// Compiles a schema, and writes random replies under its masks. None may meet a dead end, and each that ends must be
// valid to target_schema_validator.c, which shares no code with the compiler.
#include "fuzz/fuzz.h"
#include "fuzz/target_schema_validator.h"
#include "schema/matcher.h"

enum { MAX_REPLY_TOKENS = 120, MASK_WORDS = 16 };

static bool is_allowed(const uint32_t *mask, int32_t token) { return mask[token / 32] >> (token % 32) & 1; }

// It favours the tokens that close things, so that most replies end. -1 if the mask is empty.
static int32_t random_token(Random *random, const uint32_t *mask, int32_t vocab_size) {
    static const char FAVOURITES[] = "\"\"\"}}]],\\u.e-09";
    for (int i = 0; i < 3; i++) {
        char byte = FAVOURITES[random_below(random, strlen(FAVOURITES))];
        if (is_allowed(mask, byte)) return byte;
    }
    AUTO(ints_free) Ints allowed = {0};
    for (int32_t token = 0; token < vocab_size; token++)
        if (is_allowed(mask, token)) PUSH(&allowed, token);
    return allowed.count ? allowed.items[random_below(random, allowed.count)] : -1;
}

// False if the reply was cut short.
static bool write_reply(Grammar *grammar, Random *random, Text *reply) {
    static Vocabulary *vocabulary;
    const Tokenizer *tokenizer = byte_tokenizer();
    if (!vocabulary) vocabulary = vocabulary_new(tokenizer);
    AUTO(matcher_release) Matcher *matcher = matcher_new(grammar, vocabulary);
    for (int count = 0; count < MAX_REPLY_TOKENS; count++) {
        uint32_t mask[MASK_WORDS];
        if (matcher_fill_mask(matcher, mask, tokenizer_size(tokenizer)) == MASK_FAILED) return false;
        int32_t token = random_token(random, mask, tokenizer_size(tokenizer));
        if (matcher_is_complete(matcher) && (token < 0 || random_below(random, 4) == 0)) return true;
        REQUIRE(token >= 0 && !tokenizer_token(tokenizer, token).is_special);
        int32_t other = (int32_t)random_below(random, (uint64_t)tokenizer_size(tokenizer));
        REQUIRE(is_allowed(mask, other) || !matcher_accept_token(matcher, other));
        REQUIRE(matcher_accept_token(matcher, token));
        text_append(reply, tokenizer_bytes(tokenizer, token).data, tokenizer_bytes(tokenizer, token).size);
    }
    return false;
}

// With no schema, the reply need only be JSON.
static void check_a_reply(Grammar *grammar, const json_t *schema, Random *random) {
    AUTO(text_free) Text reply = {0};
    if (!write_reply(grammar, random, &reply)) return;
    json_error_t error;
    AUTO_JSON json_t *value = json_parse(text_slice(&reply), JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    if (!value && json_error_code(&error) == json_error_null_byte_in_key) return; // valid, but not to jansson
    error_set(ERROR_FAILURE, "the reply is %s", reply.items);
    REQUIRE(value && (!schema || !is_surely_invalid(schema, value)));
}

bool fuzz_schema(Slice input) {
    json_error_t error;
    AUTO_JSON json_t *schema = json_parse(input, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    if (!schema) return fail("%s", error.text);
    Random random = random_stream(strtoull(fingerprint_of(input).hex + 16, NULL, 16), 0);
    AUTO(grammar_release) Grammar *grammar = grammar_for_schema(schema);
    if (grammar) {
        check_a_reply(grammar, schema, &random);
        return true;
    }
    AUTO_FREE char *refusal = strdup(error_message());
    grammar = grammar_new();
    REQUIRE(grammar_set_root(grammar, grammar_schema(grammar, schema, SCHEMA_LENIENT)));
    check_a_reply(grammar, NULL, &random);
    return fail("%s", refusal);
}
