// Shows a user's data in a message. No byte of it can act on the terminal.
#pragma once

#include "formats/json.h"

// Appends valid UTF-8 with control characters written as escapes, such as \x1b. Line ends and tabs stay.
void add_printable(Text *out, Slice text);
// Appends the start of a text on one line, with "..." if it has more than `max_characters`.
void add_excerpt(Text *out, Slice text, size_t max_characters);
// Appends names in quotes, with commas between. Of very many, it gives the first and a count.
void add_name_list(Text *out, const char *const *names, size_t count);
void add_key_list(Text *out, const json_t *object); // the same for its keys
