#include "eval/core_bundle.h"

#include <strings.h>
#include <yaml.h>

#include "data/downloads.h"
#include "formats/archive.h"
#include "formats/csv.h"
#include "formats/text_stream.h"

enum { MAX_LIST_BYTES = 256 << 10, MAX_LIST_DEPTH = 32, MAX_SHOTS = 1000 };

static const char *const KIND_NAMES[] = {"multiple_choice", "schema", "language_modeling"};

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
    return index < node->data.sequence.items.top - items ? yaml_document_get_node(document, items[index]) : NULL;
}

static bool add_task(yaml_document_t *document, const yaml_node_t *node, const char *folder, CoreTasks *tasks) {
    const char *label = text_of(member_of(document, node, "label"));
    const char *file = text_of(member_of(document, node, "dataset_uri"));
    const char *kind = text_of(member_of(document, node, "icl_task_type"));
    const char *delimiter = text_of(member_of(document, node, "continuation_delimiter"));
    const yaml_node_t *counts = member_of(document, node, "num_fewshot");
    const char *shots = text_of(text_of(counts) ? counts : element_of(document, counts, 0));
    if (!label || !file || !kind || !shots)
        return fail("a task needs a label, a dataset_uri, a num_fewshot and an icl_task_type");
    if (!stays_inside(file)) return fail("the dataset_uri %s lies outside the bundle", file);
    for (size_t i = 0; i < tasks->count; i++)
        if (!strcmp(tasks->items[i].label, label)) return fail("a second task has the label %s", label);
    char *end;
    CoreTask task = {.shots = strtoll(shots, &end, 10)};
    if (end == shots || *end || task.shots < 0 || task.shots > MAX_SHOTS)
        return fail("num_fewshot takes a whole number from 0 to %d, not \"%s\"", MAX_SHOTS, shots);
    while (task.kind <= CORE_LANGUAGE_MODELING && strcasecmp(kind, KIND_NAMES[task.kind]) != 0) task.kind++;
    if (task.kind > CORE_LANGUAGE_MODELING)
        return fail("the icl_task_type %s is not multiple_choice, schema or language_modeling", kind);
    task.label = format_string("%s", label);
    task.path = format_string("%s/eval_data/%s", folder, file);
    task.delimiter = format_string("%s", delimiter ? delimiter : " ");
    PUSH(tasks, task);
    return true;
}

// libyaml takes time that grows with the square of the depth. Other faults are left for the real reading to name.
static bool check_depth(Slice text, const char *path) {
    AUTO(yaml_parser_delete) yaml_parser_t parser;
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text.data, text.size);
    yaml_event_t event;
    for (int depth = 0; depth <= MAX_LIST_DEPTH; yaml_event_delete(&event)) {
        if (!yaml_parser_parse(&parser, &event) || event.type == YAML_NO_EVENT) return true;
        depth += event.type == YAML_SEQUENCE_START_EVENT || event.type == YAML_MAPPING_START_EVENT;
        depth -= event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT;
    }
    return fail("%s nests deeper than the limit of %d levels", path, MAX_LIST_DEPTH);
}

static bool parse_list(Slice text, const char *path, const char *folder, CoreTasks *tasks) {
    AUTO(yaml_parser_delete) yaml_parser_t parser;
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text.data, text.size);
    yaml_document_t document;
    if (!yaml_parser_load(&parser, &document))
        return fail("%s:%zu: not valid YAML: %s", path, parser.problem_mark.line + 1, parser.problem);
    const yaml_node_t *list = member_of(&document, yaml_document_get_root_node(&document), "icl_tasks"), *node;
    bool ok = true;
    for (long i = 0; ok && (node = element_of(&document, list, i)); i++)
        ok = add_task(&document, node, folder, tasks) || fail_in("%s:%zu", path, node->start_mark.line + 1);
    yaml_document_delete(&document);
    return ok && (tasks->count || fail("%s has no list of icl_tasks", path));
}

static bool read_list(const char *path, const char *folder, CoreTasks *tasks) {
    TextStream *stream = text_stream_open(path);
    Slice text;
    bool ok = stream && text_stream_peek(stream, MAX_LIST_BYTES, &text) &&
              (text.size < MAX_LIST_BYTES || fail("%s is longer than the limit of %d bytes", path, MAX_LIST_BYTES)) &&
              check_depth(text, path) && parse_list(text, path, folder, tasks);
    text_stream_close(stream);
    return ok;
}

static bool read_chance(const json_t *rows, const char *path, CoreTask *task) {
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (strcmp(json_text(row, "Eval Task"), task->label) != 0) continue;
        const char *percent = json_text(row, "Random baseline");
        char *end;
        task->chance = strtod(percent, &end) / 100;
        return (end > percent && !end[*end == '%'] && task->chance >= 0 && task->chance < 1) ||
               fail("%s:%lld: \"Random baseline\" takes a percentage from 0 to below 100, not \"%s\"", path,
                    json_integer_value(json_object_get(row, CSV_LINE)), percent);
    }
    return fail("%s: no row has %s under \"Eval Task\"; the header must come first, with commas between its names",
                path, task->label);
}

bool core_tasks_read(const char *path, CoreTasks *tasks) {
    AUTO_FREE char *folder = is_folder(path) ? format_string("%s", path) : path_folder(path);
    AUTO_FREE char *list = is_folder(path) ? path_join(path, EVAL_BUNDLE_TASKS) : format_string("%s", path);
    AUTO_FREE char *table = path_join(folder, "eval_meta_data.csv");
    AUTO_JSON json_t *rows = read_list(list, folder, tasks) ? csv_read(table) : NULL;
    for (size_t i = 0; rows && i < tasks->count; i++)
        if (!read_chance(rows, table, &tasks->items[i])) return false;
    return rows;
}

void core_tasks_free(CoreTasks *tasks) {
    for (size_t i = 0; i < tasks->count; i++) {
        free(tasks->items[i].label);
        free(tasks->items[i].path);
        free(tasks->items[i].delimiter);
    }
    free(tasks->items);
}
