// Turns a user's records into problems, and keeps count of what is left out.
#include "data/examples.h"

#include "chat/conversation_json.h"
#include "chat/messages.h"
#include "chat/turns.h"
#include "data/dataset_folder.h"
#include "data/older_reading.h"
#include "os/memory_info.h"
#include "os/progress.h"

static bool is_own(const ChatTask *task) { return !task->problem_of; }

bool examples_open(Examples *examples, const char *path, const ChatTask *task, const DataReading *reading) {
    *examples = (Examples){.path = path, .task = task, .reading = reading_or_default(reading), .odd = {.path = path}};
    if (!is_own(task)) {
        examples->file.records = records_open(path, task->columns);
        return examples->file.records != NULL;
    }
    FileKind kind = record_file_kind(path);
    bool can_be_lines = task->need == NEEDS_PROMPT;
    if (kind != FILE_PARQUET && (examples->reading.is_older || (kind == FILE_TEXT && !can_be_lines))) kind = FILE_JSON;
    Columns columns = examples->reading.columns;
    if (kind == FILE_TEXT && (columns.prompt || columns.reply)) kind = FILE_TABLE;
    return record_file_open(&examples->file, path, kind, task->need, reading);
}

void examples_close(Examples *examples) {
    record_file_close(&examples->file);
    odd_records_free(&examples->odd);
    json_decref(examples->gathered);
}

// ---- One record ----

// A field that is the prompt or the reply says nothing else, whatever its name.
static RecordFields fields_but_columns(const RecordReading *reading) {
    RecordFields fields = record_fields(reading->record);
    if (reading->prompt_column) take_field(&fields, reading->prompt_column);
    if (reading->reply_column) take_field(&fields, reading->reply_column);
    return fields;
}

// Whether the record asks to be left out. In TRL's unpaired preferences, a false "label" marks a bad reply.
static bool is_left_out(Examples *examples, RecordReading *reading) {
    AUTO(record_fields_free) RecordFields fields = fields_but_columns(reading);
    size_t count_before = json_object_size(fields.left);
    const json_t *label = json_member(fields.left, "label");
    if (is_false_value(label) || is_true_value(label)) take_field(&reading->fields, "label");
    bool is_unwanted = take_zero_weight(&fields) || is_false_value(label);
    if (json_object_size(fields.left) < count_before) take_zero_weight(&reading->fields);

    Purpose split = purpose_of_name(json_text(fields.left, "split"));
    if (split != PURPOSE_UNSAID) take_field(&reading->fields, "split");
    bool is_held_out = examples->reading.is_for_training && (split == PURPOSE_VALIDATION || split == PURPOSE_TESTING);
    if (examples->task->need == NEEDS_PROMPT && !examples->reading.is_for_training) return false; // each wants a reply
    if (is_held_out)
        examples->held_out++;
    else if (is_unwanted)
        examples->unwanted++;
    return is_held_out || is_unwanted;
}

static json_t *read_problem(Examples *examples, RecordReading *reading) {
    AUTO_JSON json_t *messages = NULL;
    AUTO_JSON json_t *rejected = NULL;
    json_t *tools = take_field(&reading->fields, "tools");
    json_t *arguments = take_field(&reading->fields, "chat_template_kwargs");
    if (examples->task->need == NEEDS_PAIR) {
        if (!read_pair(reading, &messages, &rejected) || !check_messages(rejected)) return NULL;
    } else {
        messages = read_conversation(reading);
    }
    if (!messages || !check_messages(messages)) return NULL;
    AUTO_JSON json_t *problem = json_pack("{s:O, s:O*, s:O?, s:O?}", "messages", messages, "rejected", rejected,
                                          "tools", tools, "chat_template_kwargs", arguments);
    // Release 0.1.0 took a file of conversations however many of them had no reply.
    bool is_checked = examples->task->complete && !(examples->reading.is_older && examples->task == &OWN_CONVERSATIONS);
    if (is_checked && !examples->task->complete(problem)) return NULL;
    return json_incref(problem);
}

