// Prints a reply on standard output as it is generated. A pipe or a file gets the text as it is. On a terminal, lines
// are wrapped between words, and a control character is shown as `cat -v` does, so that a model cannot send commands.
#pragma once

#include "chat/reply.h"

typedef struct {
    ReplyText decoder;
    bool is_terminal;
    int width; // of the terminal, in columns; 0 for no wrapping

    int column;     // where the cursor is
    Text gap, word; // not yet printed: white space, and the unfinished word after it
    int word_width;
    bool line_has_word;
    bool is_in_code; // between Markdown's fences, where a line break of ours would change the code
} ReplyPrinter;

// Prints `label`, which is ASCII, to begin the first line.
ReplyPrinter reply_printer_start(const Tokenizer *tokenizer, const char *label, bool wraps);
bool reply_printer_add(ReplyPrinter *printer, int32_t token); // false once nobody is reading
void reply_printer_finish(ReplyPrinter *printer);             // ends the line, and frees what the printer holds
