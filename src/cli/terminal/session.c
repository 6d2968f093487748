// Each turn renders the whole conversation as a prompt and has the engine continue it. The prefix cache holds the
// earlier turns, so only the new message is computed.
#include "cli/terminal/session.h"

#include <ctype.h>

#include "chat/fit.h"
#include "cli/reply_printer.h"
#include "formats/text_stream.h"
#include "os/progress.h"
#include "os/system.h"

enum { MAX_FILE_BYTES = 16 << 20 }; // several times what the longest context holds

void session_close(Session *session) {
    engine_free(session->engine);
    json_replies_free(&session->json);
    json_decref(session->gathered);
    json_decref(session->transcript);
    conversation_free(&session->conversation);
    text_free(&session->attached);
    strings_free(&session->own_files);
}

// ---- One turn ----

typedef struct {
    ReplyPrinter *printer; // NULL if the reply is not streamed
    double first_token_at; // 0 until it comes
} Listening;

// Returns false to stop the reply: after Ctrl-C, or when nobody reads the output any more.
static bool on_token(void *context, int32_t token) {
    Listening *listening = context;
    if (listening->first_token_at == 0) listening->first_token_at = seconds_now();
    if (listening->printer && !reply_printer_add(listening->printer, token)) return false;
    return !interrupted();
}

// Adds the user's message, and renders the conversation, without its oldest turns if it is too long. A message that
// cannot fit at all is taken back out.
static bool add_question(Session *session, Slice question, Ints *prompt) {
    Conversation *conversation = &session->conversation;
    conversation_add(conversation, ROLE_USER, question);
    int64_t reserve = reply_reserve(session->context, session->settings.max_tokens);
    size_t dropped;
    if (!conversation_fit(conversation, &session->format, session->context, reserve, prompt, &dropped)) {
        conversation_remove(conversation, conversation->messages.count - 1, 1);
        return false;
    }
    if (dropped > 0) note("(The context is full: forgot the oldest %zu turn%s.)", dropped, dropped > 1 ? "s" : "");
    return true;
}

// Appends the reply to the job's tokens, and streams it.
static bool generate_reply(Session *session, Job *job) {
    if (session->is_interactive) interrupts_catch(); // so that Ctrl-C stops the reply, and not the program
    const char *label = session->is_interactive ? "Assistant: " : "";
    ReplyPrinter printer = reply_printer_start(session->format.tokenizer, label, !session->json.is_on);
    Listening listening = {.printer = session->gathered ? NULL : &printer};
    double started_at = seconds_now();
    bool ok = engine_submit(session->engine, job) && engine_follow(session->engine, job, on_token, &listening);
    double ended_at = seconds_now();
    if (listening.printer) reply_printer_finish(&printer);
    if (session->is_interactive) interrupts_release();

    session->settings.random = job->random; // the next reply goes on in the same random stream
    double first_token_at = listening.first_token_at > 0 ? listening.first_token_at : ended_at;
    session->last_reply = (ReplyStats){.prompt_tokens = (int64_t)job->prompt_size,
                                       .cached_tokens = job->reused,
                                       .reply_tokens = job_reply_size(job),
                                       .first_token_seconds = first_token_at - started_at,
                                       .later_seconds = ended_at - first_token_at};
    return ok;
}

static void add_to_transcript(Session *session, ChatRole role, Slice text) {
    json_t *message = json_pack("{s:s, s:s%}", "role", ROLE_NAMES[role], "content", text.data, text.size);
    json_array_append_new(session->transcript, message);
}

static void keep_reply(Session *session, const Job *job) {
    const int32_t *ids = job->tokens.items + job->prompt_size;
    size_t count = job_reply_size(job);
    ints_append(&conversation_add_empty(&session->conversation, ROLE_ASSISTANT)->ids, ids, count);

    AUTO(text_free) Text text = {0};
    ReplyText decoder = {.tokenizer = session->format.tokenizer};
    for (size_t i = 0; i < count; i++) reply_text_add(&decoder, ids[i], &text);
    reply_text_finish(&decoder, &text);
    add_to_transcript(session, ROLE_ASSISTANT, text_slice(&text));
    if (!session->gathered) return;
    json_t *reply = json_pack("{s:o, s:o, s:s%}", "prompt_ids", json_from_ids(job->tokens.items, job->prompt_size),
                              "ids", json_from_ids(ids, count), "text", text_slice(&text).data, text.count);
    json_array_append_new(session->gathered, reply);
}

