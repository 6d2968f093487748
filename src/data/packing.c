#include "data/packing.h"

#include "formats/records.h"

enum { CROP_BUFFER = 1000 }; // documents to choose among

typedef struct {
    int32_t size; // its whole length; `ids` keeps no more than a row of it
    Ints ids;
} Buffered;

typedef struct {
    RowSource source;
    Span span;
    const Tokenizer *tokenizer;
    Pool *pool;
    Packing packing;
    bool one_pass;
    Documents *documents;
    DocumentBatch batch;
    Ints encoded[DOCUMENT_BATCH];
    char *errors[DOCUMENT_BATCH];
    int64_t passes_done, first_pass_tokens, tokens_given;
    bool pass_had_text;
    ARRAY(Buffered) buffer; // crop
    Ints stream;            // split: the tokens not yet given start at `stream_at`. Crop: the row in the making
    size_t stream_at;
} Packer;

static void encode_document(void *context, int64_t index, int worker) {
    (void)worker;
    Packer *packer = context;
    Ints ids = packer->encoded[index]; // a copy, as its neighbours share its cache line
    ids.count = 0;
    PUSH(&ids, packer->tokenizer->bos);
    if (!tokenizer_encode(packer->tokenizer, packer->batch.documents[index], &ids))
        packer->errors[index] = format_string("%s", error_message());
    packer->encoded[index] = ids;
}

static void buffer_document(Packer *packer, const int32_t *ids, int32_t size) {
    Buffered document = {.size = size};
    ints_append(&document.ids, ids, MIN(size, packer->source.length + 1));
    PUSH(&packer->buffer, document);
}

static bool end_pass(Packer *packer) {
    const Strings *files = packer->span.files;
    if (!packer->pass_had_text)
        return fail("%s: there is no text to %s on",
                    files->items[MIN((size_t)packer->span.begin.file, files->count - 1)],
                    packer->one_pass ? "validate" : "train");
    packer->pass_had_text = false;
    packer->passes_done++;
    documents_seek(packer->documents, packer->span.begin);
    if (!packer->one_pass) note_new_pass(packer->passes_done + 1);
    return true;
}

static bool read_more(Packer *packer) {
    if (!documents_read(packer->documents, &packer->batch)) return false;
    if (!packer->batch.count) return end_pass(packer);
    const char *path = packer->span.files->items[packer->batch.file];
    if (!tokenizer_check_memory((double)packer->batch.bytes.count)) return fail_in("%s", path);
    pool_run(packer->pool, (int64_t)packer->batch.count, encode_document, packer);
    for (size_t i = 0; i < packer->batch.count; i++) {
        const Ints *ids = &packer->encoded[i];
        if (packer->errors[i]) return fail("%s: %s", path, packer->errors[i]);
        packer->pass_had_text |= ids->count > 1;
        if (!packer->passes_done) packer->first_pass_tokens += (int64_t)ids->count;
        if (packer->packing == PACKING_CROP)
            buffer_document(packer, ids->items, (int32_t)ids->count);
        else
            ints_append(&packer->stream, ids->items, ids->count);
    }
    return true;
}

// Rows overlap by a token: the last target of one is the first input of the next.
static bool next_split_row(RowSource *source, int32_t *inputs, int32_t *targets, bool *ended) {
    Packer *packer = (Packer *)source;
    Ints *stream = &packer->stream;
    while ((int64_t)(stream->count - packer->stream_at) <= source->length &&
           !(packer->one_pass && packer->passes_done)) {
        stream->count -= packer->stream_at;
        if (packer->stream_at)
            memmove(stream->items, stream->items + packer->stream_at, stream->count * sizeof(int32_t));
        packer->stream_at = 0;
        if (!read_more(packer)) return false;
    }
    int64_t count = MIN((int64_t)(stream->count - packer->stream_at), source->length + 1);
    *ended = count < 2;
    if (*ended) return true;
    fill_row(stream->items + packer->stream_at, NULL, count, source->length, inputs, targets);
    packer->stream_at += count - 1;
    return true;
}

// The longest document that fits, or if none does the shortest; the first, on a tie.
static size_t best_fit(const Packer *packer, int64_t room) {
    const Buffered *buffer = packer->buffer.items;
    size_t longest = SIZE_MAX, shortest = 0;
    for (size_t i = 0; i < packer->buffer.count; i++) {
        if (buffer[i].size <= room && (longest == SIZE_MAX || buffer[i].size > buffer[longest].size)) longest = i;
        if (buffer[i].size < buffer[shortest].size) shortest = i;
    }
    return longest == SIZE_MAX ? shortest : longest;
}

