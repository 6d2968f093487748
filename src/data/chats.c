// Reads files of conversations into memory. Each conversation is rendered, which means turned into token ids and a loss
// mask in the tokenizer's chat format. Rendering is the slow part, so records are queued and then rendered in parallel.
#include "data/chats.h"

#include "chat/chat.h"
#include "chat/conversation_json.h"
#include "formats/records.h"

// The queue is rendered when it reaches either limit.
enum { MAX_QUEUED_CONVERSATIONS = 1024 };
static const double MAX_QUEUED_BYTES = 16 << 20;

enum { HOLD_OUT_ONE_IN = 20 };

// A queued conversation, and what rendering it gave.
typedef struct {
    json_t *problem;
    json_t *left_out; // see RenderOptions
    Ints ids;
    Ints loss_mask;
    char *error; // a copy, since an error message belongs to the thread that failed
} Rendering;

typedef struct {
    Chats *chats;
    const char *path;
    const ChatTask *task;
    ChatFormat format;
    int64_t row_length;
    int64_t records_stored;
    ARRAY(Rendering) queue;
    double queued_bytes;
    json_t *left_out; // of all the conversations that are stored
} ChatReader;

static void clear_queue(ChatReader *reader) {
    for (size_t i = 0; i < reader->queue.count; i++) {
        Rendering *rendering = &reader->queue.items[i];
        json_decref(rendering->problem);
        json_decref(rendering->left_out);
        ints_free(&rendering->ids);
        ints_free(&rendering->loss_mask);
        free(rendering->error);
    }
    reader->queue.count = 0;
    reader->queued_bytes = 0;
}

// A task for the thread pool.
static void render(void *context, int64_t index, int worker) {
    (void)worker;
    const ChatReader *reader = context;
    Rendering *rendering = &reader->queue.items[index];
    AUTO(conversation_free) Conversation conversation = {0};
    RenderOptions options = {.numbers_messages = true, .left_out = rendering->left_out};
    if (!conversation_from_json(problem_messages(rendering->problem), &conversation) ||
        !conversation_read_settings(rendering->problem, &conversation) ||
        !chat_render(&reader->format, &conversation, options, &rendering->ids, &rendering->loss_mask))
        rendering->error = format_string("%s", error_message());
}

// Fails with `cause`, and the line or row of the first record that is not stored yet. Reading has gone past that record
// by now, so the file is opened again to find it.
static bool blame_next_record(const ChatReader *reader, const char *cause) {
    Records *records = records_open(reader->path, reader->task->columns);
    bool found = records && records_skip(records, reader->records_stored + 1);
    error_set(ERROR_FAILURE, "%s", cause);
    if (found) records_blame(records);
    records_close(records);
    return false;
}

// Stores as much of a conversation as fits in a row.
static bool store(Chats *chats, const Rendering *rendering, int64_t row_length) {
    size_t max_size = (size_t)row_length + 1;
    size_t size = MIN(rendering->ids.count, max_size);
    while (size && !rendering->loss_mask.items[size - 1]) size--; // what follows the last target teaches nothing
    if (!budget_take(&chats->memory, (double)(size * sizeof(int32_t) + sizeof(Chat)))) return false;

    if (!size)
        chats->skipped++;
    else if (rendering->ids.count > max_size)
        chats->cut++;
    PUSH(&chats->chats, (Chat){.begin = chats->tokens.count, .size = (int32_t)size});
    for (size_t i = 0; i < size; i++)
        PUSH(&chats->tokens, masked_token(rendering->ids.items[i], rendering->loss_mask.items[i]));
    return true;
}

// Renders the queued conversations, and stores them in their order.
static bool flush_queue(ChatReader *reader) {
    Pool *pool = reader->chats->pool;
    if (pool) pool_run(pool, (int64_t)reader->queue.count, render, reader);
    for (size_t i = 0; i < reader->queue.count; i++) {
        if (!pool) render(reader, (int64_t)i, 0);
        const Rendering *rendering = &reader->queue.items[i];
        if (rendering->error) return blame_next_record(reader, rendering->error);
        if (!store(reader->chats, rendering, reader->row_length)) return fail_in("%s", reader->path);
        json_object_update(reader->left_out, rendering->left_out);
        reader->records_stored++;
    }
    clear_queue(reader);
    return true;
}

