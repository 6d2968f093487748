#include "cli/output.h"

#include <unistd.h>

void print_json(json_t *document) {
    json_dumpf(document, stdout, JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(document);
}

void print_ids(const int32_t *ids, size_t count) {
    for (size_t i = 0; i < count; i++) printf("%s%d", i ? "," : "", ids[i]);
    putchar('\n');
}

// A model must not be able to send commands to the terminal.
static bool print_now(const Text *text) {
    bool terminal = isatty(STDOUT_FILENO);
    for (size_t i = 0; i < text->count; i++) {
        unsigned char byte = (unsigned char)text->items[i];
        if (terminal && byte < ' ' && byte != '\n' && byte != '\t')
            printf("^%c", byte + '@');
        else
            putchar(byte);
    }
    return !fflush(stdout);
}

bool stream_token(ReplyText *reply, int32_t token) {
    AUTO(text_free) Text text = {0};
    reply_text_add(reply, token, &text);
    return print_now(&text);
}

void stream_end(ReplyText *reply) {
    AUTO(text_free) Text text = {0};
    reply_text_finish(reply, &text);
    text_add(&text, "\n");
    print_now(&text);
}
