// Sets conversations aside for validation, and keeps them out of training.
#include "base/hash.h"
#include "base/random.h"
#include "data/chats.h"
#include "data/copies.h"
#include "data/remarks.h"

enum {
    HOLD_OUT_ONE_IN = 20,
    AT_MOST_ONE_IN = 5,   // where more are taken, so that each of several small files has a share
    HOLD_OUT_STREAM = 17, // of the seed's random numbers, apart from those that shuffle the epochs
};

void chats_add_copy(Chats *to, const Chats *from, Chat chat) {
    PUSH(&to->chats, (Chat){.begin = to->tokens.count, .size = chat.size, .file = chat.file});
    ints_append(&to->tokens, from->tokens.items + chat.begin, (size_t)chat.size);
}

void chats_move(Chats *chats, const bool *marks, Chats *to) {
    size_t kept = 0;
    for (size_t i = 0; i < chats->chats.count; i++) {
        Chat chat = chats->chats.items[i];
        if (marks[i] && to) chats_add_copy(to, chats, chat);
        if (marks[i]) continue;
        chats->chats.items[kept] = chat;
        kept++;
    }
    chats->chats.count = kept;
}

static void add_fingerprint(const Chats *chats, size_t index, Text *key) {
    Chat chat = chats->chats.items[index];
    Slice bytes = {(const char *)(chats->tokens.items + chat.begin), (size_t)chat.size * sizeof(int32_t)};
    text_add(key, fingerprint_of(bytes).hex);
}

// Replaces `key` with what tells the conversation, and its partner if it has one, from any other.
static Slice key_of(const Chats *chats, const Chats *partners, size_t index, Text *key) {
    key->count = 0;
    add_fingerprint(chats, index, key);
    if (partners) add_fingerprint(partners, index, key);
    return text_slice(key);
}

// ---- Drawing from every file ----

// Conversations are drawn in the order of their turns.
typedef struct {
    double turn;
    size_t index;
} Ticket;

static int compare_tickets(const void *a, const void *b) {
    const Ticket *first = a;
    const Ticket *second = b;
    if (first->turn != second->turn) return first->turn < second->turn ? -1 : 1;
    return first->index < second->index ? -1 : first->index > second->index;
}

// A file's turns are spread evenly from 0 to 1, in a random order, so any first few have their share of every file.
// One comes before 0, so that a small file is not missed, unless it is all that the file has.
static void deal_tickets(Random *random, size_t first, size_t count, Ticket *tickets) {
    AUTO_FREE int32_t *ranks = NEW(int32_t, count);
    for (size_t i = 0; i < count; i++) ranks[i] = (int32_t)i;
    random_shuffle(random, ranks, count);
    double offset = random_uniform(random);
    for (size_t i = 0; i < count; i++) {
        double turn = (ranks[i] + offset) / (double)count;
        bool goes_first = ranks[i] == 0 && count > 1;
        tickets[first + i] = (Ticket){.turn = goes_first ? turn - 1 : turn, .index = first + i};
    }
}

bool *chats_draw(const Chats *chats, uint64_t seed, int64_t max_tokens) {
    const Chat *all = chats->chats.items;
    size_t count = chats->chats.count;
    if (count < 2) return NEW(bool, count + 1);
    AUTO_FREE Ticket *tickets = NEW(Ticket, count);
    Random random = random_stream(seed, ~(uint64_t)HOLD_OUT_STREAM);
    size_t files = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && all[end].file == all[first].file) end++;
        deal_tickets(&random, first, end - first, tickets);
        if (end - first > 1) files++;
    }
    qsort(tickets, count, sizeof *tickets, compare_tickets);

    size_t wanted = MAX((size_t)divide_up((int64_t)count, HOLD_OUT_ONE_IN), MIN(files, count / AT_MOST_ONE_IN));
    size_t affordable = 0;
    for (int64_t tokens = 0; affordable < wanted && tokens < max_tokens; affordable++)
        tokens += all[tickets[affordable].index].size;

    AUTO(ints_free) Ints order = {0};
    AUTO(copies_free) Copies copies = {0};
    AUTO(text_free) Text key = {0};
    for (size_t i = 0; i < count; i++) {
        PUSH(&order, (int32_t)tickets[i].index);
        copies_add(&copies, key_of(chats, NULL, i, &key));
    }
    return mark_with_copies(&copies, &order, affordable);
}

void chats_draw_hold_out(Chats *chats, uint64_t seed, int64_t max_tokens, Chats *held_out) {
    AUTO_FREE bool *marks = chats_draw(chats, seed, max_tokens);
    chats_move(chats, marks, held_out);
}

// ---- Overlap ----

void drop_overlap(Chats *training, Chats *held_out, Chats *training_partners, Chats *held_out_partners,
                  Purpose purpose) {
    if (!held_out->chats.count) return;
    AUTO(string_table_free) StringTable keys = {0};
    AUTO(text_free) Text key = {0};
    for (size_t i = 0; i < held_out->chats.count; i++)
        string_table_add(&keys, key_of(held_out, held_out_partners, i, &key));
    AUTO_FREE bool *marks = NEW(bool, training->chats.count + 1);
    size_t count = 0;
    for (size_t i = 0; i < training->chats.count; i++) {
        marks[i] = string_table_find(&keys, key_of(training, training_partners, i, &key)) >= 0;
        if (marks[i]) count++;
    }
    note_overlap(count, training->chats.count, purpose);
    if (count == training->chats.count) {
        held_out->chats.count = 0;
        held_out->tokens.count = 0;
        if (held_out_partners) held_out_partners->chats.count = 0;
        return;
    }
    chats_move(training, marks, NULL);
    if (training_partners) chats_move(training_partners, marks, NULL);
}