static bool queue_record(ChatReader *reader, const Records *records, const json_t *record) {
    double bytes = json_footprint(record);
    if (!tokenizer_check_memory(bytes)) return records_blame(records);
    AUTO_JSON json_t *problem = reader->task->problem_of(record);
    if (!problem) return records_blame(records);

    PUSH(&reader->queue, (Rendering){.problem = json_incref(problem), .left_out = json_object()});
    reader->queued_bytes += bytes;
    bool is_full = reader->queue.count >= MAX_QUEUED_CONVERSATIONS || reader->queued_bytes >= MAX_QUEUED_BYTES;
    return is_full ? flush_queue(reader) : true;
}

// Gathers `message` and all the records after it into one conversation.
static bool queue_messages_as_one(ChatReader *reader, Records *records, json_t *message) {
    AUTO_JSON json_t *messages = json_array();
    MemoryBudget memory = {.what = "the conversation so far"};
    while (message) {
        double bytes = 2 * json_footprint(message); // it gets copied
        if (!budget_take(&memory, bytes)) return records_blame(records);
        if (json_array_append(messages, message) != 0) return false;
        if (!records_next(records, &message)) return false;
    }
    return queue_record(reader, records, messages);
}

static bool queue_all_records(ChatReader *reader, Records *records) {
    json_t *record = NULL;
    if (!records_next(records, &record)) return false;
    if (!record) return fail("%s holds no conversations", reader->path);
    // A file that is one list of messages looks like an array of records, each with a role.
    if (json_member(record, "role")) return queue_messages_as_one(reader, records, record);
    while (record) {
        if (!queue_record(reader, records, record)) return false;
        if (!records_next(records, &record)) return false;
    }
    return true;
}

bool chats_add_file(Chats *chats, const char *path, const ChatTask *task, const Tokenizer *tokenizer,
                    int64_t row_length) {
    chats->memory.what = "holding the conversations so far";
    Records *records = records_open(path, task->columns);
    if (!records) return false;
    ChatReader reader = {
        .chats = chats,
        .path = path,
        .task = task,
        .format = chat_format_of(tokenizer),
        .row_length = row_length,
        .left_out = json_object(),
    };
    bool ok = queue_all_records(&reader, records) && flush_queue(&reader);
    if (ok) note_left_out(reader.left_out, path);
    json_decref(reader.left_out);
    clear_queue(&reader);
    free(reader.queue.items);
    records_close(records);
    return ok;
}

bool chats_drop_skipped(Chats *chats, int64_t row_length) {
    size_t kept = 0;
    for (size_t i = 0; i < chats->chats.count; i++) {
        if (!chats->chats.items[i].size) continue;
        chats->chats.items[kept] = chats->chats.items[i];
        kept++;
    }
    chats->chats.count = kept;
    if (!kept)
        return fail("no conversation has an assistant's reply within its first %lld tokens", (long long)row_length + 1);
    return true;
}

bool chats_read(Chats *chats, const Strings *files, const Tokenizer *tokenizer, int64_t row_length) {
    if (!files->count) return true;
    for (size_t i = 0; i < files->count; i++)
        if (!chats_add_file(chats, files->items[i], &OWN_CONVERSATIONS, tokenizer, row_length)) return false;
    if (!chats_drop_skipped(chats, row_length)) return fail_in("%s", files->items[0]);
    return true;
}

void chats_free(Chats *chats) {
    ints_free(&chats->tokens);
    free(chats->chats.items);
}

void chats_hold_out(Chats *chats, int64_t max_tokens, Chats *held_out) {
    size_t max_held_out = (size_t)divide_up((int64_t)chats->chats.count, HOLD_OUT_ONE_IN);
    size_t min_kept = MAX(1, chats->chats.count - max_held_out);
    while (chats->chats.count > min_kept && (int64_t)held_out->tokens.count < max_tokens) {
        Chat last = chats->chats.items[chats->chats.count - 1];
        chats->chats.count--;
        PUSH(&held_out->chats, (Chat){.begin = held_out->tokens.count, .size = last.size});
        ints_append(&held_out->tokens, chats->tokens.items + last.begin, last.size);
    }
}
