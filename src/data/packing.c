// The RowSource for pretraining: it reads documents, tokenizes them in parallel, and packs them in either of the two
// ways that packing.h describes.
#include "data/packing.h"

#include "formats/records.h"

enum { MIN_BUFFERED_DOCUMENTS = 1000 }; // for best fit to choose among, as upstream has it

typedef struct {
    int32_t size; // in tokens, of the whole document
    Ints ids;     // no more of them than a row can take
} BufferedDocument;

typedef struct {
    RowSource source;
    Span span;
    const Tokenizer *tokenizer;
    Pool *pool;
    Packing packing;
    bool one_pass;

    // Reading, a batch of documents at a time.
    Documents *documents;
    DocumentBatch batch;
    Ints encoded[DOCUMENT_BATCH]; // each document's tokens
    char *errors[DOCUMENT_BATCH]; // or why it has none
    int64_t epochs_done;
    bool epoch_had_text;

    // PACKING_SPLIT
    Ints stream;
    size_t stream_used; // this many tokens at its front have been inputs already

    // PACKING_CROP
    ARRAY(BufferedDocument) buffer;
    Ints row;                   // the tokens of the row being filled
    int64_t first_epoch_tokens; // with `one_pass`, the rows end once `tokens_given` reaches this
    int64_t tokens_given;
} Packer;

// A row's T inputs and T targets are made from T + 1 tokens.
static int64_t row_capacity(const Packer *packer) { return packer->source.length + 1; }

// ---- Reading and tokenizing ----

// A task for the thread pool.
static void encode_document(void *context, int64_t index, int worker) {
    (void)worker;
    Packer *packer = context;
    Ints ids = packer->encoded[index]; // a copy, since other threads write to the same cache line of `encoded`
    ids.count = 0;
    PUSH(&ids, packer->tokenizer->bos);
    if (!tokenizer_encode(packer->tokenizer, packer->batch.documents[index], &ids))
        packer->errors[index] = format_string("%s", error_message());
    packer->encoded[index] = ids;
}

static void buffer_document(Packer *packer, const int32_t *ids, int32_t size) {
    BufferedDocument document = {.size = size};
    ints_append(&document.ids, ids, MIN(size, row_capacity(packer)));
    PUSH(&packer->buffer, document);
}

static bool start_next_epoch(Packer *packer) {
    if (!packer->epoch_had_text) {
        const Strings *files = packer->span.files;
        const char *path = files->items[MIN((size_t)packer->span.begin.file, files->count - 1)];
        return fail("%s: there is no text to %s on", path, packer->one_pass ? "validate" : "train");
    }
    packer->epoch_had_text = false;
    packer->epochs_done++;
    documents_seek(packer->documents, packer->span.begin);
    if (!packer->one_pass) note_new_epoch(packer->epochs_done + 1);
    return true;
}

// Documents of which nothing is left are dropped.
static void cut_shared_text(const SharedText *shared, DocumentBatch *batch) {
    size_t kept = 0;
    for (size_t i = 0; i < batch->count; i++) {
        Slice document = batch->documents[i];
        document.size = shared_text_cut(shared, (char *)document.data, document.size);
        if (!document.size) continue;
        batch->documents[kept] = document;
        kept++;
    }
    batch->count = kept;
}

// Adds the next batch of documents to the stream or the buffer. At the end of the span it adds nothing, and rewinds.
static bool read_more(Packer *packer) {
    if (!documents_read(packer->documents, &packer->batch)) return false;
    if (!packer->batch.count) return start_next_epoch(packer);
    if (packer->span.shared) cut_shared_text(packer->span.shared, &packer->batch);

    const char *path = packer->span.files->items[packer->batch.file];
    if (!tokenizer_check_memory((double)packer->batch.bytes.count)) return fail_in("%s", path);
    pool_run(packer->pool, (int64_t)packer->batch.count, encode_document, packer);
    for (size_t i = 0; i < packer->batch.count; i++) {
        if (packer->errors[i]) return fail("%s: %s", path, packer->errors[i]);
        const Ints *ids = &packer->encoded[i];
        if (ids->count > 1) packer->epoch_had_text = true; // more than BOS
        if (packer->epochs_done == 0) packer->first_epoch_tokens += (int64_t)ids->count;
        if (packer->packing == PACKING_CROP)
            buffer_document(packer, ids->items, (int32_t)ids->count);
        else
            ints_append(&packer->stream, ids->items, ids->count);
    }
    return true;
}

