// Escapes and shortens text for messages.
#include "formats/excerpt.h"

enum { MAX_NAMES = 20, MAX_NAME_CHARACTERS = 40 };

void add_printable(Text *out, Slice text) { text_add_printable(out, text, "\n\t"); }

void add_excerpt(Text *out, Slice text, size_t max_characters) {
    size_t size = utf8_take(text, max_characters, NULL);
    text_add_printable(out, (Slice){text.data, size}, "");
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
