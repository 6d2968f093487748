// The strings that a schema allows, as a deterministic automaton over code points together with bounds on the length.
// It knows from which states a string can still be finished within those bounds, so a reply meets no dead end.
#pragma once

#include "schema/regex.h"

typedef struct {
    size_t first_edge, edge_count; // in order of code point. A character that has no edge is not allowed
    bool accepts;
    bool is_open; // any plain characters may follow, as far as the maximum length
} AutomatonState;

typedef struct {
    const AutomatonState *states; // it starts in the first
    size_t state_count;
    const CharRange *ranges; // for each edge
    const int32_t *targets;  // for each edge
    int32_t min_length, max_length;
    // [min_length + 1][state_count]: the length of the shortest ending that has at least that many characters, or
    // UNBOUNDED if there is none.
    const int32_t *shortest;
} Automaton;

// NULL, with no error, if that takes more steps than `regexes` has left.
const Automaton *automaton_new(Regexes *regexes, TermId regex, int32_t min_length, int32_t max_length, Arena *arena);

// How far a string has got. With no maximum, the length stops counting at the minimum.
typedef struct {
    int32_t state, length;
} StringPlace;

bool automaton_can_finish(const Automaton *automaton, StringPlace place);
bool automaton_can_end(const Automaton *automaton, StringPlace place); // right there
bool automaton_accepts(const Automaton *automaton, Slice text);        // which is valid UTF-8

typedef enum {
    FITS_NONE,
    FITS_SOME,
    FITS_ALIKE, // they all fit, and lead to the same place
} RangeFit;
// Which characters of a range may come next. With FITS_ALIKE, it sets `next`.
RangeFit automaton_step(const Automaton *automaton, StringPlace place, CharRange range, StringPlace *next);

// Whether the same texts of up to `horizon` characters may follow in both places, as they may early in [a-z]{1,200}.
// It may say no when they do.
bool automaton_places_look_alike(const Automaton *automaton, StringPlace a, StringPlace b, int horizon);
