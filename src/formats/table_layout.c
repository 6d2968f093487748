// A spreadsheet's file does not say how it is laid out, so a sample of its rows is parsed with each separator, and the
// most regular result is taken.
#include "formats/table_layout.h"

#include <ctype.h>
#include <strings.h>

#include "base/hash.h"
#include "formats/text_stream.h"

static const char SEPARATORS[] = ",;\t|";

enum {
    SAMPLE_ROWS = 200,
    MAX_TITLE_ROWS = 20,
    MAX_NAME_WORDS = 5, // in what looks like a column's name, as opposed to data
    MAX_NAME_SIZE = 64,
};

typedef struct {
    CsvRow cells;
    size_t begin; // its first byte
    size_t width;
    bool follows_blank;
} SampleRow;

// The first rows that are not blank.
typedef struct {
    char separator;
    ARRAY(SampleRow) rows;
    size_t usual_width;
} Sample;

static void sample_free(Sample *sample) {
    for (size_t i = 0; i < sample->rows.count; i++) csv_row_free(&sample->rows.items[i].cells);
    free(sample->rows.items);
    *sample = (Sample){0};
}

void table_parse_row(Slice text, bool is_all, char separator, CsvRow *row) {
    csv_parse_row(text, (CsvDialect){.separator = separator}, row);
    bool is_badly_quoted = row->status == CSV_ROW_LONE_QUOTE || (row->status == CSV_ROW_UNCLOSED && is_all);
    if (separator == '\t' && is_badly_quoted)
        csv_parse_row(text, (CsvDialect){.separator = separator, .quotes_are_text = true}, row);
}

static size_t count_of_width(const Sample *sample, size_t width) {
    size_t count = 0;
    for (size_t i = 0; i < sample->rows.count; i++)
        if (sample->rows.items[i].width == width) count++;
    return count;
}

static Sample take_sample(Slice text, size_t begin, bool is_all, char separator) {
    Sample sample = {.separator = separator};
    bool follows_blank = false;
    size_t faulty_rows = 0; // each may have been parsed to the end of the text
    while (begin < text.size && sample.rows.count < SAMPLE_ROWS && faulty_rows < MAX_TITLE_ROWS) {
        Slice rest = {text.data + begin, text.size - begin};
        SampleRow row = {.begin = begin, .follows_blank = follows_blank};
        table_parse_row(rest, is_all, separator, &row.cells);
        bool is_faulty = row.cells.status != CSV_ROW_WHOLE;
        bool is_cut_off = !is_all && row.cells.size == rest.size && sample.rows.count > 0;
        row.width = csv_row_width(&row.cells);
        begin += is_faulty ? first_line(rest).size : row.cells.size;
        if (is_faulty) faulty_rows++;
        follows_blank = !is_faulty && !row.width;
        if (is_faulty || is_cut_off || !row.width)
            csv_row_free(&row.cells);
        else
            PUSH(&sample.rows, row);
    }
    size_t most = 0;
    for (size_t i = 0; i < sample.rows.count; i++) {
        size_t width = sample.rows.items[i].width;
        size_t count = count_of_width(&sample, width);
        if (count < most || (count == most && width < sample.usual_width)) continue;
        most = count;
        sample.usual_width = width;
    }
    return sample;
}

// ---- The header ----

static size_t count_known_names(const SampleRow *row, const char *const *known_names) {
    size_t count = 0;
    for (size_t i = 0; i < row->width; i++)
        for (const char *const *name = known_names; name && *name; name++)
            if (!strcasecmp(row->cells.cells.items[i], *name)) count++;
    return count;
}

static bool is_number(const char *cell) { return *cell && cell[strspn(cell, "0123456789")] == '\0'; }

// As opposed to a sentence, a number or JSON.
static bool looks_like_name(const char *cell) {
    size_t size = strlen(cell);
    size_t words = 1;
    for (const char *at = cell; *at; at++)
        if (*at == ' ') words++;
    if (!size) return true;
    if (size > MAX_NAME_SIZE || words > MAX_NAME_WORDS || is_number(cell) || strchr("{[", cell[0])) return false;
    return !strchr("?!", cell[size - 1]) && !(cell[size - 1] == '.' && words > 2);
}

