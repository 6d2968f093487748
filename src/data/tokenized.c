// Reads a batch of documents, divides it into pieces to keep and to hold out, and encodes those on several threads.
#include "data/tokenized.h"

#include <math.h>

#include "base/random.h"
#include "data/held_out.h"
#include "os/pool.h"
#include "os/progress.h"

// ---- The shares ----

static const double MAX_HELD_OUT_SHARE = 0.05;
static const double USUAL_HELD_OUT_SHARE = 0.005; // but no less than the next, which gives a steady figure
static const double USUAL_HELD_OUT_BYTES = 250e3;
static const double MAX_HELD_OUT_BYTES = 160e6; // about as many tokens as upstream validates on
static const double BYTES_PER_TOKEN = 4;        // of any tokenizer, so that all hold out the same text
static const double MIN_USED_BYTES = 16e6;      // less is not worth sampling: it takes about a second to encode

double share_to_hold_out(const Survey *survey, int64_t max_tokens) {
    double text_bytes = (double)survey->bytes;
    double usual_bytes = fmin(fmax(USUAL_HELD_OUT_SHARE * text_bytes, USUAL_HELD_OUT_BYTES), MAX_HELD_OUT_BYTES);
    double bytes = max_tokens > 0 ? BYTES_PER_TOKEN * (double)max_tokens : usual_bytes;
    return fmin(MAX_HELD_OUT_SHARE, bytes / text_bytes);
}

// It is a power of two, so that a run which is made a little longer can keep it.
double share_to_use(const Survey *survey, double wanted_share) {
    double share = fmax(wanted_share, MIN_USED_BYTES / (double)survey->bytes);
    return fmin(1, exp2(ceil(log2(share))));
}

double share_for_tokens(const Survey *survey, int64_t tokens) {
    double bytes = 2 * BYTES_PER_TOKEN * (double)tokens; // tokens may be longer than usual
    return share_to_use(survey, bytes / (double)survey->bytes);
}

// ---- Tokenizing ----

enum { OPENINGS = 4 };

// Text that follows one BOS: a document, a passage that is held out of one, or what lies between such passages.
typedef struct {
    Slice text;
    bool is_held_out;
    Ints ids;
    char *error; // why it has none
} Piece;

typedef struct {
    const Survey *survey;
    const SharedText *shared;
    Shares shares;
    const Tokenizer *tokenizer;
    Pool *pool;
    Tokenized *out;

    HoldOut hold_out;
    StringTable texts;              // the hash of each different file so far
    ARRAY(HoldOut) starts_of_texts; // and `hold_out` as it began
    bool file_is_a_copy;
    Random for_pieces, for_openings;
    int64_t file, last_held_out_file;
    uint64_t openings_seen;
    ARRAY(Piece) pieces; // of the present batch
} Tokenizing;

static void clear_pieces(Tokenizing *work) {
    for (size_t i = 0; i < work->pieces.count; i++) {
        ints_free(&work->pieces.items[i].ids);
        free(work->pieces.items[i].error);
    }
    work->pieces.count = 0;
}

// Reservoir sampling: every passage has the same chance.
static void consider_opening(Tokenizing *work, Slice text) {
    Slice opening = first_words(text);
    if (!opening.size) return;
    work->openings_seen++;
    uint64_t place = random_below(&work->for_openings, work->openings_seen);
    if (json_array_size(work->out->openings) < OPENINGS)
        json_array_append_new(work->out->openings, json_stringn(opening.data, opening.size));
    else if (place < OPENINGS)
        json_array_set_new(work->out->openings, place, json_stringn(opening.data, opening.size));
}

static void divide_document(Tokenizing *work, Slice rest) {
    while (rest.size) {
        Piece piece = {0};
        piece.text = hold_out_next(&work->hold_out, &rest, &piece.is_held_out);
        if (piece.is_held_out && work->file_is_a_copy) continue;
        if (!piece.is_held_out && random_uniform(&work->for_pieces) >= work->shares.used) continue;
        if (!piece.is_held_out) // it lies in our own batch
            piece.text.size = shared_text_cut(work->shared, (char *)piece.text.data, piece.text.size);
        if (!piece.text.size) continue;
        PUSH(&work->pieces, piece);
        if (piece.is_held_out || work->shares.held_out <= 0) consider_opening(work, piece.text);
        if (!piece.is_held_out) continue;
        work->out->held_out_bytes += (int64_t)piece.text.size;
        if (work->last_held_out_file != work->file) work->out->held_out_files++;
        work->last_held_out_file = work->file;
    }
}

