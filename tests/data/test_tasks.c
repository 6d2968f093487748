// Problems, and the grading of replies to them.
#include "support/support.h"

#include "data/tasks.h"
#include "data/tasks_grading.h"

#define BYTES(literal) ((Slice){literal, sizeof(literal) - 1})

static json_t *problem_from(const ChatTask *task, const char *record) {
    AUTO_JSON json_t *parsed = json_loads(record, JSON_ALLOW_NUL, NULL);
    return task->problem_of(parsed);
}

static const char *question_of(const json_t *problem) {
    return json_text(json_array_get(problem_messages(problem), 0), "content");
}

TEST(multiple_choice_takes_digits_as_labels) {
    AUTO_JSON json_t *arc =
        problem_from(&ARC_EASY, "{\"question\": \"Why?\", \"answerKey\": \"3\", \"choices\": "
                                "{\"text\": [\"a\", \"b\", \"c\"], \"label\": [\"1\", \"2\", \"3\"]}}");
    assert_string_equal(question_of(arc), "Multiple Choice question: Why?\n- a=1\n- b=2\n- c=3\n\n"
                                          "Respond only with the letter of the correct answer.");
    assert_string_equal(problem_solution(arc).data, "3");
    AUTO_JSON json_t *mmlu =
        problem_from(&MMLU, "{\"question\": \"\", \"choices\": [\"a\", \"b\", \"c\", \"d\"], \"answer\": 3}");
    assert_string_equal(problem_solution(mmlu).data, "D");
    REFUSED(problem_from(&MMLU, "{\"question\": \"\", \"choices\": [\"a\", \"b\", \"c\", \"d\"], \"answer\": 4}"),
            "none of its choices");
    REFUSED(problem_from(&MMLU, "{\"question\": \"\", \"choices\": [\"a\"], \"answer\": 0}"), "1 choices for 4");
    REFUSED(problem_from(&ARC_EASY, "{\"question\": \"\", \"answerKey\": \"A\"}"), "none of its choices");
}

TEST(answers) {
    static const struct {
        const char *solution, *reply;
        bool is_right;
    } cases[] = {
        {"So <<2*600=1200>>1200.\n#### 1,200", "#### 1200", true},
        {"#### -3", "#### none #### -3 #### 4", true},
        {"#### 18", "#### 18.", false}, // as in GSM8K's own grader
        {"#### 18", "18", false},
        {"#### 1", "#### 18", false},
        {"42", "6 x 7 is 42.", true},
        {"42", "42 is wrong, it is 41", false},
        {"42", "#### 42.0 in 2 steps", true},
        {"-0.5", "it is -.5", true},
        {"5", "10-5", true},
        {"0", "none", false},
        {"1,000", "1000", true},
        {"Paris", " Paris\n", true},
        {"Paris", "Paris or Rome", false},
        {"It is 5.", "<|python_start|>2+3<|python_end|><|output_start|>5<|output_end|> It is 5.", true},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        AUTO_JSON json_t *record = json_pack("{s:s, s:s}", "question", "?", "answer", cases[i].solution);
        AUTO_JSON json_t *problem = GSM8K.problem_of(record);
        CHECK(is_right_answer(problem, slice_of(cases[i].reply)) == cases[i].is_right, "%s", cases[i].reply);
    }
}

TEST(a_program_is_the_imports_the_first_block_and_the_test) {
    AUTO_JSON json_t *problem =
        problem_from(&HUMAN_EVAL, "{\"prompt\": \"# a\\n import b\\n\\nfrom c import d\\ndef f():\\n import e\", "
                                  "\"canonical_solution\": \"\", \"test\": \"T\", \"entry_point\": \"f\"}");
    static const char *const cases[][2] = {
        {"Here:\n```python \n\nx = 1\ny = '```'\n```\n```\nz\n```", "x = 1\ny = '```'"},
        {"```\nx\n```", "x"},
        {" x = 1\n", "x = 1"},
        {"```python\nunclosed", "```python\nunclosed"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        AUTO(text_free) Text program = {0};
        program_of_reply(problem, slice_of(cases[i][0]), &program);
        AUTO_FREE char *expected = format_string("import b\nfrom c import d\n\n%s\n\nT\ncheck(f)", cases[i][1]);
        assert_string_equal(program.items, expected);
    }
}

TEST(no_text_ends_at_a_nul) {
    AUTO_JSON json_t *words = problem_from(&GSM8K, "{\"question\": \"?\", \"answer\": \"a\\u0000b\"}");
    assert_true(is_right_answer(words, BYTES("a\0b")));
    assert_false(is_right_answer(words, BYTES("a")));
    assert_false(is_right_answer(words, BYTES("a\0c")));

    AUTO_JSON json_t *sum =
        problem_from(&GSM8K, "{\"question\": \"?\", \"answer\": \"\\u0000<<1+1=2>>\\u0000#### 2\"}");
    assert_true(slice_equal(problem_solution(sum), BYTES("\0#### 2")));
    assert_true(is_right_answer(sum, BYTES("\0#### 2")));

    AUTO_JSON json_t *choice = problem_from(
        &MMLU, "{\"question\": \"q\\u0000r\", \"choices\": [\"a\\u0000z\", \"b\", \"c\", \"d\"], \"answer\": 0}");
    Slice start = BYTES("Multiple Choice question: q\0r\n- a\0z=A\n");
    assert_memory_equal(question_of(choice), start.data, start.size);

    AUTO_JSON json_t *code = problem_from(&HUMAN_EVAL, "{\"prompt\": \"#\\u0000\\nimport a\", \"canonical_solution\": "
                                                       "\"\", \"test\": \"T\\u0000U\", \"entry_point\": \"f\"}");
    AUTO(text_free) Text program = {0};
    program_of_reply(code, BYTES("\0```\nx\0y\n```"), &program);
    assert_true(slice_equal(text_slice(&program), BYTES("import a\n\nx\0y\n\nT\0U\ncheck(f)")));
}

RUN_TESTS(ONCE(no_text_ends_at_a_nul), ONCE(multiple_choice_takes_digits_as_labels), ONCE(answers),
          ONCE(a_program_is_the_imports_the_first_block_and_the_test))
