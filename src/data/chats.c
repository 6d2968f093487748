// Reads files of conversations into memory. Each conversation is rendered, which means turned into token ids and a loss
// mask in the tokenizer's chat format. Rendering is the slow part, so records are queued and then rendered in parallel.
#include "data/chats.h"

#include "chat/chat.h"
#include "chat/conversation_json.h"
#include "data/examples.h"

// The queue is rendered when it reaches either limit.
enum { MAX_QUEUED_CONVERSATIONS = 1024 };
static const double MAX_QUEUED_BYTES = 16 << 20;

typedef struct {
    Ints ids;
    Ints loss_mask;
} Tokens;

// A queued problem, and what rendering it gave.
typedef struct {
    json_t *problem;
    int64_t place;    // in the file
    json_t *left_out; // see RenderOptions
    Tokens tokens;
    Tokens rejected; // of a pair
    char *error;     // a copy, since an error message belongs to the thread that failed
    ErrorKind error_kind;
} Rendering;

typedef struct {
    Chats *chats;
    Examples examples;
    ChatFormat format;
    int64_t row_length;
    ARRAY(Rendering) queue;
    double queued_bytes;
    json_t *left_out; // of all the conversations that are stored
} ChatReader;

static void tokens_free(Tokens *tokens) {
    ints_free(&tokens->ids);
    ints_free(&tokens->loss_mask);
}

static void clear_queue(ChatReader *reader) {
    for (size_t i = 0; i < reader->queue.count; i++) {
        Rendering *rendering = &reader->queue.items[i];
        json_decref(rendering->problem);
        json_decref(rendering->left_out);
        tokens_free(&rendering->tokens);
        tokens_free(&rendering->rejected);
        free(rendering->error);
    }
    reader->queue.count = 0;
    reader->queued_bytes = 0;
}

static void chat_reader_close(ChatReader *reader) {
    clear_queue(reader);
    free(reader->queue.items);
    json_decref(reader->left_out);
    examples_close(&reader->examples);
}

// Without its calls, a reply is empty or unfounded, and the model would learn that. Reasoning can be done without.
static bool check_keeps_tool_use(const json_t *left_out) {
    static const char *const needed[] = {"tool_calls", "a message with the role \"tool\""};
    for (int i = 0; i < COUNT_OF(needed); i++)
        if (json_object_get(left_out, needed[i])) return fail("the model's chat format has no place for %s", needed[i]);
    return true;
}

static bool render_messages(const ChatReader *reader, Rendering *rendering, const json_t *messages, Tokens *tokens) {
    AUTO(conversation_free) Conversation conversation = {0};
    RenderOptions options = {.numbers_messages = true, .left_out = rendering->left_out};
    return conversation_from_json(messages, &conversation) &&
           conversation_read_settings(rendering->problem, &conversation) &&
           chat_render(&reader->format, &conversation, options, &tokens->ids, &tokens->loss_mask) &&
           check_keeps_tool_use(rendering->left_out);
}

// TRL's DPO scores a reply to the end of the rendering, so also the line end that ChatML has after the end token.
static void learn_to_the_end(Tokens *tokens) {
    size_t end = tokens->loss_mask.count;
    while (end && !tokens->loss_mask.items[end - 1]) end--;
    for (size_t i = end; end && i < tokens->loss_mask.count; i++) tokens->loss_mask.items[i] = 1;
}

// A task for the thread pool.
static void render(void *context, int64_t index, int worker) {
    (void)worker;
    const ChatReader *reader = context;
    Rendering *rendering = &reader->queue.items[index];
    const json_t *rejected = json_object_get(rendering->problem, "rejected");
    bool ok = render_messages(reader, rendering, problem_messages(rendering->problem), &rendering->tokens);
    if (ok && rejected) ok = render_messages(reader, rendering, rejected, &rendering->rejected);
    if (ok && rejected) {
        learn_to_the_end(&rendering->tokens);
        learn_to_the_end(&rendering->rejected);
    }
    if (ok) return;
    rendering->error = format_string("%s", error_message());
    rendering->error_kind = error_kind() == ERROR_MEMORY ? ERROR_MEMORY : ERROR_FAILURE;
}

