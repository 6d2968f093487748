// What the files in chat/formats/ write their tokens with.
#pragma once

#include "chat/format.h"
#include "tokenizer/special_tokens.h"

// One call of chat_render.
struct Renderer {
    const ChatFormat *format;
    RenderOptions options;
    Ints *ids;
    Ints *loss_mask; // may be NULL
};

// A token's value in the loss mask. Fine-tuning learns only what the assistant writes.
typedef enum { NOT_LEARNED, LEARNED } LossMask;

void emit_token(const Renderer *renderer, int32_t id, LossMask mask);
bool emit_special(const Renderer *renderer, const char *name, LossMask mask); // fails if the tokenizer lacks it
bool emit_text(const Renderer *renderer, Slice text, LossMask mask);

// Answers RenderOptions.first_header: the header is the next `special_count` tokens, and then those of `text`.
bool locate_first_header(const Renderer *renderer, size_t special_count, const char *text);
// Carries out RenderOptions.numbers_messages on the current error, and returns false.
bool blame_message(const Renderer *renderer, size_t index);
// For something that the format has no place for: records it in RenderOptions.left_out, or else fails.
bool leave_out(const Renderer *renderer, const char *name);

// A user's message. The first one also opens the conversation.
typedef struct {
    Slice text;
    bool is_first;
    Slice system; // for the first one. Its `data` is NULL if there is no system message
} UserTurn;

// The steps of a format that writes one turn after another. The user and the assistant must take turns.
typedef struct {
    bool (*user_turn)(const Renderer *renderer, UserTurn turn);
    bool (*start_reply)(const Renderer *renderer);
    bool (*calculator_part)(const Renderer *renderer, const MessagePart *part);
    bool (*end_reply)(const Renderer *renderer);
} TurnLayout;
bool render_turns(const Renderer *renderer, const Conversation *conversation, const TurnLayout *layout);

// For a format with no system role: appends the turn's text, after any system message and a blank line.
void join_system_and_user(UserTurn turn, Text *out);
// For a format with no tokens for the calculator: the model learns a call and its output as the text <<call=output>>.
bool emit_calculator_as_text(const Renderer *renderer, const MessagePart *part);
