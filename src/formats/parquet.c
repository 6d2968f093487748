// The footer, the schema, and putting rows together from their columns' levels.
#include "formats/parquet.h"

#include <strings.h>

#include "formats/json.h"
#include "formats/parquet_pages.h"

// Field ids and constants of parquet.thrift.
enum { FILE_SCHEMA = 2, FILE_GROUPS = 4, GROUP_CHUNKS = 1, GROUP_ROWS = 3, CHUNK_METADATA = 3 };
enum {
    ELEMENT_TYPE = 1,
    ELEMENT_REPETITION = 3,
    ELEMENT_NAME,
    ELEMENT_CHILDREN,
    ELEMENT_CONVERTED,
    ELEMENT_LOGICAL = 10
};
enum { REQUIRED, OPTIONAL, REPEATED };
// What a field's values stand for: the converted types, which every writer still gives beside the logical ones.
enum { MAP = 1, LIST = 3, DECIMAL = 5, UINT_32 = 13, UINT_64, JSON = 19 };
enum { MAX_DEPTH = 16 };
static const int64_t MAX_ROWS = INT64_C(1) << 48;
enum { CONTAINER_BYTES = 320, VALUE_BYTES = 100 }; // about what an entry takes as JSON: at each level, and at its end

typedef struct Field Field;
struct Field {
    const char *name;
    int64_t type, meaning;
    bool repeats;
    int defined, repeated; // the levels at which this field is present, and repeats
    int depth;
    Field *parent, *children;
    size_t child_count;
};

struct Parquet {
    // Its bytes are in one of these two.
    Slice contents;
    const InputFile *file;
    uint64_t size;
    Text footer; // which the schema and the groups point into
    Arena arena;
    Field root;
    ARRAY(const Field *) leaves;
    ARRAY(const Thrift *) groups;
    bool nests_too_deep;
};

// The schema lists its elements depth first.
static bool read_field(Parquet *parquet, Field *field, const Thrift **next, size_t *left) {
    const Thrift *element = *next, *name = thrift_field(element, ELEMENT_NAME);
    int64_t children = thrift_integer(element, ELEMENT_CHILDREN, 0);
    parquet->nests_too_deep = field->depth > MAX_DEPTH;
    if (!name || children < 0 || (uint64_t)children > *left || parquet->nests_too_deep) return false;
    *next = element->next;
    *left -= children;
    int64_t repetition = thrift_integer(element, ELEMENT_REPETITION, REQUIRED);
    field->name = arena_duplicate(&parquet->arena, name->bytes.data, name->bytes.size);
    field->type = thrift_integer(element, ELEMENT_TYPE, -1);
    bool is_list = thrift_field(thrift_field(element, ELEMENT_LOGICAL), LIST);
    field->meaning = is_list ? LIST : thrift_integer(element, ELEMENT_CONVERTED, -1);
    if (field->parent) {
        field->repeats = repetition == REPEATED;
        field->defined = field->parent->defined + (repetition != REQUIRED);
        field->repeated = field->parent->repeated + field->repeats;
        if (!children) PUSH(&parquet->leaves, field);
        if (!children && (field->type < 0 || field->type > P_FIXED_BYTES)) return false;
    }
    field->child_count = children;
    field->children = ARENA_NEW(&parquet->arena, Field, children);
    for (Field *child = field->children; child < field->children + children; child++) {
        *child = (Field){.parent = field, .depth = field->depth + 1};
        if (!read_field(parquet, child, next, left)) return false;
    }
    return utf8_valid_prefix(name->bytes) == name->bytes.size;
}

// The range must lie within the file.
static bool read_bytes(const Parquet *parquet, uint64_t offset, uint64_t size, Text *bytes) {
    if (parquet->file) return input_file_read(parquet->file, (int64_t)offset, size, bytes);
    bytes->count = 0;
    text_append(bytes, parquet->contents.data + offset, size);
    return true;
}

