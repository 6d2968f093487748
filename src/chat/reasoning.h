// A model that reasons, such as Qwen3 or SmolLM3, opens its reply with a block that is not part of the answer:
//
//     <think>\nThe user wants a sum.\n</think>\n\nIt is 5.
//
// The splitter tells the two apart as the text comes. It drops the marks, and the white space around them. Only a block
// at the very start counts, and the result does not depend on how the text is cut into pieces.
#pragma once

#include "tokenizer/tokenizer.h"

#define REASONING_OPEN "<think>"
#define REASONING_CLOSE "</think>"

typedef enum {
    IN_ANSWER,        // all text from here on is the answer
    BEFORE_REASONING, // the reply may yet open a block
    REASONING_OPENED, // in the block, before its first word
    IN_REASONING,
    AFTER_REASONING, // in the white space between the block and the answer
} ReasoningState;

// {0} takes all text for the answer.
typedef struct {
    ReasoningState state;
    Text held; // white space, and what may be the start of a mark
} ReasoningSplitter;

bool model_reasons(const Tokenizer *tokenizer); // its vocabulary or its chat template has the marks

// For the reply to `prompt`, since a template may itself open the block, or close it. `prefilled` is the part of the
// reply that the prompt ends with (chat/prefill.h), and is usually empty.
ReasoningSplitter reasoning_splitter_for(const Tokenizer *tokenizer, const Ints *prompt, Slice prefilled);

// Each appends what is now known to be reasoning, and what to be the answer.
void reasoning_add(ReasoningSplitter *splitter, Slice piece, Text *reasoning, Text *answer);
void reasoning_finish(ReasoningSplitter *splitter, Text *reasoning, Text *answer); // it then holds nothing to free

bool ends_inside_reasoning(Slice reply); // it opens a block, and does not close it
