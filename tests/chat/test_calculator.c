// The calculator, against what Python gives.
#include "support/support.h"

#include "chat/calculator.h"

static void check(const char *expression, const char *expected) {
    AUTO(text_free) Text result = {0};
    bool has_result = calculate(slice_of(expression), &result);
    CHECK(expected ? has_result && !strcmp(result.items, expected) : !has_result, "%.80s gave %s, not %s", expression,
          has_result ? result.items : "nothing", expected ? expected : "nothing");
}

TEST(golden_results) {
    AUTO_JSON json_t *cases = golden_cases();
    json_t *table = json_object_get(cases, "calculator");
    assert_int_equal(json_object_size(table), 20);
    for (void *at = json_object_iter(table); at; at = json_object_iter_next(table, at)) {
        const char *python = json_string_value(json_object_iter_value(at));
        // The one deliberate difference: a whole number has no ".0".
        AUTO_FREE char *expected =
            python ? duplicate(python, strlen(python) - (ends_with(python, ".0") ? 2 : 0)) : NULL;
        check(json_object_iter_key(at), expected);
    }
}

TEST(as_python_computes_and_prints) {
    static const char *const cases[][2] = {
        {"0.2*50", "10"},
        {"1//0.1", "9"},
        {"-7.5//2", "-4"},
        {"-2*-(3)//4", "1"},
        {"0*-1.5", "0"},
        {"10000000000000000/1", "1e+16"},
        {"9999999999999998/1", "9999999999999998"},
        {"1/10000", "0.0001"},
        {"100000000000000000000000000001/300000000000000000000000000000", "0.3333333333333333"},
        {"9007199254740993/1", "9007199254740992"},
        {" 00 + 007.5 ", "7.5"},
        {"'abc'.count('')", "4"},
        {"1 2", NULL},
        {"1.2.3", NULL},
        {"4/ /2", NULL},
        {"1//0.0", NULL},
        {"2(3)", NULL},
        {".", NULL},
        {"1e3", NULL},
        {"'a'.count('a') 1", NULL},
        {"'a'.upper()", NULL},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) check(cases[i][0], cases[i][1]);
}

TEST(deep_nesting_has_no_result) {
    char text[2002] = "";
    memset(text, '(', 1000);
    text[1000] = '1';
    memset(text + 1001, ')', 1000);
    check(text, NULL);
}

RUN_TESTS(ONCE(golden_results), ONCE(as_python_computes_and_prints), ONCE(deep_nesting_has_no_result))
