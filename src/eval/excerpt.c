// Cuts text at a whole character, and makes it safe to print.
#include "eval/excerpt.h"

#include <utf8proc.h>

#include "os/progress.h"

enum { NOTED_CHARACTERS = 300 };

json_t *excerpt_of(Slice text, size_t characters) {
    size_t size = utf8_take(text, characters, NULL);
    AUTO(text_free) Text excerpt = {0};
    text_append(&excerpt, text.data, size);
    if (size < text.size) text_add(&excerpt, "...");
    return json_stringn(text_slice(&excerpt).data, excerpt.count);
}

char *one_line_of(Slice text, size_t characters) {
    AUTO_JSON json_t *excerpt = excerpt_of(text, characters);
    Slice rest = json_slice(excerpt);
    AUTO(text_free) Text line = {0};
    while (rest.size) {
        utf8proc_int32_t character;
        utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)rest.data, (utf8proc_ssize_t)rest.size, &character);
        if (utf8proc_category(character) == UTF8PROC_CATEGORY_CC)
            text_add(&line, " ");
        else
            text_append(&line, rest.data, (size_t)size);
        rest = (Slice){rest.data + size, rest.size - (size_t)size};
    }
    return format_string("%s", text_slice(&line).data);
}

void note_excerpt(const char *label, Slice text) {
    AUTO_FREE char *line = one_line_of(text, NOTED_CHARACTERS);
    note("%s%s", label, line);
}
