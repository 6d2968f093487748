// Prints each record as a line of JSON or as a row of cells, into a file that is named only once it is whole.
#include "formats/record_writer.h"

#include <csv.h>
#include <float.h>

static const char FORMULA_STARTS[] = "=+-@\t\r";

// Some spreadsheets split at semicolons, so text that has one is quoted too.
static const char NEED_QUOTES[] = ",;\t\"\r\n";

static bool is_any_of(char character, const char *set) { return character && strchr(set, character); }

static bool needs_quotes(Slice text) {
    for (size_t i = 0; i < text.size; i++)
        if (is_any_of(text.data[i], NEED_QUOTES)) return true;
    return text.size && (text.data[0] == ' ' || text.data[text.size - 1] == ' '); // or a reader may trim it
}

// A spreadsheet takes a signed number for a number.
static bool is_formula(Slice text) {
    if (!text.size || !is_any_of(text.data[0], FORMULA_STARTS)) return false;
    bool is_signed_number = text.size > 1 && is_any_of(text.data[0], "+-");
    for (size_t i = 1; i < text.size; i++) is_signed_number &= is_any_of(text.data[i], "0123456789.,");
    return !is_signed_number;
}

static void add_text_cell(Text *row, Slice text) {
    AUTO(text_free) Text cell = {0};
    if (is_formula(text)) text_add(&cell, "'");
    text_append(&cell, text.data, text.size);
    if (!needs_quotes(text)) {
        text_append(row, cell.items, cell.count);
        return;
    }
    size_t size = csv_write(NULL, 0, cell.items, cell.count);
    AUTO_FREE char *quoted = NEW(char, size);
    csv_write(quoted, size, cell.items, cell.count);
    text_append(row, quoted, size);
}

// The fewest digits that read back as the same number.
static void add_exact_real(Text *row, double value) {
    char shown[32];
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(shown, sizeof shown, "%.*g", digits, value);
        if (strtod(shown, NULL) == value) break;
    }
    text_add(row, shown);
}

static void add_cell(const RecordWriter *writer, Text *row, const json_t *value) {
    if (!value || json_is_null(value)) return;
    if (json_is_string(value)) {
        add_text_cell(row, json_slice(value));
    } else if (json_is_real(value) && writer->keeps_every_digit) {
        add_exact_real(row, json_real_value(value));
    } else if (json_is_real(value)) {
        text_printf(row, "%.7g", json_real_value(value));
    } else if (json_is_integer(value)) {
        text_printf(row, "%lld", (long long)json_integer_value(value));
    } else {
        AUTO_FREE char *dumped = json_dumps(value, JSON_ENCODE_ANY);
        add_text_cell(row, slice_of(dumped));
    }
}

// With no record, it writes the columns' names.
static void write_row(RecordWriter *writer, const json_t *record) {
    AUTO(text_free) Text row = {0};
    for (const char *const *column = writer->columns; *column; column++) {
        if (column != writer->columns) text_append(&row, &writer->separator, 1);
        if (record)
            add_cell(writer, &row, json_object_get(record, *column));
        else
            add_text_cell(&row, slice_of(*column));
    }
    text_add(&row, "\n");
    new_file_write(&writer->file, row.items, row.count);
}

static bool open_with(RecordWriter *writer, const char *path, const char *const *columns, char separator) {
    *writer = (RecordWriter){.separator = separator, .columns = columns};
    bool is_something_else = file_size(path) >= 0 && !is_file(path);
    if (is_something_else) return fail("cannot write %s: it is not a regular file", path);
    if (!new_file_open(&writer->file, path)) return false;
    if (separator) write_row(writer, NULL);
    return true;
}

bool record_writer_open_csv(RecordWriter *writer, const char *path, const char *const *columns) {
    return open_with(writer, path, columns, ',');
}

bool record_writer_open(RecordWriter *writer, const char *path, const char *const *columns) {
    if (ends_with(path, ".csv")) return record_writer_open_csv(writer, path, columns);
    return open_with(writer, path, columns, ends_with(path, ".tsv") ? '\t' : 0);
}

void record_writer_add(RecordWriter *writer, const json_t *record) {
    if (writer->separator) {
        write_row(writer, record);
        return;
    }
    AUTO_FREE char *line = json_dumps(record, 0);
    new_file_write(&writer->file, line, strlen(line));
    new_file_write(&writer->file, "\n", 1);
}

bool record_writer_commit(RecordWriter *writer) { return new_file_commit(&writer->file); }

void record_writer_close(RecordWriter *writer) { new_file_close(&writer->file); }
