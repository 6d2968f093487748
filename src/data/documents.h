// Streams the documents of text, JSON and Parquet files.
#pragma once

#include "os/file.h"

enum {
    DOCUMENT_CAP = 10000, // characters; plain text is cut into documents no longer than this
    DOCUMENT_BATCH = 128,
};

typedef struct {
    int64_t file, document, byte;
} DataPosition;

// The text from `begin` up to `end`. It borrows the list of files.
typedef struct {
    const Strings *files;
    DataPosition begin, end;
} Span;

static inline Span span_of_files(const Strings *files, size_t first, size_t end) {
    return (Span){files, {(int64_t)first, 0, 0}, {(int64_t)end, 0, 0}};
}

// Up to DOCUMENT_BATCH documents, all from one file and one row group. Start from {0}.
typedef struct {
    Slice documents[DOCUMENT_BATCH];
    size_t count; // 0 at the end of the span
    int64_t file;
    Text bytes;
} DocumentBatch;
void document_batch_free(DocumentBatch *batch);

typedef struct Documents Documents;

Documents *documents_open(Span span, size_t cap);
void documents_close(Documents *documents);
bool documents_read(Documents *documents, DocumentBatch *batch);
DataPosition documents_position(const Documents *documents); // of the next document
void documents_seek(Documents *documents, DataPosition place);
void documents_extend(Documents *documents, DataPosition end); // moves the end of its span
