// Parses rows with libcsv.
#include "formats/csv.h"

#include <csv.h>

#include "formats/text_stream.h"

// ---- One row ----

// Strict, since libcsv otherwise reads on past a lone quote, and takes the following rows into that cell.
enum { OPTIONS = CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL };
enum { CELL_GROWTH_BYTES = 4096, NEVER_IN_UTF8 = 0xFF };

typedef struct {
    CsvRow *row;
    bool has_ended;
} RowParse;

static void on_cell(void *bytes, size_t size, void *context) {
    CsvRow *row = ((RowParse *)context)->row;
    if (row->cells.count == MAX_CSV_CELLS)
        row->status = CSV_ROW_TOO_WIDE;
    else
        PUSH(&row->cells, duplicate(size ? bytes : "", size));
}

static void on_row_end(int line_end, void *context) {
    (void)line_end;
    ((RowParse *)context)->has_ended = true;
}

static void parse_line(struct csv_parser *parser, Slice line, RowParse *parse) {
    size_t parsed = csv_parse(parser, line.data, line.size, on_cell, on_row_end, parse);
    while (parsed < line.size && !parser->quoted && csv_error(parser) == CSV_EPARSE) {
        // In a cell that is not quoted, a quote is only text, as in: a 27" monitor
        parse->row->has_loose_quote = true;
        csv_set_opts(parser, OPTIONS & ~CSV_STRICT);
        parsed += csv_parse(parser, line.data + parsed, 1, on_cell, on_row_end, parse);
        csv_set_opts(parser, OPTIONS);
        parsed += csv_parse(parser, line.data + parsed, line.size - parsed, on_cell, on_row_end, parse);
    }
    if (parsed < line.size) parse->row->status = CSV_ROW_LONE_QUOTE;
}

void csv_parse_row(Slice text, CsvDialect dialect, CsvRow *row) {
    csv_row_free(row);
    struct csv_parser parser;
    csv_init(&parser, OPTIONS);
    csv_set_delim(&parser, (unsigned char)dialect.separator);
    if (dialect.quotes_are_text) csv_set_quote(&parser, NEVER_IN_UTF8);

    // A line at a time, so that the parser stops with the row.
    RowParse parse = {.row = row};
    while (row->size < text.size && !parse.has_ended && row->status == CSV_ROW_WHOLE) {
        Slice line = first_line((Slice){text.data + row->size, text.size - row->size});
        // libcsv grows a cell by a fixed step, which would copy a long one over and over.
        csv_set_blk_size(&parser, MAX(CELL_GROWTH_BYTES, row->size + line.size));
        parse_line(&parser, line, &parse);
        row->size += line.size;
    }
    bool is_cut_off = !parse.has_ended && row->status == CSV_ROW_WHOLE;
    if (is_cut_off && csv_fini(&parser, on_cell, on_row_end, &parse) != 0) row->status = CSV_ROW_UNCLOSED;
    csv_free(&parser);
}

void csv_row_free(CsvRow *row) {
    strings_free(&row->cells);
    *row = (CsvRow){0};
}

size_t csv_row_width(const CsvRow *row) {
    size_t width = row->cells.count;
    while (width && !*row->cells.items[width - 1]) width--;
    return width;
}

// ---- A small table ----

enum { MAX_TABLE_BYTES = 16 << 20 };

static bool check_names(const CsvRow *header) {
    for (size_t i = 0; i < header->cells.count; i++) // each row gets a copy
        if (strlen(header->cells.items[i]) > MAX_COLUMN_NAME_BYTES)
            return fail("a column's name is longer than the limit of %d bytes", MAX_COLUMN_NAME_BYTES);
    return true;
}

static bool read_rows(TextStream *stream, const char *path, json_t *rows) {
    AUTO(csv_row_free) CsvRow header = {0};
    AUTO(csv_row_free) CsvRow body = {0};
    size_t cell_count = 0;
    for (Slice text; text_stream_peek(stream, MAX_TABLE_BYTES, &text);) {
        if (!text.size) return true;
        if (text.size >= MAX_TABLE_BYTES)
            return fail("%s: the table is larger than the limit of %d bytes", path, MAX_TABLE_BYTES);
        json_int_t line = text_stream_line(stream);
        CsvRow *row = csv_row_width(&header) ? &body : &header;
        csv_parse_row(text, (CsvDialect){.separator = ','}, row);
        text_stream_skip(stream, row->size);

        cell_count += row->cells.count;
        if (row->status == CSV_ROW_TOO_WIDE || cell_count > MAX_CSV_CELLS)
            return fail("%s: the table has more than the limit of %d cells", path, MAX_CSV_CELLS);
        if (row->status != CSV_ROW_WHOLE) return fail("%s:%lld: a quote is never closed", path, line);
        if (row == &header && !check_names(&header)) return fail_in("%s", path);
        if (row == &header || !csv_row_width(row)) continue;
        json_t *object = json_pack("{s:I}", CSV_LINE, line);
        for (size_t i = 0; i < MIN(row->cells.count, header.cells.count); i++)
            json_object_set_new(object, header.cells.items[i], json_string(row->cells.items[i]));
        json_array_append_new(rows, object);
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
