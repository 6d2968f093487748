// Appends tokens and their loss mask, and walks through a conversation's turns.
#include "chat/renderer.h"

// Gives `mask` to the ids that have none yet.
static void extend_mask(const Renderer *renderer, LossMask mask) {
    if (!renderer->loss_mask) return;
    while (renderer->loss_mask->count < renderer->ids->count) PUSH(renderer->loss_mask, mask);
}

void emit_token(const Renderer *renderer, int32_t id, LossMask mask) {
    PUSH(renderer->ids, id);
    extend_mask(renderer, mask);
}

bool emit_special(const Renderer *renderer, const char *name, LossMask mask) {
    int32_t id = tokenizer_special_named(renderer->format->tokenizer, name);
    if (id < 0) return fail("the tokenizer has no %s token, so it cannot hold a conversation", name);
    emit_token(renderer, id, mask);
    return true;
}

bool emit_text(const Renderer *renderer, Slice text, LossMask mask) {
    if (!text.size) return true;
    if (!tokenizer_encode(renderer->format->tokenizer, text, renderer->ids)) return false;
    extend_mask(renderer, mask);
    return true;
}

bool locate_first_header(const Renderer *renderer, size_t special_count, const char *text) {
    if (!renderer->options.first_header) return true;
    AUTO(ints_free) Ints text_ids = {0};
    if (!tokenizer_encode(renderer->format->tokenizer, slice_of(text), &text_ids)) return false;
    size_t begin = renderer->ids->count;
    *renderer->options.first_header = (TokenSpan){begin, begin + special_count + text_ids.count};
    return true;
}

bool blame_message(const Renderer *renderer, size_t index) {
    if (!renderer->options.numbers_messages) return false;
    return fail_in("message %zu", index + 1);
}

bool leave_out(const Renderer *renderer, const char *name) {
    if (!renderer->options.left_out) return fail("the model's chat format has no place for %s", name);
    json_object_set_new(renderer->options.left_out, name, json_true());
    return true;
}

void join_system_and_user(UserTurn turn, Text *out) {
    if (turn.system.data) {
        text_append(out, turn.system.data, turn.system.size);
        text_add(out, "\n\n");
    }
    text_append(out, turn.text.data, turn.text.size);
}

bool emit_calculator_as_text(const Renderer *renderer, const MessagePart *part) {
    bool is_call = part->kind == PART_CALCULATOR_CALL;
    if (!emit_text(renderer, slice_of(is_call ? "<<" : "="), LEARNED)) return false;
    if (!emit_text(renderer, text_slice(&part->text), LEARNED)) return false;
    if (is_call) return true;
    return emit_text(renderer, slice_of(">>"), LEARNED);
}

static bool render_learned_reply(const Renderer *renderer, const Message *reply, const TurnLayout *layout) {
    if (!layout->start_reply(renderer)) return false;
    if (!emit_text(renderer, text_slice(&reply->content), LEARNED)) return false;
    for (size_t i = 0; i < reply->parts.count; i++) {
        const MessagePart *part = &reply->parts.items[i];
        bool ok = part->kind == PART_TEXT ? emit_text(renderer, text_slice(&part->text), LEARNED)
                                          : layout->calculator_part(renderer, part);
        if (!ok) return false;
    }
    for (size_t i = 0; i < reply->ids.count; i++) emit_token(renderer, reply->ids.items[i], LEARNED);
    return layout->end_reply(renderer);
}

static bool render_reply(const Renderer *renderer, const Message *reply, const TurnLayout *layout) {
    size_t begin = renderer->ids->count;
    if (!render_learned_reply(renderer, reply, layout)) return false;
    if (!reply->is_context || !renderer->loss_mask) return true;
    for (size_t i = begin; i < renderer->loss_mask->count; i++) renderer->loss_mask->items[i] = NOT_LEARNED;
    return true;
}

static bool check_turns(const Conversation *conversation) {
    size_t misplaced;
    if (conversation_alternates(conversation, &misplaced)) return true;
    const Message *messages = conversation->messages.items;
    bool follows_user = misplaced > 0 && messages[misplaced - 1].role == ROLE_USER;
    error_set(ERROR_FAILURE, "its role is \"%s\" where \"%s\" must come", ROLE_NAMES[messages[misplaced].role],
              ROLE_NAMES[follows_user ? ROLE_ASSISTANT : ROLE_USER]);
    return fail_in("message %zu", misplaced + 1);
}

bool render_turns(const Renderer *renderer, const Conversation *conversation, const TurnLayout *layout) {
    if (!check_turns(conversation)) return false;
    const Message *messages = conversation->messages.items;
    size_t first = conversation_first_turn(conversation);
    Slice system = first ? text_slice(&messages[0].content) : renderer->format->default_system;
    for (size_t i = first; i < conversation->messages.count; i++) {
        bool ok;
        if (messages[i].role == ROLE_ASSISTANT) {
            ok = render_reply(renderer, &messages[i], layout);
        } else {
            UserTurn turn = {.text = text_slice(&messages[i].content), .is_first = i == first};
            if (turn.is_first) turn.system = system;
            ok = layout->user_turn(renderer, turn);
        }
        if (!ok) return blame_message(renderer, i);
    }
    if (!renderer->options.add_generation_prompt) return true;
    return layout->start_reply(renderer);
}
