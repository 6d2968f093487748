// `nanochat chat`: a conversation in the terminal. Each turn renders the whole conversation as a prompt and has the
// engine continue it. The prefix cache holds the earlier turns, so only the new message is computed.
#include <ctype.h>
#include <editline/readline.h>
#include <locale.h>
#include <strings.h>
#include <unistd.h>

#include "chat/fit.h"
#include "cli/commands.h"
#include "cli/engine_flags.h"
#include "cli/loaded.h"
#include "cli/output.h"
#include "engine/text_engine.h"
#include "os/progress.h"
#include "os/system.h"

typedef struct {
    Engine *engine;
    ChatFormat format;
    int64_t context; // the model's, in tokens
    Conversation conversation;
    Job settings; // every reply's job starts as a copy of this
    ReplyText reply_text;
    json_t *json_replies; // with --json, replies are gathered here and not streamed; otherwise NULL
    bool is_interactive;  // a person is typing at a terminal
} Chat;

static void chat_close(Chat *chat) {
    json_decref(chat->json_replies);
    conversation_free(&chat->conversation);
    engine_free(chat->engine);
}

// ---- One turn ----

// Returns false to stop the reply: after Ctrl-C, or when nobody reads the output any more.
static bool on_token(void *context, int32_t token) {
    Chat *chat = context;
    if (!chat->json_replies && !stream_token(&chat->reply_text, token)) return false;
    return !interrupted();
}

// Adds the user's message, and renders the conversation, without its oldest turns if it is too long. A message that
// cannot fit at all is taken back out.
static bool add_question(Chat *chat, Slice question, Ints *prompt) {
    Conversation *conversation = &chat->conversation;
    conversation_add(conversation, ROLE_USER, question);
    int64_t reserve = reply_reserve(chat->context, chat->settings.max_tokens);
    size_t dropped;
    if (!conversation_fit(conversation, &chat->format, chat->context, reserve, prompt, &dropped)) {
        conversation_remove(conversation, conversation->messages.count - 1, 1);
        return false;
    }
    if (dropped > 0) note("(The context is full: forgot the oldest %zu turn%s.)", dropped, dropped > 1 ? "s" : "");
    return true;
}

// Appends the reply to the job's tokens, and streams it.
static bool generate_reply(Chat *chat, Job *job) {
    if (chat->is_interactive) {
        interrupts_catch(); // so that Ctrl-C stops the reply, and not the program
        fputs("Assistant: ", stdout);
    }
    bool ok = engine_submit(chat->engine, job) && engine_follow(chat->engine, job, on_token, chat);
    chat->settings.random = job->random; // the next reply goes on in the same random stream
    if (chat->is_interactive) interrupts_release();
    return ok;
}

// `tokens` are the prompt's and then the reply's.
static json_t *reply_to_json(ReplyText *reply_text, const Ints *tokens, size_t prompt_size) {
    const int32_t *reply = tokens->items + prompt_size;
    size_t reply_size = tokens->count - prompt_size;
    AUTO(text_free) Text text = {0};
    for (size_t i = 0; i < reply_size; i++) reply_text_add(reply_text, reply[i], &text);
    reply_text_finish(reply_text, &text);
    return json_pack("{s:o, s:o, s:s%}", "prompt_ids", json_from_ids(tokens->items, prompt_size), "ids",
                     json_from_ids(reply, reply_size), "text", text_slice(&text).data, text.count);
}

static bool answer(Chat *chat, Slice question) {
    AUTO(job_free) Job job = chat->settings;
    if (!add_question(chat, question, &job.tokens)) {
        if (!chat->is_interactive) return false;
        note("%s", error_message()); // a person can try a shorter message
        return true;
    }
    size_t prompt_size = job.tokens.count;

    bool ok = generate_reply(chat, &job);
    if (chat->json_replies)
        json_array_append_new(chat->json_replies, reply_to_json(&chat->reply_text, &job.tokens, prompt_size));
    else
        stream_end(&chat->reply_text);
    if (ok && job.finish == FINISH_CONTEXT) note("(The reply reached the end of the context.)");
    if (chat->is_interactive) putchar('\n');

    Message *reply = conversation_add_empty(&chat->conversation, ROLE_ASSISTANT);
    ints_append(&reply->ids, job.tokens.items + prompt_size, job.tokens.count - prompt_size);
    return ok;
}

