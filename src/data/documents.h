// Streams the documents of text, JSON, CSV and Parquet files.
//
// A document is the unit of pretraining text, such as one web page. In a file of records it is the "text" of one
// record. A plain text file has no records, so it is cut into documents of a limited length, at paragraphs if possible.
#pragma once

#include "data/reading.h"
#include "data/shared_text.h"
#include "os/file.h"

enum {
    DOCUMENT_CAP = 10000, // the usual limit on a document cut from plain text, in characters
    DOCUMENT_BATCH = 128, // documents that are read at a time
};

// A place in a list of files. Saved data states hold it as it lies in memory.
typedef struct {
    int64_t file;     // an index in the list
    int64_t document; // within the file
    int64_t byte;     // within the document; 0 except where training and validation share one
} DataPosition;

// The text from `begin` up to, but not including, `end`. It borrows all that it points to.
typedef struct {
    const Strings *files;
    DataPosition begin, end;
    const DataReading *reading; // may be NULL
    // NULL, or what to cut out as the text is tokenized. Until then it is there, so that positions and what is held out
    // depend on the training files alone.
    const SharedText *shared;
} Span;

// The whole of files[first] up to, but not including, files[end].
static inline Span span_of_files(const Strings *files, size_t first, size_t end) {
    return (Span){.files = files, .begin = {.file = (int64_t)first}, .end = {.file = (int64_t)end}};
}

// Documents that all come from one file and, in Parquet, from one row group (a block of records that is compressed
// together). Upstream batches them in the same way, and the order of cropped rows depends on it. Start from {0}.
typedef struct {
    Slice documents[DOCUMENT_BATCH]; // they point into `bytes`
    size_t count;                    // 0 at the end of the span
    int64_t file;
    Text bytes;
} DocumentBatch;
void document_batch_free(DocumentBatch *batch);

typedef struct Documents Documents; // a reader

Documents *documents_open(Span span, size_t max_characters); // the limit is for plain text only
void documents_close(Documents *documents);
bool documents_read(Documents *documents, DocumentBatch *batch); // replaces the batch with the next one
DataPosition documents_position(const Documents *documents);     // of the next document
void documents_seek(Documents *documents, DataPosition position);
void documents_extend(Documents *documents, DataPosition end); // moves the end of the reader's span