// A task for the thread pool.
static void encode_piece(void *context, int64_t index, int worker) {
    (void)worker;
    Tokenizing *work = context;
    Piece *piece = &work->pieces.items[index];
    Ints ids = {0};
    PUSH(&ids, work->tokenizer->bos);
    if (!tokenizer_encode(work->tokenizer, piece->text, &ids)) piece->error = format_string("%s", error_message());
    piece->ids = ids;
}

// A copy of an earlier file loses the same passages, or those would be validated on and trained on too.
static void begin_file(Tokenizing *work, int64_t file) {
    Slice hash = {(const char *)&work->survey->file_hashes[file], sizeof(uint64_t)};
    size_t text = (size_t)string_table_add(&work->texts, hash);
    work->file = file;
    work->file_is_a_copy = text < work->starts_of_texts.count;
    if (work->file_is_a_copy) {
        work->hold_out = work->starts_of_texts.items[text];
        return;
    }
    hold_out_begin_file(&work->hold_out, work->survey->file_bytes[file]);
    PUSH(&work->starts_of_texts, work->hold_out);
}

static bool tokenize_batch(Tokenizing *work, const DocumentBatch *batch, const char *path) {
    if (batch->file != work->file) begin_file(work, batch->file);
    clear_pieces(work);
    for (size_t i = 0; i < batch->count; i++) divide_document(work, batch->documents[i]);

    if (!tokenizer_check_memory((double)batch->bytes.count)) return fail_in("%s", path);
    pool_run(work->pool, (int64_t)work->pieces.count, encode_piece, work);
    for (size_t i = 0; i < work->pieces.count; i++) {
        const Piece *piece = &work->pieces.items[i];
        if (piece->error) return fail("%s: %s", path, piece->error);
        if (!token_file_append(piece->is_held_out ? &work->out->held_out : &work->out->kept, &piece->ids)) return false;
    }
    return true;
}

static bool tokenize_all(Tokenizing *work, Documents *documents, Span span) {
    AUTO(document_batch_free) DocumentBatch batch = {0};
    Progress progress = progress_start(0, work->survey->bytes + 1); // never reached, so a small corpus prints nothing
    progress.shown = progress.started;
    int64_t bytes = 0;
    for (;;) {
        if (!documents_read(documents, &batch)) return false;
        if (!batch.count) break;
        if (!tokenize_batch(work, &batch, span.files->items[batch.file])) return false;
        bytes += (int64_t)batch.bytes.count;
        progress_show(&progress, bytes, "tokenized %.0f MB of text", (double)bytes / 1e6);
    }
    const char *first_path = span.files->items[span.begin.file];
    if (bytes != work->survey->bytes) return fail("%s, or a file after it, changed while it was read", first_path);
    if (!work->out->kept.count) return fail("%s: there is no text to train on", first_path);
    return token_file_finish(&work->out->kept) && token_file_finish(&work->out->held_out);
}

bool tokenize_text(Span span, const Survey *survey, Shares shares, const Tokenizer *tokenizer, int threads,
                   Tokenized *tokenized) {
    *tokenized = (Tokenized){.openings = json_array()};
    Tokenizing work = {
        .survey = survey,
        .shared = span.shared,
        .shares = shares,
        .tokenizer = tokenizer,
        .pool = pool_new(threads),
        .out = tokenized,
        .hold_out = {.share = shares.held_out, .files = (size_t)(span.end.file - span.begin.file)},
        .for_pieces = random_stream(0, 1),
        .for_openings = random_stream(0, 2),
        .file = -1,
        .last_held_out_file = -1,
    };
    Documents *documents = documents_open(span, DOCUMENT_CAP);
    bool ok = tokenize_all(&work, documents, span);
    documents_close(documents);
    clear_pieces(&work);
    free(work.pieces.items);
    string_table_free(&work.texts);
    free(work.starts_of_texts.items);
    pool_free(work.pool);
    return ok;
}

bool tokenize_sample(Span span, int64_t tokens, const Tokenizer *tokenizer, int threads, Tokenized *tokenized) {
    AUTO(survey_free) Survey survey = {0};
    if (!survey_text(span, &survey)) return false;
    Shares shares = {.used = share_for_tokens(&survey, tokens)};
    return tokenize_text(span, &survey, shares, tokenizer, threads, tokenized);
}

void tokenized_free(Tokenized *tokenized) {
    token_file_close(&tokenized->kept);
    token_file_close(&tokenized->held_out);
    json_decref(tokenized->openings);
    tokenized->openings = NULL;
}