static bool has_read_its_one_pass(const Packer *packer) { return packer->one_pass && packer->epochs_done > 0; }

// ---- PACKING_SPLIT ----

static int64_t unused_tokens(const Packer *packer) { return (int64_t)(packer->stream.count - packer->stream_used); }

static void drop_used_tokens(Packer *packer) {
    if (!packer->stream_used) return;
    Ints *stream = &packer->stream;
    stream->count -= packer->stream_used;
    memmove(stream->items, stream->items + packer->stream_used, stream->count * sizeof *stream->items);
    packer->stream_used = 0;
}

static bool next_split_row(RowSource *source, int32_t *inputs, int32_t *targets, bool *ended) {
    Packer *packer = (Packer *)source;
    while (unused_tokens(packer) < row_capacity(packer) && !has_read_its_one_pass(packer)) {
        drop_used_tokens(packer);
        if (!read_more(packer)) return false;
    }
    int64_t count = MIN(unused_tokens(packer), row_capacity(packer));
    *ended = count < 2; // an input needs a target
    if (*ended) return true;
    fill_row(packer->stream.items + packer->stream_used, NULL, count, source->length, inputs, targets);
    packer->stream_used += count - 1; // this row's last target is the next row's first input
    return true;
}

// ---- PACKING_CROP ----

// The index of the longest buffered document that fits or, if none does, of the shortest. The earliest wins a tie.
static size_t best_fit(const Packer *packer, int64_t tokens_left) {
    const BufferedDocument *buffer = packer->buffer.items;
    size_t shortest = 0;
    size_t longest_fit = 0;
    int32_t longest_fit_size = 0; // until one fits: every document has at least its BOS
    for (size_t i = 0; i < packer->buffer.count; i++) {
        int32_t size = buffer[i].size;
        if (size < buffer[shortest].size) shortest = i;
        if (size <= tokens_left && size > longest_fit_size) {
            longest_fit = i;
            longest_fit_size = size;
        }
    }
    return longest_fit_size > 0 ? longest_fit : shortest;
}

static void remove_buffered(Packer *packer, size_t index) {
    BufferedDocument *document = &packer->buffer.items[index];
    ints_free(&document->ids);
    packer->buffer.count--;
    memmove(document, document + 1, (packer->buffer.count - index) * sizeof *document);
}

// Like upstream, this tops the buffer up from the start of the text again even when validating. One pass therefore
// means as many tokens as the text has, not each document once.
static bool next_cropped_row(RowSource *source, int32_t *inputs, int32_t *targets, bool *ended) {
    Packer *packer = (Packer *)source;
    *ended = has_read_its_one_pass(packer) && packer->tokens_given >= packer->first_epoch_tokens;
    if (*ended) return true;

    Ints *row = &packer->row;
    row->count = 0;
    while ((int64_t)row->count < row_capacity(packer)) {
        while (packer->buffer.count < MIN_BUFFERED_DOCUMENTS)
            if (!read_more(packer)) return false;
        int64_t tokens_left = row_capacity(packer) - (int64_t)row->count;
        size_t chosen = best_fit(packer, tokens_left);
        const BufferedDocument *document = &packer->buffer.items[chosen];
        ints_append(row, document->ids.items, MIN(document->size, tokens_left)); // cropped, if it is too long
        remove_buffered(packer, chosen);
    }
    fill_row(row->items, NULL, row_capacity(packer), source->length, inputs, targets);
    packer->tokens_given += source->length;
    return true;
}

// ---- Saving and restoring ----

// The saved state begins with this header. Then come the tokens that were read but are not in a row yet: the stream's
// unused ones for PACKING_SPLIT, and each buffered document's size and ids for PACKING_CROP.
typedef struct {
    DataPosition position; // of the next document to read
    int64_t epochs_done;
} StateHeader;
enum { HEADER_WORDS = sizeof(StateHeader) / sizeof(int32_t) };

static void append_header(Ints *state, DataPosition position, int64_t epochs_done) {
    StateHeader header = {.position = position, .epochs_done = epochs_done};
    ints_append(state, (const int32_t *)&header, HEADER_WORDS);
}

