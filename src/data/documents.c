// Reads the documents of a span, one file after another, with only one batch of them in memory.
#include "data/documents.h"

#include <strings.h>

#include "chat/record_fields.h"
#include "data/columns.h"
#include "data/dataset_folder.h"
#include "data/older_reading.h"
#include "data/remarks.h"
#include "formats/excerpt.h"
#include "formats/text_stream.h"

enum { MAX_BATCH_BYTES = 64 << 20 };  // ends a batch of huge documents early
enum { MAX_CHARACTER_BYTES = 4 };     // in UTF-8
enum { ODD_RECORDS_TO_JUDGE = 1000 }; // after that many, a file that is mostly odd is refused before its end
enum { MAX_NAMED_FIELDS = 20 };       // records may have no end of different keys

struct Documents {
    Span span;
    size_t max_characters;
    DataPosition position;
    // At most one of these is open. A file is opened when its first document is needed.
    RecordFile file;     // JSON, a table or Parquet
    TextStream *stream;  // plain text
    OddRecords odd;      // of the open file
    bool began_at_start; // of that file, so that `odd` counts all of it
    size_t named_fields; // how many of its fields have been named as not used
    Text joined;         // a document that is two cells
};

// What reading one document gave.
typedef struct {
    enum {
        FOUND_TEXT,
        FOUND_NULL, // a record whose text is null, or an odd one. It counts in positions, but is left out of batches
        FOUND_END_OF_FILE,
    } kind;
    Slice text; // valid until the next read
} Found;

void document_batch_free(DocumentBatch *batch) { text_free(&batch->bytes); }

Documents *documents_open(Span span, size_t max_characters) {
    Documents *documents = NEW(Documents, 1);
    *documents = (Documents){.span = span, .max_characters = max_characters, .position = span.begin};
    return documents;
}

static void close_file(Documents *documents) {
    record_file_close(&documents->file);
    odd_records_free(&documents->odd);
    documents->odd = (OddRecords){0};
    text_free(&documents->joined);
    documents->joined = (Text){0};
    text_stream_close(documents->stream);
    documents->stream = NULL;
}

void documents_close(Documents *documents) {
    if (documents) close_file(documents);
    free(documents);
}

DataPosition documents_position(const Documents *documents) { return documents->position; }

void documents_seek(Documents *documents, DataPosition position) {
    close_file(documents);
    documents->position = position;
}

void documents_extend(Documents *documents, DataPosition end) { documents->span.end = end; }

// ---- Plain text ----

// The size of the text up to and including its last `separator`, or 0 if it has none.
static size_t size_through_last(Slice text, const char *separator) {
    size_t size = strlen(separator);
    for (size_t end = text.size; end >= size; end--)
        if (!memcmp(text.data + end - size, separator, size)) return end;
    return 0;
}

// Where to end a document within `text`: at its last blank line, or failing that its last line end, or its last space.
static size_t size_to_last_break(Slice text) {
    size_t paragraphs = size_through_last(text, "\n\n");
    if (paragraphs) return paragraphs;
    size_t lines = size_through_last(text, "\n");
    if (lines) return lines;
    size_t words = size_through_last(text, " ");
    if (words > 1) return words - 1; // a space belongs to the word after it
    return text.size;
}

static bool read_plain_text(Documents *documents, Found *found) {
    // One byte more than the longest document shows whether the file goes on after it.
    Slice unread;
    if (!text_stream_peek(documents->stream, MAX_CHARACTER_BYTES * documents->max_characters + 1, &unread))
        return false;
    Slice text = {unread.data, utf8_take(unread, documents->max_characters, NULL)};
    if (text.size < unread.size) text.size = size_to_last_break(text);
    text_stream_skip(documents->stream, text.size);
    *found = (Found){.kind = unread.size ? FOUND_TEXT : FOUND_END_OF_FILE, .text = text};
    return true;
}

// ---- Records ----

