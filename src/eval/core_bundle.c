// Parses and checks a bundle's list of tasks, and its table of their chances.
#include "eval/core_bundle.h"

#include <strings.h>
#include <yaml.h>

#include "data/downloads.h"
#include "formats/archive.h"
#include "formats/csv.h"
#include "formats/text_stream.h"

enum { MAX_LIST_BYTES = 256 << 10, MAX_LIST_DEPTH = 32, MAX_SHOTS = 1000 };

static const char *const KIND_NAMES[] = {
    [CORE_MULTIPLE_CHOICE] = "multiple_choice",
    [CORE_SCHEMA] = "schema",
    [CORE_LANGUAGE_MODELING] = "language_modeling",
};

// ---- YAML nodes. Each function gives NULL for a node that is NULL or of another type, so calls can be nested ----

static const char *text_of(const yaml_node_t *node) {
    return node && node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
}

static yaml_node_t *member_of(yaml_document_t *document, const yaml_node_t *node, const char *name) {
    if (!node || node->type != YAML_MAPPING_NODE) return NULL;
    for (yaml_node_pair_t *pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top; pair++) {
        const char *key = text_of(yaml_document_get_node(document, pair->key));
        if (key && !strcasecmp(key, name)) return yaml_document_get_node(document, pair->value);
    }
    return NULL;
}

static yaml_node_t *element_of(yaml_document_t *document, const yaml_node_t *node, long index) {
    if (!node || node->type != YAML_SEQUENCE_NODE) return NULL;
    const yaml_node_item_t *items = node->data.sequence.items.start;
    long count = node->data.sequence.items.top - items;
    return index < count ? yaml_document_get_node(document, items[index]) : NULL;
}

// ---- core.yaml ----

static bool parse_shots(const char *text, int64_t *shots) {
    char *end;
    *shots = strtoll(text, &end, 10);
    if (end == text || *end || *shots < 0 || *shots > MAX_SHOTS)
        return fail("num_fewshot takes a whole number from 0 to %d, not \"%s\"", MAX_SHOTS, text);
    return true;
}

static bool parse_kind(const char *name, CoreKind *kind) {
    for (int i = 0; i < COUNT_OF(KIND_NAMES); i++) {
        if (strcasecmp(name, KIND_NAMES[i]) != 0) continue;
        *kind = (CoreKind)i;
        return true;
    }
    return fail("the icl_task_type %s is not multiple_choice, schema or language_modeling", name);
}

// "icl" in the keys stands for in-context learning.
static bool add_task(yaml_document_t *document, const yaml_node_t *node, const char *folder, CoreTasks *tasks) {
    const char *label = text_of(member_of(document, node, "label"));
    const char *file = text_of(member_of(document, node, "dataset_uri"));
    const char *kind = text_of(member_of(document, node, "icl_task_type"));
    const char *delimiter = text_of(member_of(document, node, "continuation_delimiter"));
    const yaml_node_t *fewshot = member_of(document, node, "num_fewshot"); // a number, or a list whose first counts
    const char *shots = text_of(fewshot);
    if (!shots) shots = text_of(element_of(document, fewshot, 0));
    if (!label || !file || !kind || !shots)
        return fail("a task needs a label, a dataset_uri, a num_fewshot and an icl_task_type");
    if (!stays_inside(file)) return fail("the dataset_uri %s lies outside the bundle", file);
    for (size_t i = 0; i < tasks->count; i++)
        if (!strcmp(tasks->items[i].label, label)) return fail("a second task has the label %s", label);

    CoreTask task = {0};
    if (!parse_shots(shots, &task.shots)) return false;
    if (!parse_kind(kind, &task.kind)) return false;
    task.label = format_string("%s", label);
    task.path = format_string("%s/eval_data/%s", folder, file);
    task.delimiter = format_string("%s", delimiter ? delimiter : " ");
    PUSH(tasks, task);
    return true;
}

