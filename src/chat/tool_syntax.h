// How a model is told of tools, and how it writes a call. Qwen's and Hermes's calls, and then Llama 3's, are
//
//     <tool_call>\n{"name": "    get_weather    ", "arguments":     {"city": "Oslo"}    }\n</tool_call>
//     {"name": "                 get_weather    ", "parameters":    {"city": "Oslo"}    }
//     opening                    name           middle              arguments           closing
//
// No model is known here by name. The syntax is learned by having the model's chat template write a call.
#pragma once

#include "chat/chat.h"

typedef struct {
    Text opening, middle, closing;
    Text separator;     // between two calls
    bool takes_several; // a reply may have more than one call

    // The template's variable for the definitions: "tools", or SmolLM3's "xml_tools". NULL if it has none. Such a model
    // was not taught to call tools, and gets a syntax of plain words.
    const char *tools_variable;
    bool shows_results;         // the template writes a message with the role "tool"
    bool fails_without_content; // it can't take a null beside the calls
} ToolSyntax;

ToolSyntax tool_syntax_of(const ChatFormat *format);
void tool_syntax_free(ToolSyntax *syntax);

// A tool or a call is {"type": "function", "function": {"name": ...}}, or only that inner object, which this gives.
static inline json_t *function_of(const json_t *tool) {
    json_t *inner = json_object_get(tool, "function");
    return json_is_object(inner) ? inner : (json_t *)tool;
}
