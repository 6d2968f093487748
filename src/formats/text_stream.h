// Reads a text file piece by piece, as UTF-8 with "\n" line ends. The file may be gzipped, may have a byte order mark,
// and with one may be UTF-16.
#pragma once

#include "base/text.h"

typedef struct TextStream TextStream;

TextStream *text_stream_open(const char *path);
void text_stream_close(TextStream *stream);

// Gives the unread text: at least `size` bytes of it unless the file ends first, and only whole characters.
// It stays valid until the next peek.
bool text_stream_peek(TextStream *stream, size_t size, Slice *text);
void text_stream_skip(TextStream *stream, size_t size);
int64_t text_stream_line(const TextStream *stream); // of the first unread byte, from 1
