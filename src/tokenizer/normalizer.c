// Reads and runs the normalizers NFC, Replace and Prepend. utf8proc does the composing.
#include "tokenizer/normalizer.h"

#include <utf8proc.h>

#include "tokenizer/stage_json.h"

enum { MAX_GROWTH = 16, MAX_PREFIX_BYTES = 1024 }; // a text may grow by that factor, and that many bytes more
enum { MAX_COMBINING_MARKS = 1000 };               // in a row: sorting them takes quadratic time

bool normalizer_read(Normalizer *normalizer, const json_t *stage) {
    if (!stage) return true;
    if (has_type(stage, "Sequence")) {
        const json_t *stages = json_member(stage, "normalizers");
        for (size_t i = 0; i < json_array_size(stages); i++)
            if (!normalizer_read(normalizer, json_array_get(stages, i))) return false;
        return true;
    }
    NormalizerStep step = {.kind = NORMALIZE_NFC};
    if (has_type(stage, "Replace")) {
        step.kind = NORMALIZE_REPLACE;
        step.pattern = json_text(json_member(stage, "pattern"), "String");
        step.content = json_text(stage, "content");
        if (!*step.pattern) return fail("the normalizer Replace is supported with a String, and not with a Regex");
    } else if (has_type(stage, "Prepend")) {
        step.kind = NORMALIZE_PREPEND;
        step.content = json_text(stage, "prepend");
    } else if (!has_type(stage, "NFC")) {
        return fail("the normalizer %s is not supported", json_text(stage, "type"));
    }
    if (normalizer->count == MAX_STAGES) return fail("it has more than the limit of %d normalizers", MAX_STAGES);
    PUSH(normalizer, step);
    return true;
}

void normalized_free(Normalized *normalized) {
    text_free(&normalized->text);
    free(normalized->origins.items);
}

// One step's pass over a text.
typedef struct {
    Slice text;
    const size_t *origins; // of `text`, or NULL if it is the original
    size_t done;           // how much of `text` has been copied or replaced
    Normalized *out;
} Rewrite;

static size_t origin_of(const Rewrite *rewrite, size_t at) { return rewrite->origins ? rewrite->origins[at] : at; }

static void copy_up_to(Rewrite *rewrite, size_t end) {
    Normalized *out = rewrite->out;
    text_append(&out->text, rewrite->text.data + rewrite->done, end - rewrite->done);
    for (size_t at = rewrite->done; out->keeps_origins && at < end; at++) PUSH(&out->origins, origin_of(rewrite, at));
    rewrite->done = end;
}

static void replace(Rewrite *rewrite, size_t begin, size_t end, Slice content) {
    Normalized *out = rewrite->out;
    copy_up_to(rewrite, begin);
    text_append(&out->text, content.data, content.size);
    for (size_t i = 0; out->keeps_origins && i < content.size; i++) PUSH(&out->origins, origin_of(rewrite, begin));
    rewrite->done = end;
}

// Stops early once the result is longer than `max_size`.
static void replace_all(Rewrite *rewrite, Slice pattern, Slice content, size_t max_size) {
    Slice text = rewrite->text;
    while (rewrite->out->text.count <= max_size) {
        const char *found = memmem(text.data + rewrite->done, text.size - rewrite->done, pattern.data, pattern.size);
        if (!found) return;
        size_t begin = (size_t)(found - text.data);
        replace(rewrite, begin, begin + pattern.size, content);
    }
}

// Of the characters that have no combining class, these few Tibetan vowels decompose into marks that have one.
static bool is_combining(int32_t character) {
    if (character == 0x0F73 || character == 0x0F75 || character == 0x0F81) return true;
    return utf8proc_get_property(character)->combining_class != 0;
}

static bool check_combining_marks(Slice text) {
    int marks = 0;
    for (size_t at = 0; at < text.size;) {
        int32_t character;
        at += (size_t)utf8proc_iterate((const uint8_t *)text.data + at, (utf8proc_ssize_t)(text.size - at), &character);
        marks = is_combining(character) ? marks + 1 : 0;
        if (marks > MAX_COMBINING_MARKS)
            return fail("the text has more than the limit of %d combining marks in a row", MAX_COMBINING_MARKS);
    }
    return true;
}

static bool compose_range(Rewrite *rewrite, size_t begin, size_t end) {
    Slice given = {rewrite->text.data + begin, end - begin};
    if (!check_combining_marks(given)) return false;
    AUTO_FREE uint8_t *mapped = NULL;
    utf8proc_ssize_t size = utf8proc_map((const uint8_t *)given.data, (utf8proc_ssize_t)given.size, &mapped,
                                         UTF8PROC_STABLE | UTF8PROC_COMPOSE);
    if (size < 0) return fail("cannot normalize the text: %s", utf8proc_errmsg(size));

    // What is unchanged at either end keeps its own origin.
    Slice composed = {(const char *)mapped, (size_t)size};
    if (slice_equal(given, composed)) return true;
    size_t shorter = MIN(given.size, composed.size);
    size_t head = 0;
    while (head < shorter && given.data[head] == composed.data[head]) head++;
    size_t tail = 0;
    while (head + tail < shorter && given.data[given.size - 1 - tail] == composed.data[composed.size - 1 - tail])
        tail++;
    replace(rewrite, begin + head, end - tail, (Slice){composed.data + head, composed.size - head - tail});
    return true;
}

static bool is_ascii(char byte) { return (unsigned char)byte < 0x80; }

// ASCII is already in NFC, and never joins the character before it. So each run of other characters is composed by
// itself, together with the one ASCII character that its first accent may belong to.
static bool compose(Rewrite *rewrite) {
    Slice text = rewrite->text;
    for (size_t at = 0; at < text.size; at++) {
        if (is_ascii(text.data[at])) continue;
        size_t begin = at ? at - 1 : 0;
        while (at < text.size && !is_ascii(text.data[at])) at++;
        if (!compose_range(rewrite, begin, at)) return false;
    }
    return true;
}

static bool run_step(const NormalizerStep *step, Rewrite *rewrite, size_t max_size) {
    if (step->kind == NORMALIZE_NFC && !compose(rewrite)) return false;
    if (step->kind == NORMALIZE_REPLACE)
        replace_all(rewrite, slice_of(step->pattern), slice_of(step->content), max_size);
    if (step->kind == NORMALIZE_PREPEND && rewrite->text.size) replace(rewrite, 0, 0, slice_of(step->content));
    if (rewrite->out->text.count > max_size)
        return fail("the normalizer makes the text more than the limit of %d times as long", MAX_GROWTH);
    return true;
}

// Copies what no step has replaced.
static void finish(Rewrite *rewrite) {
    copy_up_to(rewrite, rewrite->text.size);
    if (rewrite->out->keeps_origins) PUSH(&rewrite->out->origins, origin_of(rewrite, rewrite->text.size));
}

bool normalize(const Normalizer *normalizer, Slice text, Normalized *out) {
    size_t max_size = MAX_GROWTH * text.size + MAX_PREFIX_BYTES;
    out->text.count = 0;
    out->origins.count = 0;
    Rewrite first = {.text = text, .out = out};
    if (normalizer->count && !run_step(&normalizer->items[0], &first, max_size)) return false;
    finish(&first);

    for (size_t i = 1; i < normalizer->count; i++) {
        AUTO(normalized_free) Normalized before = *out;
        *out = (Normalized){.keeps_origins = before.keeps_origins};
        Rewrite later = {.text = text_slice(&before.text), .origins = before.origins.items, .out = out};
        if (!run_step(&normalizer->items[i], &later, max_size)) return false;
        finish(&later);
    }
    return true;
}
