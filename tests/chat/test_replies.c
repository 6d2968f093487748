// Streaming text, and a chat that outgrows its context.
#include "support/support.h"

#include "chat/fit.h"
#include "chat/reply.h"

enum { BOS = 321, USER_START, USER_END, ASSISTANT_START, ASSISTANT_END, CALL, CALL_END, OUTPUT, OUTPUT_END };

// Each piece of the stream is followed by a bar. `tokens` ends with -1.
static void check_stream(const int32_t *tokens, const char *expected) {
    Tokenizer *tokenizer = golden_tokenizer();
    ReplyText reply = {.tokenizer = tokenizer};
    AUTO(text_free) Text out = {0};
    for (; *tokens >= 0; tokens++) {
        reply_text_add(&reply, *tokens, &out);
        text_add(&out, "|");
    }
    reply_text_finish(&reply, &out);
    assert_string_equal(out.items, expected);
    tokenizer_free(tokenizer);
}

TEST(an_emoji_in_four_tokens_is_one_character) {
    check_stream((int32_t[]){0xF0, 0x9F, 0x99, 0x82, -1}, "|||\xF0\x9F\x99\x82|");
    check_stream((int32_t[]){0xF0, 0x9F, 'a', 0xE8, -1}, "||\xEF\xBF\xBD"
                                                         "a||\xEF\xBF\xBD");
}

TEST(calculator_calls_are_visible) {
    check_stream((int32_t[]){CALL, '2', CALL_END, OUTPUT, '2', OUTPUT_END, '!', -1}, "<<|2||=|2|>>|!|");
    check_stream((int32_t[]){CALL, '(', CALL_END, '!', CALL, -1}, "<<|(||>>!|<<|>>");
}

TEST(a_long_chat_loses_its_oldest_whole_turns) {
    Tokenizer *tokenizer = golden_tokenizer();
    ChatFormat format = chat_format_of(tokenizer);
    AUTO(conversation_free) Conversation chat = {0};
    conversation_add(&chat, ROLE_SYSTEM, slice_of("S"));
    AUTO(ints_free) Ints prompt = {0};
    size_t forgotten, total = 0;
    for (int turn = 0; turn < 200; turn++) {
        Slice question = {&(char){(char)('A' + turn % 26)}, 1};
        conversation_add(&chat, ROLE_USER, question);
        OK(conversation_fit(&chat, &format, 40, 18, &prompt, &forgotten));
        total += forgotten;
        ints_append(&conversation_add_empty(&chat, ROLE_ASSISTANT)->ids, (int32_t[]){'x'}, 1);
    }
    // Three turns fit. A fourth makes it forget a quarter of the context, which takes two.
    const int32_t expected[] = {BOS,      USER_START,      'S', '\n',          '\n',       'Q',
                                USER_END, ASSISTANT_START, 'x', ASSISTANT_END, USER_START, 'R',
                                USER_END, ASSISTANT_START};
    assert_int_equal(prompt.count, COUNT_OF(expected));
    assert_memory_equal(prompt.items, expected, sizeof expected);
    assert_int_equal(total, 198);
    conversation_add(&chat, ROLE_USER, slice_of("0123456789012345678901234567890123456789"));
    REFUSED(conversation_fit(&chat, &format, 40, 1, &prompt, &forgotten), "context is 40");
    assert_int_equal(chat.messages.count, 1 + 2 * 2 + 1); // nothing was dropped
    tokenizer_free(tokenizer);
}

static void add_turn(Conversation *chat, int number, size_t reply_size) {
    AUTO_FREE char *question = format_string("%d", number);
    conversation_add(chat, ROLE_USER, slice_of(question));
    if (reply_size == 0) return;
    Ints *reply = &conversation_add_empty(chat, ROLE_ASSISTANT)->ids;
    for (size_t i = 0; i < reply_size; i++) PUSH(reply, 'x');
}

TEST(a_client_that_sends_its_whole_history_mostly_keeps_the_same_start) {
    enum { CONTEXT = 1000, RESERVE = 250, TURNS = 150, REPLY = 13 }; // a turn has up to 20 tokens
    Tokenizer *tokenizer = golden_tokenizer();
    ChatFormat format = chat_format_of(tokenizer);
    size_t last_forgotten = 0;
    int new_starts = 0;
    for (int turns = 0; turns < TURNS; turns++) {
        AUTO(conversation_free) Conversation chat = {0};
        for (int turn = 0; turn <= turns; turn++) add_turn(&chat, turn, turn < turns ? REPLY : 0);
        AUTO(ints_free) Ints prompt = {0};
        size_t forgotten;
        OK(conversation_fit(&chat, &format, CONTEXT, RESERVE, &prompt, &forgotten));
        if (forgotten) assert_in_range(prompt.count, CONTEXT / 2 - 20, CONTEXT - RESERVE);
        new_starts += forgotten != last_forgotten;
        last_forgotten = forgotten;
    }
    assert_in_range(new_starts, 8, 9); // once for each 250 tokens after the first 750, where a turn at a time takes 110
    tokenizer_free(tokenizer);
}

TEST(a_long_turn_stays_for_as_long_as_it_fits) {
    Tokenizer *tokenizer = golden_tokenizer();
    ChatFormat format = chat_format_of(tokenizer);
    AUTO(conversation_free) Conversation chat = {0};
    add_turn(&chat, 0, 60);
    add_turn(&chat, 1, 700);
    add_turn(&chat, 2, 0);
    AUTO(ints_free) Ints prompt = {0};
    size_t forgotten;
    OK(conversation_fit(&chat, &format, 1000, 250, &prompt, &forgotten));
    assert_int_equal(forgotten, 1);
    assert_in_range(prompt.count, 700, 750);
    tokenizer_free(tokenizer);
}

RUN_TESTS(ONCE(a_client_that_sends_its_whole_history_mostly_keeps_the_same_start),
          ONCE(a_long_turn_stays_for_as_long_as_it_fits), ONCE(an_emoji_in_four_tokens_is_one_character),
          ONCE(calculator_calls_are_visible), ONCE(a_long_chat_loses_its_oldest_whole_turns))
