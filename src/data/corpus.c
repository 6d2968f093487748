// Lists a corpus's files and, if none of them is for validation, finds the cut: the position where training text ends
// and held-out text begins. A corpus can be huge, so only its last files are read for that, and only a sample of each
// is tokenized.
#include "data/corpus.h"

#include <math.h>

#include "data/files.h"

static const double HELD_OUT_SHARE = 0.05;

enum { SAMPLE_CHARACTERS = 2000 }; // of a document, for estimating bytes per token

static void move_files(Strings *from, Strings *to) {
    for (size_t i = 0; i < from->count; i++) PUSH(to, from->items[i]);
    from->count = 0;
}

static bool find_files(Corpus *corpus, const Strings *paths, const Strings *validation_paths, DataUse use,
                       DataReading reading) {
    corpus->validation_reading = reading;
    corpus->training_reading = reading;
    corpus->training_reading.is_for_training = true;
    AUTO(data_splits_free) DataSplits splits = {0};
    if (!find_splits(paths, validation_paths, use, &reading, &splits)) return false;
    if (corpus->is_shards && !find_shards(&corpus->files)) return false;
    move_files(&splits.training, &corpus->files);
    corpus->training_files = corpus->files.count;
    bool validates_on_last_shard = corpus->is_shards && corpus->files.count > 1 && !validation_paths->count;
    if (validates_on_last_shard) corpus->training_files--;
    move_files(&splits.validation, &corpus->files);
    move_files(&splits.test, &corpus->test_files);
    return true;
}

bool corpus_open_as(Corpus *corpus, const Strings *paths, const Strings *validation_paths, DataUse use,
                    DataReading reading) {
    *corpus = (Corpus){.is_shards = !paths->count};
    return find_files(corpus, paths, validation_paths, use, reading);
}

bool corpus_open(Corpus *corpus, const Strings *paths, const Strings *validation_paths) {
    return corpus_open_as(corpus, paths, validation_paths, TRAIN_ON_TEXT, (DataReading){0});
}

bool corpus_open_for_validation(Corpus *corpus, const Strings *paths, DataReading reading) {
    *corpus = (Corpus){0};
    return find_files(corpus, &(Strings){0}, paths, EVALUATE_ON_TEXT, reading);
}

void corpus_close(Corpus *corpus) {
    strings_free(&corpus->files);
    strings_free(&corpus->test_files);
    shared_text_free(&corpus->shared);
}

Strings corpus_training_files(const Corpus *corpus) {
    return (Strings){.items = corpus->files.items, .count = corpus->training_files};
}

static Span corpus_span(const Corpus *corpus, size_t first, size_t end) {
    Span span = span_of_files(&corpus->files, first, end);
    span.reading = first < corpus->training_files ? &corpus->training_reading : &corpus->validation_reading;
    return span;
}

Span corpus_training_text(const Corpus *corpus) {
    Span span = corpus_span(corpus, 0, corpus->training_files);
    if (corpus->shared_bytes) span.shared = &corpus->shared;
    return span;
}

Span corpus_validation_text(const Corpus *corpus) {
    return corpus_span(corpus, corpus->training_files, corpus->files.count);
}

// ---- Measuring a file ----

typedef struct {
    DataPosition position;
    int64_t bytes_before; // of text, in its file
} BatchStart;

// What one reading of a file tells about its text.
typedef struct {
    ARRAY(BatchStart) batch_starts;
    int64_t bytes;          // of text, which differs from the file's size on disk
    double bytes_per_token; // an estimate, from the first batch
} FileIndex;

static void file_index_free(FileIndex *index) { free(index->batch_starts.items); }

static bool estimate_bytes_per_token(const DocumentBatch *batch, const Tokenizer *tokenizer, double *bytes_per_token) {
    AUTO(ints_free) Ints ids = {0};
    size_t bytes = 0;
    for (size_t i = 0; i < batch->count; i++) {
        Slice sample = {batch->documents[i].data, utf8_take(batch->documents[i], SAMPLE_CHARACTERS, NULL)};
        if (!tokenizer_encode(tokenizer, sample, &ids)) return false;
        bytes += sample.size;
    }
    *bytes_per_token = ids.count ? (double)bytes / (double)ids.count : 1;
    return true;
}

static bool index_documents(Documents *documents, const Tokenizer *tokenizer, FileIndex *index) {
    AUTO(document_batch_free) DocumentBatch batch = {0};
    do {
        BatchStart start = {.position = documents_position(documents), .bytes_before = index->bytes};
        PUSH(&index->batch_starts, start);
        if (!documents_read(documents, &batch)) return false;
        index->bytes += (int64_t)batch.bytes.count;
        bool is_first = index->batch_starts.count == 1;
        if (is_first && !estimate_bytes_per_token(&batch, tokenizer, &index->bytes_per_token)) return false;
    } while (batch.count);
    return true;
}

