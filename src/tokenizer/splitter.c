// Splits text with the regular-expression library PCRE2.
#include "tokenizer/splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

const char NANOCHAT_SPLIT_PATTERN[] = "'(?i:[sdmt]|ll|ve|re)"            // the end of a contraction
                                      "|[^\\r\\n\\p{L}\\p{N}]?+\\p{L}+"  // a word, with the space or mark before it
                                      "|\\p{N}{1,2}"                     // one or two digits
                                      "| ?[^\\s\\p{L}\\p{N}]++[\\r\\n]*" // punctuation
                                      "|\\s*[\\r\\n]"                    // white space that ends a line
                                      "|\\s+(?!\\S)"                     // white space, except the last before a word
                                      "|\\s+";

enum { MAX_PATTERN_BYTES = 64 << 10 };
// A limit on backtracking stops a pattern that would take exponential time. A sound pattern still walks back once over
// a long run of spaces, so the limit grows with the text.
enum { MAX_STEPS = 10000000, MAX_STEPS_PER_BYTE = 100 };

struct Splitter {
    pcre2_code *code;
    bool is_jit_compiled; // to machine code
};

// Rewrites \s and \S to mean Unicode's White_Space, as in Rust. PCRE2's own \s also takes U+180E.
static void translate_pattern(const char *pattern, Text *out) {
    static const char white_space[] = "\\t-\\r\\x{85}\\p{Z}";
    bool in_class = false; // between [ and ]
    for (const char *at = pattern; *at; at++) {
        bool is_escape = at[0] == '\\' && at[1];
        if (!is_escape) {
            if (*at == '[') in_class = true;
            if (*at == ']') in_class = false;
            text_append(out, at, 1);
            continue;
        }
        if (at[1] == 's')
            text_printf(out, in_class ? "%s" : "[%s]", white_space);
        else if (at[1] == 'S' && !in_class)
            text_printf(out, "[^%s]", white_space);
        else
            text_append(out, at, 2);
        at++; // past the escaped character
    }
}

static bool fail_pcre2(const char *what, int code) {
    PCRE2_UCHAR message[256];
    pcre2_get_error_message(code, message, sizeof message);
    return fail("%s: %s", what, (const char *)message);
}

Splitter *splitter_new(const char *pattern) {
    if (strlen(pattern) > MAX_PATTERN_BYTES)
        return fail_null("the pattern that splits text is longer than the limit of %d bytes", MAX_PATTERN_BYTES);
    AUTO(text_free) Text translated = {0};
    translate_pattern(pattern, &translated);
    int error;
    PCRE2_SIZE error_offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)text_slice(&translated).data, translated.count,
                                     PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C, &error, &error_offset, NULL);
    if (!code) {
        fail_pcre2("the pattern that splits text is not valid", error);
        return NULL;
    }
    Splitter *splitter = NEW(Splitter, 1);
    splitter->code = code;
    splitter->is_jit_compiled = pcre2_jit_compile(code, PCRE2_JIT_COMPLETE) == 0;
    return splitter;
}

void splitter_free(Splitter *splitter) {
    if (!splitter) return;
    pcre2_code_free(splitter->code);
    free(splitter);
}

// One thread's search through one text.
typedef struct {
    const Splitter *splitter;
    Slice text;
    uint32_t max_steps;
    pcre2_match_context *limits;
    pcre2_match_data *match;
    const PCRE2_SIZE *span; // where `match` begins and ends
} Search;

static void search_free(Search *search) {
    pcre2_match_data_free(search->match);
    pcre2_match_context_free(search->limits);
}

// Finds the first match from `start`. If there is none, `begin` and `end` are both the end of the text.
static bool next_match(const Search *search, size_t start, size_t *begin, size_t *end) {
    const pcre2_code *code = search->splitter->code;
    PCRE2_SPTR data = (PCRE2_SPTR)search->text.data;
    size_t size = search->text.size;
    uint32_t flags = PCRE2_NOTEMPTY | PCRE2_NO_UTF_CHECK;
    int status = search->splitter->is_jit_compiled
                     ? pcre2_jit_match(code, data, size, start, flags, search->match, search->limits)
                     : pcre2_match(code, data, size, start, flags, search->match, search->limits);
    *begin = status < 0 ? size : search->span[0];
    *end = status < 0 ? size : search->span[1];
    if (status >= 0 || status == PCRE2_ERROR_NOMATCH) return true;
    if (status == PCRE2_ERROR_MATCHLIMIT)
        return fail("the tokenizer's pattern takes more than the limit of %u steps to split the text",
                    search->max_steps);
    return fail_pcre2("cannot split the text", status);
}

// Makes pieces out of the parts of a text, which are its matches and what lies between them.
typedef struct {
    SplitRule rule;
    PieceVisitor visit;
    void *context;
    Slice pending; // the last piece, which the next part may still join
    bool last_was_match;
} Pieces;

static bool joins_last(const Pieces *pieces, bool is_match) {
    switch (pieces->rule.behavior) {
    case SPLIT_MERGED_WITH_PREVIOUS: return is_match && !pieces->last_was_match;
    case SPLIT_MERGED_WITH_NEXT: return !is_match && pieces->last_was_match;
    case SPLIT_CONTIGUOUS: return is_match == pieces->last_was_match;
    default: return false;
    }
}

static bool visit_pending(const Pieces *pieces) {
    return !pieces->pending.size || pieces->visit(pieces->context, pieces->pending);
}

static bool add_part(Pieces *pieces, Slice part, bool is_match) {
    if (pieces->rule.invert) is_match = !is_match;
    if (!part.size || (is_match && pieces->rule.behavior == SPLIT_REMOVED)) return true;
    if (pieces->pending.size && joins_last(pieces, is_match)) {
        pieces->pending.size += part.size;
    } else {
        if (!visit_pending(pieces)) return false;
        pieces->pending = part;
    }
    pieces->last_was_match = is_match;
    return true;
}

bool splitter_run_by(const Splitter *splitter, SplitRule rule, Slice text, PieceVisitor visit, void *context) {
    size_t valid = utf8_valid_prefix(text);
    if (valid < text.size) return fail("the text is not valid UTF-8 at byte %zu", valid);
    AUTO(search_free) Search search = {.splitter = splitter, .text = text};
    search.max_steps = (uint32_t)MIN(UINT32_MAX, MAX_STEPS + MAX_STEPS_PER_BYTE * text.size);
    search.limits = pcre2_match_context_create(NULL);
    pcre2_set_match_limit(search.limits, search.max_steps);
    search.match = pcre2_match_data_create(1, NULL);
    search.span = pcre2_get_ovector_pointer(search.match);

    Pieces pieces = {.rule = rule, .visit = visit, .context = context};
    for (size_t done = 0; done < text.size;) {
        size_t begin, end;
        if (!next_match(&search, done, &begin, &end)) return false;
        if (!add_part(&pieces, (Slice){text.data + done, begin - done}, false)) return false;
        if (!add_part(&pieces, (Slice){text.data + begin, end - begin}, true)) return false;
        done = end;
    }
    return visit_pending(&pieces);
}

bool splitter_run(const Splitter *splitter, Slice text, PieceVisitor visit, void *context) {
    return splitter_run_by(splitter, (SplitRule){.behavior = SPLIT_ISOLATED}, text, visit, context);
}
