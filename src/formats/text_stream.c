// Decompresses a text file and converts it to UTF-8, a piece at a time.
#include "formats/text_stream.h"

#include <assert.h>
#include <iconv.h>
#include <zlib.h>

enum { BLOCK = 256 << 10 };

struct TextStream {
    char *path;
    gzFile file;
    iconv_t from_utf16;
    bool started, ended, is_utf16, after_return;
    Text raw;  // read, but not yet whole characters
    Text text; // decoded; what lies before `unread` has been skipped
    size_t unread;
    int64_t line;
};

TextStream *text_stream_open(const char *path) {
    gzFile file = gzopen(path, "rbe");
    if (!file) {
        fail_errno("%s", path);
        return NULL;
    }
    TextStream *stream = NEW(TextStream, 1);
    *stream = (TextStream){.path = format_string("%s", path), .file = file, .line = 1};
    text_add(&stream->text, "");
    return stream;
}

void text_stream_close(TextStream *stream) {
    if (!stream) return;
    gzclose(stream->file);
    if (stream->is_utf16) iconv_close(stream->from_utf16);
    text_free(&stream->raw);
    text_free(&stream->text);
    free(stream->path);
    free(stream);
}

static int64_t count_lines(const char *at, const char *end) {
    int64_t count = 0;
    for (; (at = memchr(at, '\n', end - at)); at++) count++;
    return count;
}

static bool refuse(const TextStream *stream, const char *cause) {
    const char *text = stream->text.items;
    return fail("%s:%lld: %s", stream->path,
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
    if (starts_with(stream->raw.items, "\xEF\xBB\xBF")) text_remove_front(&stream->raw, 3);
    if (!starts_with(stream->raw.items, "\xFF\xFE") && !starts_with(stream->raw.items, "\xFE\xFF")) return true;
    stream->from_utf16 = iconv_open("UTF-8", "UTF-16");
    stream->is_utf16 = (intptr_t)stream->from_utf16 != -1;
    return stream->is_utf16 || fail_errno("%s: cannot convert from UTF-16", stream->path);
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
    return refuse(stream, stream->is_utf16 ? "not valid UTF-16"
                                           : "not valid UTF-8; if it is in another encoding, convert it with iconv");
}

static bool read_block(TextStream *stream) {
    RESERVE(&stream->raw, stream->raw.count + BLOCK + 1);
    int size = gzread(stream->file, stream->raw.items + stream->raw.count, BLOCK), status;
    gzerror(stream->file, &status);
    if (status == Z_ERRNO) return fail_errno("%s", stream->path);
    if (size < 0 || status != Z_OK) return fail("%s: the gzip data is damaged or cut short", stream->path);
    stream->raw.count += size;
    stream->raw.items[stream->raw.count] = '\0';
    stream->ended = size < BLOCK;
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
