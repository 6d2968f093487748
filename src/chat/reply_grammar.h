// The rules for what a reply has besides its answer: reasoning before it, and tool calls after it or in its place.
// They hold the model to exactly the syntax that reasoning.h and tool_calls.h read.
#pragma once

#include "chat/reasoning.h"
#include "chat/tool_calls.h"
#include "schema/grammar.h"

// The answer, after whatever reasoning a splitter in that state may still meet.
Rule rule_after_reasoning(Grammar *grammar, ReasoningState state, Rule answer);

typedef struct {
    Rule only_calls;      // a reply that is nothing but calls
    Rule text_then_calls; // any text, which may end with calls
} CallRules;

// `tools` are the definitions that `callable` was made from. With SCHEMA_LENIENT, only a tool that has "strict": true
// can fail. The error then names the tool and the keyword.
bool rules_for_calls(Grammar *grammar, const Callable *callable, const json_t *tools, Strictness strictness,
                     bool allows_several, CallRules *rules);

Rule rule_for_text_without(Grammar *grammar, Slice marker); // such as the one that begins a call
