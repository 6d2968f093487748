// Renders templates for tests/cli/test_jinja.py. Standard input is {"contexts": [...], "templates": [...]}, perhaps
// with "trusted" and "limits". Standard output has a line of JSON for each template with each context.
#include "formats/json.h"
#include "jinja/jinja.h"

enum { MAX_TRUSTED = 16 };

// Sunday 9 March 2025, at 14:05:07.
static const struct tm NOW = {
    .tm_year = 125, .tm_mon = 2, .tm_mday = 9, .tm_yday = 67, .tm_hour = 14, .tm_min = 5, .tm_sec = 7};

static json_t *describe_error(void) {
    static const char *const kinds[] = {[JINJA_INVALID] = "invalid",
                                        [JINJA_UNSUPPORTED] = "unsupported",
                                        [JINJA_LIMIT] = "limit",
                                        [JINJA_RAISED] = "raised"};
    return json_pack("{s:s, s:s}", "failure", kinds[jinja_failure()], "message", error_message());
}

static json_t *describe_spans(JinjaSpans spans) {
    json_t *array = json_array();
    for (size_t i = 0; i < spans.count; i++)
        json_array_append_new(array,
                              json_pack("[I, I]", (json_int_t)spans.items[i].start, (json_int_t)spans.items[i].end));
    return array;
}

static json_t *render(const JinjaTemplate *template, const json_t *context, const JinjaOptions *options) {
    AUTO(jinja_output_free) JinjaOutput output = {0};
    if (!template || !jinja_render(template, context, options, &output)) return describe_error();
    return json_pack("{s:s%, s:o, s:o}", "text", output.text.items, output.text.count, "trusted",
                     describe_spans(output.trusted), "generation", describe_spans(output.generation));
}

static size_t limit_named(const json_t *request, const char *name) {
    return (size_t)json_integer_value(json_object_get(json_object_get(request, "limits"), name));
}

int main(void) {
    AUTO_JSON json_t *request = json_loadf(stdin, JSON_ALLOW_NUL, NULL);
    if (!request) return 1;
    const char *trusted[MAX_TRUSTED + 1] = {0};
    for (size_t i = 0; i < MAX_TRUSTED; i++)
        trusted[i] = json_string_value(json_array_get(json_object_get(request, "trusted"), i));
    JinjaLimits limits = {.steps = limit_named(request, "steps"),
                          .output_bytes = limit_named(request, "output_bytes"),
                          .memory_bytes = limit_named(request, "memory_bytes")};
    JinjaOptions options = {.trusted = trusted, .now = &NOW, .limits = limits};

    const json_t *sources = json_object_get(request, "templates");
    const json_t *contexts = json_object_get(request, "contexts");
    for (size_t i = 0; i < json_array_size(sources); i++) {
        JinjaTemplate *template = jinja_parse(json_slice(json_array_get(sources, i)));
        for (size_t j = 0; j < json_array_size(contexts); j++) {
            AUTO_JSON json_t *result = render(template, json_array_get(contexts, j), &options);
            if (json_dumpf(result, stdout, JSON_COMPACT)) return 1;
            putchar('\n');
        }
        jinja_free(template);
    }
    return 0;
}
