// A choice is OpenAI's word for one of the replies to a request. Each is one job of the engine. This file turns the
// job's tokens into the text that the client gets:
//
//     job's tokens -> ReplyText (whole characters) -> StopFilter (cuts at a stop string) -> unsent_text
#pragma once

#include "chat/reply.h"
#include "server/request.h"
#include "server/stops.h"

typedef struct {
    Job job;
    int64_t tokens_taken;     // how many of the reply's tokens have been turned into text
    int64_t characters_taken; // the length of that text
    ReplyText decoder;
    StopFilter stop_filter;

    // For the client.
    Text unsent_text;
    json_t *unsent_logprobs;   // NULL if there are none
    const char *finish_reason; // "stop" or "length"; NULL until the choice has ended
    bool has_sent_role;        // a chat's stream gives the role only once
} Choice;

// The request's choices are numbered prompt by prompt, with all the samples of one prompt together. The choice borrows
// the request's stop strings.
Choice choice_new(const Request *request, const Tokenizer *tokenizer, size_t index);
void choice_free(Choice *choice);

// Takes the job's new tokens. A stop string ends the choice, but not its job, which the caller must cancel.
void choice_update(Choice *choice, bool is_chat);
