#include "calibrate/sample.h"

#include "base/random.h"
#include "data/chats.h"
#include "data/documents.h"
#include "data/splits.h"
#include "os/progress.h"

enum {
    ROW_TOKENS = 512,
    PIECE_CHARACTERS = 2048, // about a row, so that the sample has something of many documents
    MIN_TOKENS_IN_A_PIECE = 8,
    MAX_BYTES_OF_A_FILE = 64 << 20,
    FEW_TOKENS = 4096,
    SEED = 1,
};

// Reservoir sampling: after any number of pieces, each is as likely as any other to be among those kept.
typedef struct {
    ARRAY(Slice) pieces; // owned
    size_t capacity;
    uint64_t seen;
    Random random;
} Reservoir;

static void reservoir_free(Reservoir *reservoir) {
    for (size_t i = 0; i < reservoir->pieces.count; i++) free((char *)reservoir->pieces.items[i].data);
    free(reservoir->pieces.items);
}

// The newcomer takes a random place, so that those kept are in a random order too.
static void offer(Reservoir *reservoir, Slice piece) {
    uint64_t place = random_below(&reservoir->random, ++reservoir->seen);
    if (place >= reservoir->capacity) return;
    Slice copy = {duplicate(piece.data, piece.size), piece.size};
    if (reservoir->pieces.count < reservoir->capacity) {
        Slice displaced = place < reservoir->pieces.count ? reservoir->pieces.items[place] : copy;
        PUSH(&reservoir->pieces, displaced);
    } else {
        free((char *)reservoir->pieces.items[place].data);
    }
    reservoir->pieces.items[place] = copy;
}

static void offer_in_pieces(Reservoir *reservoir, Slice document) {
    while (document.size) {
        size_t size = utf8_take(document, PIECE_CHARACTERS, NULL);
        offer(reservoir, (Slice){document.data, size});
        document = (Slice){document.data + size, document.size - size};
    }
}

static bool offer_file(Reservoir *reservoir, Span file) {
    Documents *documents = documents_open(file, PIECE_CHARACTERS);
    AUTO(document_batch_free) DocumentBatch batch = {0};
    bool ok = true;
    for (size_t bytes = 0; bytes < MAX_BYTES_OF_A_FILE; bytes += batch.bytes.count) {
        ok = documents_read(documents, &batch);
        if (!ok || !batch.count) break;
        for (size_t i = 0; i < batch.count; i++) offer_in_pieces(reservoir, batch.documents[i]);
    }
    documents_close(documents);
    return ok;
}

static bool sample_documents(const CalibrationText *text, const Strings *files, const Tokenizer *tokenizer,
                             Ints *tokens) {
    AUTO(reservoir_free) Reservoir reservoir = {.random = random_stream(SEED, 0)};
    reservoir.capacity = divide_up(text->max_tokens, MIN_TOKENS_IN_A_PIECE);
    for (size_t i = 0; i < files->count; i++) {
        Span file = span_of_files(files, i, i + 1);
        file.reading = &text->reading;
        if (!offer_file(&reservoir, file)) return false;
    }
    for (size_t i = 0; i < reservoir.pieces.count && (int64_t)tokens->count < text->max_tokens; i++)
        if (!tokenizer_encode(tokenizer, reservoir.pieces.items[i], tokens)) return false;
    return true;
}

// As the model's chat template lays them out, end to end.
static bool sample_conversations(const CalibrationText *text, const Strings *files, const Tokenizer *tokenizer,
                                 int64_t context, Ints *tokens) {
    AUTO(chats_free) Chats chats = {.reading = &text->reading};
    if (!chats_read(&chats, files, tokenizer, context)) return false;
    AUTO(ints_free) Ints order = {0};
    for (size_t i = 0; i < chats.chats.count; i++) PUSH(&order, (int32_t)i);
    Random random = random_stream(SEED, 0);
    random_shuffle(&random, order.items, order.count);
    for (size_t i = 0; i < order.count && (int64_t)tokens->count < text->max_tokens; i++) {
        Chat chat = chats.chats.items[order.items[i]];
        for (int32_t at = 0; at < chat.size; at++) PUSH(tokens, masked_token_id(chats.tokens.items[chat.begin + at]));
    }
    return true;
}

// Records that have no text may be conversations, such as those that the model was tuned on.
static bool sample_tokens(const CalibrationText *text, const Tokenizer *tokenizer, int64_t context, Ints *tokens) {
    Columns columns = text->reading.columns;
    bool names_examples = columns.prompt || columns.reply;
    AUTO(data_splits_free) DataSplits splits = {0};
    if (!find_splits(&text->paths, &(Strings){0}, names_examples ? TRAIN_ON_EXAMPLES : TRAIN_ON_TEXT, &text->reading,
                     &splits))
        return false;
    if (names_examples) return sample_conversations(text, &splits.training, tokenizer, context, tokens);
    if (sample_documents(text, &splits.training, tokenizer, tokens)) return true;
    if (columns.text || error_kind() == ERROR_SYSTEM) return false;
    AUTO_FREE char *as_text = format_string("%s", error_message());
    if (sample_conversations(text, &splits.training, tokenizer, context, tokens)) return true;
    return fail("as text, %s. As conversations, %s", as_text, error_message());
}

// Each row starts as a prompt does, since some models are lost without their start token.
static bool cut_into_rows(const Ints *tokens, const Tokenizer *tokenizer, int64_t max_tokens, CalibrationRows *rows) {
    AUTO(ints_free) Ints start = {0};
    if (!tokenizer_encode_prompt(tokenizer, slice_of(""), &start)) return false;
    size_t start_size = MIN(start.count, (size_t)rows->length - 1);
    size_t rest = (size_t)rows->length - start_size;
    for (size_t at = 0; at + rest <= tokens->count; at += rest) {
        if ((int64_t)rows->tokens.count + rows->length > max_tokens) break;
        ints_append(&rows->tokens, start.items, start_size);
        ints_append(&rows->tokens, tokens->items + at, rest);
    }
    return true;
}

bool sample_calibration_rows(const CalibrationText *text, const Tokenizer *tokenizer, int64_t context,
                             CalibrationRows *rows) {
    AUTO(ints_free) Ints tokens = {0};
    rows->length = MIN(MIN(ROW_TOKENS, context), text->max_tokens);
    if (!sample_tokens(text, tokenizer, context, &tokens)) return fail_in("--calibrate");
    if (!cut_into_rows(&tokens, tokenizer, text->max_tokens, rows)) return false;
    if (!rows->tokens.count)
        return fail("--calibrate needs at least %lld tokens, and %s has %zu", (long long)rows->length,
                    text->paths.items[0], tokens.count);
    bool is_scarce = (int64_t)tokens.count < MIN(FEW_TOKENS, text->max_tokens);
    note("Calibrating on %zu tokens%s", rows->tokens.count, is_scarce ? ". That is few: more would do better" : "");
    return true;
}
