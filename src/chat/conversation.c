#include "chat/conversation.h"

#include "formats/json.h"

typedef struct {
    const Tokenizer *tokenizer;
    Ints *ids, *loss_mask;
} Renderer;

static bool mark(const Renderer *renderer, bool loss_mask) {
    while (renderer->loss_mask && renderer->loss_mask->count < renderer->ids->count)
        PUSH(renderer->loss_mask, loss_mask);
    return true;
}

static bool add_special(const Renderer *renderer, SpecialToken token, bool loss_mask) {
    int32_t id = renderer->tokenizer->special[token];
    if (id < 0)
        return fail("the tokenizer has no %s token, so it cannot hold a conversation", SPECIAL_TOKEN_NAMES[token]);
    PUSH(renderer->ids, id);
    return mark(renderer, loss_mask);
}

static bool add_text(const Renderer *renderer, Slice text, bool loss_mask) {
    return tokenizer_encode(renderer->tokenizer, text, renderer->ids) && mark(renderer, loss_mask);
}

// Each start token is followed in SpecialToken by its end token.
static bool add_between(const Renderer *renderer, SpecialToken start, Slice text, bool loss_mask) {
    return add_special(renderer, start, loss_mask) && add_text(renderer, text, loss_mask) &&
           add_special(renderer, start + 1, loss_mask);
}

static bool add_string(const Renderer *renderer, const char *text, bool loss_mask) {
    return add_text(renderer, slice_of(text), loss_mask);
}

static bool end_chatml_turn(const Renderer *renderer, bool loss_mask) {
    return add_special(renderer, TOKEN_ASSISTANT_END, loss_mask) && add_string(renderer, "\n", false);
}

// In ChatML every turn lies between the same two tokens.
static bool add_chatml_turn(const Renderer *renderer, const char *role, Slice text) {
    AUTO(text_free) Text joined = {0};
    text_printf(&joined, "%s\n", role);
    text_append(&joined, text.data, text.size);
    return add_special(renderer, TOKEN_ASSISTANT_START, false) && add_text(renderer, text_slice(&joined), false) &&
           end_chatml_turn(renderer, false);
}

// The first turn also opens the conversation.
static bool add_user_turn(const Renderer *renderer, bool is_first, const char *system, Slice text) {
    const Tokenizer *tokenizer = renderer->tokenizer;
    if (tokenizer->chat_style == CHAT_UNKNOWN)
        return fail("the tokenizer's chat_template is not supported: only ChatML is");
    if (tokenizer->chat_style == CHAT_CHATML) {
        if (!system) system = tokenizer->default_system;
        return (!is_first || !system || add_chatml_turn(renderer, "system", slice_of(system))) &&
               add_chatml_turn(renderer, "user", text);
    }
    bool is_plain = tokenizer->chat_style == CHAT_PLAIN;
    AUTO(text_free) Text joined = {0};
    text_add(&joined, is_plain ? "User: " : "");
    if (is_first && system) text_printf(&joined, "%s\n\n", system);
    text_append(&joined, text.data, text.size);
    text_add(&joined, is_plain ? "\n" : "");
    return (!is_first || add_special(renderer, TOKEN_BOS, false)) &&
           (is_plain ? add_text(renderer, text_slice(&joined), false)
                     : add_between(renderer, TOKEN_USER_START, text_slice(&joined), false));
}

static bool start_reply(const Renderer *renderer) {
    ChatStyle style = renderer->tokenizer->chat_style;
    if (style == CHAT_PLAIN) return add_string(renderer, "Assistant:\n", false);
    return add_special(renderer, TOKEN_ASSISTANT_START, false) &&
           (style != CHAT_CHATML || add_string(renderer, "assistant\n", false));
}

static bool end_reply(const Renderer *renderer) {
    return renderer->tokenizer->chat_style == CHAT_CHATML ? end_chatml_turn(renderer, true)
                                                          : add_special(renderer, TOKEN_ASSISTANT_END, true);
}

