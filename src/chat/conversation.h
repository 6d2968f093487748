// A conversation, in the one form that training, evaluation, the terminal, the server and the C API all use.
#pragma once

#include "formats/json.h"

typedef enum { ROLE_SYSTEM, ROLE_USER, ROLE_ASSISTANT, ROLE_TOOL, ROLE_COUNT } ChatRole;
extern const char *const ROLE_NAMES[ROLE_COUNT];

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
    json_t *fields;       // for a chat template: an object of "tool_calls", "reasoning_content" and the like, or NULL
    bool content_is_null; // as it may be beside tool calls. Some templates tell that from ""
    bool is_context;      // a reply that fine-tuning reads, but does not learn
} Message;

// Start from {0}. It owns its text and its JSON. Which orders of roles are allowed is up to the chat format.
typedef struct {
    ARRAY(Message) messages;
    json_t *tools;              // a list of the JSON schemas of functions that the assistant may call, or NULL
    json_t *template_arguments; // further variables for a chat template, such as {"enable_thinking": false}, or NULL
} Conversation;

// Appends a message with a copy of `content`. The pointer holds until the conversation next changes.
Message *conversation_add(Conversation *conversation, ChatRole role, Slice content);
Message *conversation_add_empty(Conversation *conversation, ChatRole role); // for parts or ids
void message_add_part(Message *message, PartKind kind, Slice text);

void conversation_remove(Conversation *conversation, size_t first, size_t count); // of its messages
void conversation_free(Conversation *conversation);

// Where the turns begin: 1 if the first message is a system message, and otherwise 0.
size_t conversation_first_turn(const Conversation *conversation);
void conversation_set_system(Conversation *conversation, Slice text); // if its `data` is NULL, there is then none

// Whether the user's and the assistant's messages take turns from there on. If not, `misplaced` gets the index of the
// first message that is out of turn.
bool conversation_alternates(const Conversation *conversation, size_t *misplaced);
