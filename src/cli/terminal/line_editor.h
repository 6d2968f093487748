// Reads what a person types at a terminal, with libedit's editing and history.
#pragma once

#include "base/text.h"

typedef struct LineEditor LineEditor;
LineEditor *line_editor_open(void);
void line_editor_close(LineEditor *editor); // it takes NULL

// Appends what is entered, with its line end, or nothing after Ctrl-D. The line ends inside a paste enter nothing, so
// the text may have several lines.
void line_editor_read(LineEditor *editor, const char *prompt, Text *line);
