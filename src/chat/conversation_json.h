// Reads a conversation from the JSON that data files are brought to (chat/messages.h).
//
// That is an array of {"role", "content"}: perhaps a "system" message, then "user" and "assistant" by turns. An
// assistant's content may be an array of {"type": "text" | "python" | "python_output", "text"}.
#pragma once

#include "chat/conversation.h"
#include "formats/json.h"

bool check_messages(const json_t *messages); // their roles, and that each has content

// Both check the messages and fill an empty conversation, which must be freed even if they fail.
bool conversation_from_json(const json_t *messages, Conversation *conversation);
bool prompt_from_json(const json_t *messages, Conversation *conversation); // without the last, which is the answer