// As upstream's, the buffer is topped up from the start of the text again even when validating.
static bool next_cropped_row(RowSource *source, int32_t *inputs, int32_t *targets, bool *ended) {
    Packer *packer = (Packer *)source;
    *ended = packer->one_pass && packer->passes_done && packer->tokens_given >= packer->first_pass_tokens;
    if (*ended) return true;
    Ints *row = &packer->stream;
    for (int64_t room = source->length + 1; room > 0; room = source->length + 1 - (int64_t)row->count) {
        while (packer->buffer.count < CROP_BUFFER)
            if (!read_more(packer)) return false;
        size_t pick = best_fit(packer, room);
        Buffered *document = &packer->buffer.items[pick];
        ints_append(row, document->ids.items, MIN(document->size, room));
        ints_free(&document->ids);
        memmove(document, document + 1, (--packer->buffer.count - pick) * sizeof *document);
    }
    fill_row(row->items, NULL, source->length + 1, source->length, inputs, targets);
    row->count = 0;
    packer->tokens_given += source->length;
    return true;
}

// The saved state is this header, then for split packing the pending tokens, and for crop each document's size and ids.
typedef struct {
    DataPosition place;
    int64_t passes_done;
} Header;
enum { HEADER_WORDS = sizeof(Header) / sizeof(int32_t) };

static void save_packer(const RowSource *source, Ints *state) {
    const Packer *packer = (const Packer *)source;
    Header header = {documents_position(packer->documents), packer->passes_done};
    ints_append(state, (const int32_t *)&header, HEADER_WORDS);
    if (packer->stream.count)
        ints_append(state, packer->stream.items + packer->stream_at, packer->stream.count - packer->stream_at);
    for (size_t i = 0; i < packer->buffer.count; i++) {
        PUSH(state, packer->buffer.items[i].size);
        ints_append(state, packer->buffer.items[i].ids.items, packer->buffer.items[i].ids.count);
    }
}

bool packing_state_at_group(Span span, int64_t file, int64_t group, int64_t passes_done, Ints *state) {
    if (file < 0 || (size_t)file >= span.files->count)
        return fail("it stopped in shard %lld, which is not here", (long long)file);
    Records *records = is_parquet_file(span.files->items[file])
                           ? records_open(span.files->items[file], NULL)
                           : fail_null("%s is not a shard", span.files->items[file]);
    if (!records) return false;
    Header header = {{file, records_before_group(records, group), 0}, passes_done};
    records_close(records);
    ints_append(state, (const int32_t *)&header, HEADER_WORDS);
    return true;
}

static bool are_tokens(const Packer *packer, const int32_t *ids, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (ids[i] < 0 || ids[i] >= tokenizer_size(packer->tokenizer)) return false;
    return true;
}

static bool is_count(int64_t number) { return number >= 0 && number < INT64_MAX / 2; }

static bool restore_packer(RowSource *source, const Ints *state) {
    Packer *packer = (Packer *)source;
    Header header = {.passes_done = -1};
    if (state->count >= HEADER_WORDS) memcpy(&header, state->items, sizeof header);
    bool ok = is_count(header.passes_done) && is_count(header.place.file) && is_count(header.place.document) &&
              is_count(header.place.byte);
    if (ok && packer->packing == PACKING_SPLIT)
        ints_append(&packer->stream, state->items + HEADER_WORDS, state->count - HEADER_WORDS);
    ok = ok && are_tokens(packer, packer->stream.items, packer->stream.count);
    for (size_t at = HEADER_WORDS; ok && packer->packing == PACKING_CROP && at < state->count;) {
        int32_t size = state->items[at++];
        size_t kept = MIN(size, source->length + 1);
        ok = size > 0 && kept <= state->count - at && are_tokens(packer, state->items + at, kept);
        if (ok) buffer_document(packer, state->items + at, size);
        at += kept;
    }
    documents_seek(packer->documents, header.place);
    packer->passes_done = header.passes_done;
    packer->pass_had_text = true;
    return ok || fail("the saved place in the data is damaged");
}

static void close_packer(RowSource *source) {
    Packer *packer = (Packer *)source;
    for (int i = 0; i < DOCUMENT_BATCH; i++) {
        ints_free(&packer->encoded[i]);
        free(packer->errors[i]);
    }
    for (size_t i = 0; i < packer->buffer.count; i++) ints_free(&packer->buffer.items[i].ids);
    free(packer->buffer.items);
    ints_free(&packer->stream);
    document_batch_free(&packer->batch);
    documents_close(packer->documents);
    free(packer);
}

RowSource *pack_documents(Span span, const Tokenizer *tokenizer, Pool *pool, Packing packing, int64_t length,
                          bool one_pass) {
    Packer *packer = NEW(Packer, 1);
    *packer = (Packer){
        .source = {length, packing == PACKING_CROP ? next_cropped_row : next_split_row, save_packer, restore_packer,
                   close_packer},
        .span = span,
        .tokenizer = tokenizer,
        .pool = pool,
        .packing = packing,
        .one_pass = one_pass,
        .documents = documents_open(span, DOCUMENT_CAP),
    };
    return &packer->source;
}
