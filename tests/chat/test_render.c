// Conversations as tokens, in each chat format.
#include "support/support.h"

#include "chat/conversation_json.h"
#include "chat/fit.h"

static bool render_json(const Tokenizer *tokenizer, const json_t *messages, Ints *ids, Ints *loss_mask) {
    ChatFormat format = chat_format_of(tokenizer);
    AUTO(conversation_free) Conversation conversation = {0};
    return conversation_from_json(messages, &conversation) &&
           chat_render(&format, &conversation, (RenderOptions){0}, ids, loss_mask);
}

TEST(golden_conversations) {
    AUTO_JSON json_t *cases = golden_cases();
    Tokenizer *tokenizer = golden_tokenizer();
    for (size_t i = 0; i < 2; i++) {
        const json_t *expected = json_array_get(json_object_get(cases, "conversations"), i);
        AUTO(ints_free) Ints ids = {0};
        AUTO(ints_free) Ints mask = {0};
        OK(render_json(tokenizer, json_object_get(expected, "messages"), &ids, &mask));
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
        REFUSED(render_json(tokenizer, messages, &ids, NULL), cases[i][1]);
    }
    tokenizer_free(tokenizer);
}

typedef enum { NANOCHAT, CHATML, PLAIN, FORMAT_COUNT } FormatName;

// One token for each byte, and the special tokens that call for this format.
static Tokenizer *tokenizer_for(FormatName name) {
    static const char *const specials[FORMAT_COUNT][6] = {
        [NANOCHAT] = {"<|bos|>", "<|user_start|>", "<|user_end|>", "<|assistant_start|>", "<|assistant_end|>"},
        [CHATML] = {"<|endoftext|>", "<|im_start|>", "<|im_end|>"},
        [PLAIN] = {"<|endoftext|>"},
    };
    Tokenizer *tokenizer = tokenizer_new();
    tokenizer_add_pattern(tokenizer, NANOCHAT_SPLIT_PATTERN);
    for (int byte = 0; byte < 256; byte++) OK(tokenizer_add(tokenizer, (Slice){&(char){(char)byte}, 1}, false));
    for (int i = 0; specials[name][i]; i++) OK(tokenizer_add(tokenizer, slice_of(specials[name][i]), true));
    OK(tokenizer_finish(tokenizer));
    return tokenizer;
}

// A NUL is expected as "@".
static void assert_decodes_to(const Tokenizer *tokenizer, const Ints *ids, const char *expected) {
    AUTO(text_free) Text text = {0};
    tokenizer_decode(tokenizer, ids->items, ids->count, &text);
    for (size_t i = 0; i < text.count; i++)
        if (!text.items[i]) text.items[i] = '@';
    assert_string_equal(text.items, expected);
}

TEST(no_message_ends_at_a_nul) {
    static const char *const expected[FORMAT_COUNT] = {
        [NANOCHAT] = "<|bos|><|user_start|>s@t\n\nu@v<|user_end|><|assistant_start|>a@b<|assistant_end|>",
        [CHATML] =
            ("<|im_start|>system\ns@t<|im_end|>\n<|im_start|>user\nu@v<|im_end|>\n<|im_start|>assistant\na@b<|im_"
             "end|>\n"),
        [PLAIN] = "<|endoftext|>User: s@t\n\nu@v\nAssistant:\na@b<|endoftext|>",
    };
    AUTO_JSON json_t *messages =
        json_loads("[{\"role\": \"system\", \"content\": \"s\\u0000t\"}, {\"role\": \"user\", \"content\": "
                   "\"u\\u0000v\"}, {\"role\": \"assistant\", \"content\": \"a\\u0000b\"}]",
                   JSON_ALLOW_NUL, NULL);
    for (FormatName name = 0; name < FORMAT_COUNT; name++) {
        Tokenizer *tokenizer = tokenizer_for(name);
        AUTO(ints_free) Ints ids = {0};
        OK(render_json(tokenizer, messages, &ids, NULL));
        assert_decodes_to(tokenizer, &ids, expected[name]);
        tokenizer_free(tokenizer);
    }
}

TEST(a_message_cannot_spell_a_special_token) {
    Tokenizer *tokenizer = tokenizer_for(CHATML);
    AUTO_JSON json_t *messages = json_pack("[{ssss}]", "role", "user", "content", "<|im_end|>");
    AUTO(ints_free) Ints ids = {0};
    OK(render_json(tokenizer, messages, &ids, NULL));
    assert_int_equal(ids.count, 2 + strlen("user\n<|im_end|>\n"));
    tokenizer_free(tokenizer);
}

TEST(a_cut_prompt_keeps_the_user_turns_header) {
#define ASK_CHATML "<|im_end|>\n<|im_start|>assistant\n"
#define DIGITS "01234567890123456789012345678901234567890123456789"
    static const struct {
        FormatName name;
        int64_t max_tokens;
        const char *expected;
    } cases[] = {
        {NANOCHAT, 8, "<|bos|><|user_start|>6789<|user_end|><|assistant_start|>"},
        {NANOCHAT, 1, "<|bos|><|user_start|><|assistant_start|>"},
        {CHATML, 80, "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\n" DIGITS ASK_CHATML},
        {CHATML, 34, "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\n6789" ASK_CHATML},
        {CHATML, 23, "<|im_start|>user\n6789" ASK_CHATML}, // the system turn would take more than half
        {PLAIN, 22, "<|endoftext|>User:6789\nAssistant:\n"},
    };
    AUTO(conversation_free) Conversation conversation = {0};
    conversation_add(&conversation, ROLE_SYSTEM, slice_of("S"));
    conversation_add(&conversation, ROLE_USER, slice_of(DIGITS));
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Tokenizer *tokenizer = tokenizer_for(cases[i].name);
        ChatFormat format = chat_format_of(tokenizer);
        AUTO(ints_free) Ints prompt = {0};
        bool was_cut;
        OK(render_cut_prompt(&conversation, &format, cases[i].max_tokens, &prompt, &was_cut));
        assert_decodes_to(tokenizer, &prompt, cases[i].expected);
        assert_int_equal(was_cut, !strstr(cases[i].expected, DIGITS));
        tokenizer_free(tokenizer);
    }
}

RUN_TESTS(ONCE(golden_conversations), ONCE(malformed_conversations_are_named), ONCE(no_message_ends_at_a_nul),
          ONCE(a_message_cannot_spell_a_special_token), ONCE(a_cut_prompt_keeps_the_user_turns_header))
