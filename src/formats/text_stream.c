// Decompresses a text file and converts it to UTF-8, a piece at a time.
#include "formats/text_stream.h"

#include <assert.h>
#include <iconv.h>

#include "formats/decompress.h"

enum { BLOCK = 256 << 10 };

struct TextStream {
    InputFile file;
    Decompressor *decompressor;
    iconv_t from_utf16;
    bool started, ended, is_utf16, after_return;
    Text raw;  // read, but not yet whole characters
    Text text; // decoded; what lies before `unread` has been skipped
    size_t unread;
    int64_t line;
};

// With no `path`, it reads standard input.
static TextStream *open_stream(const char *path) {
    TextStream *stream = NEW(TextStream, 1);
    stream->line = 1;
    text_add(&stream->text, "");
    bool is_open = path ? input_file_open(&stream->file, path) : input_file_open_stdin(&stream->file);
    if (is_open) stream->decompressor = decompressor_open(&stream->file);
    if (stream->decompressor) return stream;
    text_stream_close(stream);
    return NULL;
}

TextStream *text_stream_open(const char *path) { return open_stream(path); }

TextStream *text_stream_open_stdin(void) { return open_stream(NULL); }

void text_stream_close(TextStream *stream) {
    if (!stream) return;
    decompressor_close(stream->decompressor);
    input_file_close(&stream->file);
    if (stream->is_utf16) iconv_close(stream->from_utf16);
    text_free(&stream->raw);
    text_free(&stream->text);
    free(stream);
}

static int64_t count_lines(const char *at, const char *end) {
    int64_t count = 0;
    for (; (at = memchr(at, '\n', end - at)); at++) count++;
    return count;
}

static bool refuse(const TextStream *stream, const char *cause) {
    const char *text = stream->text.items;
    return fail("%s:%lld: %s", stream->file.path,
                (long long)(stream->line + count_lines(text + stream->unread, text + stream->text.count)), cause);
}

static void add_with_plain_line_ends(TextStream *stream, Slice piece) {
    for (const char *at = piece.data, *end = at + piece.size; at < end;) {
        if (stream->after_return && *at == '\n') at++;
        const char *next_return = memchr(at, '\r', end - at);
        text_append(&stream->text, at, (next_return ? next_return : end) - at);
        stream->after_return = next_return;
        if (next_return) text_add(&stream->text, "\n");
        at = next_return ? next_return + 1 : end;
    }
}

static bool add_checked(TextStream *stream, Slice piece) {
    if (!piece.size) return true;
    const char *zero = memchr(piece.data, 0, piece.size);
    add_with_plain_line_ends(stream, (Slice){piece.data, zero ? (size_t)(zero - piece.data) : piece.size});
    return !zero || refuse(stream, "a NUL byte: this is not text, or is UTF-16 with no byte order mark");
}

static bool read_byte_order_mark(TextStream *stream) {
    stream->started = true;
    if (starts_with(stream->raw.items, "PK\3\4") || starts_with(stream->raw.items, "\xD0\xCF\x11\xE0"))
        return fail(
            "%s is a workbook, an office document or a zip archive: save it as \"CSV UTF-8\" or text, or unpack it",
            stream->file.path);
    if (starts_with(stream->raw.items, "\xEF\xBB\xBF")) text_remove_front(&stream->raw, 3);
    if (!starts_with(stream->raw.items, "\xFF\xFE") && !starts_with(stream->raw.items, "\xFE\xFF")) return true;
    stream->from_utf16 = iconv_open("UTF-8", "UTF-16");
    stream->is_utf16 = (intptr_t)stream->from_utf16 != -1;
    return stream->is_utf16 || fail_errno("%s: cannot convert from UTF-16", stream->file.path);
}

static bool decode(TextStream *stream) {
    assert(stream->raw.items);
    size_t used;
    if (stream->is_utf16) {
        size_t left = stream->raw.count, room = 2 * left;
        AUTO_FREE char *converted = NEW(char, room);
        char *from = stream->raw.items, *to = converted;
        iconv(stream->from_utf16, &from, &left, &to, &room);
        used = stream->raw.count - left;
        if (!add_checked(stream, (Slice){converted, (size_t)(to - converted)})) return false;
    } else {
        used = utf8_valid_prefix(text_slice(&stream->raw));
        if (!add_checked(stream, (Slice){stream->raw.items, used})) return false;
    }
    text_remove_front(&stream->raw, used);
    if (stream->raw.count < (stream->ended ? 1U : 4U)) return true; // at most one unfinished character
    return refuse(stream,
                  stream->is_utf16
                      ? "not valid UTF-16"
                      : "not valid UTF-8; save it as UTF-8 (\"CSV UTF-8\" in a spreadsheet), or convert it with iconv");
}

static bool read_block(TextStream *stream) {
    size_t size_before = stream->raw.count;
    if (!decompressor_read(stream->decompressor, BLOCK, &stream->raw)) return false;
    stream->ended = stream->raw.count - size_before < BLOCK;
    return (stream->started || read_byte_order_mark(stream)) && decode(stream);
}

bool text_stream_peek(TextStream *stream, size_t size, Slice *text) {
    while (stream->text.count - stream->unread < size && !stream->ended) {
        text_remove_front(&stream->text, stream->unread);
        stream->unread = 0;
        if (!read_block(stream)) return false;
    }
    *text = (Slice){stream->text.items + stream->unread, stream->text.count - stream->unread};
    return true;
}

void text_stream_skip(TextStream *stream, size_t size) {
    const char *from = stream->text.items + stream->unread;
    stream->line += count_lines(from, from + size);
    stream->unread += size;
}

int64_t text_stream_line(const TextStream *stream) { return stream->line; }

bool text_stream_peek_line(TextStream *stream, size_t max_size, Slice *line) {
    Slice text = {0};
    do {
        size_t wanted = 2 * text.size + 1;
        if (!text_stream_peek(stream, wanted, &text)) return false;
        *line = first_line(text);
        if (text.size < wanted) break;
    } while (line->size == text.size && text.size < max_size);
    return true;
}

Slice first_line(Slice text) {
    const char *end = memchr(text.data, '\n', text.size);
    return (Slice){text.data, end ? (size_t)(end - text.data) + 1 : text.size};
}

// The size of the blank character that `text` starts with, or 0. Text that was pasted into a spreadsheet brings the
// last three: a no-break space, a zero-width space and a byte order mark.
static size_t blank_size(Slice text) {
    static const char *const blanks[] = {" ", "\t", "\n", "\r", "\u00A0", "\u200B", "\uFEFF"};
    for (int i = 0; i < COUNT_OF(blanks); i++) {
        if (!text.size || text.data[0] != blanks[i][0]) continue; // which settles nearly every case
        size_t size = strlen(blanks[i]);
        if (size <= text.size && !memcmp(text.data, blanks[i], size)) return size;
    }
    return 0;
}

Slice trim_blanks(Slice text) {
    for (size_t size = blank_size(text); size; size = blank_size(text))
        text = (Slice){text.data + size, text.size - size};
    while (text.size) {
        size_t last = text.size - 1;
        while (last && utf8_is_continuation(text.data[last])) last--;
        if (!blank_size((Slice){text.data + last, text.size - last})) break;
        text.size = last;
    }
    return text;
}
