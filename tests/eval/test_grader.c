// The built-in rules for grading replies to a user's problems.
#include "support/support.h"

#include "eval/grader.h"

static double mark_by(const char *rule, const char *answer, const char *reply) {
    AUTO_JSON json_t *problem = json_pack("{s:[{s:s, s:s}, {s:s, s:s}]}", "messages", "role", "user", "content", "?",
                                          "role", "assistant", "content", answer);
    MarkedReply marked = {.problem = problem, .mark = -1};
    text_add(&marked.reply, reply);
    OK(grade_replies((Grader){.rule = rule}, NULL, &marked, 1));
    text_free(&marked.reply);
    return marked.mark;
}

TEST(rules) {
    static const struct {
        const char *rule, *answer, *reply;
        double mark;
    } cases[] = {
        {"exact", "42", " 42\n", 1},
        {"exact", "42", "It is 42", 0},
        {"exact", "Paris", "paris", 0},
        {"exact", "Paris", "<think>Rome?</think>\n\nParis", 1},
        {"exact", "<think>a</think>b", "<think>a</think>b", 1},
        {"contains", "Paris ", "It is Paris.", 1},
        {"contains", "Paris", "<think>Paris?</think>Rome", 0},
        {"contains", "Paris", "", 0},
        {"number", "It costs $1,200.50.", "about 1200.5 dollars", 1},
        {"number", "3 + 4\n#### 7", "7.0", 1},
        {"number", "7", "#### 7 in 2 steps", 1},
        {"number", "7", "-7", 0},
        {"number", "0", "none", 0},
        {"json", "{\"a\": 1, \"b\": [true, null]}", "{\"b\":[true,null],\"a\":1.0}", 1},
        {"json", "{\"a\": 1}", "Here:\n```json\n{\"a\": 1}\n```", 1},
        {"json", "{\"a\": 1}", "{\"a\": 1} and more", 0},
        {"json", "{\"a\": 1}", "{\"a\": \"1\"}", 0},
        {"json", "{\"a\": 1}", "{\"a\": 1, \"b\": 2}", 0},
        {"json", "{\"a\": 1}", "{\"a\": 2, \"a\": 1}", 0},
        {"json", "{\"a\": null}", "{\"b\": null}", 0},
        {"json", "[1, 2]", "[2, 1]", 0},
        {"json", "[1, 2]", "[1, 2, 3]", 0},
        {"json", "9007199254740993", "9007199254740992", 0},
        {"json", "oops", "oops", 0},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        CHECK(mark_by(cases[i].rule, cases[i].answer, cases[i].reply) == cases[i].mark, "%s: %s", cases[i].rule,
              cases[i].reply);
}

RUN_TESTS(ONCE(rules))
