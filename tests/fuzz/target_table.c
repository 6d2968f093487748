// A user's table, as rows and then as each kind of example. The first part says whether its name ends in .tsv.
#include "data/problems.h"
#include "fuzz/fuzz.h"

// Every row has every column, as valid text. Skipping rows must end where reading them does.
static bool read_rows(const char *path) {
    static const char *const known[] = {"text", NULL};
    Records *records = records_open_as(path, FILE_TABLE, known);
    if (!records) return false;
    int64_t count = 0;
    int64_t last_line = 0;
    bool ok = true;
    for (;; count++) {
        json_t *row = NULL;
        bool is_read = records_next(records, &row);
        ok = is_read || records_can_go_on(records);
        if (!ok || (is_read && !row)) break;
        REQUIRE(records_place(records) > last_line);
        last_line = records_place(records);
        REQUIRE(!row || json_object_size(row) == records_column_names(records)->count);
        const char *name;
        const json_t *cell;
        json_object_foreach(row, name, cell) REQUIRE(utf8_valid_prefix(json_slice(cell)) == json_string_length(cell));
    }
    records_close(records);

    records = records_open_as(path, FILE_TABLE, known);
    REQUIRE(records && records_skip(records, count));
    REQUIRE(!count || records_place(records) == last_line);
    records_close(records);
    return ok;
}

bool fuzz_table(Slice input) {
    Slice kind = take_part(&input);
    const char *path = scratch_file(kind.size && kind.data[0] == 't' ? "table.tsv" : "table.csv", input);
    if (!read_rows(path)) return false;
    Strings files = {(char *[]){(char *)path}, 1, 1};
    const ChatTask *const tasks[] = {&OWN_CONVERSATIONS, &OWN_PAIRS, &OWN_PROMPTS};
    bool is_taken = false;
    for (int i = 0; i < COUNT_OF(tasks); i++) {
        AUTO_JSON json_t *problems = json_array();
        if (own_problems_read(tasks[i], &files, NULL, problems)) is_taken = true;
    }
    return is_taken;
}
