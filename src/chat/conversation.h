// A conversation, in the one form that training, evaluation, the terminal, the server and the C API all use.
#pragma once

#include "base/text.h"

typedef enum { ROLE_SYSTEM, ROLE_USER, ROLE_ASSISTANT } ChatRole;

typedef enum {
    PART_TEXT,
    PART_CALCULATOR_CALL,   // an expression that the assistant wrote
    PART_CALCULATOR_OUTPUT, // the calculator's answer to it
} PartKind;

typedef struct {
    PartKind kind;
    Text text;
} MessagePart;

// A message has one of `content`, `parts` and `ids`. Only an assistant's has the last two. Text may hold NULs.
typedef struct {
    ChatRole role;
    Text content;
    ARRAY(MessagePart) parts;
    // A reply as the model generated it. Encoding its text again could give other ids, which the prefix cache would not
    // match.
    Ints ids;
} Message;

// Perhaps a system message, and then the user's and the assistant's by turns. Start from {0}. It owns its text.
typedef struct {
    ARRAY(Message) messages;
} Conversation;

// Appends a message with a copy of `content`. The pointer holds until the conversation next changes.
Message *conversation_add(Conversation *conversation, ChatRole role, Slice content);
Message *conversation_add_empty(Conversation *conversation, ChatRole role); // for parts or ids
void message_add_part(Message *message, PartKind kind, Slice text);

void conversation_remove(Conversation *conversation, size_t first, size_t count); // of its messages
void conversation_free(Conversation *conversation);

// The index of the first user message: 1 after a system message, and otherwise 0.
size_t conversation_first_turn(const Conversation *conversation);
