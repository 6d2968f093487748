// Regular expressions over code points, with lookahead. PCRE2 can say whether a text matches, but a mask needs to know
// whether a text can still be made to match, and that takes an automaton (automaton.h).
//
// A term matches a text if it matches some start of it, as in Python's re.match. Its derivative by a character
// (Brzozowski, 1964) is the term that the rest of the text must then match. The derivatives are the automaton's states.
#pragma once

#include "schema/char_set.h"
#include "schema/term.h"

typedef enum {
    REGEX_SET = FIRST_OWN_KIND, // one character of the `count` ranges in `data`
    REGEX_SEQUENCE,             // `first`, then `rest`
    REGEX_EITHER,               // `first` or `rest`
    REGEX_REPEAT,               // `first`, from `min` to `max` times
    // These take no characters.
    REGEX_START,
    REGEX_END,
    REGEX_AHEAD,     // `first` matches from here
    REGEX_NOT_AHEAD, // it doesn't
    // These two are sets of whole expressions, which nothing follows.
    REGEX_ALL_OF,
    REGEX_ANY_OF,
} RegexKind;

typedef struct {
    TermPool pool;
    StringTable sets;
    int64_t steps, max_steps; // of work. Once they run out, derivatives are wrong, and the caller must give up
} Regexes;
static inline bool regexes_are_spent(const Regexes *regexes) { return regexes->steps > regexes->max_steps; }
void regexes_free(Regexes *regexes);

TermId regex_term(Regexes *regexes, RegexKind kind, TermId first, TermId rest);
TermId regex_set(Regexes *regexes, CharSet *set); // it sorts the set
TermId regex_range(Regexes *regexes, int32_t first, int32_t last);
TermId regex_sequence(Regexes *regexes, TermId first, TermId rest);
TermId regex_repeat(Regexes *regexes, TermId term, int32_t min, int32_t max);
TermId regex_all_of(Regexes *regexes, TermId a, TermId b);
TermId regex_none_of(Regexes *regexes, const Slice *texts, size_t count); // any text but these, which are valid UTF-8

enum { END_OF_TEXT = -1 };
typedef struct {
    int32_t code_point; // or END_OF_TEXT, by which the derivative is TERM_EMPTY if the text matches
    bool is_first;      // of the text
    int32_t last_alike; // deriving lowers this, so that the code points up to it all have the same derivative
} RegexInput;
TermId regex_derive(Regexes *regexes, TermId term, RegexInput *input);
