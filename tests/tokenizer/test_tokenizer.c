#include "support/support.h"

#include "chat/conversation.h"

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

TEST(golden_conversations) {
    AUTO_JSON json_t *cases = golden_cases();
    Tokenizer *tokenizer = golden_tokenizer();
    for (size_t i = 0; i < 2; i++) {
        const json_t *expected = json_array_get(json_object_get(cases, "conversations"), i);
        AUTO(ints_free) Ints ids = {0};
        AUTO(ints_free) Ints mask = {0};
        OK(render_conversation(tokenizer, json_object_get(expected, "messages"), &ids, &mask));
        assert_ints_equal(&ids, json_object_get(expected, "ids"));
        assert_ints_equal(&mask, json_object_get(expected, "mask"));
    }
    tokenizer_free(tokenizer);
}

TEST(malformed_conversations_are_named) {
    static const char *const cases[][2] = {
        {"[{\"role\": \"system\", \"content\": \"x\"}]", "a system message needs a user message"},
        {"[]", "has no messages"},
        {"[{\"role\": \"assistant\", \"content\": \"x\"}]", "message 1: its role is \"assistant\" where \"user\""},
        {"[{\"role\": \"user\", \"content\": 3}]", "message 1: its content"},
        {"[{\"role\": \"user\", \"content\": \"\"}, {\"role\": \"assistant\", \"content\": [{\"type\": \"image\", "
         "\"text\": \"\"}]}]",
         "message 2: a part has the type \"image\""},
    };
    Tokenizer *tokenizer = golden_tokenizer();
    for (int i = 0; i < COUNT_OF(cases); i++) {
        AUTO_JSON json_t *messages = json_loads(cases[i][0], 0, NULL);
        AUTO(ints_free) Ints ids = {0};
        REFUSED(render_conversation(tokenizer, messages, &ids, NULL), cases[i][1]);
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

static void add_piece(void *out, Slice piece) { text_printf(out, "[%.*s]", (int)piece.size, piece.data); }

TEST(white_space_is_unicodes) { // U+180E is not; U+0085 and U+3000 are
    Splitter *splitter = splitter_new(NANOCHAT_SPLIT_PATTERN);
    AUTO(text_free) Text pieces = {0};
    OK(splitter_run(splitter, slice_of("!\xE1\xA0\x8E!\xC2\x85!\xE3\x80\x80!"), add_piece, &pieces));
    assert_string_equal(pieces.items, "[!\xE1\xA0\x8E!][\xC2\x85][!][\xE3\x80\x80][!]");
    REFUSED(splitter_run(splitter, slice_of("ab\xED\xA0\x80"), add_piece, &pieces), "not valid UTF-8 at byte 2");
    splitter_free(splitter);
}

RUN_TESTS(ONCE(golden_ids), ONCE(golden_conversations), ONCE(malformed_conversations_are_named),
          ONCE(a_million_of_one_character), ONCE(white_space_is_unicodes))
