// A choice is OpenAI's word for one of the replies to a request. Each is one job of the engine. This file turns the
// job's tokens into what the client gets:
//
//     tokens -> ReplyText -> ReasoningSplitter -> CallParser -> StopFilter -> text
//               (characters)        \-> reasoning     \-> calls
//
// So a stop string cuts only the text. The three come in the order reasoning, text, calls.
#pragma once

#include "chat/reply.h"
#include "server/request.h"
#include "server/stops.h"

typedef enum { NOT_ENDED, ENDED_BY_STOP, ENDED_BY_CALLS, ENDED_BY_LENGTH } Ending;

typedef struct {
    const Request *request;
    Job job;
    Matcher *matcher; // NULL if the request has no grammar

    int64_t tokens_taken;     // how many of the reply's tokens have been turned into text
    int64_t characters_taken; // the length of that text, and of any prompt that is echoed
    bool owes_prompt_logprobs;
    ReplyText decoder;
    ReasoningSplitter splitter;
    StopFilter stop_filter;

    // For the client. The texts and the calls only grow.
    Text reasoning;
    int64_t reasoning_tokens;
    Text text;
    CallParser parser;       // which has the calls
    json_t *unsent_logprobs; // NULL if there are none
    Ending ending;

    // How far a stream has come, in bytes for the texts.
    struct {
        bool role;
        size_t reasoning, text;
        size_t calls, arguments; // how many calls have begun, and how much of the last one's arguments
    } sent;
} Choice;

// The request's choices are numbered prompt by prompt, with all the samples of one prompt together. The choice borrows
// the request.
Choice choice_new(const Request *request, size_t index);
void choice_free(Choice *choice);

// Takes the job's new tokens. A stop string ends the choice, but not its job, which the caller must cancel.
void choice_update(Choice *choice);

json_t *choice_take_logprobs(Choice *choice); // NULL if there are none
static inline const char *choice_tool_name(const Choice *choice, size_t call) {
    return choice->request->callable.names.items[choice->parser.calls.items[call].tool];
}
