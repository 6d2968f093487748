// Brings a data set's list of turns, in OpenAI's shape or ShareGPT's, to the messages that conversation_from_json
// takes.
#pragma once

#include "formats/json.h"

// `turns` is a list of them, one alone, a list of speakers beside a list of contents, or a string of JSON that spells a
// list. The names of fields that are not used become keys of `unused`.
bool add_turns(json_t *messages, const json_t *turns, json_t *unused);

bool is_turn(const json_t *value);       // an object with a speaker and something that it says
bool has_turns(const json_t *value);     // a turn, or a list that starts with one
json_t *parse_turns(const json_t *text); // a new list, if it is a string of JSON that spells one; otherwise NULL

// Takes over `content`. If that is NULL, the message gets a null, which is refused later with the message's number.
void add_message(json_t *messages, const char *role, json_t *content);
bool has_role(const json_t *message, const char *role);
static inline json_t *last_message(const json_t *messages) {
    return json_array_get(messages, json_array_size(messages) - 1);
}
// Gives a weight of 0 to the replies among the first `count` messages, so that they are read but not trained on.
void mark_as_context(json_t *messages, size_t count);
