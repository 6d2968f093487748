// Packs conversations into rows by best fit: of the next few conversations, a row takes the longest that still fits,
// again and again until none does. The rest of the row is padding, so no conversation is ever divided between rows.
//
// A whole epoch is planned at once, from the seed and the epoch's number. So the saved state is just two numbers.
#include "data/chats_packing.h"

#include "base/random.h"
#include "data/chats.h"

enum { LOOKAHEAD = 100 }; // conversations that best fit chooses among

enum { STATE_EPOCH, STATE_NEXT_ROW, STATE_WORDS }; // the layout of the saved state

typedef struct {
    RowSource source;
    const Chats *chats;
    uint64_t seed;
    bool one_pass;
    int32_t epoch;    // from 0
    int32_t next_row; // within the epoch
    // The epoch's plan.
    Ints order;    // indices of conversations, row after row
    Ints row_ends; // for each row, where its part of `order` ends
} ChatPacker;

// Finds the longest conversation of at most `tokens_left` among the LOOKAHEAD that start at order[first]. The earliest
// wins a tie. `best` gets its index in `order`. Returns false if none fits.
static bool find_best_fit(const ChatPacker *packer, size_t first, int64_t tokens_left, size_t *best) {
    const Chat *chats = packer->chats->chats.items;
    size_t end = MIN(packer->order.count, first + LOOKAHEAD);
    int32_t best_size = -1;
    for (size_t i = first; i < end; i++) {
        int32_t size = chats[packer->order.items[i]].size;
        if (size <= tokens_left && size > best_size) {
            *best = i;
            best_size = size;
        }
    }
    return best_size >= 0;
}

// Plans one row, given that the first `placed` of `order` are in earlier rows. Returns how many are placed after it.
static size_t plan_row(ChatPacker *packer, size_t placed) {
    int32_t *order = packer->order.items;
    int64_t tokens_left = packer->source.length + 1;
    size_t best = 0;
    while (find_best_fit(packer, placed, tokens_left, &best)) {
        // Move the chosen conversation ahead of those still waiting, which keep their order.
        int32_t chosen = order[best];
        memmove(order + placed + 1, order + placed, (best - placed) * sizeof *order);
        order[placed] = chosen;
        placed++;
        tokens_left -= packer->chats->chats.items[chosen].size;
    }
    return placed;
}

static void plan_epoch(ChatPacker *packer) {
    size_t count = packer->chats->chats.count;
    packer->order.count = 0;
    for (size_t i = 0; i < count; i++) PUSH(&packer->order, (int32_t)i);
    if (packer->epoch > 0 || !packer->chats->is_shuffled) {
        Random random = random_stream(packer->seed, packer->epoch);
        random_shuffle(&random, packer->order.items, count);
    }

    packer->row_ends.count = 0;
    size_t placed = 0;
    while (placed < count) { // this ends, since reading cut every conversation to fit an empty row
        placed = plan_row(packer, placed);
        PUSH(&packer->row_ends, (int32_t)placed);
    }
}

static int32_t row_begin(const ChatPacker *packer, int32_t row) {
    return row > 0 ? packer->row_ends.items[row - 1] : 0;
}

static void fill_planned_row(const ChatPacker *packer, int32_t row, int32_t *inputs, int32_t *targets) {
    AUTO(ints_free) Ints ids = {0};
    AUTO(ints_free) Ints loss_mask = {0};
    int32_t begin = row_begin(packer, row);
    int32_t end = packer->row_ends.items[row];
    for (int32_t i = begin; i < end; i++) {
        Chat chat = packer->chats->chats.items[packer->order.items[i]];
        const int32_t *tokens = packer->chats->tokens.items + chat.begin;
        for (int32_t t = 0; t < chat.size; t++) {
            PUSH(&ids, masked_token_id(tokens[t]));
            PUSH(&loss_mask, masked_token_loss_mask(tokens[t]));
        }
    }
    fill_row(ids.items, loss_mask.items, (int64_t)ids.count, packer->source.length, inputs, targets);
}

// Begins the next epoch if this one is over. False if there are no more rows.
static bool reach_next_row(ChatPacker *packer) {
    bool epoch_is_over = (size_t)packer->next_row == packer->row_ends.count;
    if (!epoch_is_over) return true;
    if (packer->one_pass || packer->row_ends.count == 0) return false;
    packer->epoch++;
    packer->next_row = 0;
    note_new_epoch(packer->epoch + 1);
    plan_epoch(packer);
    return true;
}

static bool next_chat_row(RowSource *source, int32_t *inputs, int32_t *targets, bool *ended) {
    ChatPacker *packer = (ChatPacker *)source;
    *ended = !reach_next_row(packer);
    if (*ended) return true;
    fill_planned_row(packer, packer->next_row, inputs, targets);
    packer->next_row++;
    return true;
}

void take_packed_chats(RowSource *source, int64_t rows, Ints *indices) {
    ChatPacker *packer = (ChatPacker *)source;
    for (int64_t i = 0; i < rows && reach_next_row(packer); i++) {
        int32_t begin = row_begin(packer, packer->next_row);
        ints_append(indices, packer->order.items + begin, packer->row_ends.items[packer->next_row] - begin);
        packer->next_row++;
    }
}

static void save_chat_packer(const RowSource *source, Ints *state) {
    const ChatPacker *packer = (const ChatPacker *)source;
    int32_t words[STATE_WORDS] = {[STATE_EPOCH] = packer->epoch, [STATE_NEXT_ROW] = packer->next_row};
    ints_append(state, words, STATE_WORDS);
}

static bool fail_damaged(void) { return fail("the saved place in the data is damaged"); }

static bool restore_chat_packer(RowSource *source, const Ints *state) {
    ChatPacker *packer = (ChatPacker *)source;
    if (state->count != STATE_WORDS) return fail_damaged();
    int32_t epoch = state->items[STATE_EPOCH];
    if (epoch < 0 || epoch >= INT32_MAX / 2) return fail_damaged(); // counting on from it must not overflow
    packer->epoch = epoch;
    packer->next_row = state->items[STATE_NEXT_ROW];
    plan_epoch(packer);
    if (packer->next_row < 0 || (size_t)packer->next_row > packer->row_ends.count) return fail_damaged();
    return true;
}

static void close_chat_packer(RowSource *source) {
    ChatPacker *packer = (ChatPacker *)source;
    ints_free(&packer->order);
    ints_free(&packer->row_ends);
    free(packer);
}

RowSource *pack_chats(const Chats *chats, int64_t length, uint64_t seed, bool one_pass, int64_t *rows_per_pass) {
    ChatPacker *packer = NEW(ChatPacker, 1);
    *packer = (ChatPacker){.chats = chats, .seed = seed, .one_pass = one_pass};
    packer->source = (RowSource){
        .length = length,
        .next = next_chat_row,
        .save = save_chat_packer,
        .restore = restore_chat_packer,
        .close = close_chat_packer,
    };
    plan_epoch(packer);
    if (rows_per_pass) *rows_per_pass = (int64_t)packer->row_ends.count;
    return &packer->source;
}
