#include <ctype.h>
#include <editline/readline.h>
#include <locale.h>
#include <strings.h>
#include <unistd.h>

#include "chat/fit.h"
#include "cli/commands.h"
#include "cli/loaded.h"
#include "cli/output.h"
#include "engine/text_engine.h"
#include "os/progress.h"
#include "os/system.h"

typedef struct {
    Engine *engine;
    ChatFormat format;
    Conversation conversation;
    int64_t context;
    Job next; // the settings of the next reply
    ReplyText stream;
    json_t *replies; // with --json
    bool interactive;
} Chat;

static bool on_token(void *context, int32_t token) {
    Chat *chat = context;
    return (chat->replies || stream_token(&chat->stream, token)) && !interrupted();
}

static json_t *reply_to_json(Chat *chat, const Ints *sequence, size_t prompt_size) {
    const int32_t *ids = sequence->items + prompt_size;
    size_t count = sequence->count - prompt_size;
    AUTO(text_free) Text text = {0};
    for (size_t i = 0; i < count; i++) reply_text_add(&chat->stream, ids[i], &text);
    reply_text_finish(&chat->stream, &text);
    return json_pack("{s:o, s:o, s:s%}", "prompt_ids", json_from_ids(sequence->items, prompt_size), "ids",
                     json_from_ids(ids, count), "text", text_slice(&text).data, text.count);
}

static bool answer(Chat *chat, Slice question) {
    AUTO(job_free) Job job = chat->next;
    size_t forgotten;
    Conversation *conversation = &chat->conversation;
    conversation_add(conversation, ROLE_USER, question);
    int64_t reserve = reply_reserve(chat->context, job.max_tokens);
    if (!conversation_fit(conversation, &chat->format, chat->context, reserve, &job.tokens, &forgotten)) {
        conversation_remove(conversation, conversation->messages.count - 1, 1);
        if (chat->interactive) note("%s", error_message());
        return chat->interactive;
    }
    if (forgotten) note("(The context is full: forgot the oldest %zu turn%s.)", forgotten, forgotten > 1 ? "s" : "");
    size_t prompt_size = job.tokens.count;
    if (chat->interactive) {
        interrupts_catch();
        fputs("Assistant: ", stdout);
    }
    bool ok = engine_submit(chat->engine, &job) && engine_follow(chat->engine, &job, on_token, chat);
    chat->next.random = job.random;
    if (chat->interactive) interrupts_release();
    const int32_t *reply = job.tokens.items + prompt_size;
    if (chat->replies)
        json_array_append_new(chat->replies, reply_to_json(chat, &job.tokens, prompt_size));
    else
        stream_end(&chat->stream);
    if (ok && job.finish == FINISH_CONTEXT) note("(The reply reached the end of the context.)");
    if (chat->interactive) putchar('\n');
    Message *message = conversation_add_empty(conversation, ROLE_ASSISTANT);
    ints_append(&message->ids, reply, job.tokens.count - prompt_size);
    return ok;
}

// A line from a pipe may hold NULs.
static bool read_line(const Chat *chat, Text *line, bool *at_end) {
    if (!chat->interactive) {
        if (!read_stream_line(stdin, "standard input", line)) return false;
        *at_end = line->count == 0;
        return true;
    }
    AUTO_FREE char *typed = readline("You: ");
    *at_end = !typed;
    if (typed && *typed) {
        add_history(typed);
        text_add(line, typed);
    }
    return true;
}

static Slice trim_line(Slice line) {
    size_t indent = strspn(line.data, " \t");
    Slice text = {line.data + indent, line.size - indent};
    while (text.size && isspace((unsigned char)text.data[text.size - 1])) text.size--;
    return text;
}

static bool is_command(Slice text, const char *command) {
    return text.size == strlen(command) && !strncasecmp(text.data, command, text.size);
}

// The system message stays.
static void forget_turns(Conversation *conversation) {
    size_t first = conversation_first_turn(conversation);
    conversation_remove(conversation, first, conversation->messages.count - first);
}

static bool converse(Chat *chat) {
    if (chat->interactive) {
        setlocale(LC_CTYPE, ""); // for editing UTF-8
        note("Type a message. `clear` starts afresh, Ctrl-C stops a reply, and `quit` or Ctrl-D leaves.\n");
    }
    for (;;) {
        AUTO(text_free) Text line = {0};
        bool at_end;
        if (!read_line(chat, &line, &at_end)) return false;
        Slice text = trim_line(text_slice(&line));
        if (at_end || is_command(text, "quit") || is_command(text, "exit")) return true;
        if (is_command(text, "clear"))
            forget_turns(&chat->conversation);
        else if (text.size && !answer(chat, text))
            return false;
    }
}

static bool run(Flags *flags) {
    AUTO(loaded_close) Loaded loaded = {.source = "sft"};
    Chat chat = {0};
    EngineFlags engine = {.options = {.rows = 1, .is_brief = true}};
    const char *prompt = NULL, *system = NULL;
    int64_t seed;
    flag_text(flags, "prompt|p", &prompt, "answer this one message, and leave");
    flag_text(flags, "system", &system, "a system message");
    declare_sampling(flags, &chat.next.sampling, &chat.next.max_tokens, &seed);
    declare_exit(flags, &engine);
    declare_inference(flags, &loaded);
    if (!flags_parse(flags) || !loaded_open(&loaded, true) ||
        !decide_engine(engine, &loaded.model->config, &engine.options))
        return false;

    chat.next.random = random_stream(seed, 0);
    chat.stream.tokenizer = loaded.tokenizer;
    chat.format = chat_format_of(loaded.tokenizer);
    chat.context = loaded.model->config.context;
    if (system) conversation_add(&chat.conversation, ROLE_SYSTEM, slice_of(system));
    chat.engine = text_engine_new(loaded.model, loaded.tokenizer, engine.options);
    chat.replies = flags->json ? json_array() : NULL;
    bool is_single = prompt && *prompt; // upstream's default is ""
    chat.interactive = !is_single && !flags->json && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    bool ok = is_single ? answer(&chat, slice_of(prompt)) : converse(&chat);
    if (ok && chat.replies) print_json(json_pack("{s:O}", "replies", chat.replies));
    json_decref(chat.replies);
    conversation_free(&chat.conversation);
    engine_free(chat.engine);
    return ok;
}

const Command chat_command = {"chat", "talk to a model; from a pipe, each line is a message",
                              "nanochat chat --prompt 'What is 417 + 86?'", run};