// A model with no tokens for the calculator learns a call and its result as the text <<call=result>>.
static bool add_part(const Renderer *renderer, const json_t *part) {
    const char *type = json_text(part, "type");
    Slice text = json_slice(json_member(part, "text"));
    bool is_call = !strcmp(type, "python");
    if (!text.data) return fail("a part has no \"text\"");
    if (!strcmp(type, "text")) return add_text(renderer, text, true);
    if (!is_call && strcmp(type, "python_output") != 0)
        return fail("a part has the type \"%s\", not text, python or python_output", type);
    if (renderer->tokenizer->chat_style == CHAT_NANOCHAT)
        return add_between(renderer, is_call ? TOKEN_PYTHON_START : TOKEN_OUTPUT_START, text, is_call);
    return add_string(renderer, is_call ? "<<" : "=", true) && add_text(renderer, text, true) &&
           add_string(renderer, is_call ? "" : ">>", true);
}

static bool add_assistant_turn(const Renderer *renderer, const json_t *content) {
    if (!start_reply(renderer) || (json_is_string(content) && !add_text(renderer, json_slice(content), true)))
        return false;
    for (size_t i = 0; i < json_array_size(content); i++)
        if (!add_part(renderer, json_array_get(content, i))) return false;
    return end_reply(renderer);
}

static bool check_message(const json_t *message, const char *role) {
    const json_t *content = json_member(message, "content");
    if (strcmp(json_text(message, "role"), role) != 0)
        return fail("its role is \"%s\" where \"%s\" must come", json_text(message, "role"), role);
    return json_is_string(content) || (json_is_array(content) && !strcmp(role, "assistant")) ||
           fail("its content is missing or is not text");
}

static size_t system_messages(const json_t *messages) {
    return !strcmp(json_text(json_array_get(messages, 0), "role"), "system");
}

bool check_conversation(const json_t *messages) {
    size_t first = system_messages(messages);
    for (size_t i = 0; i < json_array_size(messages); i++)
        if (!check_message(json_array_get(messages, i), i < first ? "system" : (i - first) % 2 ? "assistant" : "user"))
            return fail_in("message %zu", i + 1);
    return json_array_size(messages) > first ||
           fail(first ? "a system message needs a user message after it" : "the conversation has no messages");
}

static bool add_messages(const Renderer *renderer, const json_t *messages, size_t count) {
    if (!check_conversation(messages)) return false;
    for (size_t first = system_messages(messages), i = first; i < count; i++) {
        const json_t *content = json_member(json_array_get(messages, i), "content");
        const char *system = first && i == first ? json_text(json_array_get(messages, 0), "content") : NULL;
        bool ok = (i - first) % 2 ? add_assistant_turn(renderer, content)
                                  : add_user_turn(renderer, i == first, system, json_slice(content));
        if (!ok) return fail_in("message %zu", i + 1);
    }
    return true;
}

bool render_conversation(const Tokenizer *tokenizer, const json_t *messages, Ints *ids, Ints *loss_mask) {
    return add_messages(&(Renderer){tokenizer, ids, loss_mask}, messages, json_array_size(messages));
}

bool render_for_last_reply(const Tokenizer *tokenizer, const json_t *messages, Ints *ids) {
    Renderer renderer = {tokenizer, ids, NULL};
    return add_messages(&renderer, messages, json_array_size(messages) - 1) && start_reply(&renderer);
}

bool render_question(const Tokenizer *tokenizer, const char *system, Slice text, Ints *ids) {
    Renderer renderer = {tokenizer, ids, NULL};
    return add_user_turn(&renderer, !ids->count, system, text) && start_reply(&renderer);
}

bool render_end_of_reply(const Tokenizer *tokenizer, Ints *ids) { return end_reply(&(Renderer){tokenizer, ids, NULL}); }

bool render_between(const Tokenizer *tokenizer, SpecialToken start, Slice text, Ints *ids) {
    return add_between(&(Renderer){tokenizer, ids, NULL}, start, text, false);
}
