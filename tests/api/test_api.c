// The public header, as a program that embeds the engine uses it.
#include "support/support.h"

#include <nanochat.h>

enum { VOCAB = 330 }; // of the golden model

// Its tokenizer's special tokens. Every byte is its own id.
enum {
    BOS = 321,
    USER_START,
    USER_END,
    ASSISTANT_START,
    ASSISTANT_END,
    CALL_START,
    CALL_END,
    OUTPUT_START,
    OUTPUT_END
};

static Nanochat *open_golden(void) {
    NanochatOptions options = {
        .size = sizeof options,
        .model = GOLDEN "home/base_checkpoints/start",
        .tokenizer = GOLDEN "home/tokenizer",
        .device = "cpu",
        .batch_size = 2,
    };
    Nanochat *model = nanochat_open(&options);
    OK(model);
    return model;
}

// A system message, and a reply that calls the calculator between two of the user's messages.
static NanochatTokens example_prompt(const Nanochat *model) {
    NanochatTokens prompt = {0};
    OK(nanochat_chat_prompt(model, "S", (const char *[]){"a", "<<2*3=6>>", "b"}, 3, &prompt));
    return prompt;
}

static void read_all(NanochatReply *reply, Text *out) {
    for (;;) {
        const char *text;
        int status = nanochat_read(reply, &text);
        if (status == 0) return;
        assert_int_equal(status, 1);
        text_add(out, text);
    }
}

TEST(a_chat_prompt_has_the_turns_and_their_calculator_calls) {
    Nanochat *model = open_golden();
    AUTO(nanochat_tokens_free) NanochatTokens prompt = example_prompt(model);
    // clang-format off
    const int32_t expected[] = {
        BOS, USER_START, 'S', '\n', '\n', 'a', USER_END,
        ASSISTANT_START, CALL_START, '2', '*', '3', CALL_END, OUTPUT_START, '6', OUTPUT_END, ASSISTANT_END,
        USER_START, 'b', USER_END,
        ASSISTANT_START,
    };
    // clang-format on
    assert_int_equal(prompt.count, COUNT_OF(expected));
    assert_memory_equal(prompt.ids, expected, sizeof expected);
    nanochat_close(model);
}

TEST(replies_under_way_together_repeat_by_their_seed) {
    enum { READ = 3, MAX_TOKENS = 12 };
    Nanochat *model = open_golden();
    AUTO(nanochat_tokens_free) NanochatTokens prompt = example_prompt(model);
    NanochatReply *replies[READ + 1];
    for (int i = 0; i < COUNT_OF(replies); i++) {
        NanochatSampling sampling = {
            .size = sizeof sampling, .temperature = 1, .seed = i % 2, .max_tokens = MAX_TOKENS};
        replies[i] = nanochat_generate(model, prompt, &sampling);
        OK(replies[i]);
    }
    nanochat_reply_free(replies[READ]); // freeing one unread must not disturb the others

    // They are read last to first, and there are more of them than the batch holds.
    Text texts[READ] = {0};
    for (int i = READ - 1; i >= 0; i--) read_all(replies[i], &texts[i]);
    assert_string_equal(texts[0].items, texts[2].items);
    assert_string_not_equal(texts[0].items, texts[1].items);
    assert_in_range(nanochat_reply_tokens(replies[0]).count, 1, MAX_TOKENS);
    for (int i = 0; i < READ; i++) {
        text_free(&texts[i]);
        nanochat_reply_free(replies[i]);
    }
    nanochat_close(model);
}

// Frees the reply.
static NanochatEnding answer(Nanochat *model, NanochatSampling sampling, Text *out) {
    AUTO(nanochat_tokens_free) NanochatTokens prompt = example_prompt(model);
    NanochatReply *reply = nanochat_generate(model, prompt, &sampling);
    OK(reply);
    assert_int_equal(nanochat_reply_ending(reply), NANOCHAT_UNFINISHED);
    text_free(out);
    read_all(reply, out);
    NanochatEnding ending = nanochat_reply_ending(reply);
    nanochat_reply_free(reply);
    return ending;
}