// For a record in which json_member finds no text: whether that is null, and not missing by mistake.
static bool has_null_text(json_t *record, const char *column) {
    for (void *member = json_object_iter(record); member; member = json_object_iter_next(record, member))
        if (!strcasecmp(json_object_iter_key(member), column)) return true;
    bool is_empty_row = json_is_object(record) && !json_object_size(record); // Parquet leaves a null out of its row
    return json_is_null(record) || is_empty_row;
}

static bool fail_for_no_text(const json_t *record, const char *column) {
    if (json_member(record, column)) return fail("its \"%s\" is not a string", column);
    AUTO(text_free) Text keys = {0};
    add_key_list(&keys, record);
    if (!keys.count) return fail("the record has no \"%s\"", column);
    return fail("the record has no \"%s\". Its keys are %s: choose with --text-column", column, keys.items);
}

static void report_other_fields(Documents *documents, json_t *record, const char *column) {
    RecordFile *file = &documents->file;
    const char *name;
    const json_t *value;
    json_object_foreach(record, name, value) {
        if (file->second_text || !strcasecmp(name, column) || json_object_get(file->unused, name)) continue;
        if (!strcasecmp(name, "split") && purpose_of_name(json_text(record, name)) != PURPOSE_UNSAID) continue;
        if (!is_harmless_field(name) && !is_empty_value(value)) json_object_set_new(file->unused, name, json_true());
    }
    if (json_object_size(file->unused) == documents->named_fields) return;
    note_unused_fields(documents->odd.path, file->unused, "");
    documents->named_fields = json_object_size(file->unused);
}

static bool is_held_out(const Documents *documents, const json_t *record) {
    DataReading reading = reading_or_default(documents->span.reading);
    Purpose split = purpose_of_name(json_text(record, "split"));
    if (!reading.is_for_training || reading.is_older || (split != PURPOSE_VALIDATION && split != PURPOSE_TESTING))
        return false;
    note_once("split", "%s: leaving out the records whose \"split\" is for validation or testing", documents->odd.path);
    return true;
}

// `found` is FOUND_NULL beforehand.
static bool find_text(Documents *documents, json_t *record, Found *found) {
    const RecordFile *file = &documents->file;
    const char *column = file->columns.text ? file->columns.text : "text";
    const json_t *text = json_is_string(record) ? record : json_member(record, column);
    if (!json_is_string(text)) return (!text && has_null_text(record, column)) || fail_for_no_text(record, column);
    if (documents->named_fields < MAX_NAMED_FIELDS) report_other_fields(documents, record, column);

    Slice whole = json_slice(text);
    if (file->second_text) {
        Slice second = json_slice(json_member(record, file->second_text));
        documents->joined.count = 0;
        text_append(&documents->joined, whole.data, whole.size);
        text_add(&documents->joined, "\n");
        if (second.size) text_append(&documents->joined, second.data, second.size);
        whole = text_slice(&documents->joined);
    }
    bool is_empty_cell = !whole.size && records_table_layout(file->records);
    if (!is_empty_cell) *found = (Found){.kind = FOUND_TEXT, .text = whole};
    return true;
}

static bool finish_records(const Documents *documents) {
    if (!documents->began_at_start) return true;
    if (!odd_records_check(&documents->odd)) return false;
    odd_records_note(&documents->odd);
    return true;
}

// A run may never reach the file's end, where the count is given, so the first odd record is shown at once.
static bool skip_odd_record(Documents *documents, const json_t *record) {
    OddRecords *odd = &documents->odd;
    odd_records_add(odd, record);
    bool is_mostly_odd = 2 * odd->odd >= odd->records;
    AUTO_FREE char *key = format_string("odd in %s", odd->path);
    if (!is_mostly_odd) note_once(key, "Skipping records that cannot be used, such as %s", odd->causes.items[0]);
    return odd->odd < ODD_RECORDS_TO_JUDGE || odd_records_check(odd);
}

static bool read_record(Documents *documents, Found *found) {
    Records *records = documents->file.records;
    json_t *record = NULL;
    bool is_read = records_next(records, &record);
    if (is_read && !record) {
        *found = (Found){.kind = FOUND_END_OF_FILE};
        return finish_records(documents);
    }
    *found = (Found){.kind = FOUND_NULL};
    documents->odd.records++;
    if (!is_read) return records_can_go_on(records) && skip_odd_record(documents, NULL);
    if (is_held_out(documents, record) || find_text(documents, record, found)) return true;
    records_blame(records);
    return skip_odd_record(documents, record);
}

