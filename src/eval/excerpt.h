// Shortens a prompt or a reply for people to read.
#pragma once

#include "formats/json.h"

enum { KEPT_CHARACTERS = 1000 }; // of a prompt or a reply, for the report

// A JSON string of at most `characters` of the text, which must be UTF-8. "..." marks a cut.
json_t *excerpt_of(Slice text, size_t characters);

// An excerpt for a terminal. Line ends and other control characters, which it would obey, become spaces. The caller
// frees it.
char *one_line_of(Slice text, size_t characters);
void note_excerpt(const char *label, Slice text); // prints the label and such a line