static void note_ending(const Session *session, const Job *job) {
    const char *json_fault = json_replies_fault(&session->json, job);
    if (job->finish == FINISH_CONTEXT)
        note("(The reply reached the end of the context.)");
    else if (job->finish == FINISH_LENGTH && session->is_interactive)
        note("(The reply reached its limit of %lld tokens, which /set max-tokens N changes.)",
             (long long)job->max_tokens);
    else if (json_fault)
        note("(The reply is not whole: %s.)", json_fault);
}

// `job` has the prompt that ends with the question.
static bool answer(Session *session, Slice question, Job *job) {
    Matcher *matcher = json_replies_constrain(&session->json, job);
    bool ok = generate_reply(session, job);
    matcher_free(matcher);
    if (!ok) return false;
    add_to_transcript(session, ROLE_USER, question);
    keep_reply(session, job);
    note_ending(session, job);
    if (session->is_interactive) putchar('\n');
    return true;
}

static bool refuse_question(const Session *session) {
    if (session->is_interactive) note("%s", error_message());
    return session->is_interactive;
}

bool session_say(Session *session, Slice message) {
    AUTO(text_free) Text question = session->attached;
    session->attached = (Text){0};
    bool has_files = question.count > 0;
    if (has_files && message.size > 0) text_add(&question, "\n\n");
    text_append(&question, message.data, message.size);

    AUTO(job_free) Job job = session->settings;
    if (add_question(session, text_slice(&question), &job.tokens)) return answer(session, text_slice(&question), &job);
    if (has_files) fail_in("with the attached text");
    return refuse_question(session);
}

bool session_retry(Session *session) {
    Conversation *conversation = &session->conversation;
    size_t count = conversation->messages.count;
    if (count < 2 || conversation->messages.items[count - 2].role != ROLE_USER) {
        fail("there is no reply to replace");
        return refuse_question(session);
    }
    // The last turn is set aside, and comes back if its question no longer fits.
    Message *last_turn = conversation->messages.items + count - 2;
    AUTO(conversation_free) Conversation former = {0};
    PUSH(&former.messages, last_turn[0]);
    PUSH(&former.messages, last_turn[1]);
    conversation->messages.count -= 2;

    Slice question = text_slice(&former.messages.items[0].content);
    AUTO(job_free) Job job = session->settings;
    if (!add_question(session, question, &job.tokens)) {
        PUSH(&conversation->messages, former.messages.items[0]);
        PUSH(&conversation->messages, former.messages.items[1]);
        former.messages.count = 0;
        return refuse_question(session);
    }
    for (int i = 0; i < 2; i++) json_array_remove(session->transcript, json_array_size(session->transcript) - 1);
    return answer(session, question, &job);
}

// ---- Between turns ----

static bool attach_stream(Session *session, TextStream *stream, const char *path, const char *name) {
    Slice text;
    if (!text_stream_peek(stream, MAX_FILE_BYTES + 1, &text)) return false;
    if (text.size > MAX_FILE_BYTES) return fail("%s is longer than the limit of %d MiB", name, MAX_FILE_BYTES >> 20);
    while (text.size > 0 && isspace((unsigned char)text.data[text.size - 1])) text.size--;
    if (text.size == 0) return fail("%s has no text", name);

    AUTO(ints_free) Ints tokens = {0};
    if (!tokenizer_encode(session->format.tokenizer, text, &tokens)) return fail_in("%s", name);
    if ((int64_t)tokens.count >= session->context)
        return fail("%s takes %zu tokens, and the model's context is %lld", name, tokens.count,
                    (long long)session->context);

    // The chat page lays files out in the same way.
    if (session->attached.count > 0) text_add(&session->attached, "\n\n");
    if (path) text_printf(&session->attached, "File: %s\n\n", path_name(path));
    text_append(&session->attached, text.data, text.size);
    return true;
}

bool session_attach(Session *session, const char *path) {
    bool is_standard_input = strcmp(path, "-") == 0;
    TextStream *stream = is_standard_input ? text_stream_open_stdin() : text_stream_open(path);
    if (!stream) return false;
    bool ok =
        attach_stream(session, stream, is_standard_input ? NULL : path, is_standard_input ? "standard input" : path);
    text_stream_close(stream);
    return ok;
}

void session_clear(Session *session) {
    Conversation *conversation = &session->conversation;
    size_t first = conversation_first_turn(conversation);
    conversation_remove(conversation, first, conversation->messages.count - first);
    json_array_clear(session->transcript);
}

Slice session_system(const Session *session) {
    const Conversation *conversation = &session->conversation;
    return conversation_first_turn(conversation) > 0 ? text_slice(&conversation->messages.items[0].content)
                                                     : (Slice){0};
}
