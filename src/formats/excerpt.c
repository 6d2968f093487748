// Escapes and shortens text for messages.
#include "formats/excerpt.h"

enum { MAX_NAMES = 20, MAX_NAME_CHARACTERS = 40 };

static void add_escaped(Text *out, Slice text, const char *kept_controls) {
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
            text_printf(out, "\\u%04x", (unsigned char)valid.items[i]);
        } else if (!is_c0 || (byte && strchr(kept_controls, byte))) {
            text_append(out, &byte, 1);
        } else if (byte == '\n') {
            text_add(out, "\\n");
        } else {
            text_printf(out, "\\x%02x", byte);
        }
    }
}

void add_printable(Text *out, Slice text) { add_escaped(out, text, "\n\t"); }

void add_excerpt(Text *out, Slice text, size_t max_characters) {
    size_t size = utf8_take(text, max_characters, NULL);
    add_escaped(out, (Slice){text.data, size}, "");
    if (size < text.size) text_add(out, "...");
}

void add_name_list(Text *out, const char *const *names, size_t count) {
    for (size_t i = 0; i < MIN(count, MAX_NAMES); i++) {
        text_add(out, i ? ", \"" : "\"");
        add_excerpt(out, slice_of(names[i]), MAX_NAME_CHARACTERS);
        text_add(out, "\"");
    }
    if (count > MAX_NAMES) text_printf(out, " and %zu more", count - MAX_NAMES);
}

void add_key_list(Text *out, const json_t *object) {
    ARRAY(const char *) names = {0};
    for (void *at = json_object_iter((json_t *)object); at; at = json_object_iter_next((json_t *)object, at))
        PUSH(&names, json_object_iter_key(at));
    add_name_list(out, names.items, names.count);
    free(names.items);
}
