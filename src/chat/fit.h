// Two ways to make a prompt fit a model's context. Both set `prompt` to ids that ask for the assistant's reply.
#pragma once

#include "chat/chat.h"

// How many tokens of the context a prompt should leave for the reply.
static inline int64_t reply_reserve(int64_t context, int64_t max_tokens) { return MIN(max_tokens, context / 4); }

// For a chat, whose last message is the user's. Drops the oldest turns, each a question with its reply, until at least
// `reserve` tokens are left, and counts them in `dropped`. It drops more than it must, so that later turns keep the
// same start. The system message stays. If the last message alone fills the context, that is an error, `prompt` is what
// did not fit, and nothing is dropped.
bool conversation_fit(Conversation *conversation, const ChatFormat *format, int64_t context, int64_t reserve,
                      Ints *prompt, size_t *dropped);

// For a benchmark's problem, which must be asked however long it is. A prompt of more than `max_tokens` loses the start
// of its text, since the question and the choices come last.
bool render_cut_prompt(const Conversation *conversation, const ChatFormat *format, int64_t max_tokens, Ints *prompt,
                       bool *was_cut);
