// Tables as people save and type them, and compressed text.
#include "support/support.h"

#include <archive.h>
#include <archive_entry.h>

#include "base/random.h"
#include "formats/records.h"

static const char *const KNOWN[] = {"prompt", "answer", "text", NULL};

// The rows as one array, with the line of each faulty row in its place. NULL if the file is refused.
static json_t *read_table(const char *name, Slice contents) {
    AUTO_FREE char *path = temporary_file(name, contents);
    Records *records = records_open_as(path, FILE_TABLE, KNOWN);
    AUTO_JSON json_t *rows = json_array();
    bool ok = records != NULL;
    for (bool has_ended = false; ok && !has_ended;) {
        json_t *row = NULL;
        if (records_next(records, &row))
            has_ended = !row || json_array_append(rows, row) != 0;
        else
            ok = records_can_go_on(records) && json_array_append_new(rows, json_integer(records_place(records))) == 0;
    }
    records_close(records);
    return ok ? json_incref(rows) : NULL;
}

// `expected` is JSON with ' for " and ` for \".
static void expect_rows(const char *name, const char *contents, const char *expected) {
    AUTO_JSON json_t *rows = read_table(name, slice_of(contents));
    OK(rows);
    AUTO(text_free) Text wanted = {0};
    for (const char *at = expected; *at; at++)
        text_add(&wanted, *at == '\'' ? "\"" : *at == '`' ? "\\\"" : (char[]){*at, 0});
    AUTO_FREE char *written = json_dumps(rows, JSON_COMPACT);
    CHECK(!strcmp(written, wanted.items), "%s\ngave %s", contents, written);
}

TEST(every_way_of_saving_gives_the_same_rows) {
    static const char *const forms[] = {
        "Ask,Say\n\"Well, why?\",So.\nHow?,Thus.\n",
        "\uFEFFAsk,Say\r\n\"Well, why?\",So.\r\nHow?,Thus.",
        "Ask;Say\rWell, why?;So.\rHow?;Thus.\r",
        "Ask\tSay\nWell, why?\tSo.\nHow?\tThus.\n",
        "sep=|\nAsk|Say\nWell, why?|So.\nHow?|Thus.\n",
        "\"sep=;\"\n\"Ask\";\"Say\"\n\"Well, why?\";\"So.\"\n\"How?\";\"Thus.\"\n",
        "Questions of May,\n,\nAsk,Say\n\n\"Well, why?\",So.\n , \nHow?,Thus.\n,\n",
        "Exported:,today\nAsk,Say\n\"Well, why?\",So.\nHow?,Thus.\n",
        "Questions, May\n\nAsk,Say\n\"Well, why?\",So.\nHow?,Thus.\n",
        ",Ask,Say,,\n,\"Well, why?\",So.,,\n,How?,Thus.,,\n",
        " Ask\xC2\xA0, Say\n \"Well, why?\" , So.\nHow? ,Thus. \n",
        "Ask,Say\n\"Well, why?\",So.\n\uFEFFAsk,Say\nHow?,Thus.\n",
    };
    for (int i = 0; i < COUNT_OF(forms); i++)
        expect_rows("a.csv", forms[i], "[{'Ask':'Well, why?','Say':'So.'},{'Ask':'How?','Say':'Thus.'}]");
}

TEST(columns_get_names_of_their_own) {
    expect_rows("a.csv", ",text\n0,a\n1,b\n", "[{'index':'0','text':'a'},{'index':'1','text':'b'}]");
    expect_rows("a.csv", "answer,Answer\na,b\n", "[{'answer':'a','Answer (column 2)':'b'}]");
    expect_rows("a.csv", "Why?,So\nHow?,Thus\n",
                "[{'column 1':'Why?','column 2':'So'},{'column 1':'How?','column 2':'Thus'}]");
    expect_rows("a.csv", "text\nWell, why\nOh, so\n", "[{'text':'Well, why'},{'text':'Oh, so'}]");
}

TEST(a_faulty_row_takes_no_other_with_it) {
    expect_rows("a.csv", "prompt,answer\na 27\" screen,b\nc\n",
                "[{'prompt':'a 27` screen','answer':'b'},{'prompt':'c','answer':''}]");
    expect_rows("a.csv", "prompt,answer\na, b,c\n\"d\" e,f\ng,h\n", "[2,3,{'prompt':'g','answer':'h'}]");
    expect_rows("a.tsv", "prompt\tanswer\n\"a\" b\tc\n\"d\te\n",
                "[{'prompt':'`a` b','answer':'c'},{'prompt':'`d','answer':'e'}]");
    REFUSED(read_table("a.csv", slice_of("prompt,answer\na,b\nc,\"d\ne,f\ng,\"h\"\n")),
            "a.csv:3: a quote is never closed");
    REFUSED(read_table("a.csv", slice_of("PK\3\4")), "CSV UTF-8");
}

// ---- Random tables ----

