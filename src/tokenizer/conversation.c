#include "tokenizer/conversation.h"

#include "formats/json.h"

typedef struct {
    const Tokenizer *tokenizer;
    Ints *ids, *trained;
} Renderer;

static bool mark(const Renderer *renderer, bool trained) {
    while (renderer->trained && renderer->trained->count < renderer->ids->count) PUSH(renderer->trained, trained);
    return true;
}

static bool add_special(const Renderer *renderer, SpecialToken token, bool trained) {
    int32_t id = renderer->tokenizer->special[token];
    if (id < 0)
        return fail("the tokenizer has no %s token, so it cannot hold a conversation", SPECIAL_TOKEN_NAMES[token]);
    PUSH(renderer->ids, id);
    return mark(renderer, trained);
}

static bool add_text(const Renderer *renderer, Slice text, bool trained) {
    return tokenizer_encode(renderer->tokenizer, text, renderer->ids) && mark(renderer, trained);
}

// Each start token is followed in SpecialToken by its end token.
static bool add_between(const Renderer *renderer, SpecialToken start, Slice text, bool trained) {
    return add_special(renderer, start, trained) && add_text(renderer, text, trained) &&
           add_special(renderer, start + 1, trained);
}

static bool add_user_turn(const Renderer *renderer, const char *system, Slice text) {
    AUTO(text_free) Text joined = {0};
    if (system) text_printf(&joined, "%s\n\n", system);
    text_append(&joined, text.data, text.size);
    return add_between(renderer, TOKEN_USER_START, text_slice(&joined), false);
}

static bool add_part(const Renderer *renderer, const json_t *part) {
    const char *type = json_text(part, "type");
    Slice text = json_slice(json_member(part, "text"));
    if (!text.data) return fail("a part has no \"text\"");
    if (!strcmp(type, "text")) return add_text(renderer, text, true);
    if (!strcmp(type, "python")) return add_between(renderer, TOKEN_PYTHON_START, text, true);
    if (!strcmp(type, "python_output")) return add_between(renderer, TOKEN_OUTPUT_START, text, false);
    return fail("a part has the type \"%s\", not text, python or python_output", type);
}

static bool add_assistant_turn(const Renderer *renderer, const json_t *content) {
    if (!add_special(renderer, TOKEN_ASSISTANT_START, false)) return false;
    if (json_is_string(content) && !add_text(renderer, json_slice(content), true)) return false;
    for (size_t i = 0; i < json_array_size(content); i++)
        if (!add_part(renderer, json_array_get(content, i))) return false;
    return add_special(renderer, TOKEN_ASSISTANT_END, true);
}

static bool check_message(const json_t *message, const char *role) {
    const json_t *content = json_member(message, "content");
    if (strcmp(json_text(message, "role"), role) != 0)
        return fail("its role is \"%s\" where \"%s\" must come", json_text(message, "role"), role);
    return json_is_string(content) || (json_is_array(content) && !strcmp(role, "assistant")) ||
           fail("its content is missing or is not text");
}

bool render_conversation(const Tokenizer *tokenizer, const json_t *messages, Ints *ids, Ints *trained) {
    Renderer renderer = {tokenizer, ids, trained};
    const json_t *opening = json_array_get(messages, 0);
    size_t first = !strcmp(json_text(opening, "role"), "system");
    if (first && !check_message(opening, "system")) return fail_in("message 1");
    if (json_array_size(messages) == first)
        return fail(first ? "a system message needs a user message after it" : "the conversation has no messages");
    if (!add_special(&renderer, TOKEN_BOS, false)) return false;
    for (size_t i = first; i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i), *content = json_member(message, "content");
        const char *system = first && i == first ? json_text(opening, "content") : NULL;
        bool ok = (i - first) % 2
                      ? check_message(message, "assistant") && add_assistant_turn(&renderer, content)
                      : check_message(message, "user") && add_user_turn(&renderer, system, json_slice(content));
        if (!ok) return fail_in("message %zu", i + 1);
    }
    return true;
}

bool render_question(const Tokenizer *tokenizer, const char *system, Slice text, Ints *ids) {
    Renderer renderer = {tokenizer, ids, NULL};
    return add_user_turn(&renderer, system, text) && add_special(&renderer, TOKEN_ASSISTANT_START, false);
}
