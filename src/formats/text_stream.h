// Reads a text file piece by piece, as UTF-8 with "\n" line ends. The file may be compressed, may have a byte order
// mark, and with one may be UTF-16.
#pragma once

#include "base/text.h"

typedef struct TextStream TextStream;

TextStream *text_stream_open(const char *path);
TextStream *text_stream_open_stdin(void);
void text_stream_close(TextStream *stream);

// Gives the unread text: at least `size` bytes of it unless the file ends first, and only whole characters.
// It stays valid until the next peek.
bool text_stream_peek(TextStream *stream, size_t size, Slice *text);
// The same for the unread part of the current line, with its line end. Of a longer line it gives at least `max_size`.
bool text_stream_peek_line(TextStream *stream, size_t max_size, Slice *line);
void text_stream_skip(TextStream *stream, size_t size);
int64_t text_stream_line(const TextStream *stream); // of the first unread byte, from 1

Slice first_line(Slice text);  // with its line end
Slice trim_blanks(Slice text); // of white space, and of the invisible characters that come with pasted text
