// Declares the flags that every command with --data has.
#include "cli/data_flags.h"

void declare_columns(Flags *flags, DataReading *reading, DataKind kind) {
    Columns *columns = &reading->columns;
    if (kind == DATA_TEXT) {
        flag_text(flags, "text-column", &columns->text,
                  "the column or key of --data that has the text (default: text)");
        return;
    }
    flag_text(flags, "prompt-column", &columns->prompt,
              "the column or key of --data that has the prompt (default: a known name, or the first of two)");
    flag_text(flags, "reply-column", &columns->reply, "and the one that has the reply");
}
