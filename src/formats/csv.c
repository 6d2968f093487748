// Parses comma-separated values.
#include "formats/csv.h"

#include "formats/text_stream.h"

enum { MAX_BYTES = 16 << 20, MAX_CELLS = 1 << 18, MAX_NAME_BYTES = 1024 };

// Leaves `at` on the comma or line end that follows. False if a quote is never closed.
static bool read_cell(const char **at, Text *cell) {
    const char *next = *at + strspn(*at, " \t");
    if (*next == '"') {
        for (next++; *next != '"' || *++next == '"'; next++) {
            if (!*next) return false;
            PUSH(cell, *next);
        }
    }
    size_t size = strcspn(next, ",\n");
    *at = next + size;
    while (size && (next[size - 1] == ' ' || next[size - 1] == '\t')) size--;
    text_append(cell, next, size);
    return true;
}

static bool read_row(const char **at, Strings *cells) {
    do {
        AUTO(text_free) Text cell = {0};
        if (!read_cell(at, &cell)) return false;
        PUSH(cells, duplicate(cell.items, cell.count));
    } while (cells->count <= MAX_CELLS && **at && *(*at)++ == ',');
    return true;
}

static bool read_rows(TextStream *stream, const char *path, json_t *rows) {
    AUTO(strings_free) Strings header = {0};
    size_t cell_count = 0;
    for (Slice text; text_stream_peek(stream, MAX_BYTES, &text);) {
        if (!text.size) return true;
        if (text.size >= MAX_BYTES) return fail("%s: the table is larger than the limit of %d bytes", path, MAX_BYTES);
        AUTO(strings_free) Strings cells = {0};
        const char *at = text.data;
        json_int_t line = text_stream_line(stream);
        bool is_blank = strspn(at, ", \t") == strcspn(at, "\n"), is_header = !is_blank && !header.count;
        if (!read_row(&at, is_header ? &header : &cells)) return fail("%s:%lld: a quote is never closed", path, line);
        text_stream_skip(stream, at - text.data);
        cell_count += is_header ? header.count : cells.count;
        if (cell_count > MAX_CELLS) return fail("%s: the table has more than the limit of %d cells", path, MAX_CELLS);
        for (size_t i = 0; is_header && i < header.count; i++) // each row gets a copy
            if (strlen(header.items[i]) > MAX_NAME_BYTES)
                return fail("%s: a column's name is longer than the limit of %d bytes", path, MAX_NAME_BYTES);
        if (is_blank || is_header) continue;
        json_t *row = json_pack("{s:I}", CSV_LINE, line);
        for (size_t i = 0; i < MIN(cells.count, header.count); i++)
            json_object_set_new(row, header.items[i], json_string(cells.items[i]));
        json_array_append_new(rows, row);
    }
    return false;
}

json_t *csv_read(const char *path) {
    AUTO_JSON json_t *rows = json_array();
    TextStream *stream = text_stream_open(path);
    bool ok = stream && read_rows(stream, path, rows);
    text_stream_close(stream);
    return ok ? json_incref(rows) : NULL;
}