// A file is "PAR1", the row groups, the footer, the footer's size in 4 bytes, and "PAR1" again.
static bool load_footer(Parquet *parquet) {
    enum { MAGIC_BYTES = 4, TRAILER_BYTES = 8 };
    AUTO(text_free) Text bytes = {0};
    if (!read_bytes(parquet, 0, MIN(parquet->size, MAGIC_BYTES), &bytes)) return false;
    if (slice_equal(text_slice(&bytes), slice_of("PARE"))) return fail("encrypted Parquet is not supported");
    if (!slice_equal(text_slice(&bytes), slice_of("PAR1"))) return fail("not a Parquet file");

    bool has_room = parquet->size >= MAGIC_BYTES + TRAILER_BYTES;
    if (has_room && !read_bytes(parquet, parquet->size - TRAILER_BYTES, TRAILER_BYTES, &bytes)) return false;
    Cursor trailer = cursor_over(text_slice(&bytes));
    uint64_t size = cursor_integer(&trailer, TRAILER_BYTES - MAGIC_BYTES);
    if (!slice_equal(cursor_take(&trailer, MAGIC_BYTES), slice_of("PAR1")))
        return fail("the Parquet file is cut short: it has no footer");
    if (size > parquet->size - TRAILER_BYTES) size = 0;
    if (!budget_take(&(MemoryBudget){.what = "the Parquet footer"}, (double)size)) return false;
    return read_bytes(parquet, parquet->size - TRAILER_BYTES - size, size, &parquet->footer);
}

static bool read_footer(Parquet *parquet) {
    if (!load_footer(parquet)) return false;
    Cursor cursor = cursor_over(text_slice(&parquet->footer));
    const Thrift *footer = thrift_read_struct(&cursor, &parquet->arena, "the Parquet footer");
    if (!footer) return false;
    const Thrift *schema = thrift_field(footer, FILE_SCHEMA), *groups = thrift_field(footer, FILE_GROUPS);
    const Thrift *next = schema ? schema->first : NULL;
    bool ok = next && groups && read_field(parquet, &parquet->root, &next, &(size_t){schema->count});
    if (parquet->nests_too_deep) return fail("its columns nest deeper than the limit of %d levels", MAX_DEPTH);
    int64_t rows_left = MAX_ROWS;
    for (const Thrift *group = ok ? groups->first : NULL; group && ok; group = group->next) {
        const Thrift *chunks = thrift_field(group, GROUP_CHUNKS);
        int64_t rows = thrift_integer(group, GROUP_ROWS, -1);
        ok = chunks && chunks->count == parquet->leaves.count && rows >= 0 && (rows_left -= rows) >= 0;
        PUSH(&parquet->groups, group);
    }
    return ok || fail("the Parquet footer is damaged");
}

static Parquet *open_source(Parquet source) {
    Parquet *parquet = duplicate(&source, sizeof source);
    if (read_footer(parquet)) return parquet;
    parquet_close(parquet);
    return NULL;
}

Parquet *parquet_open(Slice contents) { return open_source((Parquet){.contents = contents, .size = contents.size}); }

Parquet *parquet_open_file(const InputFile *file) {
    return open_source((Parquet){.file = file, .size = (uint64_t)file->stamp.size});
}

void parquet_close(Parquet *parquet) {
    if (!parquet) return;
    free(parquet->leaves.items);
    free(parquet->groups.items);
    arena_free(&parquet->arena);
    text_free(&parquet->footer);
    free(parquet);
}

size_t parquet_column_count(const Parquet *parquet) { return parquet->root.child_count; }

const char *parquet_column_name(const Parquet *parquet, size_t column) { return parquet->root.children[column].name; }

size_t parquet_group_count(const Parquet *parquet) { return parquet->groups.count; }

int64_t parquet_group_rows(const Parquet *parquet, size_t group) {
    return thrift_integer(parquet->groups.items[group], GROUP_ROWS, 0);
}

