// The terms of a grammar, which match bytes. The state of a reply is one such term: what the rest of it must match.
// derive.h moves it on by a byte.
//
// Every term but TERM_NOTHING matches some text. So a token is allowed just if its bytes don't lead to TERM_NOTHING.
#pragma once

#include "schema/term.h"

typedef enum {
    RULE_BYTE = FIRST_OWN_KIND, // one from `min` to `max`
    RULE_TEXT,                  // the `count` bytes at `data`
    RULE_MARKUP,                // the same, but a special token may stand for its name
    RULE_SEQUENCE,              // `first`, which is no sequence, then `rest`: the stack of a pushdown automaton
    RULE_CHOICE,                // a set
    RULE_REPEAT,                // `first`, from `min` to `max` times
    RULE_FREE_TEXT,             // free_text.h
    RULE_VALUE,                 // these three are in json_rules.h
    RULE_ITEMS,
    RULE_MEMBERS,
    RULE_STRING, // these four are in string_rules.h
    RULE_UTF8,
    RULE_ESCAPE,
    RULE_HEX,
    RULE_NUMBER, // these two are in number_rules.h
    RULE_EXPONENT,
} RuleKind;

enum { PLAIN_UNKNOWN = -1, BYTE_SET_WORDS = 256 / 64 };

// What is known of a term from the moment that it is made.
typedef struct {
    bool is_nullable;   // it matches the empty text
    bool takes_special; // a special token might come first
    // Of the tokens that have only plain characters (char_set.h), just those with at most this many may come first.
    // It is UNBOUNDED in most strings, and PLAIN_UNKNOWN wherever the tokens must be tried one by one.
    int32_t plain_room;
    // Bytes that can't come first, as far as that is cheap to know. It spares a look at each option of a long choice.
    uint64_t barred_bytes[BYTE_SET_WORDS];
} Traits;

static inline bool is_barred(const Traits *traits, int byte) {
    return traits->barred_bytes[byte / 64] >> (byte % 64) & 1;
}

typedef struct {
    Traits traits;
    TermId unfolded; // for the terms of json_rules.h, once it is known
    // The last derivative that was taken. Options of a choice often share a term, which is then derived only once.
    int32_t last_symbol;
    TermId last_derivative;
} RuleNotes;

typedef struct {
    TermPool pool;
    ARRAY(RuleNotes) notes; // for each term
    TermId space;           // the white space that may come between JSON's tokens
    int64_t steps_left;     // of deriving. Below 0, derivatives are wrong, and the caller must give up
} Rules;

Rules rules_new(void);
void rules_free(Rules *rules);
// A copy that has only the first `base_count` terms, with their ids, and what `state` needs. It updates `state`.
Rules rules_copy(const Rules *rules, size_t base_count, TermId *state);

static inline Traits rule_traits(const Rules *rules, TermId term) { return rules->notes.items[term].traits; }

TermId rule_add(Rules *rules, Term term, bool is_nullable);
TermId rule_add_with_traits(Rules *rules, Term term, Traits traits);

TermId rule_byte_range(Rules *rules, int first, int last);
static inline TermId rule_byte(Rules *rules, int byte) { return rule_byte_range(rules, byte, byte); }
TermId rule_text(Rules *rules, RuleKind kind, Slice text); // RULE_TEXT or RULE_MARKUP. It borrows the text
TermId rule_sequence(Rules *rules, TermId first, TermId rest);
TermId rule_repeat(Rules *rules, TermId term, int32_t min, int32_t max);
TermId rule_either(Rules *rules, TermId a, TermId b);

// For a choice of many: begin, add each option, and end with what begin gave. Choices may be built inside each other.
static inline size_t choice_begin(const Rules *rules) { return rules->pool.stack.count; }
static inline void choice_add(Rules *rules, TermId option) { term_push_members(&rules->pool, RULE_CHOICE, option); }
TermId choice_end(Rules *rules, size_t start);