TEST(a_reply_fits_its_schema_or_says_that_it_was_cut_short) {
    Nanochat *model = open_golden();
    AUTO(text_free) Text text = {0};
    NanochatSampling sampling = {.size = sizeof sampling,
                                 .temperature = 1,
                                 .json_schema = "{\"type\": \"integer\", \"minimum\": 100, \"maximum\": 199}"};
    assert_int_equal(answer(model, sampling, &text), NANOCHAT_STOPPED);
    AUTO_JSON json_t *value = json_loads(text.items, JSON_DECODE_ANY, NULL);
    assert_in_range(json_integer_value(value), 100, 199);
    sampling.max_tokens = 2;
    assert_int_equal(answer(model, sampling, &text), NANOCHAT_CUT_SHORT);
    sampling.json_schema = "{\"if\": {}}";
    REFUSED(nanochat_generate(model, ((NanochatTokens){(int32_t[]){BOS}, 1}), &sampling), "\"if\" at #");
    nanochat_close(model);
}

TEST(biases_and_penalties_count_only_if_the_callers_struct_has_them) {
    Nanochat *model = open_golden();
    AUTO(text_free) Text text = {0};
    const NanochatBias biases[] = {{'x', 100}};
    NanochatSampling sampling = {.size = sizeof sampling, .max_tokens = 3, .biases = biases, .bias_count = 1};
    answer(model, sampling, &text);
    assert_string_equal(text.items, "xxx");

    // A repetition penalty this large takes back the bias, once the token has come.
    const NanochatBias two_biases[] = {{'x', 100}, {'y', 60}};
    sampling = (NanochatSampling){
        .size = sizeof sampling, .max_tokens = 2, .biases = two_biases, .bias_count = 2, .repetition_penalty = 100};
    answer(model, sampling, &text);
    assert_string_equal(text.items, "xy");

    sampling.min_p = 2;
    REFUSED(nanochat_generate(model, ((NanochatTokens){(int32_t[]){BOS}, 1}), &sampling), "min_p");
    sampling.size = offsetof(NanochatSampling, min_p); // as in the first release
    assert_int_equal(sampling.size, 6 * sizeof(int64_t));
    answer(model, sampling, &text);
    assert_string_not_equal(text.items, "xy");
    nanochat_close(model);
}

TEST(scores_match_the_golden_logits) {
    Nanochat *model = open_golden();
    AUTO_FREE int32_t *inputs = golden_tensor("inputs", I32);
    AUTO_FREE float *logits = golden_tensor("logits_row0", F32);
    float logprob;
    OK(nanochat_score(model, (NanochatTokens){inputs, 2}, &logprob));
    // The second token's log-probability is the log-softmax of the first position's logits.
    double sum = 0;
    for (int i = 0; i < VOCAB; i++) sum += exp((double)logits[i]);
    NEAR(logprob, logits[inputs[1]] - log(sum), 1e-4);
    nanochat_close(model);
}

TEST(wrong_calls_say_why) {
    REFUSED(nanochat_open(&(NanochatOptions){.model = "m"}), "size is 0");
    REFUSED(nanochat_open(&(NanochatOptions){.size = sizeof(NanochatOptions), .model = "/no/such/model"}),
            "/no/such/model");
    Nanochat *model = open_golden();
    AUTO(nanochat_tokens_free) NanochatTokens tokens = {0};
    REFUSED(nanochat_tokenize(model, "\xFF", true, &tokens), "UTF-8");
    REFUSED(nanochat_chat_prompt(model, NULL, NULL, 0, &tokens), "user");
    REFUSED(nanochat_generate(model, tokens, NULL), "empty");
    REFUSED(nanochat_generate(model, ((NanochatTokens){(int32_t[]){VOCAB}, 1}), NULL), "vocabulary of 330");
    assert_string_equal(nanochat_error(), error_message());
    nanochat_close(model);
}

RUN_TESTS(ONCE(a_chat_prompt_has_the_turns_and_their_calculator_calls),
          ONCE(replies_under_way_together_repeat_by_their_seed), ONCE(scores_match_the_golden_logits),
          ONCE(a_reply_fits_its_schema_or_says_that_it_was_cut_short),
          ONCE(biases_and_penalties_count_only_if_the_callers_struct_has_them), ONCE(wrong_calls_say_why))
