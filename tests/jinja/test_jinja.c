// What only a C caller can do with the template engine. tests/cli/test_jinja.py checks the language against jinja2.
#include "support/support.h"

#include <pthread.h>

#include "formats/json.h"
#include "jinja/jinja.h"

enum { THREADS = 4, RENDERINGS = 200 };

typedef struct {
    const JinjaTemplate *template;
    int number;
    bool is_right;
} Worker;

static void *render_many(void *data) {
    Worker *worker = data;
    AUTO_JSON json_t *context = json_pack("{s:i}", "n", worker->number);
    AUTO_FREE char *expected = format_string("a\nb%d", worker->number);
    worker->is_right = true;
    for (int i = 0; i < RENDERINGS && worker->is_right; i++) {
        AUTO(jinja_output_free) JinjaOutput output = {0};
        worker->is_right =
            jinja_render(worker->template, context, NULL, &output) && !strcmp(output.text.items, expected);
    }
    return NULL;
}

static void threads_share_a_template(void **state) {
    (void)state;
    JinjaTemplate *template = jinja_parse(slice_of("{{ 'a\\n' 'b' ~ n }}"));
    assert_non_null(template);
    pthread_t threads[THREADS];
    Worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (Worker){.template = template, .number = i};
        assert_int_equal(pthread_create(&threads[i], NULL, render_many, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++) assert_true(workers[i].is_right);
    jinja_free(template);
}

static void the_clock_is_real_by_default(void **state) {
    (void)state;
    JinjaTemplate *template = jinja_parse(slice_of("{{ strftime_now('%Y') | int > 2020 }}"));
    AUTO_JSON json_t *context = json_object();
    AUTO(jinja_output_free) JinjaOutput output = {0};
    assert_true(jinja_render(template, context, NULL, &output));
    assert_string_equal(output.text.items, "True");
    jinja_free(template);
}

static void invalid_utf8_is_refused(void **state) {
    (void)state;
    assert_null(jinja_parse(slice_of("caf\xE9")));
    assert_string_equal(error_message(), "the template is not valid UTF-8");

    JinjaTemplate *template = jinja_parse(slice_of("{{ text[-1] }}"));
    AUTO_JSON json_t *context = json_pack("{s:o}", "text", json_string_nocheck("\x80"));
    JinjaOutput output = {0};
    assert_false(jinja_render(template, context, NULL, &output));
    assert_int_equal(jinja_failure(), JINJA_INVALID);
    assert_null(output.text.items);
    jinja_free(template);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_a_template),
        cmocka_unit_test(the_clock_is_real_by_default),
        cmocka_unit_test(invalid_utf8_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
