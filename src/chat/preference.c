// TRL calls a pair's prompt implicit if it has no field of its own, and is the start of both "chosen" and "rejected".
#include "chat/preference.h"

#include <ctype.h>

#include "chat/turns.h"

static const struct {
    const char *mark, *role;
} SPEAKERS[] = {{"\n\nHuman: ", "user"}, {"\n\nAssistant: ", "assistant"}};

json_t *parse_transcript(const json_t *value) {
    if (!json_is_string(value) || !starts_with(json_string_value(value), SPEAKERS[0].mark)) return NULL;
    json_t *turns = json_array();
    const char *at = json_string_value(value);
    const char *end = at + json_string_length(value);
    for (int speaker = 0; at; speaker = 1 - speaker) {
        const char *content = at + strlen(SPEAKERS[speaker].mark);
        const char *next_mark = SPEAKERS[1 - speaker].mark;
        at = memmem(content, (size_t)(end - content), next_mark, strlen(next_mark));
        add_message(turns, SPEAKERS[speaker].role, json_stringn(content, (size_t)((at ? at : end) - content)));
    }
    return turns;
}

static bool is_space(char byte) { return isspace((unsigned char)byte); }

size_t shared_start(Slice a, Slice b) {
    size_t size = 0;
    while (size < a.size && size < b.size && a.data[size] == b.data[size]) size++;
    while (size && !is_space(a.data[size - 1])) size--;
    while (size && is_space(a.data[size - 1])) size--;
    return size;
}

void drop_start(json_t **text, size_t size) {
    Slice whole = json_slice(*text);
    while (size < whole.size && is_space(whole.data[size])) size++;
    json_t *rest = json_stringn(whole.data + size, whole.size - size);
    json_decref(*text);
    *text = rest;
}

static bool say_the_same(const json_t *a, const json_t *b) {
    const json_t *content = json_object_get(a, "content");
    return has_role(a, json_text(b, "role")) && json_equal(content, json_object_get(b, "content"));
}

static size_t count_shared_messages(const json_t *a, const json_t *b) {
    size_t count = 0;
    while (count < MIN(json_array_size(a), json_array_size(b)) &&
           say_the_same(json_array_get(a, count), json_array_get(b, count)))
        count++;
    return count;
}

bool starts_like(const json_t *conversation, const json_t *prompt) {
    size_t size = json_array_size(prompt);
    for (size_t i = 0; size == 1 && i < json_array_size(conversation); i++)
        if (say_the_same(json_array_get(conversation, i), json_array_get(prompt, 0))) return true;
    // A data set may also give the chosen conversation, reply and all, as its "messages".
    if (has_role(last_message(prompt), "assistant")) size--;
    return count_shared_messages(conversation, prompt) >= size;
}

static size_t first_trained_reply(const json_t *messages) {
    size_t index = 0;
    for (; index < json_array_size(messages); index++) {
        const json_t *message = json_array_get(messages, index);
        if (has_role(message, "assistant") && !json_object_get(message, "weight")) break;
    }
    return index;
}

bool check_pair(const json_t *chosen, const json_t *rejected) {
    if (!has_role(last_message(chosen), "assistant") || !has_role(last_message(rejected), "assistant"))
        return fail("its \"chosen\" and \"rejected\" must both end with the assistant's reply");
    if (json_equal(chosen, rejected)) return fail("its \"chosen\" and \"rejected\" are the same");
    size_t shared = count_shared_messages(chosen, rejected);
    if (shared < MAX(first_trained_reply(chosen), first_trained_reply(rejected)))
        return fail("its \"chosen\" and \"rejected\" differ before their last reply, at message %zu", shared + 1);
    return true;
}