static bool looks_like_names(const SampleRow *row) {
    for (size_t i = 0; i < row->width; i++)
        if (!looks_like_name(row->cells.cells.items[i])) return false;
    return true;
}

// A title is narrower than the table, or is a remark such as "# exported today" or "Sheet:, Tickets".
static bool looks_like_title(const Sample *sample, const SampleRow *row) {
    const char *first = row->cells.cells.items[0];
    const char *last = row->cells.cells.items[row->width - 1];
    bool is_comment = starts_with(first, "# ") && !looks_like_names(row);
    bool is_labelled_value = ends_with(first, ":") && !ends_with(last, ":");
    return row->width < sample->usual_width || is_comment || is_labelled_value;
}

// Whether names stand over data that looks otherwise, after a gap. What lies above them is then a title, however wide.
static bool starts_table_after_gap(const Sample *sample, size_t index) {
    const SampleRow *row = &sample->rows.items[index];
    if (!row->follows_blank || row->width < sample->usual_width || !looks_like_names(row)) return false;
    for (size_t i = index + 1; i < sample->rows.count; i++)
        if (looks_like_names(&sample->rows.items[i])) return false;
    return index + 2 < sample->rows.count;
}

// The index of the row that is the header, or of the first row of data if there is none.
static size_t find_first_row(const Sample *sample, const char *const *known_names) {
    size_t end = MIN(sample->rows.count, MAX_TITLE_ROWS + 1);
    size_t first = 0;
    while (first < end && looks_like_title(sample, &sample->rows.items[first])) first++;
    if (first == end) first = 0;

    for (size_t i = 0; i < end; i++) {
        const SampleRow *row = &sample->rows.items[i];
        size_t known = count_known_names(row, known_names);
        bool is_lone_word = row->width == 1 && sample->usual_width > 1;
        if (known >= 2 || (known == 1 && i <= first && !is_lone_word)) return i;
    }
    for (size_t i = first + 1; i < MIN(end, first + 3); i++)
        if (starts_table_after_gap(sample, i)) return i;
    return first;
}

// ---- The separator ----

// The number of rows that are as wide as the first, or as most are. With the wrong separator, widths vary, and quotes
// turn up inside cells.
static size_t regularity(const Sample *sample, const char *const *known_names) {
    if (!sample->rows.count) return 0;
    const SampleRow *first = &sample->rows.items[find_first_row(sample, known_names)];
    if (first->cells.cells.count < 2) return 0;
    size_t count = 0;
    for (size_t i = 0; i < sample->rows.count; i++) {
        const SampleRow *row = &sample->rows.items[i];
        bool is_regular = row->cells.cells.count == first->cells.cells.count || row->width == first->width;
        if (is_regular && !row->cells.has_loose_quote) count++;
    }
    // A header that we know outweighs any number of commas in the text below it.
    return count + (count_known_names(first, known_names) ? SAMPLE_ROWS : 0) + (looks_like_names(first) ? 1 : 0);
}

// A table of one column has no separator, and whatever looks like one is part of the text.
static bool is_one_column(const Sample *lines, const Sample *best, const char *const *known_names) {
    size_t score = regularity(best, known_names);
    if (!score) return true;
    if (count_known_names(&best->rows.items[find_first_row(best, known_names)], known_names)) return false;
    bool starts_with_one_cell = best->rows.items[0].cells.cells.count == 1;
    bool starts_with_known_name = lines->rows.count && count_known_names(&lines->rows.items[0], known_names);
    return starts_with_one_cell && (starts_with_known_name || 2 * score <= best->rows.count);
}