// ---- The loop of turns ----

// A terminal gets line editing and history. A line from a pipe may hold NULs.
static bool read_line(const Chat *chat, Text *line, bool *at_end) {
    if (!chat->is_interactive) {
        if (!read_stream_line(stdin, "standard input", line)) return false;
        *at_end = line->count == 0;
        return true;
    }
    AUTO_FREE char *typed = readline("You: ");
    *at_end = typed == NULL;
    if (typed && *typed) {
        add_history(typed);
        text_add(line, typed);
    }
    return true;
}

static Slice trim_line(Slice line) {
    size_t indent = strspn(line.data, " \t");
    Slice text = {line.data + indent, line.size - indent};
    while (text.size > 0 && isspace((unsigned char)text.data[text.size - 1])) text.size--;
    return text;
}

static bool is_command(Slice text, const char *command) {
    return text.size == strlen(command) && strncasecmp(text.data, command, text.size) == 0;
}

// The system message stays.
static void forget_turns(Conversation *conversation) {
    size_t first = conversation_first_turn(conversation);
    conversation_remove(conversation, first, conversation->messages.count - first);
}

static bool converse(Chat *chat) {
    if (chat->is_interactive) {
        setlocale(LC_CTYPE, ""); // for editing UTF-8
        note("Type a message. `clear` starts afresh, Ctrl-C stops a reply, and `quit` or Ctrl-D leaves.\n");
    }
    for (;;) {
        AUTO(text_free) Text line = {0};
        bool at_end;
        if (!read_line(chat, &line, &at_end)) return false;
        Slice text = trim_line(text_slice(&line));
        if (at_end || is_command(text, "quit") || is_command(text, "exit")) return true;
        if (is_command(text, "clear")) {
            forget_turns(&chat->conversation);
        } else if (text.size > 0) {
            if (!answer(chat, text)) return false;
        }
    }
}

static bool run(Flags *flags) {
    AUTO(loaded_close) Loaded loaded = {.source = "sft", .chips = CHIPS_ONE};
    AUTO(chat_close) Chat chat = {0};
    EngineFlags engine_flags = {.options = {.rows = 1, .is_brief = true}};
    const char *prompt = NULL;
    const char *system = NULL;
    int64_t seed = DEFAULT_SEED;
    flag_text(flags, "prompt|p", &prompt, "answer this one message, and leave");
    flag_text(flags, "system", &system, "a system message");
    declare_sampling(flags, &chat.settings.sampling, &chat.settings.max_tokens);
    declare_seed(flags, &seed);
    declare_exit(flags, &engine_flags);
    declare_inference(flags, &loaded);
    if (!flags_parse(flags)) return false;
    bool has_prompt = prompt && *prompt; // an empty one is upstream's way to ask for a conversation

    if (!loaded_open(&loaded, true)) return false;
    if (!decide_sampling(flags, loaded.generation_config, &chat.settings.sampling)) return false;
    EngineOptions engine_options;
    if (!decide_engine(engine_flags, &loaded.model->config, &engine_options)) return false;
    chat.engine = text_engine_new(loaded.model, loaded.tokenizer, engine_options);
    chat.format = chat_format_of(loaded.tokenizer);
    chat.context = loaded.model->config.context;
    chat.settings.random = random_stream(seed, 0);
    chat.reply_text.tokenizer = loaded.tokenizer;
    chat.json_replies = flags->json ? json_array() : NULL;
    chat.is_interactive = !has_prompt && !flags->json && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    if (system) conversation_add(&chat.conversation, ROLE_SYSTEM, slice_of(system));

    bool ok = has_prompt ? answer(&chat, slice_of(prompt)) : converse(&chat);
    if (!ok) return false;
    if (flags->json) print_json(json_pack("{s:O}", "replies", chat.json_replies));
    return true;
}

const Command chat_command = {
    .name = "chat",
    .summary = "talk to a model; from a pipe, each line is a message",
    .example = "nanochat chat --prompt 'What is 417 + 86?'",
    .run = run,
};
