#include "tokenizer/splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

const char NANOCHAT_SPLIT_PATTERN[] = "'(?i:[sdmt]|ll|ve|re)|[^\\r\\n\\p{L}\\p{N}]?+\\p{L}+|\\p{N}{1,2}"
                                      "| ?[^\\s\\p{L}\\p{N}]++[\\r\\n]*|\\s*[\\r\\n]|\\s+(?!\\S)|\\s+";

// A long run of spaces is walked back over once, so the steps that a match may take grow with the text.
enum { MAX_PATTERN_BYTES = 64 << 10, MAX_STEPS = 10000000, MAX_STEPS_A_BYTE = 100 };

struct Splitter {
    pcre2_code *code;
    bool is_native; // PCRE2 compiled it to machine code
};

// PCRE2's \s also takes U+180E, so spell out Unicode's White_Space.
static void translate(const char *pattern, Text *out) {
    static const char white_space[] = "\\t-\\r\\x{85}\\p{Z}";
    bool in_class = false;
    for (const char *at = pattern; *at; at++) {
        if (at[0] == '\\' && (at[1] == 's' || (at[1] == 'S' && !in_class))) {
            at++;
            text_printf(out, in_class ? "%s" : *at == 's' ? "[%s]" : "[^%s]", white_space);
        } else if (at[0] == '\\' && at[1]) {
            text_append(out, at++, 2);
        } else {
            in_class = *at == '[' || (in_class && *at != ']');
            text_append(out, at, 1);
        }
    }
}

static bool pcre2_failed(const char *what, int code) {
    PCRE2_UCHAR message[256];
    pcre2_get_error_message(code, message, sizeof message);
    return fail("%s: %s", what, (const char *)message);
}

Splitter *splitter_new(const char *pattern) {
    if (strlen(pattern) > MAX_PATTERN_BYTES)
        return fail_null("the pattern that splits text is longer than the limit of %d bytes", MAX_PATTERN_BYTES);
    AUTO(text_free) Text translated = {0};
    translate(pattern, &translated);
    int error;
    PCRE2_SIZE offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)text_slice(&translated).data, translated.count,
                                     PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C, &error, &offset, NULL);
    if (!code) {
        pcre2_failed("the pattern that splits text is not valid", error);
        return NULL;
    }
    Splitter *splitter = NEW(Splitter, 1);
    *splitter = (Splitter){code, !pcre2_jit_compile(code, PCRE2_JIT_COMPLETE)};
    return splitter;
}

void splitter_free(Splitter *splitter) {
    if (!splitter) return;
    pcre2_code_free(splitter->code);
    free(splitter);
}

bool splitter_run(const Splitter *splitter, Slice text, void (*visit)(void *context, Slice piece), void *context) {
    size_t valid = utf8_valid_prefix(text);
    if (valid < text.size) return fail("the text is not valid UTF-8 at byte %zu", valid);
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    const PCRE2_SIZE *span = pcre2_get_ovector_pointer(match);
    pcre2_match_context *limits = pcre2_match_context_create(NULL);
    uint32_t max_steps = (uint32_t)MIN(UINT32_MAX, MAX_STEPS + MAX_STEPS_A_BYTE * text.size);
    pcre2_set_match_limit(limits, max_steps);
    int status = 0;
    for (size_t at = 0; at < text.size;) {
        status = (splitter->is_native ? pcre2_jit_match : pcre2_match)(
            splitter->code, (PCRE2_SPTR)text.data, text.size, at, PCRE2_NOTEMPTY | PCRE2_NO_UTF_CHECK, match, limits);
        if (status < PCRE2_ERROR_NOMATCH) break;
        size_t begin = status < 0 ? text.size : span[0], end = status < 0 ? text.size : span[1];
        if (begin > at) visit(context, (Slice){text.data + at, begin - at});
        if (end > begin) visit(context, (Slice){text.data + begin, end - begin});
        at = end;
    }
    pcre2_match_data_free(match);
    pcre2_match_context_free(limits);
    if (status == PCRE2_ERROR_MATCHLIMIT)
        return fail("the tokenizer's pattern takes more than the limit of %u steps to split the text", max_steps);
    return status >= PCRE2_ERROR_NOMATCH || pcre2_failed("cannot split the text", status);
}
