// Encoding and decoding.
#include "support/support.h"

TEST(golden_ids) {
    AUTO_JSON json_t *cases = golden_cases();
    Tokenizer *tokenizer = golden_tokenizer();
    const json_t *list = json_object_get(cases, "encode");
    assert_int_equal(json_array_size(list), 11);
    for (size_t i = 0; i < json_array_size(list); i++) {
        Slice text = json_slice(json_object_get(json_array_get(list, i), "text"));
        AUTO(ints_free) Ints ids = {0};
        AUTO(text_free) Text back = {0};
        OK(tokenizer_encode(tokenizer, text, &ids));
        assert_ints_equal(&ids, json_object_get(json_array_get(list, i), "ids"));
        tokenizer_decode(tokenizer, ids.items, ids.count, &back);
        assert_true(slice_equal(text_slice(&back), text));
    }
    tokenizer_free(tokenizer);
}

TEST(a_million_of_one_character) {
    enum { SIZE = 1000000 };
    static const struct {
        char character;
        size_t tokens;
    } cases[] = {{'l', SIZE / 2}, {'-', SIZE}, {' ', SIZE}, {'\n', SIZE}}; // the vocabulary has "ll"
    Tokenizer *tokenizer = golden_tokenizer();
    AUTO_FREE char *text = NEW(char, SIZE);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        AUTO(ints_free) Ints ids = {0};
        OK(tokenizer_encode(tokenizer, (Slice){memset(text, cases[i].character, SIZE), SIZE}, &ids));
        assert_int_equal(ids.count, cases[i].tokens);
    }
    tokenizer_free(tokenizer);
}

static bool add_piece(void *out, Slice piece) {
    text_printf(out, "[%.*s]", (int)piece.size, piece.data);
    return true;
}

TEST(white_space_is_unicodes) { // U+180E is not; U+0085 and U+3000 are
    Splitter *splitter = splitter_new(NANOCHAT_SPLIT_PATTERN);
    AUTO(text_free) Text pieces = {0};
    OK(splitter_run(splitter, slice_of("!\xE1\xA0\x8E!\xC2\x85!\xE3\x80\x80!"), add_piece, &pieces));
    assert_string_equal(pieces.items, "[!\xE1\xA0\x8E!][\xC2\x85][!][\xE3\x80\x80][!]");
    REFUSED(splitter_run(splitter, slice_of("ab\xED\xA0\x80"), add_piece, &pieces), "not valid UTF-8 at byte 2");
    splitter_free(splitter);
}

RUN_TESTS(ONCE(golden_ids), ONCE(a_million_of_one_character), ONCE(white_space_is_unicodes))
