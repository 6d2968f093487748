// Wraps without moving the cursor back: a word is held until it ends, and only then is it known which line it fits on.
#include "cli/reply_printer.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <utf8proc.h>

enum { TAB_COLUMNS = 8, DELETE = 0x7F, FIRST_C1_CONTROL = 0x80, LAST_C1_CONTROL = 0x9F, CARET_BIT = 0x40 };

static int terminal_width(void) {
    struct winsize window = {0};
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 ? window.ws_col : 0;
}

ReplyPrinter reply_printer_start(const Tokenizer *tokenizer, const char *label, bool wraps) {
    fputs(label, stdout);
    fflush(stdout);
    return (ReplyPrinter){
        .decoder = {.tokenizer = tokenizer},
        .is_terminal = isatty(STDOUT_FILENO),
        .width = wraps ? terminal_width() : 0,
        .column = (int)strlen(label),
    };
}

static void print_and_clear(Text *text) {
    fwrite(text_slice(text).data, 1, text->count, stdout);
    text->count = 0;
}

static int column_after_gap(const ReplyPrinter *printer) {
    int column = printer->column;
    for (size_t i = 0; i < printer->gap.count; i++)
        column = printer->gap.items[i] == '\t' ? (int)round_up(column + 1, TAB_COLUMNS) : column + 1;
    return column;
}

static void print_word(ReplyPrinter *printer) {
    if (printer->word.count == 0) return;
    bool is_fence = !printer->line_has_word && starts_with(printer->word.items, "```");
    if (is_fence) printer->is_in_code = !printer->is_in_code;

    int start = column_after_gap(printer);
    bool may_wrap = printer->width > 0 && !printer->is_in_code && printer->column > 0;
    if (may_wrap && start + printer->word_width > printer->width) {
        putchar('\n');
        printer->gap.count = 0;
        start = 0;
    }
    print_and_clear(&printer->gap);
    print_and_clear(&printer->word);
    printer->column = start + printer->word_width;
    printer->word_width = 0;
    printer->line_has_word = true;
}

static void add_to_word(ReplyPrinter *printer, Slice bytes, int width) {
    // Chinese and Japanese have no spaces, and a line may break on either side of a wide character.
    bool is_wide = width == 2 && (unsigned char)bytes.data[0] >= FIRST_C1_CONTROL;
    bool fills_a_line = printer->word_width + width > printer->width;
    if (is_wide || fills_a_line) print_word(printer);
    text_append(&printer->word, bytes.data, bytes.size);
    printer->word_width += width;
    if (is_wide || printer->width == 0) print_word(printer);
}

static void add_character(ReplyPrinter *printer, int32_t code, Slice bytes) {
    if (code == '\n') {
        print_word(printer);
        putchar('\n');
        printer->gap.count = 0;
        printer->column = 0;
        printer->line_has_word = false;
    } else if (code == ' ' || code == '\t') {
        print_word(printer);
        text_append(&printer->gap, bytes.data, bytes.size);
    } else if (code < ' ' || (code >= DELETE && code <= LAST_C1_CONTROL)) {
        char shown[sizeof "M-^["];
        int size = snprintf(shown, sizeof shown, "%s^%c", code > DELETE ? "M-" : "", (code & DELETE) ^ CARET_BIT);
        add_to_word(printer, slice_of(shown), size);
    } else {
        add_to_word(printer, bytes, utf8proc_charwidth(code));
    }
}

// `text` is valid UTF-8.
static void print_text(ReplyPrinter *printer, Text *text) {
    if (!printer->is_terminal) {
        print_and_clear(text);
        return;
    }
    for (size_t at = 0; at < text->count;) {
        int32_t code;
        Slice character = {text->items + at, 0};
        character.size = utf8proc_iterate((const uint8_t *)character.data, (ssize_t)(text->count - at), &code);
        add_character(printer, code, character);
        at += character.size;
    }
}

bool reply_printer_add(ReplyPrinter *printer, int32_t token) {
    AUTO(text_free) Text text = {0};
    reply_text_add(&printer->decoder, token, &text);
    print_text(printer, &text);
    return fflush(stdout) == 0;
}

void reply_printer_finish(ReplyPrinter *printer) {
    AUTO(text_free) Text text = {0};
    reply_text_finish(&printer->decoder, &text);
    text_add(&text, "\n");
    print_text(printer, &text);
    fflush(stdout);
    text_free(&printer->gap);
    text_free(&printer->word);
}
