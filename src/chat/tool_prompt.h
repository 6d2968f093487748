// Puts tools, and the calls and results of earlier turns, where the model will see them. What its chat template has a
// place for goes to the template. The rest is written into the messages, in words.
#pragma once

#include "chat/tool_syntax.h"

// `tools` is a list of definitions, or NULL to show none. The conversation must have no tools of its own.
void conversation_place_tools(Conversation *conversation, const ChatFormat *format, const ToolSyntax *syntax,
                              json_t *tools);

bool conversation_has_calls(const Conversation *conversation);