// ---- Either kind of file ----

static FileKind kind_of(const char *path, DataReading reading) {
    if (reading.is_older)
        return !older_is_record_file(path) ? FILE_TEXT : is_parquet_file(path) ? FILE_PARQUET : FILE_JSON;
    FileKind kind = reading.columns.text ? record_file_kind(path) : file_kind(path);
    if (kind == FILE_TEXT && reading.columns.text)
        note_once("text has no columns", "%s is plain text, so --text-column does not apply to it", path);
    return kind;
}

// Opens the file that the position is in, and skips the documents before the position.
static bool open_file(Documents *documents) {
    const char *path = documents->span.files->items[documents->position.file];
    FileKind kind = kind_of(path, reading_or_default(documents->span.reading));
    if (kind != FILE_TEXT) {
        documents->odd.path = path;
        documents->began_at_start = documents->position.document == 0;
        documents->named_fields = 0;
        if (!record_file_open(&documents->file, path, kind, NEEDS_TEXT, documents->span.reading)) return false;
        return records_skip(documents->file.records, documents->position.document);
    }
    documents->stream = text_stream_open(path);
    if (!documents->stream) return false;
    for (int64_t i = 0; i < documents->position.document; i++) {
        Found skipped;
        if (!read_plain_text(documents, &skipped)) return false;
        if (skipped.kind == FOUND_END_OF_FILE) break;
    }
    return true;
}

static bool read_document(Documents *documents, Found *found) {
    bool is_open = documents->file.records || documents->stream;
    if (!is_open && !open_file(documents)) return false;
    return documents->file.records ? read_record(documents, found) : read_plain_text(documents, found);
}

static bool is_before(DataPosition a, DataPosition b) {
    if (a.file != b.file) return a.file < b.file;
    if (a.document != b.document) return a.document < b.document;
    return a.byte < b.byte;
}

// Copies the part of the current document that lies within the span.
static void add_document(const Documents *documents, Slice text, DocumentBatch *batch) {
    DataPosition position = documents->position;
    DataPosition span_end = documents->span.end;
    bool span_ends_here = position.file == span_end.file && position.document == span_end.document;
    size_t end = span_ends_here ? MIN((size_t)span_end.byte, text.size) : text.size;
    size_t begin = MIN((size_t)position.byte, end);
    text_append(&batch->bytes, text.data + begin, end - begin);
    batch->file = position.file;
    batch->documents[batch->count].size = end - begin;
    batch->count++;
}

// `bytes` moves as it grows, so the documents get their addresses only once it is complete.
static void point_documents_at_bytes(DocumentBatch *batch) {
    size_t offset = 0;
    for (size_t i = 0; i < batch->count; i++) {
        batch->documents[i].data = batch->bytes.items + offset;
        offset += batch->documents[i].size;
    }
}

static bool is_full(const DocumentBatch *batch) {
    return batch->count >= DOCUMENT_BATCH || batch->bytes.count >= MAX_BATCH_BYTES;
}

bool documents_read(Documents *documents, DocumentBatch *batch) {
    batch->count = 0;
    batch->bytes.count = 0;
    while (is_before(documents->position, documents->span.end) && !is_full(batch)) {
        Found found = {0};
        if (!read_document(documents, &found)) return false;
        if (found.kind == FOUND_TEXT) add_document(documents, found.text, batch);

        bool file_ended = found.kind == FOUND_END_OF_FILE;
        if (file_ended) {
            documents_seek(documents, (DataPosition){.file = documents->position.file + 1});
        } else {
            documents->position.document++;
            documents->position.byte = 0;
        }
        bool group_ended = documents->file.records && records_at_group_end(documents->file.records);
        if (batch->count && (file_ended || group_ended)) break;
    }
    point_documents_at_bytes(batch);
    return true;
}
