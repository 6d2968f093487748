// --schema and --any-json, which hold the replies of `chat` and `generate` to JSON.
#pragma once

#include "cli/flags.h"
#include "engine/job.h"
#include "schema/matcher.h"

// Start from {0}.
typedef struct {
    // Set by the flags.
    const char *schema;
    bool wants_any_object;

    bool is_on;
    const Tokenizer *tokenizer;
    Vocabulary *vocabulary;
    Grammar *grammar;
} JsonReplies;
void json_replies_free(JsonReplies *json);

void declare_json_replies(Flags *flags, JsonReplies *json);
bool decide_json_replies(JsonReplies *json, const Tokenizer *tokenizer); // which may be NULL, if neither flag was given
// `schema` is a file's path, or JSON, or NULL for any object. If it fails, nothing changes.
bool json_replies_turn_on(JsonReplies *json, const char *schema, const Tokenizer *tokenizer);

// Holds a job that has its prompt to the JSON. Free the matcher once the job is done. It is NULL if this is off.
Matcher *json_replies_constrain(const JsonReplies *json, Job *job);
// Why a job's reply is not whole JSON, or NULL if it is or need not be.
const char *json_replies_fault(const JsonReplies *json, const Job *job);
