// What commands print on standard output. Messages and progress go to standard error instead (os/progress.h).
#pragma once

#include "formats/json.h"

// Prints one line, and frees the document.
//
// Most documents come from jansson's json_pack. In its format, s is a string, i an int, I a json_int_t, f a double and
// b a bool. o takes over a JSON value, and O shares one. With * after it, a member whose value is NULL is left out.
void print_json(json_t *document);
void print_ids(const int32_t *ids, size_t count); // one line, with commas between
