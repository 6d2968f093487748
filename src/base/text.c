#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

void text_append(Text *text, const void *data, size_t size) {
    RESERVE(text, text->count + size + 1);
    if (size) memcpy(text->items + text->count, data, size);
    text->count += size;
    text->items[text->count] = '\0';
}

void text_add(Text *text, const char *string) { text_append(text, string, strlen(string)); }

static void append_formatted(Text *text, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, format, again);
    va_end(again);
    RESERVE(text, text->count + size + 1);
    vsnprintf(text->items + text->count, size + 1, format, arguments);
    text->count += size;
}

void text_printf(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    append_formatted(text, format, arguments);
    va_end(arguments);
}

void text_remove_front(Text *text, size_t size) {
    if (!size) return;
    text->count -= size;
    memmove(text->items, text->items + size, text->count + 1);
}

void text_free(Text *text) {
    free(text->items);
    *text = (Text){0};
}

char *format_string(const char *format, ...) {
    Text text = {0};
    va_list arguments;
    va_start(arguments, format);
    append_formatted(&text, format, arguments);
    va_end(arguments);
    return text.items;
}

bool starts_with(const char *string, const char *prefix) { return !strncmp(string, prefix, strlen(prefix)); }

bool ends_with(const char *string, const char *suffix) {
    size_t size = strlen(string), suffix_size = strlen(suffix);
    return size >= suffix_size && !strcasecmp(string + size - suffix_size, suffix);
}

// How many of the bytes can belong to one character, at least 1. `needed` gets its full size, or 0 if none starts here.
static size_t character_prefix(const unsigned char *bytes, size_t available, size_t *needed) {
    unsigned lead = bytes[0];
    *needed = lead < 0x80 ? 1 : lead < 0xC2 ? 0 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : lead < 0xF5 ? 4 : 0;
    // The second byte's range rules out overlong forms, surrogates and anything past U+10FFFF.
    unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    size_t size = 1;
    for (; size < *needed && size < available && bytes[size] >= low && bytes[size] <= high; size++) {
        low = 0x80;
        high = 0xBF;
    }
    return size;
}

size_t utf8_valid_prefix(Slice text) {
    const unsigned char *bytes = (const unsigned char *)text.data;
    size_t at = 0, needed = 0;
    while (at < text.size) {
        if (bytes[at] < 0x80)
            at++;
        else if (character_prefix(bytes + at, text.size - at, &needed) == needed)
            at += needed;
        else
            break;
    }
    return at;
}

size_t utf8_take(Slice text, size_t limit, size_t *characters) {
    size_t at = 0, seen = 0;
    for (; at < text.size; at++) {
        if (utf8_is_continuation(text.data[at])) continue;
        if (seen == limit) break;
        seen++;
    }
    if (characters) *characters = seen;
    return at;
}

void utf8_drain(Text *pending, bool final, Text *out) {
    size_t at = 0;
    while (at < pending->count) {
        size_t needed, left = pending->count - at;
        size_t size = character_prefix((const unsigned char *)pending->items + at, left, &needed);
        if (size == needed)
            text_append(out, pending->items + at, size);
        else if (needed && size == left && !final)
            break;
        else
            text_add(out, "\xEF\xBF\xBD");
        at += size;
    }
    text_remove_front(pending, at);
}

void text_add_printable(Text *out, Slice text, const char *kept_controls) {
    AUTO(text_free) Text pending = {0};
    AUTO(text_free) Text valid = {0};
    text_append(&pending, text.data, text.size);
    utf8_drain(&pending, true, &valid);
    text_add(out, "");
    for (size_t i = 0; i < valid.count; i++) {
        unsigned char byte = (unsigned char)valid.items[i];
        bool is_c0 = byte < ' ' || byte == 0x7F;
        bool is_c1 = byte == 0xC2 && (unsigned char)valid.items[i + 1] < 0xA0; // U+0080 to U+009F
        if (is_c1) {
            i++;
            text_printf(out, "\\x%02x", (unsigned char)valid.items[i]);
        } else if (!is_c0 || (byte && strchr(kept_controls, byte))) {
            text_append(out, &byte, 1);
        } else if (byte == '\n') {
            text_add(out, "\\n");
        } else {
            text_printf(out, "\\x%02x", byte);
        }
    }
}
