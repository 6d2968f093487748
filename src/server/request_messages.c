// Turns a request's messages into a prompt. Neighbours with one role are joined, as the model knows only strict turns.
#include "chat/history.h"

#include "server/request.h"

typedef struct {
    ChatHistory history;
    Text system, question, reply;
    bool has_question, has_reply;
} Turns;

static void turns_free(Turns *turns) {
    history_clear(&turns->history);
    text_free(&turns->system);
    text_free(&turns->question);
    text_free(&turns->reply);
}

static bool add_content(const json_t *content, Text *text) {
    if (text->count) text_add(text, "\n\n");
    if (json_is_string(content)) text_append(text, json_string_value(content), json_string_length(content));
    for (size_t i = 0; i < json_array_size(content); i++) {
        const json_t *part = json_array_get(content, i);
        Slice words = json_slice(json_object_get(part, "text"));
        if (strcmp(json_text(part, "type"), "text") != 0 || !words.data)
            return fail("only parts of the type \"text\" are supported");
        text_append(text, words.data, words.size);
    }
    return json_is_string(content) || json_is_array(content) || fail("its content must be a string or a list of parts");
}

static bool end_turn(Turns *turns) {
    if (!history_record_text(&turns->history, text_slice(&turns->question), text_slice(&turns->reply))) return false;
    turns->question.count = turns->reply.count = 0;
    turns->has_reply = false;
    return true;
}

static bool add_message(Turns *turns, const json_t *message) {
    const char *role = json_text(message, "role");
    const json_t *content = json_object_get(message, "content");
    if (!strcmp(role, "system") || !strcmp(role, "developer")) return add_content(content, &turns->system);
    if (!strcmp(role, "assistant")) {
        turns->has_reply = true;
        return add_content(content, &turns->reply);
    }
    if (strcmp(role, "user") != 0) return fail("its role must be system, developer, user or assistant");
    turns->has_question = true;
    return (!turns->has_reply || end_turn(turns)) && add_content(content, &turns->question);
}

bool request_read_messages(Request *request, const ServedModel *served) {
    const json_t *truncation = request_member(request, "truncation");
    bool may_forget = slice_equal(json_slice(truncation), slice_of("auto"));
    if (truncation && !may_forget && !slice_equal(json_slice(truncation), slice_of("disabled")))
        return fail("truncation must be \"auto\" or \"disabled\"");
    const json_t *messages = request_member(request, "messages");
    if (!json_array_size(messages)) return fail("messages must be a list of at least one message");
    AUTO(turns_free) Turns turns = {.history = {.tokenizer = served->tokenizer, .context = INT32_MAX}};
    for (size_t i = 0; i < json_array_size(messages); i++)
        if (!add_message(&turns, json_array_get(messages, i))) return fail_in("messages[%zu]", i);
    if (!turns.has_question || turns.has_reply) return fail("the conversation must end with a message from the user");

    turns.history.system = turns.system.items;
    if (may_forget) turns.history.context = served->context;
    PUSH(&request->prompts, (Ints){0});
    Ints *prompt = request->prompts.items;
    bool ok =
        history_ask(&turns.history, text_slice(&turns.question),
                    reply_reserve(served->context, request->settings.max_tokens), prompt, &request->forgotten_turns);
    if ((int64_t)prompt->count < served->context + ok) return ok;
    request->error_code = CONTEXT_EXCEEDED;
    return fail("the %s %zu tokens, and the model's context is %lld", ok ? "messages have" : "last message has",
                prompt->count, (long long)served->context);
}