static json_t *member_or_new(json_t *object, const char *name, json_t *(*make)(void)) {
    if (!json_object_get(object, name)) json_object_set_new(object, name, make());
    return json_object_get(object, name);
}

static json_t *element_or_new(json_t *array, size_t index) {
    if (index == json_array_size(array)) json_array_append_new(array, json_object());
    return json_array_get(array, index);
}

// Hangs one entry on its row, making the containers on its path as far as its definition level goes.
static void place_entry(json_t *row, const Field *const *path, int defined, const size_t *indices, json_t *value) {
    for (json_t *container = row; *path && container; path++) {
        const Field *field = *path;
        json_t *array = field->repeats ? member_or_new(container, field->name, json_array) : NULL;
        if (defined < field->defined) return;
        if (path[1] && field->repeats)
            container = element_or_new(array, indices[field->repeated]);
        else if (path[1])
            container = member_or_new(container, field->name, json_object);
        else if (field->repeats)
            json_array_append(array, value);
        else
            json_object_set(container, field->name, value);
    }
}

static json_t *parse_value(Slice text, MemoryBudget *memory) {
    json_error_t error;
    AUTO_JSON json_t *value = json_parse(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    if (!value) return fail_null("a value of the type JSON is not valid JSON: %s", error.text);
    return budget_take(memory, json_footprint(value)) ? json_incref(value) : NULL;
}

// Turns the values as they are stored into what they stand for.
static bool interpret(const Field *leaf, json_t *values, MemoryBudget *memory) {
    if (leaf->meaning == DECIMAL) return fail("the type DECIMAL is not supported");
    if (leaf->meaning != JSON && leaf->meaning != UINT_32 && leaf->meaning != UINT_64) return true;
    for (size_t i = 0; i < json_array_size(values); i++) {
        const json_t *stored = json_array_get(values, i);
        Slice text = json_slice(stored);
        json_int_t bits = json_integer_value(stored);
        json_t *value = leaf->meaning == JSON      ? parse_value(text, memory)
                        : leaf->meaning == UINT_32 ? json_integer((uint32_t)bits)
                        : bits >= 0                ? json_integer(bits)
                                                   : json_real((double)(uint64_t)bits);
        if (json_array_set_new(values, i, value)) return false;
    }
    return true;
}

static bool load_column(const Parquet *parquet, const Thrift *metadata, Column *column, MemoryBudget *memory) {
    uint64_t offset = (uint64_t)column_offset(metadata);
    uint64_t size = (uint64_t)column_stored_size(metadata);
    bool is_in_file = offset <= parquet->size && size <= parquet->size - offset;
    AUTO(text_free) Text pages = {0}; // left empty, they are found to be damaged
    if (is_in_file && !(budget_take(memory, (double)size) && read_bytes(parquet, offset, size, &pages))) return false;
    return column_read(column, text_slice(&pages), metadata, memory);
}

static bool add_column(const Parquet *parquet, const Field *const *path, const Thrift *chunk, int64_t row_count,
                       json_t *rows, MemoryBudget *memory) {
    const Field *leaf = path[0];
    double entry_bytes = VALUE_BYTES;
    for (int i = 0; i == 0 || path[i]; i++) {
        leaf = path[i];
        entry_bytes += CONTAINER_BYTES + (double)strlen(leaf->name);
    }
    AUTO(column_free)
    Column column = {
        .type = leaf->type, .max_defined = leaf->defined, .max_repeated = leaf->repeated, .entry_bytes = entry_bytes};
    if (!load_column(parquet, thrift_field(chunk, CHUNK_METADATA), &column, memory)) return false;
    if (!interpret(leaf, column.values, memory)) return false;
    size_t indices[MAX_DEPTH + 1] = {0}, next_value = 0; // where we are at each level of repetition; level 0 is the row
    for (size_t i = 0; i < column.defined.count; i++) {
        int repeated = column.repeated.items[i], defined = column.defined.items[i];
        indices[repeated] += i > 0;
        for (int level = repeated + 1; level <= leaf->repeated; level++) indices[level] = 0;
        json_t *value = defined == leaf->defined ? json_array_get(column.values, next_value++) : NULL;
        place_entry(element_or_new(rows, indices[0]), path, defined, indices, value);
    }
    return (int64_t)indices[0] + (column.defined.count > 0) == row_count || fail("it has the wrong number of rows");
}

// Takes over the list of entries. It stays a list unless the keys are strings.
static json_t *object_of_entries(const Field *entry, json_t *entries) {
    if (entry->child_count != 2 || entry->children[0].type != P_BYTE_ARRAY) return entries;
    json_t *object = json_object();
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *pair = json_array_get(entries, i);
        json_object_set(object, json_string_value(json_object_get(pair, entry->children[0].name)),
                        json_object_get(pair, entry->children[1].name));
    }
    json_decref(entries);
    return object;
}

