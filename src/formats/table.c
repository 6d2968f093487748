// Turns a table's rows into records, with only one of them in memory.
#include "formats/table.h"

#include "formats/file_kind.h"

enum {
    SAMPLE_BYTES = 1 << 20, // from which the layout is worked out
    MAX_ROW_BYTES = 16 << 20,
    MAX_COLUMNS = 16384, // as in Excel
};

bool table_open(Table *table, TextStream *stream, const char *path, const char *const *known_names) {
    *table = (Table){.stream = stream, .path = path};
    Slice text;
    if (!text_stream_peek(stream, SAMPLE_BYTES, &text)) return false;
    table_layout_find(text, text.size < SAMPLE_BYTES, separator_by_name(path), known_names, &table->layout);
    const Strings *names = &table->layout.names;
    if (names->count > MAX_COLUMNS) return fail("%s has more than the limit of %d columns", path, MAX_COLUMNS);
    for (size_t i = 0; i < names->count; i++) // each row gets a copy
        if (strlen(names->items[i]) > MAX_COLUMN_NAME_BYTES)
            return fail("%s: a column's name is longer than the limit of %d bytes", path, MAX_COLUMN_NAME_BYTES);
    text_stream_skip(stream, table->layout.data_start);
    return true;
}

void table_close(Table *table) { table_layout_free(&table->layout); }

static bool fail_at_row(const Table *table, const char *cause) {
    return fail("%s:%lld: %s", table->path, (long long)table->line, cause);
}

// Parses the next row, with more and more of the text until that holds all of it. Its size is 0 at the end.
static bool read_row(Table *table, CsvRow *row) {
    table->line = text_stream_line(table->stream);
    Slice text = {0};
    bool is_all;
    do {
        size_t wanted = 2 * text.size + 1;
        if (!text_stream_peek(table->stream, wanted, &text)) return false;
        is_all = text.size < wanted;
        table_parse_row(text, is_all, table->layout.separator, row);
        if (row->size > MAX_ROW_BYTES)
            return fail("%s:%lld: the row is longer than the limit of %d bytes; is a quote never closed?", table->path,
                        (long long)table->line, MAX_ROW_BYTES);
    } while (row->size == text.size && !is_all);
    bool is_one_line = row->size == first_line(text).size;
    text_stream_skip(table->stream, row->size);

    if (row->status == CSV_ROW_WHOLE) return true;
    // After a fault in a cell of several lines, nothing tells where the next row begins.
    table->can_go_on = is_one_line;
    if (row->status == CSV_ROW_TOO_WIDE) return fail_at_row(table, "the row has more cells than the header");
    if (row->status == CSV_ROW_UNCLOSED) return fail_at_row(table, "a quote is never closed");
    return fail_at_row(table, "a quote is never closed, or one inside a quoted cell is not written twice (\"\")");
}

static bool is_blank(const CsvRow *row) {
    for (size_t i = 0; i < row->cells.count; i++)
        if (trim_blanks(slice_of(row->cells.items[i])).size) return false;
    return true;
}

static bool repeats_header(const CsvRow *row, const Strings *header) {
    if (!header->count) return false;
    for (size_t i = 0; i < MAX(row->cells.count, header->count); i++) {
        Slice cell = slice_of(i < row->cells.count ? row->cells.items[i] : "");
        Slice name = slice_of(i < header->count ? header->items[i] : "");
        if (!slice_equal(trim_blanks(cell), trim_blanks(name))) return false;
    }
    return true;
}

// A cell under no column most often comes of a separator in text that is not quoted, which shifts all that follows.
static bool check_cells_have_columns(Table *table, const CsvRow *row) {
    const Strings *names = &table->layout.names;
    for (size_t i = 0; i < row->cells.count; i++) {
        bool has_column = i < names->count && *names->items[i];
        if (has_column || !*row->cells.items[i]) continue;
        table->can_go_on = true;
        return fail("%s:%lld: cell %zu lies under no column; text that holds the separator needs quotes around it",
                    table->path, (long long)table->line, i + 1);
    }
    return true;
}

bool table_next(Table *table, json_t **record) {
    *record = NULL;
    table->can_go_on = false;
    AUTO(csv_row_free) CsvRow row = {0};
    do {
        if (!read_row(table, &row)) return false;
        if (!row.size) return true;
    } while (is_blank(&row) || repeats_header(&row, &table->layout.header));
    if (!check_cells_have_columns(table, &row)) return false;

    const Strings *names = &table->layout.names;
    *record = json_object();
    for (size_t i = 0; i < names->count; i++) {
        const char *cell = i < row.cells.count ? row.cells.items[i] : "";
        if (*names->items[i]) json_object_set_new(*record, names->items[i], json_string_nocheck(cell));
    }
    return true;
}
