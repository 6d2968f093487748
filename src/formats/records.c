// Reads the records of a file one at a time, whatever its format.
#include "formats/records.h"

#include "formats/parquet.h"
#include "formats/table.h"
#include "formats/text_stream.h"

enum { FIRST_LOOK = 64 << 10, MAX_FIRST_LINE_BYTES = 4 << 20, MAX_ROW_BYTES = 1 << 30 };

struct Records {
    char *path;
    int64_t place; // the last record's line, or its row
    FileKind kind;
    Strings column_names;
    bool can_go_on;
    // JSON, tables and lines
    TextStream *stream;
    json_t *record;
    bool in_array;
    Table table;
    // Parquet
    InputFile file;
    Parquet *parquet;
    const char *const *columns;
    json_t *rows;
    size_t next_group, next_row;
};

// Leaves the stream at the first byte that is not in `skipped`, which goes to `next`; '\0' at the end.
static bool skip_over(Records *records, const char *skipped, char *next) {
    for (Slice text; text_stream_peek(records->stream, 1, &text);) {
        size_t size = strspn(text.data, skipped);
        bool has_mark = starts_with(text.data + size, "\uFEFF"); // where files were joined
        text_stream_skip(records->stream, size + 3 * (size_t)has_mark);
        *next = text.data[size];
        if (!has_mark && (*next || !text.size)) return true;
    }
    return false;
}

// A file that starts with "[" is one array of records, unless its first line is a whole value and more follows.
static bool open_json(Records *records) {
    char first;
    Slice text;
    if (!skip_over(records, " \t\n", &first)) return false;
    if (first != '[') return true;
    if (!text_stream_peek(records->stream, MAX_FIRST_LINE_BYTES, &text)) return false;
    size_t line = strcspn(text.data, "\n");
    bool more_follows = text.data[line + strspn(text.data + line, " \t\n")];
    AUTO_JSON json_t *whole = more_follows ? json_loadb(text.data, line, JSON_ALLOW_NUL, NULL) : NULL;
    records->in_array = !whole;
    if (records->in_array) text_stream_skip(records->stream, 1);
    return true;
}

static bool open_parquet(Records *records) {
    if (!input_file_open(&records->file, records->path)) return false;
    records->parquet = parquet_open_file(&records->file);
    if (!records->parquet) return fail_in("%s", records->path);
    for (size_t i = 0; i < parquet_column_count(records->parquet); i++)
        PUSH(&records->column_names, format_string("%s", parquet_column_name(records->parquet, i)));
    return true;
}

static bool open_table(Records *records) {
    if (!table_open(&records->table, records->stream, records->path, records->columns)) return false;
    const Strings *names = &records->table.layout.names;
    for (size_t i = 0; i < names->count; i++)
        if (*names->items[i]) PUSH(&records->column_names, format_string("%s", names->items[i]));
    return true;
}

static bool open_file(Records *records) {
    if (records->kind == FILE_PARQUET) return open_parquet(records);
    records->stream = text_stream_open(records->path);
    if (!records->stream) return false;
    if (records->kind == FILE_JSON) return open_json(records);
    if (records->kind == FILE_TABLE) return open_table(records);
    return true;
}

Records *records_open_as(const char *path, FileKind kind, const char *const *columns) {
    Records *records = NEW(Records, 1);
    *records = (Records){.path = format_string("%s", path), .kind = kind, .columns = columns};
    if (open_file(records)) return records;
    records_close(records);
    return NULL;
}

Records *records_open(const char *path, const char *const *columns) {
    return records_open_as(path, is_parquet_file(path) ? FILE_PARQUET : FILE_JSON, columns);
}

void records_close(Records *records) {
    if (!records) return;
    table_close(&records->table);
    text_stream_close(records->stream);
    json_decref(records->record);
    json_decref(records->rows);
    parquet_close(records->parquet);
    input_file_close(&records->file);
    strings_free(&records->column_names);
    free(records->path);
    free(records);
}

const Strings *records_column_names(const Records *records) {
    return records->kind == FILE_TABLE || records->kind == FILE_PARQUET ? &records->column_names : NULL;
}

void records_select(Records *records, const char *const *columns) { records->columns = columns; }

// Reads on until the record ends or passes a limit, so that a long one is parsed only once.
static bool peek_whole_record(Records *records, Slice *text) {
    for (JsonExtent extent = {0};;) {
        size_t wanted = text->size + FIRST_LOOK;
        if (!text_stream_peek(records->stream, wanted, text)) return false;
        json_measure(*text, &extent);
        if (extent.is_whole || text->size < wanted || extent.values > MAX_JSON_VALUES) return true;
        if (extent.size > MAX_JSON_BYTES)
            return fail("%s:%lld: the record is longer than the limit of %d bytes", records->path,
                        (long long)records->place, MAX_JSON_BYTES);
    }
}

// Integers stay integers, so that a chat template prints 9 as 9, unless the record has one that is too large for that.
static json_t *parse_value(Slice text, json_error_t *error) {
    size_t flags = JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL;
    json_t *value = json_parse(text, flags, error);
    if (value || json_error_code(error) != json_error_numeric_overflow) return value;
    return json_parse(text, flags | JSON_DECODE_INT_AS_REAL, error);
}

