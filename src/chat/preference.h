// What preference data needs beyond other conversations: finding the prompt that a chosen and a rejected reply share.
#pragma once

#include "formats/json.h"

// A new list of turns, if the value is a text of the form "\n\nHuman: ...\n\nAssistant: ...". Otherwise NULL.
json_t *parse_transcript(const json_t *value);

// The size of the whole words with which both texts start, less the white space after them.
size_t shared_start(Slice a, Slice b);
void drop_start(json_t **text, size_t size); // replaces the string with what follows, less white space before it

// Whether the conversation goes on from the prompt, which may be empty. A prompt of one message need only be in it.
bool starts_like(const json_t *conversation, const json_t *prompt);

// That both end with a reply, have the same prompt, and differ.
bool check_pair(const json_t *chosen, const json_t *rejected);
