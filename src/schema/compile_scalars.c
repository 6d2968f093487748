// Compiles strings, numbers and constants.
#include "schema/compile_scalars.h"

#include <math.h>

#include "schema/conjunction.h"
#include "schema/keywords.h"
#include "schema/regex_parse.h"
#include "schema/string_formats.h"

// ---- Strings ----

static TermId pattern_term(Compiler *compiler, const json_t *schema, Slice pattern) {
    int32_t index = string_table_find(&compiler->patterns, pattern);
    if (index >= 0) return compiler->pattern_terms.items[index];
    TermId term;
    if (!compiler_spend(compiler, pattern.size)) return TERM_NOTHING;
    if (!regex_parse(&compiler->regexes, pattern, &term)) {
        compiler_refuse(compiler, schema, "pattern", "can't be enforced: %s", error_message());
        return TERM_NOTHING;
    }
    string_table_add(&compiler->patterns, pattern);
    PUSH(&compiler->pattern_terms, term);
    return term;
}

// What a string must match, and how long it may be.
typedef struct {
    TermId regex;
    Sizes lengths;
} StringRule;

static void add_format(Compiler *compiler, const Schemas *all, const json_t *schema, StringRule *rule) {
    const json_t *name = json_object_get(schema, "format");
    const StringFormat *format = name ? string_format_named(json_string_value(name)) : NULL;
    // Zod names a format of its own, such as cuid, beside the pattern that defines it.
    if (name && !format && !schema_with(all, "pattern")) {
        AUTO_FREE char *quoted = json_dumps(name, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
        compiler_refuse(compiler, schema, "format", "can't be enforced: %.64s is not a format that we know", quoted);
    }
    if (!format || !format->pattern) return;
    TermId regex = pattern_term(compiler, schema, slice_of(format->pattern));
    rule->regex = regex_all_of(&compiler->regexes, rule->regex, regex);
    if (format->max_length) rule->lengths.max = MIN(rule->lengths.max, format->max_length);
}

// If this string took most of the steps, then it is the cause of their running out.
static void blame_string(Compiler *compiler, const Schemas *all, int64_t steps_before) {
    static const char *const SUSPECTS[] = {"pattern", "minLength"};
    for (int i = 0; i < COUNT_OF(SUSPECTS) && steps_before < compiler->regexes.max_steps / 2; i++) {
        const json_t *schema = schema_with(all, SUSPECTS[i]);
        if (schema) compiler_refuse(compiler, schema, SUSPECTS[i], "can't be enforced: it takes too many states");
    }
    compiler_spend(compiler, 0);
}

static const Automaton *automaton_for(Compiler *compiler, const Schemas *all, StringRule rule) {
    if (rule.lengths.min > rule.lengths.max || !compiler_spend(compiler, 1)) return NULL;
    int32_t index = string_table_add(&compiler->automaton_keys, (Slice){(const char *)&rule, sizeof rule});
    if ((size_t)index == compiler->automata.count) {
        int64_t steps_before = compiler->regexes.steps;
        const Automaton *built =
            automaton_new(&compiler->regexes, rule.regex, rule.lengths.min, rule.lengths.max, &compiler->arena);
        if (!built) blame_string(compiler, all, steps_before);
        PUSH(&compiler->automata, built && automaton_can_finish(built, (StringPlace){0}) ? built : NULL);
    }
    return compiler->automata.items[index];
}

const Automaton *case_strings(Compiler *compiler, const Schemas *all, TermId regex) {
    StringRule rule = {regex, case_sizes(all, "minLength", "maxLength")};
    for (size_t i = 0; i < all->count; i++) {
        const json_t *pattern = json_object_get(all->items[i], "pattern");
        if (!pattern) continue;
        TermId term = pattern_term(compiler, all->items[i], json_slice(pattern));
        rule.regex = regex_all_of(&compiler->regexes, rule.regex, term);
    }
    StringRule with_formats = rule;
    for (size_t i = 0; i < all->count; i++) add_format(compiler, all, all->items[i], &with_formats);
    const Automaton *strings = automaton_for(compiler, all, with_formats);
    // Some releases of Zod give this format, which has a zone, to a time that has none. Their pattern is the rule.
    bool is_zods_time = !strcmp(json_text(schema_with(all, "pattern"), "format"), "time");
    return !strings && is_zods_time ? automaton_for(compiler, all, rule) : strings;
}

// ---- Constants ----

Slice constant_text(Compiler *compiler, const json_t *value, const char *suffix) {
    enum { DUMP_STEPS = 10 };
    double real = json_real_value(value);
    bool is_whole = json_is_real(value) && real == floor(real) && fabs(real) <= MAX_EXACT_INTEGER;
    AUTO_JSON json_t *whole = is_whole ? json_integer((json_int_t)real) : NULL;
    size_t flags = JSON_ENCODE_ANY | (json_is_real(value) ? JSON_REAL_PRECISION(shortest_precision(real)) : 0);
    AUTO_FREE char *dumped = json_dumps(is_whole ? whole : value, flags);
    AUTO_FREE char *text = format_string("%s%s", dumped, suffix);
    compiler_spend(compiler, DUMP_STEPS + strlen(text) / BYTES_PER_STEP);
    return (Slice){arena_duplicate(&compiler->arena, text, strlen(text)), strlen(text)};
}

void add_scalar_constants(Compiler *compiler, const Schemas *all, const json_t *constants, Forms *forms) {
    unsigned types = 0;
    for (size_t i = 0; i < json_array_size(constants); i++) types |= type_of_value(json_array_get(constants, i));
    const Automaton *strings = types & TYPE_STRING ? case_strings(compiler, all, TERM_EMPTY) : NULL;
    NumberRange range = number_range_all();
    if (types & (TYPE_INTEGER | TYPE_FRACTION)) case_number_range(compiler, all, &range);

    for (size_t i = 0; i < json_array_size(constants) && !compiler->has_failed; i++) {
        const json_t *value = json_array_get(constants, i);
        if (json_is_array(value) || json_is_object(value)) continue;
        if (!compiler_spend(compiler, json_string_length(value) / BYTES_PER_STEP)) return;
        if (json_is_string(value) && !(strings && automaton_accepts(strings, json_slice(value)))) continue;
        if (json_is_number(value) && !number_range_has(&range, value)) continue;
        PUSH(forms, (Form){.kind = FORM_CONSTANT, .constant = constant_text(compiler, value, "")});
    }
}

// ---- Whole types ----

static void refuse_vast_range(Compiler *compiler, const Schemas *all, bool is_positive) {
    const char *inclusive = is_positive ? "minimum" : "maximum";
    const char *exclusive = is_positive ? "exclusiveMinimum" : "exclusiveMaximum";
    const char *keyword = schema_with(all, inclusive) ? inclusive : exclusive;
    compiler_refuse(compiler, schema_with(all, keyword), keyword,
                    "can't be enforced: it leaves no number that a 64-bit integer can hold");
}

static void add_number_form(Compiler *compiler, const Schemas *all, Forms *forms) {
    NumberRange range;
    if (!case_number_range(compiler, all, &range)) return;
    if (number_range_is_vast(&range)) refuse_vast_range(compiler, all, range.low > 0);
    if (!number_range_is_writable(&range)) return;
    PUSH(forms, (Form){.kind = FORM_NUMBER, .number = arena_duplicate(&compiler->arena, &range, sizeof range)});
}

void add_scalar_forms(Compiler *compiler, const Schemas *all, Forms *forms) {
    unsigned types = case_types(all);
    if (types & TYPE_NULL) PUSH(forms, (Form){.kind = FORM_CONSTANT, .constant = slice_of("null")});
    if (types & TYPE_BOOLEAN) {
        PUSH(forms, (Form){.kind = FORM_CONSTANT, .constant = slice_of("true")});
        PUSH(forms, (Form){.kind = FORM_CONSTANT, .constant = slice_of("false")});
    }
    if (types & TYPE_INTEGER) add_number_form(compiler, all, forms);
    const Automaton *strings = types & TYPE_STRING ? case_strings(compiler, all, TERM_EMPTY) : NULL;
    if (strings) PUSH(forms, (Form){.kind = FORM_STRING, .string = strings});
}
