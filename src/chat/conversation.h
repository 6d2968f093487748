// Turns conversations into tokens.
//
// A conversation is a JSON array of {"role", "content"}: perhaps a "system" message, then "user" and "assistant" by
// turns. An assistant's content may be an array of {"type": "text" | "python" | "python_output", "text"}.
#pragma once

#include <jansson.h>

#include "tokenizer/tokenizer.h"

bool check_conversation(const json_t *messages); // its roles and contents, as rendering does

// Appends the tokens to `ids`. If `trained` is not NULL it gets, for each, 1 if fine-tuning should learn it, or else 0.
bool render_conversation(const Tokenizer *tokenizer, const json_t *messages, Ints *ids, Ints *loss_mask);
// The same up to where the text of its last message, an assistant's, would begin.
bool render_for_last_reply(const Tokenizer *tokenizer, const json_t *messages, Ints *ids);

// Appends a user's turn and what asks for the reply. If `ids` is empty it opens the conversation, with `system` if not
// NULL.
bool render_question(const Tokenizer *tokenizer, const char *system, Slice text, Ints *ids);
bool render_end_of_reply(const Tokenizer *tokenizer, Ints *ids);
bool render_between(const Tokenizer *tokenizer, SpecialToken start, Slice text, Ints *ids); // and its end token