static json_t *random_cell(Random *random, size_t max_pieces) {
    static const char *const pieces[] = {"a",  "word ", ",", ";", "\t", "|", "\"",
                                         "\n", "\n\n",  " ", "é", "茶", "{", "7"};
    AUTO(text_free) Text cell = {0};
    text_add(&cell, "x");
    for (size_t i = random_below(random, max_pieces); i > 0; i--)
        text_add(&cell, pieces[random_below(random, COUNT_OF(pieces))]);
    return json_string(cell.items);
}

// As a spreadsheet does: in quotes only where it must be, unless `quotes_all`.
static void write_cell(Text *out, const char *cell, char separator, bool quotes_all) {
    bool is_quoted = quotes_all || strpbrk(cell, (char[]){separator, '"', '\n', '\0'}) || ends_with(cell, " ") ||
                     ends_with(cell, "\t");
    if (is_quoted) text_add(out, "\"");
    for (; *cell; cell++) text_add(out, *cell == '"' ? "\"\"" : (char[]){*cell, '\0'});
    if (is_quoted) text_add(out, "\"");
}

static void check_round_trip(uint64_t seed, size_t row_count, size_t max_pieces) {
    static const char *const names[] = {"First", "Second name", "third", "Fourth"};
    Random random = random_stream(seed, 0);
    char separator = ",;\t|"[random_below(&random, 4)];
    const char *line_end = random_below(&random, 2) ? "\r\n" : "\n";
    bool quotes_all = random_below(&random, 4) == 0;
    size_t width = 2 + random_below(&random, 3);
    AUTO(text_free) Text file = {0};
    AUTO_JSON json_t *expected = json_array();
    for (size_t row = 0; row <= row_count; row++) {
        json_t *object = json_object();
        for (size_t column = 0; column < width; column++) {
            json_t *cell = row ? random_cell(&random, max_pieces) : json_string(names[column]);
            if (column) text_append(&file, &separator, 1);
            write_cell(&file, json_string_value(cell), separator, quotes_all);
            json_object_set_new(object, names[column], cell);
        }
        json_array_append_new(expected, object);
        text_add(&file, line_end);
    }
    json_array_remove(expected, 0);
    AUTO_JSON json_t *rows = read_table("random.csv", text_slice(&file));
    CHECK(json_equal(rows, expected), "seed %d:\n%.500s", (int)seed, file.items);
}

TEST(a_written_table_reads_back_whatever_its_cells_hold) {
    for (uint64_t seed = 0; seed < 300; seed++) check_round_trip(seed, 1 + seed % 12, 8);
    check_round_trip(300, 60, 20000); // so that rows lie across the reader's blocks
}

// ---- Compression ----

static Text compressed(int filter, Slice text) {
    Text out = {0};
    RESERVE(&out, text.size + 1000);
    struct archive *archive = archive_write_new();
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_filetype(entry, AE_IFREG);
    assert_int_equal(archive_write_add_filter(archive, filter), ARCHIVE_OK);
    archive_write_set_format_raw(archive);
    archive_write_set_bytes_in_last_block(archive, 1);
    archive_write_open_memory(archive, out.items, out.capacity, &out.count);
    archive_write_header(archive, entry);
    archive_write_data(archive, text.data, text.size);
    archive_write_free(archive);
    archive_entry_free(entry);
    return out;
}

TEST(compressed_text_is_read_unless_it_is_damaged) {
    static const int filters[] = {ARCHIVE_FILTER_GZIP, ARCHIVE_FILTER_ZSTD, ARCHIVE_FILTER_XZ, ARCHIVE_FILTER_BZIP2,
                                  ARCHIVE_FILTER_LZ4};
    AUTO(text_free) Text text = {0};
    text_add(&text, "prompt,answer\n");
    for (int i = 0; i < 300; i++) text_printf(&text, "Square %d,%d\n", i, i * i);
    AUTO_JSON json_t *expected = read_table("a.csv", text_slice(&text));
    for (int i = 0; i < COUNT_OF(filters); i++) {
        AUTO(text_free) Text packed = compressed(filters[i], text_slice(&text));
        AUTO_JSON json_t *rows = read_table("a.csv", text_slice(&packed));
        assert_true(json_equal(rows, expected));
        REFUSED(read_table("a.csv", (Slice){packed.items, packed.count - 30}), "damaged or cut short");
        packed.items[packed.count - 6] ^= 1; // in gzip's checksum
        if (filters[i] == ARCHIVE_FILTER_GZIP) REFUSED(read_table("a.csv", text_slice(&packed)), "damaged");
    }
    expect_rows("a.csv", "text\nbegin 644 a\n#86)C\nend\n",
                "[{'text':'begin 644 a'},{'text':'#86)C'},{'text':'end'}]"); // not uudecoded
}

RUN_TESTS(ONCE(every_way_of_saving_gives_the_same_rows), ONCE(columns_get_names_of_their_own),
          ONCE(a_faulty_row_takes_no_other_with_it), ONCE(a_written_table_reads_back_whatever_its_cells_hold),
          ONCE(compressed_text_is_read_unless_it_is_damaged))