// Refuses deep nesting, on which libyaml takes time that grows with the square of the depth. A syntax error passes
// here, and parse_list reports it.
static bool check_depth(Slice text, const char *path) {
    AUTO(yaml_parser_delete) yaml_parser_t parser;
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text.data, text.size);
    int depth = 0;
    while (depth <= MAX_LIST_DEPTH) {
        yaml_event_t event;
        if (!yaml_parser_parse(&parser, &event)) return true;
        yaml_event_type_t type = event.type;
        yaml_event_delete(&event);
        if (type == YAML_NO_EVENT) return true; // the text has ended
        if (type == YAML_SEQUENCE_START_EVENT || type == YAML_MAPPING_START_EVENT) depth++;
        if (type == YAML_SEQUENCE_END_EVENT || type == YAML_MAPPING_END_EVENT) depth--;
    }
    return fail("%s nests deeper than the limit of %d levels", path, MAX_LIST_DEPTH);
}

static bool add_tasks(yaml_document_t *document, const char *path, const char *folder, CoreTasks *tasks) {
    const yaml_node_t *list = member_of(document, yaml_document_get_root_node(document), "icl_tasks");
    for (long i = 0; element_of(document, list, i); i++) {
        const yaml_node_t *node = element_of(document, list, i);
        if (!add_task(document, node, folder, tasks)) return fail_in("%s:%zu", path, node->start_mark.line + 1);
    }
    if (!tasks->count) return fail("%s has no list of icl_tasks", path);
    return true;
}

static bool parse_list(Slice text, const char *path, const char *folder, CoreTasks *tasks) {
    AUTO(yaml_parser_delete) yaml_parser_t parser;
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text.data, text.size);
    yaml_document_t document;
    if (!yaml_parser_load(&parser, &document))
        return fail("%s:%zu: not valid YAML: %s", path, parser.problem_mark.line + 1, parser.problem);
    bool ok = add_tasks(&document, path, folder, tasks);
    yaml_document_delete(&document);
    return ok;
}

static bool read_list_from(TextStream *stream, const char *path, const char *folder, CoreTasks *tasks) {
    Slice text;
    if (!text_stream_peek(stream, MAX_LIST_BYTES, &text)) return false;
    if (text.size >= MAX_LIST_BYTES) return fail("%s is longer than the limit of %d bytes", path, MAX_LIST_BYTES);
    return check_depth(text, path) && parse_list(text, path, folder, tasks);
}

static bool read_list(const char *path, const char *folder, CoreTasks *tasks) {
    TextStream *stream = text_stream_open(path);
    if (!stream) return false;
    bool ok = read_list_from(stream, path, folder, tasks);
    text_stream_close(stream);
    return ok;
}

// ---- eval_meta_data.csv ----

// From "25" or "25%" to 0.25. Returns false, with no message, for anything else or a chance that is out of range.
static bool parse_chance(const char *percent, double *chance) {
    char *end;
    *chance = strtod(percent, &end) / 100;
    if (end == percent) return false;
    if (*end == '%') end++;
    return *end == '\0' && *chance >= 0 && *chance < 1;
}

static bool read_chance(const json_t *rows, const char *path, CoreTask *task) {
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (strcmp(json_text(row, "Eval Task"), task->label) != 0) continue;
        const char *percent = json_text(row, "Random baseline");
        if (parse_chance(percent, &task->chance)) return true;
        return fail("%s:%lld: \"Random baseline\" takes a percentage from 0 to below 100, not \"%s\"", path,
                    json_integer_value(json_object_get(row, CSV_LINE)), percent);
    }
    return fail("%s: no row has %s under \"Eval Task\"; the header must come first, with commas between its names",
                path, task->label);
}

bool core_tasks_read(const char *path, CoreTasks *tasks) {
    AUTO_FREE char *folder = is_folder(path) ? format_string("%s", path) : path_folder(path);
    AUTO_FREE char *list_path = is_folder(path) ? path_join(path, EVAL_BUNDLE_TASKS) : format_string("%s", path);
    if (!read_list(list_path, folder, tasks)) return false;

    AUTO_FREE char *table_path = path_join(folder, "eval_meta_data.csv");
    AUTO_JSON json_t *rows = csv_read(table_path);
    if (!rows) return false;
    for (size_t i = 0; i < tasks->count; i++)
        if (!read_chance(rows, table_path, &tasks->items[i])) return false;
    return true;
}

void core_tasks_free(CoreTasks *tasks) {
    for (size_t i = 0; i < tasks->count; i++) {
        free(tasks->items[i].label);
        free(tasks->items[i].path);
        free(tasks->items[i].delimiter);
    }
    free(tasks->items);
}