// After a record that is not JSON, the next one is on the next line that is not indented and closes nothing.
static bool skip_faulty_record(Records *records) {
    Slice line;
    if (!text_stream_peek_line(records->stream, FIRST_LOOK, &line)) return false;
    bool starts_record = false;
    while (line.size && !starts_record) {
        bool ends_line = line.data[line.size - 1] == '\n';
        text_stream_skip(records->stream, line.size);
        if (!text_stream_peek_line(records->stream, FIRST_LOOK, &line)) return false;
        starts_record = ends_line && line.size && !strchr(" \t\n}]", line.data[0]);
    }
    return true;
}

static bool parse_record(Records *records) {
    Slice text;
    json_error_t error;
    if (!text_stream_peek(records->stream, FIRST_LOOK, &text)) return false;
    records->record = parse_value(text, &error);
    if (!records->record && text.size >= FIRST_LOOK && (size_t)error.position + 16 >= text.size) {
        if (!peek_whole_record(records, &text)) return false;
        records->record = parse_value(text, &error);
    }
    if (records->record) {
        text_stream_skip(records->stream, error.position);
        return true;
    }
    long long line = records->place;
    if (json_passed_limit(&error)) return fail("%s:%lld: %s", records->path, line, error.text);
    if (!records->in_array && !skip_faulty_record(records)) return false;
    records->can_go_on = !records->in_array;
    if (error.line <= 1) return fail("%s:%lld: not valid JSON: %s", records->path, line, error.text);
    return fail("%s:%lld: the record that starts here is not valid JSON: on line %lld, %s", records->path, line,
                line + error.line - 1, error.text);
}

static bool next_json(Records *records) {
    char next;
    if (!skip_over(records, " \t\n,", &next)) return false;
    records->place = text_stream_line(records->stream);
    if (records->in_array && !next)
        return fail("%s: the JSON array is cut short: it has no closing \"]\"", records->path);
    if (records->in_array && next == ']') {
        records->in_array = false;
        text_stream_skip(records->stream, 1);
        return next_json(records);
    }
    return !next || parse_record(records);
}

// A line that is not blank, without its line end.
static bool next_line(Records *records) {
    for (Slice line; text_stream_peek_line(records->stream, MAX_JSON_BYTES, &line);) {
        if (!line.size) return true;
        records->place = text_stream_line(records->stream);
        if (line.size >= MAX_JSON_BYTES)
            return fail("%s:%lld: the line is longer than the limit of %d bytes", records->path,
                        (long long)records->place, MAX_JSON_BYTES);
        text_stream_skip(records->stream, line.size);
        if (!trim_blanks(line).size) continue;
        records->record = json_stringn(line.data, line.data[line.size - 1] == '\n' ? line.size - 1 : line.size);
        return true;
    }
    return false;
}

static bool next_table_row(Records *records) {
    bool ok = table_next(&records->table, &records->record);
    records->place = records->table.line;
    records->can_go_on = records->table.can_go_on;
    return ok;
}

static bool next_of_text(Records *records) {
    json_decref(records->record);
    records->record = NULL;
    if (records->kind == FILE_JSON) return next_json(records);
    return records->kind == FILE_TABLE ? next_table_row(records) : next_line(records);
}

static bool has_next_group(const Records *records) {
    return records_at_group_end(records) && records->next_group < parquet_group_count(records->parquet);
}

bool records_next(Records *records, json_t **record) {
    records->can_go_on = false;
    if (!records->parquet) {
        bool ok = next_of_text(records);
        *record = records->record;
        return ok;
    }
    while (has_next_group(records)) {
        json_decref(records->rows);
        records->rows = parquet_read_group(records->parquet, records->next_group++, records->columns);
        records->next_row = 0;
        if (!records->rows && !input_file_check(&records->file)) return false;
        if (!records->rows) return fail_in("%s", records->path);
    }
    *record = json_array_get(records->rows, records->next_row);
    records->next_row += *record != NULL;
    records->place++;
    // A list may name one long string of the dictionary again and again, which costs nothing until it is used.
    return json_footprint(*record) <= MAX_ROW_BYTES || fail("it is larger than the limit of %d bytes", MAX_ROW_BYTES) ||
           records_blame(records);
}

bool records_skip(Records *records, int64_t count) {
    for (json_t *record; count > 0;) {
        int64_t rows = has_next_group(records) ? parquet_group_rows(records->parquet, records->next_group) : INT64_MAX;
        if (rows <= count) { // no need to read the group
            records->next_group++;
            records->place += rows;
            count -= rows;
        } else {
            bool is_read = records_next(records, &record);
            if (!is_read && !records->can_go_on) return false;
            count = is_read && !record ? 0 : count - 1;
        }
    }
    return true;
}

bool records_at_group_end(const Records *records) {
    return records->parquet && records->next_row == json_array_size(records->rows);
}

bool records_can_go_on(const Records *records) { return records->can_go_on; }

int64_t records_place(const Records *records) { return records->place; }

bool records_blame_place(const Records *records, int64_t place) {
    return fail_in(records->parquet ? "%s, row %lld" : "%s:%lld", records->path, (long long)place);
}

bool records_blame(const Records *records) { return records_blame_place(records, records->place); }

int64_t records_before_group(const Records *records, int64_t group) {
    int64_t rows = 0;
    for (size_t i = 0; records->parquet && i < parquet_group_count(records->parquet) && (int64_t)i < group; i++)
        rows += parquet_group_rows(records->parquet, i);
    return rows;
}

const TableLayout *records_table_layout(const Records *records) {
    return records->kind == FILE_TABLE ? &records->table.layout : NULL;
}
