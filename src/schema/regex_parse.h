// Reads the regular expressions of JSON Schema's `pattern`, which are JavaScript's.
#pragma once

#include "schema/regex.h"

enum { MAX_PATTERN_BYTES = 4096 };

// Gives a term for the texts that have a match anywhere in them. `pattern` is valid UTF-8. The error says what in it
// is wrong or can't be enforced: lookbehind, back references, word boundaries and flags.
bool regex_parse(Regexes *regexes, Slice pattern, TermId *term);
