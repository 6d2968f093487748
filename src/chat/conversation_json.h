// Reads a conversation from the JSON that data files are brought to (chat/messages.h).
//
// That is an array of {"role", "content"}, where a role is "system", "user", "assistant" or "tool". An assistant's
// content may be an array of {"type": "text" | "python" | "python_output", "text"}. A message may have further fields
// for a chat template, such as "tool_calls" and "reasoning_content".
#pragma once

#include "chat/conversation.h"
#include "formats/json.h"

bool check_messages(const json_t *messages); // that each has a known role, and content

// Both check the messages and fill an empty conversation, which must be freed even if they fail.
bool conversation_from_json(const json_t *messages, Conversation *conversation);
// `problem` has "messages" and perhaps settings. The last message, which is the answer, is left out.
bool prompt_from_problem(const json_t *problem, Conversation *conversation);

// A conversation's settings are the members "tools" and "chat_template_kwargs" beside its messages. Either may be a
// string of JSON, as in a table's column.
bool conversation_read_settings(const json_t *object, Conversation *conversation);

// A new object of the fields of a message that a chat template may use, less any that are null or empty. NULL if there
// are none.
json_t *fields_of_message(const json_t *message);