static void save_packer(const RowSource *source, Ints *state) {
    const Packer *packer = (const Packer *)source;
    append_header(state, documents_position(packer->documents), packer->epochs_done);
    if (packer->stream.count) ints_append(state, packer->stream.items + packer->stream_used, unused_tokens(packer));
    for (size_t i = 0; i < packer->buffer.count; i++) {
        const BufferedDocument *document = &packer->buffer.items[i];
        PUSH(state, document->size);
        ints_append(state, document->ids.items, document->ids.count);
    }
}

bool packing_state_at_group(Span span, int64_t file, int64_t group, int64_t epochs_done, Ints *state) {
    if (file < 0 || (size_t)file >= span.files->count)
        return fail("it stopped in shard %lld, which is not here", (long long)file);
    const char *path = span.files->items[file];
    if (!is_parquet_file(path)) return fail("%s is not a shard", path);
    Records *records = records_open(path, NULL);
    if (!records) return false;
    DataPosition position = {.file = file, .document = records_before_group(records, group)};
    records_close(records);
    append_header(state, position, epochs_done);
    return true;
}

// A state comes from a file, so every part of it is checked. These return false, with no message, for a damaged one.

static bool is_count(int64_t number) { return number >= 0 && number < INT64_MAX / 2; }

static bool are_tokens(const Packer *packer, const int32_t *ids, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (ids[i] < 0 || ids[i] >= tokenizer_size(packer->tokenizer)) return false;
    return true;
}

static bool restore_header(Packer *packer, const Ints *state) {
    if (state->count < HEADER_WORDS) return false;
    StateHeader header;
    memcpy(&header, state->items, sizeof header);
    DataPosition position = header.position;
    if (!is_count(position.file) || !is_count(position.document) || !is_count(position.byte)) return false;
    if (!is_count(header.epochs_done)) return false;
    documents_seek(packer->documents, position);
    packer->epochs_done = header.epochs_done;
    packer->epoch_had_text = true; // it may all lie before the position
    return true;
}

static bool restore_stream(Packer *packer, const int32_t *words, size_t count) {
    if (!are_tokens(packer, words, count)) return false;
    ints_append(&packer->stream, words, count);
    return true;
}

static bool restore_buffer(Packer *packer, const int32_t *words, size_t count) {
    size_t at = 0;
    while (at < count) {
        int32_t size = words[at];
        at++;
        if (size <= 0) return false;
        size_t id_count = MIN(size, row_capacity(packer));
        if (id_count > count - at || !are_tokens(packer, words + at, id_count)) return false;
        buffer_document(packer, words + at, size);
        at += id_count;
    }
    return true;
}

static bool restore_state(Packer *packer, const Ints *state) {
    if (!restore_header(packer, state)) return false;
    const int32_t *words = state->items + HEADER_WORDS;
    size_t count = state->count - HEADER_WORDS;
    if (packer->packing == PACKING_CROP) return restore_buffer(packer, words, count);
    return restore_stream(packer, words, count);
}

static bool restore_packer(RowSource *source, const Ints *state) {
    if (!restore_state((Packer *)source, state)) return fail("the saved place in the data is damaged");
    return true;
}

// ---- Opening and closing ----

static void close_packer(RowSource *source) {
    Packer *packer = (Packer *)source;
    for (int i = 0; i < DOCUMENT_BATCH; i++) {
        ints_free(&packer->encoded[i]);
        free(packer->errors[i]);
    }
    for (size_t i = 0; i < packer->buffer.count; i++) ints_free(&packer->buffer.items[i].ids);
    free(packer->buffer.items);
    ints_free(&packer->row);
    ints_free(&packer->stream);
    document_batch_free(&packer->batch);
    documents_close(packer->documents);
    free(packer);
}

RowSource *pack_documents(Span span, const Tokenizer *tokenizer, Pool *pool, Packing packing, int64_t length,
                          bool one_pass) {
    Packer *packer = NEW(Packer, 1);
    *packer = (Packer){
        .span = span,
        .tokenizer = tokenizer,
        .pool = pool,
        .packing = packing,
        .one_pass = one_pass,
        .documents = documents_open(span, DOCUMENT_CAP),
    };
    packer->source = (RowSource){
        .length = length,
        .next = packing == PACKING_CROP ? next_cropped_row : next_split_row,
        .save = save_packer,
        .restore = restore_packer,
        .close = close_packer,
    };
    return &packer->source;
}
