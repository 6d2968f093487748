#include <ctype.h>
#include <editline/readline.h>
#include <locale.h>
#include <strings.h>
#include <unistd.h>

#include "chat/history.h"
#include "cli/commands.h"
#include "cli/loaded.h"
#include "cli/output.h"
#include "os/progress.h"
#include "os/system.h"

typedef struct {
    Engine *engine;
    ChatHistory history;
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
    int64_t memory = reply_reserve(chat->history.context, job.max_tokens);
    if (!history_ask(&chat->history, question, memory, &job.tokens, &forgotten)) {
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
    history_record(&chat->history, question, reply, job.tokens.count - prompt_size);
    return ok;
}

static bool read_line(const Chat *chat, char **line) { // which is NULL at the end
    *line = chat->interactive ? readline("You: ") : NULL;
    if (*line && **line) add_history(*line);
    AUTO(text_free) Text piped = {0};
    if (!chat->interactive && !read_stream_line(stdin, "standard input", &piped)) return false;
    if (piped.count) *line = duplicate(piped.items, piped.count);
    return true;
}

static bool converse(Chat *chat) {
    if (chat->interactive) {
        setlocale(LC_CTYPE, ""); // for editing UTF-8
        note("Type a message. `clear` starts afresh, Ctrl-C stops a reply, and `quit` or Ctrl-D leaves.\n");
    }
    for (;;) {
        AUTO_FREE char *line = NULL;
        if (!read_line(chat, &line)) return false;
        if (!line) return true;
        char *text = line + strspn(line, " \t"), *end = text + strlen(text);
        while (end > text && isspace((unsigned char)end[-1])) *--end = '\0';
        if (!strcasecmp(text, "quit") || !strcasecmp(text, "exit")) return true;
        if (!strcasecmp(text, "clear"))
            history_clear(&chat->history);
        else if (*text && !answer(chat, slice_of(text)))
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
    chat.history =
        (ChatHistory){.tokenizer = loaded.tokenizer, .system = system, .context = loaded.model->config.context};
    chat.engine = engine_new(loaded.model, loaded.tokenizer, engine.options);
    chat.replies = flags->json ? json_array() : NULL;
    bool is_single = prompt && *prompt; // upstream's default is ""
    chat.interactive = !is_single && !flags->json && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    bool ok = is_single ? answer(&chat, slice_of(prompt)) : converse(&chat);
    if (ok && chat.replies) print_json(json_pack("{s:O}", "replies", chat.replies));
    json_decref(chat.replies);
    history_clear(&chat.history);
    engine_free(chat.engine);
    return ok;
}

const Command chat_command = {"chat", "talk to a model; from a pipe, each line is a message",
                              "nanochat chat --prompt 'What is 417 + 86?'", run};
