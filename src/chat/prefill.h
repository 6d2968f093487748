// A prefilled reply: the conversation ends with the start of the assistant's message, and the model writes the rest.
// This is Transformers' continue_final_message.
#pragma once

#include "chat/chat.h"

// Appends the conversation's tokens, up to the last byte of its last message, which must be the assistant's.
bool chat_render_prefilled(const ChatFormat *format, const Conversation *conversation, Ints *ids);
