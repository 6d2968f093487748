// The C library's wordexp would also split a path at its spaces and act on its quotes and wildcards.
#include "os/environment.h"

#include "base/text.h"

static const char NAME_CHARACTERS[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

// The value of the variable that `text` starts with, or NULL. `size` gets the length of its spelling.
static const char *variable_at(const char *text, size_t *size) {
    if (text[0] != '$') return NULL;
    bool has_braces = text[1] == '{';
    const char *start = text + (has_braces ? 2 : 1);
    size_t name_size = strspn(start, NAME_CHARACTERS);
    if (has_braces && start[name_size] != '}') return NULL;
    AUTO_FREE char *name = duplicate(start, name_size);
    *size = name_size + (has_braces ? 3 : 1);
    return getenv(name);
}

char *expand_path(const char *path) {
    Text expanded = {0};
    const char *home = getenv("HOME");
    bool starts_at_home = home && (strcmp(path, "~") == 0 || starts_with(path, "~/"));
    text_add(&expanded, starts_at_home ? home : "");
    for (const char *rest = starts_at_home ? path + 1 : path; *rest;) {
        size_t size;
        const char *value = variable_at(rest, &size);
        if (value)
            text_add(&expanded, value);
        else
            text_append(&expanded, rest, 1);
        rest += value ? size : 1;
    }
    return expanded.items;
}
