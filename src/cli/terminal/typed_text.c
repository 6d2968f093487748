// Finds a block's quotes, and trims a message.
#include "cli/terminal/typed_text.h"

#include <ctype.h>

enum { QUOTES_SIZE = sizeof BLOCK_QUOTES - 1 };

Slice without_outer_space(Slice text) {
    while (text.size > 0 && strchr(" \t\n", text.data[0]) && text.data[0]) text = (Slice){text.data + 1, text.size - 1};
    while (text.size > 0 && isspace((unsigned char)text.data[text.size - 1])) text.size--;
    return text;
}

// Counting the quotes lets a block hold a Python docstring, if that is pasted or is on one line.
bool opens_block(const char *text) {
    const char *at = text + strspn(text, " \t");
    if (!starts_with(at, BLOCK_QUOTES)) return false;
    size_t count = 0;
    for (; at; at = strstr(at + QUOTES_SIZE, BLOCK_QUOTES)) count++;
    return count % 2 == 1;
}

static bool is_block(Slice text) {
    if (text.size < QUOTES_SIZE + QUOTES_SIZE) return false;
    return starts_with(text.data, BLOCK_QUOTES) && starts_with(text.data + text.size - QUOTES_SIZE, BLOCK_QUOTES);
}

Slice typed_message(Slice typed) {
    Slice text = without_outer_space(typed);
    if (is_block(text)) {
        typed = (Slice){text.data + QUOTES_SIZE, text.size - QUOTES_SIZE - QUOTES_SIZE};
        text = without_outer_space(typed);
    }
    if (!memchr(text.data, '\n', text.size)) return text;
    while (text.data > typed.data && text.data[-1] != '\n') text = (Slice){text.data - 1, text.size + 1};
    return text;
}