static bool index_file(const Corpus *corpus, size_t file, const Tokenizer *tokenizer, FileIndex *index) {
    Documents *documents = documents_open(corpus_span(corpus, file, file + 1), DOCUMENT_CAP);
    bool ok = index_documents(documents, tokenizer, index);
    documents_close(documents);
    return ok;
}

// ---- Finding the cut ----

// Reads on from `start` to the document that holds the byte at `offset` in the file's text. `position` gets that byte's
// position, and `batch` that document alone. Null records count in positions without appearing in batches, so the
// reader's span grows by one document at a time.
static bool read_to_offset(const Corpus *corpus, BatchStart start, int64_t offset, DocumentBatch *batch,
                           DataPosition *position) {
    Span span = {
        .files = &corpus->files, .begin = start.position, .end = start.position, .reading = &corpus->training_reading};
    Documents *documents = documents_open(span, DOCUMENT_CAP);
    bool ok = true;
    int64_t bytes_before = start.bytes_before;
    while (ok && bytes_before <= offset) {
        *position = span.end;
        position->byte = offset - bytes_before;
        span.end.document++;
        documents_extend(documents, span.end);
        ok = documents_read(documents, batch);
        if (ok && documents_position(documents).file != position->file)
            ok = fail("%s changed while it was read", corpus->files.items[position->file]);
        bytes_before += (int64_t)batch->bytes.count;
    }
    documents_close(documents);
    return ok;
}

// Puts the cut `held_bytes` before the end of the indexed file's text, or a little earlier.
static bool place_cut(const Corpus *corpus, const FileIndex *index, int64_t held_bytes, DataPosition *cut) {
    int64_t offset = index->bytes - held_bytes;
    const BatchStart *start = &index->batch_starts.items[index->batch_starts.count - 1];
    while (start->bytes_before > offset) start--;
    AUTO(document_batch_free) DocumentBatch batch = {0};
    if (!read_to_offset(corpus, *start, offset, &batch, cut)) return false;

    // Keep the document whole if that holds out at most a quarter more. In any case, keep its characters whole.
    if (cut->byte <= held_bytes / 4) cut->byte = 0;
    while (cut->byte && batch.count && utf8_is_continuation(batch.documents[0].data[cut->byte])) cut->byte--;
    return true;
}

// Goes back from the last file, holding out whole files until one has more text than is still wanted. The 5% is
// measured in bytes on disk, so that the earlier files need not be read.
static bool find_cut(const Corpus *corpus, const Tokenizer *tokenizer, double max_tokens, DataPosition *cut) {
    double disk_bytes_wanted = 0;
    for (size_t file = 0; file < corpus->files.count; file++)
        disk_bytes_wanted += HELD_OUT_SHARE * (double)file_size(corpus->files.items[file]);
    double tokens_wanted = max_tokens;

    for (int64_t file = (int64_t)corpus->files.count - 1; file >= 0; file--) {
        AUTO(file_index_free) FileIndex index = {0};
        if (!index_file(corpus, (size_t)file, tokenizer, &index)) return false;
        double disk_bytes = (double)file_size(corpus->files.items[file]);
        double text_bytes = (double)index.bytes;
        // Both limits, as bytes of this file's text.
        double by_share = disk_bytes_wanted / disk_bytes * text_bytes;
        double by_tokens = tokens_wanted * index.bytes_per_token;
        double held_bytes = ceil(fmin(by_share, by_tokens));
        if (index.bytes && (held_bytes < text_bytes || file == 0))
            return place_cut(corpus, &index, (int64_t)fmax(1, fmin(held_bytes, text_bytes)), cut);
        disk_bytes_wanted -= disk_bytes;
        tokens_wanted -= text_bytes / index.bytes_per_token;
    }
    return fail("%s holds no text", corpus->files.items[0]);
}

bool corpus_divide(const Corpus *corpus, const Tokenizer *tokenizer, int64_t max_tokens, Span *training,
                   Span *validation) {
    *training = corpus_training_text(corpus);
    *validation = corpus_validation_text(corpus);
    bool has_validation_files = corpus->training_files < corpus->files.count;
    if (has_validation_files || max_tokens <= 0) return true;
    if (!find_cut(corpus, tokenizer, (double)max_tokens, &training->end)) return false;
    validation->begin = training->end;
    validation->reading = training->reading;
    return true;
}

void corpus_divide_at(const Corpus *corpus, DataPosition cut, Span *training, Span *validation) {
    *training = corpus_training_text(corpus);
    *validation = corpus_validation_text(corpus);
    if ((size_t)cut.file >= corpus->training_files) return;
    training->end = cut;
    bool has_validation_files = corpus->training_files < corpus->files.count;
    if (has_validation_files) return;
    validation->begin = cut;
    validation->reading = training->reading;
}

bool span_is_empty(Span span) {
    return span.begin.file == span.end.file && span.begin.document == span.end.document &&
           span.begin.byte == span.end.byte;
}
