// A sequence shares with the one before it in its row all the first tokens that they have in common: a system prompt,
// or a pair's whole prompt. That is exact, since a token's values depend only on the tokens up to it. Sorting the
// examples first brings those together that have most in common.
#include "train/packed/rows.h"

enum { OPEN_ROWS = 16 }; // an example goes into the first of the last so many rows that has room for it

RowSize row_size_of(const Example *example) {
    return (RowSize){
        .length = example_length(example, (Sequence){0}), .targets = example_targets(example), .examples = 1};
}

typedef struct {
    Sequence first;
    int32_t index;
} SortKey;

static int compare_keys(const void *left, const void *right) {
    const SortKey *a = left, *b = right;
    int64_t same = shared_inputs(a->first, b->first);
    int order = masked_token_id(a->first.tokens[same]) - masked_token_id(b->first.tokens[same]);
    if (!order) order = a->first.size - b->first.size;
    return order ? order : a->index - b->index;
}

static Sequence last_sequence(const Row *row, const ExampleList *batch) {
    const Example *last = &batch->items[row->examples.items[row->examples.count - 1]];
    return last->sequences[last->count - 1];
}

static void place_example(Rows *rows, const ExampleList *batch, int32_t index, RowSize room) {
    const Example *example = &batch->items[index];
    RowSize alone = row_size_of(example);
    for (size_t i = rows->count - MIN(rows->count, OPEN_ROWS); i < rows->count; i++) {
        Row *row = &rows->items[i];
        RowSize grown = {
            .length = row->size.length + example_length(example, last_sequence(row, batch)),
            .targets = row->size.targets + alone.targets,
            .examples = row->size.examples + 1,
        };
        if (!row_fits(grown, room)) continue;
        row->size = grown;
        PUSH(&row->examples, index);
        return;
    }
    Row row = {.size = alone};
    PUSH(&row.examples, index);
    PUSH(rows, row);
}

Rows pack_examples(const ExampleList *batch, RowSize room) {
    AUTO_FREE SortKey *keys = NEW(SortKey, batch->count);
    for (size_t i = 0; i < batch->count; i++) keys[i] = (SortKey){batch->items[i].sequences[0], (int32_t)i};
    qsort(keys, batch->count, sizeof *keys, compare_keys);
    Rows rows = {0};
    for (size_t i = 0; i < batch->count; i++) place_example(&rows, batch, keys[i].index, room);
    return rows;
}

void rows_free(Rows *rows) {
    for (size_t i = 0; i < rows->count; i++) ints_free(&rows->items[i].examples);
    free(rows->items);
}

RowFeeds row_feeds_new(RowSize room, int64_t rows_per_device, int devices) {
    RowFeeds feeds = {.room = room, .rows_per_device = rows_per_device};
    int64_t B = rows_per_device * devices, T = room.length, K = room.targets, P = room.examples;
    feeds.tokens = ARENA_NEW(&feeds.arena, int32_t, B * T);
    feeds.previous = ARENA_NEW(&feeds.arena, int32_t, B * T);
    feeds.positions = ARENA_NEW(&feeds.arena, int32_t, B * T);
    feeds.ends = ARENA_NEW(&feeds.arena, int32_t, B * T);
    feeds.targets = ARENA_NEW(&feeds.arena, int32_t, B * K);
    feeds.sources = ARENA_NEW(&feeds.arena, int32_t, B * K);
    feeds.owners = ARENA_NEW(&feeds.arena, int32_t, B * K);
    feeds.signs = ARENA_NEW(&feeds.arena, float, B *K);
    feeds.weights = ARENA_NEW(&feeds.arena, float, B *P);
    feeds.reference_margins = ARENA_NEW(&feeds.arena, float, B *P);
    feeds.losses = ARENA_NEW(&feeds.arena, float, B *K);
    for (int64_t i = 0; i < B * T; i++) feeds.ends[i] = (int32_t)(i % T) + 1; // padding sees only itself
    for (int64_t i = 0; i < B * K; i++) feeds.targets[i] = IGNORED;
    return feeds;
}

typedef struct {
    RowFeeds *feeds;
    int64_t row;
    int32_t length, targets; // so far
    Sequence last;
    Ints places; // where in the row each input of `last` is
} RowWriter;

static void write_inputs(RowWriter *writer, Sequence sequence) {
    RowFeeds *feeds = writer->feeds;
    int64_t start = writer->row * feeds->room.length;
    RESERVE(&writer->places, (size_t)sequence.size);
    writer->places.count = (size_t)shared_inputs(writer->last, sequence);
    for (int32_t t = (int32_t)writer->places.count; t < sequence.size - 1; t++) {
        int64_t at = start + writer->length;
        feeds->tokens[at] = masked_token_id(sequence.tokens[t]);
        feeds->previous[at] = t > 0 ? masked_token_id(sequence.tokens[t - 1]) : -1;
        feeds->positions[at] = t;
        PUSH(&writer->places, writer->length);
        writer->length++;
    }
    for (size_t t = 0; t < writer->places.count; t++) feeds->ends[start + writer->places.items[t]] = writer->length;
    writer->last = sequence;
}

static void write_targets(RowWriter *writer, int32_t owner, float sign) {
    RowFeeds *feeds = writer->feeds;
    int64_t start_on_device = writer->row % feeds->rows_per_device * feeds->room.length;
    for (size_t t = 0; t < writer->places.count; t++) {
        int32_t next = writer->last.tokens[t + 1];
        if (!masked_token_loss_mask(next)) continue;
        int64_t at = writer->row * feeds->room.targets + writer->targets;
        feeds->targets[at] = masked_token_id(next);
        feeds->sources[at] = (int32_t)start_on_device + writer->places.items[t];
        feeds->owners[at] = owner;
        feeds->signs[at] = sign;
        writer->targets++;
    }
}

void row_feeds_set(RowFeeds *feeds, int64_t index, const Row *row, const ExampleList *batch, float weight) {
    RowWriter writer = {.feeds = feeds, .row = index};
    for (size_t owner = 0; owner < row->examples.count; owner++) {
        const Example *example = &batch->items[row->examples.items[owner]];
        for (int side = 0; side < example->count; side++) {
            write_inputs(&writer, example->sequences[side]);
            write_targets(&writer, (int32_t)owner, side == REJECTED ? -1 : 1);
        }
        int64_t at = index * feeds->room.examples + (int64_t)owner;
        feeds->weights[at] = weight;
        feeds->reference_margins[at] = (float)(example->reference[CHOSEN] - example->reference[REJECTED]);
    }
    ints_free(&writer.places);
}

void row_feeds_score(const RowFeeds *feeds, int64_t index, const Row *row, const Tokenizer *tokenizer,
                     ExampleScore *scores) {
    int64_t first = index * feeds->room.targets;
    for (int64_t at = first; at < first + row->size.targets; at++) {
        ExampleScore *score = &scores[row->examples.items[feeds->owners[at]]];
        score->log_probabilities[feeds->signs[at] < 0 ? REJECTED : CHOSEN] -= feeds->losses[at];
        Token target = tokenizer_token(tokenizer, feeds->targets[at]);
        if (target.is_special) continue;
        score->text_nats += feeds->losses[at];
        score->text_bytes += (int64_t)target.bytes.size;
    }
}
