// A grammar says which texts a reply may be: the JSON documents that fit a schema, perhaps with other text around them.
// A Matcher (matcher.h) then holds one reply to it. docs/structured-output.md lists the keywords and the limits.
//
// One thread builds a grammar. Once it has a root, any number of threads may match against it.
#pragma once

#include "formats/json.h"
#include "schema/term.h"

typedef struct Grammar Grammar;

// These are the whole grammar of a reply that is one JSON document. The first gives NULL and an error if the schema
// has a keyword that can't be enforced, or if nothing satisfies it.
Grammar *grammar_for_schema(const json_t *schema);
Grammar *grammar_for_json_object(void);
Grammar *grammar_for_schema_text(Slice json); // the same as the first, after parsing

// Matchers keep their grammar alive, so this may be called while they are in use. It takes NULL.
void grammar_free(Grammar *grammar);
static inline void grammar_release(Grammar **grammar) { grammar_free(*grammar); }

// ---- Building one from parts, as for tool calls ----

// A part of a grammar, which may be used many times in it. Whatever is made from RULE_FAILED is RULE_FAILED too, so
// only grammar_set_root needs checking.
typedef TermId Rule;
enum {
    RULE_FAILED = -1,
    RULE_NOTHING = TERM_NOTHING, // no text fits it
    RULE_EMPTY = TERM_EMPTY,     // only the empty text fits it
};

Grammar *grammar_new(void);
bool grammar_set_root(Grammar *grammar, Rule root); // false, with the error still there, if it is RULE_FAILED

typedef enum {
    SCHEMA_STRICT,  // a keyword that can't be enforced is an error
    SCHEMA_LENIENT, // it is skipped. This never fails: a schema that is past saving counts as any JSON object
} Strictness;

// A JSON value, with no white space around it. `$ref` is relative to `schema`, which need not outlive the call.
Rule grammar_schema(Grammar *grammar, const json_t *schema, Strictness strictness);
Rule grammar_json_object(Grammar *grammar);

// JSON Schema lets an object have keys that its `properties` don't list, and a small model then invents them without
// end. While this is on, a schema that is added allows those only where it speaks of them, as by additionalProperties.
void grammar_keep_to_listed_keys(Grammar *grammar, bool keeps);

// Exactly this text. Where it spells the whole name of a special token, that token fits too.
Rule grammar_literal(Grammar *grammar, Slice text);
Rule grammar_space(Grammar *grammar); // none, a space, or one or two line breaks and some indentation
Rule grammar_sequence(Grammar *grammar, const Rule *parts, size_t count);
Rule grammar_choice(Grammar *grammar, const Rule *options, size_t count);
Rule grammar_repeat(Grammar *grammar, Rule rule, int32_t min, int32_t max); // `max` may be UNBOUNDED

enum { MAX_TRIGGER_BYTES = 512 };
typedef struct {
    Slice text; // not empty
    Rule next;  // what must follow it. With RULE_NOTHING, the text may not appear at all
} Trigger;

// Any text, special tokens included, up to the first trigger in it; and then that trigger's `next`. A trigger may span
// tokens, or end inside one. With `may_end`, text that has no trigger fits as well.
Rule grammar_free_text(Grammar *grammar, const Trigger *triggers, size_t count, bool may_end);
