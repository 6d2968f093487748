// A chat template and its context.
#include "formats/json.h"
#include "fuzz/fuzz.h"
#include "jinja/jinja.h"

static void check_spans(Slice text, JinjaSpans spans, size_t min_size) {
    size_t previous_end = 0;
    for (size_t i = 0; i < spans.count; i++) {
        JinjaSpan span = spans.items[i];
        REQUIRE(span.start >= previous_end && span.start + min_size <= span.end && span.end <= text.size);
        Slice covered = {text.data + span.start, span.end - span.start};
        REQUIRE(utf8_valid_prefix(covered) == covered.size);
        previous_end = span.end;
    }
}

// A character that the template cannot spell must have come from the context, and so cannot be trusted.
static void check_origins(Slice source, const JinjaOutput *output) {
    static const char emoji[] = "😀";
    if (memmem(source.data, source.size, emoji, strlen(emoji)) || memmem(source.data, source.size, "\\U", 2)) return;
    for (size_t i = 0; i < output->trusted.count; i++) {
        JinjaSpan span = output->trusted.items[i];
        REQUIRE(!memmem(output->text.items + span.start, span.end - span.start, emoji, strlen(emoji)));
    }
}

static bool render(const JinjaTemplate *template, Slice source, Slice context_text) {
    json_error_t error;
    AUTO_JSON json_t *context = json_parse(context_text, JSON_ALLOW_NUL, &error);
    if (!context) context = json_object();
    JinjaOptions options = {
        .now = &(struct tm){.tm_year = 125, .tm_mday = 1},
        .limits = {.steps = 50000, .output_bytes = 1 << 16, .memory_bytes = 1 << 20},
    };
    AUTO(jinja_output_free) JinjaOutput output = {0};
    if (!jinja_render(template, context, &options, &output)) {
        REQUIRE(!output.text.items && !output.trusted.count && !output.generation.count);
        return false;
    }
    Slice text = text_slice(&output.text);
    REQUIRE(text.size <= options.limits.output_bytes && utf8_valid_prefix(text) == text.size);
    check_spans(text, output.trusted, 1);
    check_spans(text, output.generation, 0);
    check_origins(source, &output);
    return true;
}

bool fuzz_jinja(Slice input) {
    Slice source = take_part(&input);
    JinjaTemplate *template = jinja_parse(source);
    bool taken = template && render(template, source, input);
    jinja_free(template);
    // A server puts the message into JSON.
    Slice message = slice_of(error_message());
    REQUIRE(taken || utf8_valid_prefix(message) == message.size);
    return taken;
}
