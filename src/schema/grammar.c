// A grammar's parts are terms (rules.h). This checks for earlier failures, and keeps what the terms point to.
#include "schema/grammar.h"

#include <assert.h>

#include "schema/grammar_parts.h"
#include "schema/json_rules.h"

Grammar *grammar_new(void) {
    Grammar *grammar = NEW(Grammar, 1);
    atomic_init(&grammar->owners, 1);
    grammar->rules = rules_new();
    grammar->settings.steps_left = MAX_COMPILE_STEPS;
    return grammar;
}

void grammar_free(Grammar *grammar) {
    if (!grammar || atomic_fetch_sub(&grammar->owners, 1) > 1) return;
    rules_free(&grammar->rules);
    for (size_t i = 0; i < grammar->schemas.count; i++) compiled_schema_free(&grammar->schemas.items[i]);
    free(grammar->schemas.items);
    for (size_t i = 0; i < grammar->free_texts.count; i++) {
        free_text_free(grammar->free_texts.items[i]);
        free(grammar->free_texts.items[i]);
    }
    free(grammar->free_texts.items);
    arena_free(&grammar->literals);
    free(grammar);
}

bool grammar_set_root(Grammar *grammar, Rule root) {
    if (root == RULE_FAILED) return false;
    if (root == RULE_NOTHING) return fail("no reply can have the required format");
    grammar->root = root;
    return true;
}

// ---- JSON ----

static Rule value_of(Grammar *grammar, CompiledSchema compiled) {
    PUSH(&grammar->schemas, compiled);
    return rule_value(&grammar->rules, compiled.root, MAX_NESTING);
}

Rule grammar_json_object(Grammar *grammar) {
    AUTO_JSON json_t *schema = json_pack("{ss}", "type", "object");
    CompiledSchema compiled;
    // It has steps of its own, so that it can stand in for a schema that used up the grammar's.
    CompileSettings settings = {.steps_left = MAX_COMPILE_STEPS};
    return schema_compile(schema, &settings, &compiled) ? value_of(grammar, compiled) : RULE_FAILED;
}

void grammar_keep_to_listed_keys(Grammar *grammar, bool keeps) { grammar->settings.keeps_to_listed_keys = keeps; }

Rule grammar_schema(Grammar *grammar, const json_t *schema, Strictness strictness) {
    CompiledSchema compiled;
    if (strictness == SCHEMA_STRICT)
        return schema_compile(schema, &grammar->settings, &compiled) ? value_of(grammar, compiled) : RULE_FAILED;
    if (!schema_compile_leniently(schema, &grammar->settings, &compiled)) return grammar_json_object(grammar);
    return value_of(grammar, compiled);
}

// White space may come first, since SentencePiece's models begin a reply with a space. None follows.
static Grammar *finish_document(Grammar *grammar, Rule value) {
    Rule parts[] = {grammar_space(grammar), value};
    if (grammar_set_root(grammar, grammar_sequence(grammar, parts, COUNT_OF(parts)))) return grammar;
    grammar_free(grammar);
    return NULL;
}

Grammar *grammar_for_schema(const json_t *schema) {
    Grammar *grammar = grammar_new();
    return finish_document(grammar, grammar_schema(grammar, schema, SCHEMA_STRICT));
}

Grammar *grammar_for_json_object(void) {
    Grammar *grammar = grammar_new();
    return finish_document(grammar, grammar_json_object(grammar));
}

Grammar *grammar_for_schema_text(Slice json) {
    json_error_t error;
    AUTO_JSON json_t *schema = json_parse(json, JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &error);
    if (!schema) return fail_null("the JSON schema is not valid JSON: line %d: %s", error.line, error.text);
    return grammar_for_schema(schema);
}

// ---- Other parts ----

Rule grammar_literal(Grammar *grammar, Slice text) {
    Slice copy = {arena_duplicate(&grammar->literals, text.data, text.size), text.size};
    return rule_text(&grammar->rules, RULE_MARKUP, copy);
}

Rule grammar_space(Grammar *grammar) { return grammar->rules.space; }

static bool any_failed(const Rule *rules, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (rules[i] == RULE_FAILED) return true;
    return false;
}

Rule grammar_sequence(Grammar *grammar, const Rule *parts, size_t count) {
    if (any_failed(parts, count)) return RULE_FAILED;
    Rule sequence = RULE_EMPTY;
    for (size_t i = count; i-- > 0;) sequence = rule_sequence(&grammar->rules, parts[i], sequence);
    return sequence;
}

Rule grammar_choice(Grammar *grammar, const Rule *options, size_t count) {
    if (any_failed(options, count)) return RULE_FAILED;
    size_t start = choice_begin(&grammar->rules);
    for (size_t i = 0; i < count; i++) choice_add(&grammar->rules, options[i]);
    return choice_end(&grammar->rules, start);
}

Rule grammar_repeat(Grammar *grammar, Rule rule, int32_t min, int32_t max) {
    assert(min >= 0 && min <= max);
    return rule == RULE_FAILED ? rule : rule_repeat(&grammar->rules, rule, min, max);
}

Rule grammar_free_text(Grammar *grammar, const Trigger *triggers, size_t count, bool may_end) {
    FreeText *text = NEW(FreeText, 1);
    PUSH(&grammar->free_texts, text);
    text->may_end = may_end;
    for (size_t i = 0; i < count; i++) {
        assert(triggers[i].text.size > 0);
        if (triggers[i].next == RULE_FAILED) return RULE_FAILED;
        if (triggers[i].text.size > MAX_TRIGGER_BYTES) {
            error_set(ERROR_FAILURE, "the text that begins a part of a reply has more than %d bytes",
                      MAX_TRIGGER_BYTES);
            return RULE_FAILED;
        }
        free_text_add_trigger(text, &grammar->rules, triggers[i].text, triggers[i].next);
    }
    return rule_free_text(&grammar->rules, text);
}