// Stores as much of a conversation as fits in a row.
static bool store(Chats *chats, const Tokens *tokens, int64_t row_length) {
    size_t max_size = (size_t)row_length + 1;
    size_t size = MIN(tokens->ids.count, max_size);
    while (size && !tokens->loss_mask.items[size - 1]) size--; // what follows the last target teaches nothing
    if (!budget_take(&chats->memory, (double)(size * sizeof(int32_t) + sizeof(Chat)))) return false;

    if (!size)
        chats->skipped++;
    else if (tokens->ids.count > max_size)
        chats->cut++;
    PUSH(&chats->chats, (Chat){.begin = chats->tokens.count, .size = (int32_t)size, .file = chats->file_count});
    for (size_t i = 0; i < size; i++)
        PUSH(&chats->tokens, masked_token(tokens->ids.items[i], tokens->loss_mask.items[i]));
    return true;
}

static bool store_rendering(ChatReader *reader, const Rendering *rendering) {
    if (rendering->error) {
        error_set(rendering->error_kind, "%s", rendering->error);
        return examples_reject(&reader->examples, rendering->place);
    }
    bool ok = store(reader->chats, &rendering->tokens, reader->row_length);
    if (ok && rendering->rejected.ids.count) ok = store(reader->chats, &rendering->rejected, reader->row_length);
    if (!ok) return fail_in("%s", reader->examples.path);
    json_object_update(reader->left_out, rendering->left_out);
    return true;
}

// Renders the queued conversations, and stores them in their order.
static bool flush_queue(ChatReader *reader) {
    Pool *pool = reader->chats->pool;
    if (pool) pool_run(pool, (int64_t)reader->queue.count, render, reader);
    for (size_t i = 0; i < reader->queue.count; i++) {
        if (!pool) render(reader, (int64_t)i, 0);
        if (!store_rendering(reader, &reader->queue.items[i])) return false;
    }
    clear_queue(reader);
    return true;
}

// Takes over the example's problem.
static bool queue_example(ChatReader *reader, Example example) {
    PUSH(&reader->queue, (Rendering){.problem = example.problem, .place = example.place, .left_out = json_object()});
    double bytes = json_footprint(example.problem);
    if (!tokenizer_check_memory(bytes)) return records_blame(reader->examples.file.records);
    reader->queued_bytes += bytes;
    bool is_full = reader->queue.count >= MAX_QUEUED_CONVERSATIONS || reader->queued_bytes >= MAX_QUEUED_BYTES;
    return is_full ? flush_queue(reader) : true;
}

bool chats_add_file(Chats *chats, const char *path, const ChatTask *task, const Tokenizer *tokenizer,
                    int64_t row_length) {
    chats->memory.what = "holding the conversations so far";
    AUTO(chat_reader_close)
    ChatReader reader = {
        .chats = chats, .format = chat_format_of(tokenizer), .row_length = row_length, .left_out = json_object()};
    if (!examples_open(&reader.examples, path, task, chats->reading)) return false;
    Example example = {0};
    while (!example.is_end) {
        if (!examples_next(&reader.examples, &example)) return false;
        if (example.problem && !queue_example(&reader, example)) return false;
    }
    if (!flush_queue(&reader) || !examples_finish(&reader.examples)) return false;
    note_left_out(reader.left_out, path);
    chats->file_count++;
    return true;
}

bool chats_drop_skipped(Chats *chats, int64_t row_length) {
    size_t kept = 0;
    for (size_t i = 0; i < chats->chats.count; i++) {
        if (!chats->chats.items[i].size) continue;
        chats->chats.items[kept] = chats->chats.items[i];
        kept++;
    }
    chats->chats.count = kept;
    if (!kept && !chats->skipped) return fail("every record is left out");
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
