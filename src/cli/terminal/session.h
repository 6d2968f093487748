// A conversation that `nanochat chat` is holding.
#pragma once

#include "chat/chat.h"
#include "cli/json_replies.h"
#include "engine/engine.h"

typedef struct {
    int64_t prompt_tokens, cached_tokens, reply_tokens;
    double first_token_seconds, later_seconds;
} ReplyStats;

typedef struct {
    // Set by the command.
    Engine *engine;
    ChatFormat format;
    int64_t context;     // the model's, in tokens
    Job settings;        // every reply's job starts as a copy of this
    JsonReplies json;    // whether replies must be JSON
    json_t *gathered;    // with --json, replies are gathered here and not streamed; otherwise NULL
    bool is_interactive; // a person is typing at a terminal, and reading from it
    json_t *transcript;  // every turn as a message of text, with those that the model has forgotten

    Conversation conversation; // what the model sees
    Text attached;             // files, for the front of the next message
    Strings own_files;         // those that it was saved to or loaded from, and so may write over
    ReplyStats last_reply;
} Session;
void session_close(Session *session);

// Says `message` after any attached files, and prints the reply. A message that the model cannot take is an error,
// unless the session is interactive: a person is told, and can try another.
bool session_say(Session *session, Slice message);
bool session_retry(Session *session); // replaces the last reply with another

bool session_attach(Session *session, const char *path); // "-" is standard input
void session_clear(Session *session);                    // the system message stays
Slice session_system(const Session *session);            // its `data` is NULL if there is none
