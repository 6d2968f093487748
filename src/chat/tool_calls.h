// Finds the tool calls in a reply's text as it comes. The result does not depend on how the text is cut into pieces.
//
// The parser can be strict, since masks hold the model to the syntax once it has begun a call (chat/reply_grammar.h).
#pragma once

#include "chat/tool_syntax.h"

// All of a call that comes before its arguments, such as <tool_call>\n{"name": "get_weather", "arguments": .
typedef struct {
    Text text;
    size_t trigger_size; // once the model has written this much of it, it is making a call
    size_t tool;         // its index in Callable.names
} CallHead;

// The size of a marker such as <tool_call> or [TOOL_CALLS] at the start of an opening. 0 if there is none.
size_t call_marker_size(const char *opening);

// The tools that a reply may call, and each way to begin such a call. {0} has none.
typedef struct {
    const ToolSyntax *syntax;
    Strings names;
    ARRAY(CallHead) heads;
} Callable;

Callable callable_new(const ToolSyntax *syntax, const Tokenizer *tokenizer, const json_t *tools);
void callable_free(Callable *callable);

typedef struct {
    size_t tool;
    Text arguments; // as much as has come
} ToolCall;

// Start from {.callable}.
typedef struct {
    const Callable *callable;
    bool only_at_start; // text that does not begin with a call has none
    enum { CALLS_IN_TEXT, CALLS_IN_ARGUMENTS, CALLS_IN_CLOSING, CALLS_AFTER_CLOSING, CALLS_NEVER } state;
    Text held;            // white space, and what may be the start of a head or a closing
    JsonExtent arguments; // of the last call
    ARRAY(ToolCall) calls;
} CallParser;

// Each appends to `content` what is now known to be no part of a call, less the white space around calls.
void call_parser_add(CallParser *parser, Slice piece, Text *content);
void call_parser_finish(CallParser *parser, Text *content);
void call_parser_free(CallParser *parser);