// `problem` stays NULL if the record asks to be left out.
static bool read_own_record(Examples *examples, const json_t *record, json_t **problem) {
    AUTO_JSON json_t *reduced = examples->reading.is_older ? older_record(record) : NULL;
    AUTO(record_reading_free) RecordReading reading = record_reading(reduced ? reduced : record);
    AUTO_JSON json_t *unused = json_object();
    reading.prompt_column = examples->file.columns.prompt;
    reading.reply_column = examples->file.columns.reply;
    reading.reply_is_optional = examples->task->need == NEEDS_PROMPT;
    reading.unused = unused;
    if (is_left_out(examples, &reading)) return true;
    *problem = read_problem(examples, &reading);
    if (!*problem) return false;

    if (reading.reply_key) examples->reply_key = reading.reply_key;
    report_fields_left(&reading.fields, unused);
    json_object_update(examples->file.unused, unused);
    return true;
}

// ---- The file ----

// Gathers `message` and all the records after it into one conversation.
static bool gather_messages(Examples *examples, json_t *message) {
    examples->gathered = json_array();
    MemoryBudget memory = {.what = "the conversation so far"};
    while (message) {
        double bytes = 2 * json_footprint(message); // it gets copied
        if (!budget_take(&memory, bytes)) return records_blame(examples->file.records);
        if (json_array_append(examples->gathered, message) != 0) return false;
        if (!records_next(examples->file.records, &message)) return false;
    }
    return true;
}

// For an error that has its place already.
static bool count_as_odd(Examples *examples, const json_t *record) {
    if (!is_own(examples->task) || error_kind() == ERROR_MEMORY) return false;
    odd_records_add(&examples->odd, record);
    return true;
}

// `is_wanted` is false if the record asks to be left out.
static bool read_next(Examples *examples, Example *example, bool *is_wanted) {
    Records *records = examples->file.records;
    json_t *record = NULL;
    bool is_read = records_next(records, &record);
    *example = (Example){.record = record, .place = records_place(records), .is_end = is_read && !record};
    if (example->is_end) return true;
    examples->odd.records++;
    if (!is_read) return records_can_go_on(records) && count_as_odd(examples, NULL);

    // A file that is one list of messages looks like an array of records, each a turn.
    if (examples->odd.records == 1 && is_turn(record) && !examples->file.columns.prompt) {
        if (!gather_messages(examples, record)) return false;
        example->record = examples->gathered;
    }
    bool ok;
    if (is_own(examples->task)) {
        ok = read_own_record(examples, example->record, &example->problem);
    } else {
        example->problem = examples->task->problem_of(example->record);
        ok = example->problem != NULL;
    }
    *is_wanted = !ok || example->problem;
    if (ok) return true;
    records_blame_place(records, example->place);
    return count_as_odd(examples, example->record);
}

bool examples_next(Examples *examples, Example *example) {
    bool is_wanted;
    do {
        is_wanted = true;
        if (!read_next(examples, example, &is_wanted)) return false;
    } while (!is_wanted);
    return true;
}

bool examples_reject(Examples *examples, int64_t place) {
    records_blame_place(examples->file.records, place);
    return count_as_odd(examples, NULL);
}

// Where two fields could be the reply, the note says which was.
static void note_unused(const Examples *examples) {
    bool has_other_reply = json_object_get(examples->file.unused, "chosen") != NULL;
    for (const char *const *name = REPLY_KEYS; *name; name++)
        if (json_member(examples->file.unused, *name)) has_other_reply = true;
    AUTO(text_free) Text remark = {0};
    if (has_other_reply && examples->reply_key)
        text_printf(&remark, ". The reply is \"%s\"; --reply-column chooses another", examples->reply_key);
    note_unused_fields(examples->path, examples->file.unused, text_slice(&remark).data);
}

bool examples_finish(Examples *examples) {
    const OddRecords *odd = &examples->odd;
    if (!odd->records)
        return fail("%s holds no %s", examples->path, examples->task->name ? "problems" : "conversations");
    if (!odd_records_check(odd)) return false;
    odd_records_note(odd);
    note_unused(examples);
    AUTO_FREE char *key = format_string("left out of %s", examples->path);
    if (examples->unwanted)
        note_once(key, "Left out %lld of the %lld records of %s, whose \"label\" is false or whose \"weight\" is 0",
                  (long long)examples->unwanted, (long long)odd->records, examples->path);
    if (examples->held_out)
        note("Left out %lld of the %lld records of %s, whose \"split\" is for validation or testing",
             (long long)examples->held_out, (long long)odd->records, examples->path);
    return true;
}
