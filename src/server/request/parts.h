// The steps of reading a request, in the order that read.c takes them. Each names its file.
#pragma once

#include "server/request.h"

// What a chat's "tools", "tool_choice" and "parallel_tool_calls" come to. Start from {0}.
typedef struct {
    json_t *shown;    // the definitions that go into the prompt, or NULL
    json_t *callable; // those that the reply may call, or NULL
    bool must_call;
    bool allows_several;
    bool forbids_calls; // the model might well begin one, and is to be kept from it
} ToolUse;
void tool_use_free(ToolUse *use);

bool request_read_responses_input(Request *request);              // responses.c: gives the body a chat's members
bool request_read_settings(Request *request);                     // settings.c
bool request_check_supported(Request *request);                   // unsupported.c
bool request_read_tools(Request *request, ToolUse *use);          // tools.c
bool request_read_messages(Request *request, const ToolUse *use); // messages.c: a chat's prompt
bool request_read_prompts(Request *request);                      // prompts.c: those of /v1/completions
bool request_read_grammar(Request *request, const ToolUse *use);  // grammar.c
