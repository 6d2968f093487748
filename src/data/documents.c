#include "data/documents.h"

#include <strings.h>

#include "data/files.h"
#include "formats/records.h"
#include "formats/text_stream.h"

enum { BATCH_BYTES = 64 << 20 }; // ends a batch of huge documents early

struct Documents {
    Span span;
    size_t cap;
    DataPosition place;
    Records *records; // one of these two is open while a file is being read
    TextStream *stream;
};

void document_batch_free(DocumentBatch *batch) { text_free(&batch->bytes); }

Documents *documents_open(Span span, size_t cap) {
    Documents *documents = NEW(Documents, 1);
    *documents = (Documents){.span = span, .cap = cap, .place = span.begin};
    return documents;
}

void documents_seek(Documents *documents, DataPosition place) {
    records_close(documents->records);
    text_stream_close(documents->stream);
    *documents = (Documents){.span = documents->span, .cap = documents->cap, .place = place};
}

void documents_close(Documents *documents) {
    if (documents) documents_seek(documents, documents->place);
    free(documents);
}

DataPosition documents_position(const Documents *documents) { return documents->place; }

// The size of the text up to and including its last `separator`, or 0.
static size_t through_last(Slice text, const char *separator) {
    size_t size = strlen(separator), end = text.size;
    while (end >= size && memcmp(text.data + end - size, separator, size) != 0) end--;
    return end >= size ? end : 0;
}

// The longest piece under the cap that ends at a blank line, or failing that at a line end, or else at a space.
static bool next_piece(Documents *documents, Slice *piece) {
    Slice text;
    if (!text_stream_peek(documents->stream, 4 * documents->cap + 1, &text)) return false;
    *piece = (Slice){text.size ? text.data : NULL, utf8_take(text, documents->cap, NULL)};
    if (piece->size < text.size) {
        size_t size = through_last(*piece, "\n\n");
        if (!size) size = through_last(*piece, "\n");
        if (!size) size = MAX(through_last(*piece, " "), 1) - 1; // a space belongs to the word after it
        if (size) piece->size = size;
    }
    text_stream_skip(documents->stream, piece->size);
    return true;
}

// Parquet leaves a null out of its row.
static bool has_null_text(json_t *record) {
    for (void *at = json_object_iter(record); at; at = json_object_iter_next(record, at))
        if (!strcasecmp(json_object_iter_key(at), "text")) return true;
    return json_is_null(record) || (json_is_object(record) && !json_object_size(record));
}

static bool next_record(Documents *documents, Slice *text, bool *is_null) {
    json_t *record;
    *text = (Slice){0};
    if (!records_next(documents->records, &record)) return false;
    if (!record) return true;
    json_t *member = json_is_string(record) ? record : json_member(record, "text");
    *is_null = !member && has_null_text(record);
    *text = *is_null ? slice_of("") : json_slice(member);
    if (text->data) return true;
    fail(member ? "its \"text\" is not a string" : "the record has no \"text\"");
    return records_blame(documents->records);
}

static bool open_file(Documents *documents) {
    static const char *const columns[] = {"text", NULL};
    const char *path = documents->span.files->items[documents->place.file];
    if (is_record_file(path)) {
        documents->records = records_open(path, columns);
        return documents->records && records_skip(documents->records, documents->place.document);
    }
    documents->stream = text_stream_open(path);
    bool ok = documents->stream;
    Slice skipped = slice_of("");
    for (int64_t i = 0; i < documents->place.document && ok && skipped.data; i++) ok = next_piece(documents, &skipped);
    return ok;
}

static bool is_before(DataPosition a, DataPosition b) {
    return a.file != b.file ? a.file < b.file : a.document != b.document ? a.document < b.document : a.byte < b.byte;
}

static void add_document(Documents *documents, Slice text, DocumentBatch *batch) {
    DataPosition place = documents->place, end = documents->span.end;
    size_t last =
        place.file == end.file && place.document == end.document ? MIN((size_t)end.byte, text.size) : text.size;
    size_t first = MIN((size_t)place.byte, last);
    batch->file = place.file;
    text_append(&batch->bytes, text.data + first, last - first);
    batch->documents[batch->count++].size = last - first;
}

bool documents_read(Documents *documents, DocumentBatch *batch) {
    batch->count = batch->bytes.count = 0;
    while (is_before(documents->place, documents->span.end) && batch->count < DOCUMENT_BATCH &&
           batch->bytes.count < BATCH_BYTES) {
        if (!documents->records && !documents->stream && !open_file(documents)) return false;
        Slice text;
        bool is_null = false;
        if (!(documents->records ? next_record(documents, &text, &is_null) : next_piece(documents, &text)))
            return false;
        if (text.data && !is_null) add_document(documents, text, batch);
        if (text.data)
            documents->place = (DataPosition){documents->place.file, documents->place.document + 1, 0};
        else
            documents_seek(documents, (DataPosition){documents->place.file + 1, 0, 0});
        if (batch->count && (!text.data || (documents->records && records_at_group_end(documents->records)))) break;
    }
    const char *at = batch->bytes.items;
    for (size_t i = 0; i < batch->count; at += batch->documents[i++].size) batch->documents[i].data = at;
    return true;
}

void documents_extend(Documents *documents, DataPosition end) { documents->span.end = end; }
