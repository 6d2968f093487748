// A chat format for a model with no tokens for turns, such as GPT-2. Its BOS token also ends a reply.
//
//     <|endoftext|>User: What is 2+3?\nAssistant:\nIt is 5.<|endoftext|>
#include "chat/formats/formats.h"
#include "chat/renderer.h"

// A tokenizer that we exported has this very text, and is recognised by it.
static const char JINJA_TEMPLATE[] = JINJA_JOIN_SYSTEM "{{ 'User: ' + text + '\\n' }}{% else %}"
                                                       "{{ 'Assistant:\\n' + text + eos_token }}{% endif %}{% endfor %}"
                                                       "{% if add_generation_prompt %}{{ 'Assistant:\\n' }}{% endif %}";

static bool user_turn(const Renderer *renderer, UserTurn turn) {
    if (turn.is_first) {
        if (!locate_first_header(renderer, 1, "User:")) return false; // the space belongs to the next word's token
        emit_token(renderer, renderer->format->tokenizer->bos, NOT_LEARNED);
    }
    AUTO(text_free) Text text = {0};
    text_add(&text, "User: ");
    join_system_and_user(turn, &text);
    text_add(&text, "\n");
    return emit_text(renderer, text_slice(&text), NOT_LEARNED);
}

static bool start_reply(const Renderer *renderer) { return emit_text(renderer, slice_of("Assistant:\n"), NOT_LEARNED); }

static bool end_reply(const Renderer *renderer) {
    emit_token(renderer, renderer->format->reply_end, LEARNED);
    return true;
}

static bool render(const Renderer *renderer, const Conversation *conversation) {
    static const TurnLayout layout = {.user_turn = user_turn,
                                      .start_reply = start_reply,
                                      .calculator_part = emit_calculator_as_text,
                                      .end_reply = end_reply};
    return render_turns(renderer, conversation, &layout);
}

bool recognise_plain(const Tokenizer *tokenizer, ChatFormat *format) {
    if (tokenizer->chat_template && strcmp(tokenizer->chat_template, JINJA_TEMPLATE) != 0) return false;
    *format = (ChatFormat){
        .tokenizer = tokenizer, .render = render, .reply_end = tokenizer->bos, .jinja_template = JINJA_TEMPLATE};
    return true;
}
