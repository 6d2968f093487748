// Byte strings: borrowed slices, a growing buffer, and UTF-8.
#pragma once

#include "base/error.h"
#include "base/memory.h"

typedef struct {
    const char *data;
    size_t size;
} Slice;

static inline Slice slice_of(const char *string) { return (Slice){string, strlen(string)}; }
static inline bool slice_equal(Slice a, Slice b) {
    return a.size == b.size && (!a.size || !memcmp(a.data, b.data, a.size));
}

// Start from {0}. Once anything has been added, a NUL follows the last byte.
typedef ARRAY(char) Text;
void text_append(Text *text, const void *data, size_t size);
void text_add(Text *text, const char *string);
void text_printf(Text *text, const char *format, ...) PRINTF_LIKE(2);
void text_remove_front(Text *text, size_t size);
void text_free(Text *text);
static inline Slice text_slice(const Text *text) { return (Slice){text->items ? text->items : "", text->count}; }

char *format_string(const char *format, ...) PRINTF_LIKE(1); // the caller frees it
bool starts_with(const char *string, const char *prefix);
bool ends_with(const char *string, const char *suffix); // ignoring letter case, as file endings do

static inline bool utf8_is_continuation(char byte) { return ((unsigned char)byte & 0xC0) == 0x80; }
size_t utf8_valid_prefix(Slice text); // how many bytes are whole, valid characters
// The size in bytes of the first `limit` characters. `characters`, if not NULL, gets how many that is.
size_t utf8_take(Slice text, size_t limit, size_t *characters);
// Moves the whole characters of `pending` to `out`, with U+FFFD for invalid bytes. An unfinished last character
// stays behind unless `final`.
void utf8_drain(Text *pending, bool final, Text *out);
// Appends valid UTF-8 in which no control character but the kept ones can act on a terminal: they become escapes, such
// as \x1b.
void text_add_printable(Text *out, Slice text, const char *kept_controls);
