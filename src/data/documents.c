// Reads the documents of a span, one file after another, with only one batch of them in memory.
#include "data/documents.h"

#include <strings.h>

#include "data/files.h"
#include "formats/records.h"
#include "formats/text_stream.h"

enum { MAX_BATCH_BYTES = 64 << 20 }; // ends a batch of huge documents early
enum { MAX_CHARACTER_BYTES = 4 };    // in UTF-8

struct Documents {
    Span span;
    size_t max_characters;
    DataPosition position;
    // At most one of these is open. A file is opened when its first document is needed.
    Records *records;   // JSON or Parquet
    TextStream *stream; // plain text
};

// What reading one document gave.
typedef struct {
    enum {
        FOUND_TEXT,
        FOUND_NULL, // a record whose text is null. It counts in positions, but is left out of batches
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
    records_close(documents->records);
    text_stream_close(documents->stream);
    documents->records = NULL;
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

// For a record in which json_member finds no "text": whether the text is null, and not missing by mistake.
static bool has_null_text(json_t *record) {
    for (void *member = json_object_iter(record); member; member = json_object_iter_next(record, member))
        if (!strcasecmp(json_object_iter_key(member), "text")) return true;
    bool is_empty_row = json_is_object(record) && !json_object_size(record); // Parquet leaves a null out of its row
    return json_is_null(record) || is_empty_row;
}

static bool read_record(Documents *documents, Found *found) {
    json_t *record;
    if (!records_next(documents->records, &record)) return false;
    if (!record) {
        *found = (Found){.kind = FOUND_END_OF_FILE};
        return true;
    }
    const json_t *text = json_is_string(record) ? record : json_member(record, "text");
    if (json_is_string(text)) {
        *found = (Found){.kind = FOUND_TEXT, .text = json_slice(text)};
        return true;
    }
    if (!text && has_null_text(record)) {
        *found = (Found){.kind = FOUND_NULL};
        return true;
    }
    error_set(ERROR_FAILURE, text ? "its \"text\" is not a string" : "the record has no \"text\"");
    return records_blame(documents->records);
}

// ---- Either kind of file ----

// Opens the file that the position is in, and skips the documents before the position.
static bool open_file(Documents *documents) {
    static const char *const columns[] = {"text", NULL};
    const char *path = documents->span.files->items[documents->position.file];
    if (is_record_file(path)) {
        documents->records = records_open(path, columns);
        return documents->records && records_skip(documents->records, documents->position.document);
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
    bool is_open = documents->records || documents->stream;
    if (!is_open && !open_file(documents)) return false;
    return documents->records ? read_record(documents, found) : read_plain_text(documents, found);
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
        bool group_ended = documents->records && records_at_group_end(documents->records);
        if (batch->count && (file_ended || group_ended)) break;
    }
    point_documents_at_bytes(batch);
    return true;
}