// A list is stored as {"list": [{"element": x}, ...]}. Returns `value` with each of those made [x, ...], and with each
// map made an object.
static json_t *unwrap_lists(const Field *field, json_t *value, bool is_element) {
    if (!value) return json_null();
    if (field->repeats && !is_element) {
        json_t *array = json_array();
        for (size_t i = 0; i < json_array_size(value); i++)
            json_array_append_new(array, unwrap_lists(field, json_array_get(value, i), true));
        return array;
    }
    bool wraps_list =
        (field->meaning == LIST || field->meaning == MAP) && field->child_count == 1 && field->children[0].repeats;
    bool wraps_element = field->repeats && field->parent->meaning == LIST && field->child_count == 1;
    if (wraps_list || wraps_element) {
        json_t *inner = unwrap_lists(field->children, json_object_get(value, field->children[0].name), false);
        return field->meaning == MAP ? object_of_entries(field->children, inner) : inner;
    }
    for (const Field *child = field->children; child < field->children + field->child_count; child++) {
        json_t *member = child->child_count ? json_object_get(value, child->name) : NULL;
        if (member) json_object_set_new(value, child->name, unwrap_lists(child, member, false));
    }
    return json_incref(value);
}

static bool is_wanted(const char *name, const char *const *wanted) {
    while (*wanted && strcasecmp(*wanted, name) != 0) wanted++;
    return *wanted;
}

static json_t *refuse_columns(const Parquet *parquet, const char *const *wanted) {
    AUTO(text_free) Text names = {0};
    for (size_t i = 0; i < parquet->root.child_count; i++)
        text_printf(&names, "%s%s", i ? ", " : "", parquet->root.children[i].name);
    return fail_null("it has no column \"%s\"; its columns are: %s", wanted[0], text_slice(&names).data);
}

json_t *parquet_read_group(const Parquet *parquet, size_t group, const char *const *wanted) {
    AUTO_JSON json_t *rows = json_array();
    const Thrift *chunk = thrift_field(parquet->groups.items[group], GROUP_CHUNKS)->first;
    bool any = false;
    MemoryBudget memory = {.what = "the row group"};
    for (size_t i = 0; i < parquet->leaves.count; i++, chunk = chunk->next) {
        const Field *path[MAX_DEPTH + 1] = {parquet->leaves.items[i]};
        for (const Field *field = path[0]; field->parent; field = field->parent) path[field->depth - 1] = field;
        if (!is_wanted(path[0]->name, wanted)) continue;
        any = true;
        if (!add_column(parquet, path, chunk, parquet_group_rows(parquet, group), rows, &memory)) {
            if (error_kind() == ERROR_MEMORY) fail("%s: write the file with smaller row groups", error_message());
            fail_in("row group %zu, column %s", group, path[0]->name);
            return NULL;
        }
    }
    if (!any) return refuse_columns(parquet, wanted);
    for (size_t i = 0; i < json_array_size(rows); i++)
        json_decref(unwrap_lists(&parquet->root, json_array_get(rows, i), false));
    return json_incref(rows);
}
