#include "data/chats.h"

#include "base/random.h"
#include "chat/chat.h"
#include "chat/conversation_json.h"
#include "formats/records.h"

enum { CHOICE = 100 };            // conversations to choose among when filling a row
enum { RENDERED_AT_ONCE = 1024 }; // conversations
static const double MAX_WAITING_BYTES = 16 << 20;

typedef struct {
    json_t *messages;
    Ints ids, loss_mask;
    char *error;
} Rendering;

typedef struct {
    Chats *chats;
    const char *path;
    const ChatTask *task;
    ChatFormat format;
    int64_t row_length, added;
    ARRAY(Rendering) waiting;
    double waiting_bytes;
} ChatFile;

static void drop_waiting(ChatFile *file) {
    for (size_t i = 0; i < file->waiting.count; i++) {
        Rendering *rendering = &file->waiting.items[i];
        json_decref(rendering->messages);
        ints_free(&rendering->ids);
        ints_free(&rendering->loss_mask);
        free(rendering->error);
    }
    file->waiting.count = 0;
    file->waiting_bytes = 0;
}

static void render(void *context, int64_t index, int worker) {
    (void)worker;
    const ChatFile *file = context;
    Rendering *rendering = &file->waiting.items[index];
    AUTO(conversation_free) Conversation conversation = {0};
    RenderOptions options = {.numbers_messages = true};
    if (!conversation_from_json(rendering->messages, &conversation) ||
        !chat_render(&file->format, &conversation, options, &rendering->ids, &rendering->loss_mask))
        rendering->error = format_string("%s", error_message());
}

// The reader has gone past the record by now, so a second one finds its place.
static bool blame_next(const ChatFile *file, const char *cause) {
    Records *records = records_open(file->path, file->task->columns);
    bool found = records && records_skip(records, file->added + 1);
    error_set(ERROR_FAILURE, "%s", cause);
    if (found) records_blame(records);
    records_close(records);
    return false;
}

static bool add_waiting(ChatFile *file) {
    Chats *chats = file->chats;
    if (chats->pool) pool_run(chats->pool, (int64_t)file->waiting.count, render, file);
    for (size_t i = 0; i < file->waiting.count; i++, file->added++) {
        const Rendering *r = &file->waiting.items[i];
        if (!chats->pool) render(file, (int64_t)i, 0);
        if (r->error) return blame_next(file, r->error);
        size_t size = MIN(r->ids.count, (size_t)file->row_length + 1);
        while (size && !r->loss_mask.items[size - 1]) size--; // what follows the last target teaches nothing
        if (!budget_take(&chats->memory, (double)(size * sizeof(int32_t) + sizeof(Chat))))
            return fail_in("%s", file->path);
        chats->skipped += !size;
        chats->cut += size && r->ids.count > (size_t)file->row_length + 1;
        PUSH(&chats->chats, (Chat){chats->tokens.count, (int32_t)size});
        for (size_t at = 0; at < size; at++) PUSH(&chats->tokens, r->ids.items[at] * 2 + r->loss_mask.items[at]);
    }
    drop_waiting(file);
    return true;
}

static bool add_record(ChatFile *file, const Records *records, const json_t *record) {
    double bytes = json_footprint(record);
    AUTO_JSON json_t *problem = tokenizer_check_memory(bytes) ? file->task->problem_of(record) : NULL;
    if (!problem) return records_blame(records);
    PUSH(&file->waiting, (Rendering){.messages = json_incref((json_t *)problem_messages(problem))});
    file->waiting_bytes += bytes;
    return (file->waiting.count < RENDERED_AT_ONCE && file->waiting_bytes < MAX_WAITING_BYTES) || add_waiting(file);
}

// A file that is one list of messages looks like an array of records.
static bool add_as_one(ChatFile *file, Records *records, json_t *message) {
    AUTO_JSON json_t *messages = json_array();
    MemoryBudget memory = {.what = "the conversation so far"};
    while (message) {
        if (!budget_take(&memory, 2 * json_footprint(message))) return records_blame(records); // it gets copied
        if (json_array_append(messages, message) || !records_next(records, &message)) return false;
    }
    return add_record(file, records, messages);
}

bool chats_add_file(Chats *chats, const char *path, const ChatTask *task, const Tokenizer *tokenizer,
                    int64_t row_length) {
    ChatFile file = {chats, path, task, chat_format_of(tokenizer), .row_length = row_length};
    chats->memory.what = "holding the conversations so far";
    Records *records = records_open(path, task->columns);
    json_t *record = NULL;
    bool ok = records && records_next(records, &record) && (record || fail("%s holds no conversations", path));
    if (ok && json_member(record, "role")) {
        ok = add_as_one(&file, records, record);
        record = NULL;
    }
    while (ok && record) ok = add_record(&file, records, record) && records_next(records, &record);
    ok = ok && add_waiting(&file);
    drop_waiting(&file);
    free(file.waiting.items);
    records_close(records);
    return ok;
}

bool chats_drop_skipped(Chats *chats, int64_t row_length) {
    size_t kept = 0;
    for (size_t i = 0; i < chats->chats.count; i++)
        if (chats->chats.items[i].size) chats->chats.items[kept++] = chats->chats.items[i];
    chats->chats.count = kept;
    return kept ||
           fail("no conversation has an assistant's reply within its first %lld tokens", (long long)row_length + 1);
}

