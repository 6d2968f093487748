// CORE's prompts, which must be upstream's to the token, and its mean.
#include "support/support.h"

#include "eval/core.h"
#include "eval/core_prompts.h"

// The items' contexts are A, B, C and so on, and each is answered by "!".
static json_t *lettered_items(int count) {
    json_t *items = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(
            items, json_pack("{s:o, s:s}", "context", json_sprintf("%c", 'A' + i % 26), "continuation", "!"));
    return items;
}

// Each option as "unscored|scored", with ";" after it.
static void expect_prompts(CoreTask task, const json_t *items, size_t index, size_t context, const char *expected) {
    Tokenizer *tokenizer = golden_tokenizer();
    AUTO(core_question_free) CoreQuestion question = {0};
    AUTO(text_free) Text text = {0};
    OK(core_question(&task, items, index, tokenizer, context, &question));
    for (size_t i = 0; i < question.options.count; i++) {
        CorePrompt prompt = question.options.items[i];
        tokenizer_decode(tokenizer, prompt.tokens.items, prompt.first, &text);
        text_add(&text, "|");
        tokenizer_decode(tokenizer, prompt.tokens.items + prompt.first, prompt.tokens.count - prompt.first, &text);
        text_add(&text, ";");
    }
    assert_string_equal(text.items, expected);
    tokenizer_free(tokenizer);
}

// Python samples one way from up to 85 others when it wants 10, or 21 when it wants 3, and another way from more.
TEST(shots_are_pythons) {
    static const struct {
        int count, shots, index;
        const char *letters;
    } cases[] = {{86, 10, 3, "UZOFETNUXC"}, {87, 10, 3, "UZOFETNCUX"}, {22, 3, 9, "RMT"},
                 {23, 3, 9, "RMT"},         {4, 10, 1, "DCA"},         {1, 10, 0, ""}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        AUTO_JSON json_t *items = lettered_items(cases[i].count);
        AUTO(text_free) Text expected = {0};
        text_add(&expected, "<|bos|>");
        for (const char *letter = cases[i].letters; *letter; letter++) text_printf(&expected, "%c!\n\n", *letter);
        text_printf(&expected, "%c|!;", 'A' + cases[i].index);
        expect_prompts((CoreTask){.kind = CORE_LANGUAGE_MODELING, .delimiter = "", .shots = cases[i].shots}, items,
                       cases[i].index, 256, expected.items);
    }
}

TEST(spans_and_cuts) {
    AUTO_JSON json_t *items = json_loads("[{\"query\": \"Q\", \"choices\": [\"123\", \"14\"], \"gold\": 0,"
                                         "  \"context_options\": [\"12\", \"32\"], \"continuation\": \"78\","
                                         "  \"context\": \"\\u3000 4\\u00e9\\u00a0\\u2003\\n\"}]",
                                         0, NULL);
    CoreTask task = {.kind = CORE_MULTIPLE_CHOICE, .delimiter = ": "};
    expect_prompts(task, items, 0, 256, "<|bos|>Q: 1|23;<|bos|>Q: 1|4;");
    expect_prompts(task, items, 0, 4, " 1|23;: 1|4;");
    expect_prompts(task, items, 0, 2, "2|3;1|4;");
    task.kind = CORE_SCHEMA;
    expect_prompts(task, items, 0, 256, "<|bos|>1|2: 78;<|bos|>3|2: 78;");
    task.kind = CORE_LANGUAGE_MODELING;
    expect_prompts(task, items, 0, 256, "<|bos|>4\u00E9:| 78;");
}

// GPT-2 XL's published accuracy on each task must give its published CORE.
TEST(the_core_of_gpt2_xl) {
    static const struct {
        double accuracy, chance_percent;
    } published[] = {{0.502, 25}, {0.092, 0},  {0.531, 0},     {0.595, 25}, {0.299, 25},   {0.67, 50},
                     {0.227, 20}, {0.725, 50}, {0.346, 25},    {0.523, 0},  {0.512, 25},   {0.714286, 50},
                     {0.569, 50}, {0.247, 0},  {0.273913, 20}, {0.417, 0},  {0.157143, 0}, {0.09375, 0},
                     {0.309, 0},  {0.28, 0},   {0.619, 62},    {0.25, 9.1}};
    AUTO(core_tasks_free) CoreTasks tasks = {0};
    json_t *results = json_object();
    AUTO_JSON json_t *scores = json_pack("{s:o}", "results", results);
    for (int i = 0; i < COUNT_OF(published); i++) {
        PUSH(&tasks, (CoreTask){.label = format_string("%d", i), .chance = published[i].chance_percent / 100});
        json_object_set_new(results, tasks.items[i].label, json_real(published[i].accuracy));
    }
    core_summarize(&tasks, scores);
    assert_int_equal(tasks.count, 22);
    NEAR(json_real_value(json_object_get(scores, "core_metric")), 0.256525, 5e-7);
}

RUN_TESTS(ONCE(shots_are_pythons), ONCE(spans_and_cuts), ONCE(the_core_of_gpt2_xl))
