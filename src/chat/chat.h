// Turns a conversation into token ids, as Transformers' apply_chat_template does.
#pragma once

#include "chat/format.h"

// The format that a tokenizer's special tokens and chat template call for. If the template is faulty, rendering is
// what fails, so that the model can still continue plain text.
ChatFormat chat_format_of(const Tokenizer *tokenizer);

// Appends the conversation's tokens to `ids`. `loss_mask`, if not NULL, gets 1 for each token that fine-tuning should
// learn, and 0 for the rest. Special tokens come only from the format: a message that spells one's name is plain text.
bool chat_render(const ChatFormat *format, const Conversation *conversation, RenderOptions options, Ints *ids,
                 Ints *loss_mask);

// Whether the format can show the model the conversation's tools.
bool chat_takes_tools(const ChatFormat *format, const Conversation *conversation);

// Removes the reasoning and the template arguments that the format has no place for, and adds their names to
// `left_out`. The conversation means the same without them, unlike one that loses its tools or their calls.
void chat_drop_hints(const ChatFormat *format, Conversation *conversation, json_t *left_out);

// Prints a note for each name in RenderOptions.left_out. `source` says where the conversations came from.
void note_left_out(json_t *left_out, const char *source);
