// Collects a file's examples, within the memory that there is.
#include "data/problems.h"

#include "base/hash.h"
#include "base/python_random.h"
#include "data/copies.h"
#include "data/examples.h"
#include "os/memory_info.h"

typedef struct {
    const ChatTask *task;
    const DataReading *reading;
    json_t *problems;
    MemoryBudget memory;
} Collection;

static void add_origin(json_t *problem, const char *path, Example example) {
    json_t *record = (json_t *)example.record;
    if (json_is_string(record))
        json_object_set_new(problem, "record", json_pack("{s:O}", "prompt", record));
    else
        json_object_set(problem, "record", record);
    json_object_set_new(problem, "file", json_from_path(path));
    json_object_set_new(problem, "line", json_integer(example.place));
}

static bool collect_file(Collection *collection, const char *path) {
    AUTO(examples_close) Examples examples = {0};
    if (!examples_open(&examples, path, collection->task, collection->reading)) return false;
    for (Example example; examples_next(&examples, &example);) {
        if (example.is_end) return examples_finish(&examples);
        json_t *problem = example.problem;
        if (!problem) continue;
        if (collection->task == &OWN_PROMPTS) add_origin(problem, path, example);
        json_array_append_new(collection->problems, problem);
        if (!budget_take(&collection->memory, json_footprint(problem))) return records_blame(examples.file.records);
    }
    return false;
}

static bool collect(Collection collection, const Strings *files) {
    collection.memory.what = "holding the problems so far";
    for (size_t i = 0; i < files->count; i++)
        if (!collect_file(&collection, files->items[i])) return false;
    if (files->count && !json_array_size(collection.problems))
        return fail("every record of %s is left out", files->items[0]);
    return true;
}

bool own_problems_read(const ChatTask *task, const Strings *files, const DataReading *reading, json_t *problems) {
    return collect((Collection){.task = task, .reading = reading, .problems = problems}, files);
}

static Fingerprint fingerprint_of_problem(const json_t *problem) {
    AUTO_FREE char *written = json_dumps(problem_messages(problem), JSON_COMPACT | JSON_SORT_KEYS);
    return fingerprint_of(slice_of(written ? written : ""));
}

void problems_drop_overlap(json_t *training, json_t *held_out, Purpose purpose) {
    if (!json_array_size(held_out)) return;
    AUTO(string_table_free) StringTable keys = {0};
    for (size_t i = 0; i < json_array_size(held_out); i++)
        string_table_add(&keys, slice_of(fingerprint_of_problem(json_array_get(held_out, i)).hex));
    AUTO_JSON json_t *kept = json_array();
    for (size_t i = 0; i < json_array_size(training); i++) {
        json_t *problem = json_array_get(training, i);
        if (string_table_find(&keys, slice_of(fingerprint_of_problem(problem).hex)) < 0)
            json_array_append(kept, problem);
    }
    note_overlap(json_array_size(training) - json_array_size(kept), json_array_size(training), purpose);
    json_array_clear(json_array_size(kept) ? training : held_out);
    json_array_extend(training, kept);
}

bool *problems_mark_last(const json_t *problems, size_t wanted) {
    size_t count = json_array_size(problems);
    AUTO(ints_free) Ints order = {0};
    AUTO(copies_free) Copies copies = {0};
    for (size_t i = 0; i < count; i++) {
        PUSH(&order, (int32_t)(count - 1 - i));
        copies_add(&copies, slice_of(fingerprint_of_problem(json_array_get(problems, i)).hex));
    }
    return mark_with_copies(&copies, &order, wanted);
}

void problems_shuffle(json_t *problems, uint64_t seed) {
    AUTO_JSON json_t *unshuffled = json_copy(problems);
    AUTO_FREE int32_t *order = numpy_permutation(seed, json_array_size(unshuffled));
    for (size_t i = 0; i < json_array_size(unshuffled); i++)
        json_array_set(problems, i, json_array_get(unshuffled, order[i]));
}

bool problems_read(const ChatTask *task, const Strings *files, uint64_t seed, json_t *problems) {
    AUTO_JSON json_t *read = json_array();
    if (!collect((Collection){.task = task, .problems = read}, files)) return false;
    problems_shuffle(read, seed);
    json_array_extend(problems, read);
    return true;
}
