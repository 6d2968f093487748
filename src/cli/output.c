// Prints JSON documents, token ids, and a reply's text as it comes.
#include "cli/output.h"

#include <unistd.h>

enum { FLOAT_DIGITS = 9 }; // enough to read any f32 back exactly

void print_json(json_t *document) {
    json_dumpf(document, stdout, JSON_REAL_PRECISION(FLOAT_DIGITS));
    putchar('\n');
    json_decref(document);
}

void print_ids(const int32_t *ids, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (i > 0) putchar(',');
        printf("%d", ids[i]);
    }
    putchar('\n');
}

// A model must not be able to send commands to a terminal. So there, a control character is shown in caret notation:
// ^[ for escape.
static bool print_and_flush(const Text *text) {
    bool is_terminal = isatty(STDOUT_FILENO);
    for (size_t i = 0; i < text->count; i++) {
        unsigned char byte = (unsigned char)text->items[i];
        bool is_control = byte < ' ' && byte != '\n' && byte != '\t';
        if (is_terminal && is_control)
            printf("^%c", '@' + byte);
        else
            putchar(byte);
    }
    return fflush(stdout) == 0;
}

bool stream_token(ReplyText *reply, int32_t token) {
    AUTO(text_free) Text text = {0};
    reply_text_add(reply, token, &text);
    return print_and_flush(&text);
}

void stream_end(ReplyText *reply) {
    AUTO(text_free) Text text = {0};
    reply_text_finish(reply, &text);
    text_add(&text, "\n");
    print_and_flush(&text);
}