bool chats_read(Chats *chats, const Strings *files, const Tokenizer *tokenizer, int64_t row_length) {
    for (size_t i = 0; i < files->count; i++)
        if (!chats_add_file(chats, files->items[i], &OWN_CONVERSATIONS, tokenizer, row_length)) return false;
    return !files->count || chats_drop_skipped(chats, row_length) || fail_in("%s", files->items[0]);
}

void chats_free(Chats *chats) {
    ints_free(&chats->tokens);
    free(chats->chats.items);
}

void chats_hold_out(Chats *chats, int64_t max_tokens, Chats *held_out) {
    size_t min_kept = MAX(1, chats->chats.count - divide_up((int64_t)chats->chats.count, 20));
    while (chats->chats.count > min_kept && (int64_t)held_out->tokens.count < max_tokens) {
        Chat chat = chats->chats.items[--chats->chats.count];
        PUSH(&held_out->chats, (Chat){held_out->tokens.count, chat.size});
        ints_append(&held_out->tokens, chats->tokens.items + chat.begin, chat.size);
    }
}

typedef struct {
    RowSource source;
    const Chats *chats;
    uint64_t seed;
    bool one_pass;
    int32_t pass, row; // the next row to give
    Ints order;        // this pass's conversations, row by row
    Ints row_ends;     // in `order`
} ChatPacker;

// Each row takes the longest of the next CHOICE conversations that still fits, until none does.
static void lay_out_pass(ChatPacker *packer) {
    const Chat *chats = packer->chats->chats.items;
    size_t count = packer->chats->chats.count;
    packer->order.count = packer->row_ends.count = 0;
    for (size_t i = 0; i < count; i++) PUSH(&packer->order, (int32_t)i);
    int32_t *order = packer->order.items;
    Random random = random_stream(packer->seed, packer->pass);
    if (packer->pass || !packer->chats->is_shuffled) random_shuffle(&random, order, count);
    int64_t room = packer->source.length + 1;
    for (size_t placed = 0; placed < count;) {
        size_t best = SIZE_MAX;
        for (size_t i = placed; i < MIN(count, placed + CHOICE); i++)
            if (chats[order[i]].size <= room && (best == SIZE_MAX || chats[order[i]].size > chats[order[best]].size))
                best = i;
        if (best != SIZE_MAX) {
            int32_t chosen = order[best];
            memmove(order + placed + 1, order + placed, (best - placed) * sizeof *order);
            order[placed++] = chosen;
            room -= chats[chosen].size;
        }
        if (best == SIZE_MAX || placed == count) {
            PUSH(&packer->row_ends, (int32_t)placed);
            room = packer->source.length + 1;
        }
    }
}

static bool next_chat_row(RowSource *source, int32_t *inputs, int32_t *targets, bool *ended) {
    ChatPacker *packer = (ChatPacker *)source;
    bool pass_is_over = (size_t)packer->row == packer->row_ends.count;
    *ended = pass_is_over && (packer->one_pass || !packer->row);
    if (*ended) return true;
    if (pass_is_over) {
        packer->row = 0;
        note_new_pass(++packer->pass + 1);
        lay_out_pass(packer);
    }
    AUTO(ints_free) Ints ids = {0};
    AUTO(ints_free) Ints loss_mask = {0};
    const int32_t *ends = packer->row_ends.items + packer->row;
    for (int32_t i = packer->row++ ? ends[-1] : 0; i < ends[0]; i++) {
        Chat chat = packer->chats->chats.items[packer->order.items[i]];
        for (size_t at = chat.begin; at < chat.begin + chat.size; at++) {
            PUSH(&ids, packer->chats->tokens.items[at] / 2);
            PUSH(&loss_mask, packer->chats->tokens.items[at] % 2);
        }
    }
    fill_row(ids.items, loss_mask.items, (int64_t)ids.count, source->length, inputs, targets);
    return true;
}

static void save_chat_packer(const RowSource *source, Ints *state) {
    const ChatPacker *packer = (const ChatPacker *)source;
    ints_append(state, (int32_t[]){packer->pass, packer->row}, 2);
}

static bool restore_chat_packer(RowSource *source, const Ints *state) {
    ChatPacker *packer = (ChatPacker *)source;
    bool ok = state->count == 2 && state->items[0] >= 0 && state->items[0] < INT32_MAX / 2;
    if (ok) {
        packer->pass = state->items[0];
        packer->row = state->items[1];
        lay_out_pass(packer);
    }
    return (ok && (size_t)packer->row <= packer->row_ends.count) || fail("the saved place in the data is damaged");
}

static void close_chat_packer(RowSource *source) {
    ChatPacker *packer = (ChatPacker *)source;
    ints_free(&packer->order);
    ints_free(&packer->row_ends);
    free(packer);
}

RowSource *pack_chats(const Chats *chats, int64_t length, uint64_t seed, bool one_pass, int64_t *rows_per_pass) {
    ChatPacker *packer = NEW(ChatPacker, 1);
    *packer = (ChatPacker){.source = {length, next_chat_row, save_chat_packer, restore_chat_packer, close_chat_packer},
                           .chats = chats,
                           .seed = seed,
                           .one_pass = one_pass};
    lay_out_pass(packer);
    if (rows_per_pass) *rows_per_pass = (int64_t)packer->row_ends.count;
    return &packer->source;
}