static Sample take_best_sample(Slice text, bool is_all, char suggested, const char *const *known_names) {
    Sample best = take_sample(text, 0, is_all, suggested);
    for (const char *separator = SEPARATORS; *separator; separator++) {
        if (*separator == suggested) continue;
        Sample other = take_sample(text, 0, is_all, *separator);
        bool is_better = regularity(&other, known_names) > regularity(&best, known_names);
        sample_free(is_better ? &best : &other);
        if (is_better) best = other;
    }
    Sample lines = take_sample(text, 0, is_all, '\0');
    bool has_one_column = is_one_column(&lines, &best, known_names);
    sample_free(has_one_column ? &best : &lines);
    return has_one_column ? lines : best;
}

// Excel reads the separator from a first line such as "sep=;". '\0' if there is no such line.
static char stated_separator(Slice line) {
    const char *at = line.data + (line.data[0] == '"' ? 1 : 0);
    if (strncasecmp(at, "sep=", strlen("sep=")) != 0) return '\0';
    at += strlen("sep=");
    bool is_separator = *at == '\t' || *at == ' ' || (ispunct((unsigned char)*at) && *at != '"');
    if (!is_separator) return '\0';
    const char *rest = at + 1 + strspn(at + 1, (const char[]){*at, '"', ' ', '\0'});
    return *rest == '\n' || *rest == '\0' ? *at : '\0';
}

// ---- The columns ----

// pandas and R write the numbers of the rows as a first column with no name.
static char *name_for_unnamed(const Sample *sample, size_t first_data_row, size_t column) {
    bool has_data = false;
    bool has_only_numbers = true;
    for (size_t i = first_data_row; i < sample->rows.count; i++) {
        const SampleRow *row = &sample->rows.items[i];
        if (column >= row->width || !*row->cells.cells.items[column]) continue;
        has_data = true;
        if (!is_number(row->cells.cells.items[column])) has_only_numbers = false;
    }
    if (!has_data) return duplicate("", 0);
    bool is_index = column == 0 && has_only_numbers && first_data_row > 0;
    return is_index ? format_string("index") : format_string("column %zu", column + 1);
}

// Takes over `name`.
static char *make_distinct(char *name, size_t column, StringTable *taken) {
    while (*name) {
        AUTO_FREE char *lower_case = format_string("%s", name);
        for (char *at = lower_case; *at; at++) *at = (char)tolower((unsigned char)*at);
        size_t count_before = taken->keys.count;
        string_table_add(taken, slice_of(lower_case));
        if (taken->keys.count > count_before) break;
        char *numbered = format_string("%s (column %zu)", name, column + 1);
        free(name);
        name = numbered;
    }
    return name;
}

static void name_columns(const Sample *sample, size_t first_row, TableLayout *layout) {
    const Strings *cells = &sample->rows.items[first_row].cells.cells;
    AUTO(string_table_free) StringTable taken = {0};
    size_t first_data_row = layout->has_header ? first_row + 1 : first_row;
    for (size_t i = 0; i < cells->count; i++) {
        Slice given = trim_blanks(slice_of(layout->has_header ? cells->items[i] : ""));
        char *name = given.size ? duplicate(given.data, given.size) : name_for_unnamed(sample, first_data_row, i);
        PUSH(&layout->names, make_distinct(name, i, &taken));
        if (layout->has_header) PUSH(&layout->header, format_string("%s", cells->items[i]));
    }
}

void table_layout_find(Slice text, bool is_all, char separator, const char *const *known_names, TableLayout *layout) {
    char stated = stated_separator(text);
    AUTO(sample_free)
    Sample sample = stated ? take_sample(text, first_line(text).size, is_all, stated)
                           : take_best_sample(text, is_all, separator, known_names);
    layout->separator = sample.separator;
    layout->data_start = stated ? first_line(text).size : 0;
    if (!sample.rows.count) return;

    size_t first_row = find_first_row(&sample, known_names);
    const SampleRow *row = &sample.rows.items[first_row];
    layout->title_rows = first_row;
    layout->has_header = count_known_names(row, known_names) || looks_like_names(row);
    layout->data_start = layout->has_header ? row->begin + row->cells.size : row->begin;
    name_columns(&sample, first_row, layout);
}

void table_layout_free(TableLayout *layout) {
    strings_free(&layout->header);
    strings_free(&layout->names);
}
