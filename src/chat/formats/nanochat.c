// nanochat's own chat format. It has no system role: a system message is joined to the first user message.
//
//     <|bos|><|user_start|>What is 2+3?<|user_end|>
//     <|assistant_start|><|python_start|>2+3<|python_end|><|output_start|>5<|output_end|>It is 5.<|assistant_end|>
#include "chat/formats/formats.h"
#include "chat/renderer.h"

static const char JINJA_TEMPLATE[] =
    JINJA_JOIN_SYSTEM "{{ '<|user_start|>' + text + '<|user_end|>' }}{% else %}"
                      "{{ '<|assistant_start|>' + text + '<|assistant_end|>' }}{% endif %}{% endfor %}"
                      "{% if add_generation_prompt %}{{ '<|assistant_start|>' }}{% endif %}";

static bool emit_between(const Renderer *renderer, SpecialToken start, Slice text, SpecialToken end, LossMask mask) {
    if (!emit_special(renderer, SPECIAL_TOKEN_NAMES[start], mask)) return false;
    if (!emit_text(renderer, text, mask)) return false;
    return emit_special(renderer, SPECIAL_TOKEN_NAMES[end], mask);
}

static bool user_turn(const Renderer *renderer, UserTurn turn) {
    if (turn.is_first) {
        if (!locate_first_header(renderer, 2, "")) return false; // <|bos|><|user_start|>
        emit_token(renderer, renderer->format->tokenizer->bos, NOT_LEARNED);
    }
    AUTO(text_free) Text text = {0};
    join_system_and_user(turn, &text);
    return emit_between(renderer, TOKEN_USER_START, text_slice(&text), TOKEN_USER_END, NOT_LEARNED);
}

static bool start_reply(const Renderer *renderer) {
    return emit_special(renderer, SPECIAL_TOKEN_NAMES[TOKEN_ASSISTANT_START], NOT_LEARNED);
}

// The model learns to write a call, but not its output, which the calculator will supply.
static bool calculator_part(const Renderer *renderer, const MessagePart *part) {
    Slice text = text_slice(&part->text);
    if (part->kind == PART_CALCULATOR_CALL)
        return emit_between(renderer, TOKEN_PYTHON_START, text, TOKEN_PYTHON_END, LEARNED);
    return emit_between(renderer, TOKEN_OUTPUT_START, text, TOKEN_OUTPUT_END, NOT_LEARNED);
}

static bool end_reply(const Renderer *renderer) {
    return emit_special(renderer, SPECIAL_TOKEN_NAMES[TOKEN_ASSISTANT_END], LEARNED);
}

static bool render(const Renderer *renderer, const Conversation *conversation) {
    static const TurnLayout layout = {
        .user_turn = user_turn, .start_reply = start_reply, .calculator_part = calculator_part, .end_reply = end_reply};
    return render_turns(renderer, conversation, &layout);
}

bool recognise_nanochat(const Tokenizer *tokenizer, ChatFormat *format) {
    if (tokenizer_special_named(tokenizer, SPECIAL_TOKEN_NAMES[TOKEN_USER_START]) < 0) return false;
    *format = (ChatFormat){.tokenizer = tokenizer,
                           .render = render,
                           .reply_end = tokenizer_special_named(tokenizer, SPECIAL_TOKEN_NAMES[TOKEN_ASSISTANT_END]),
                           .jinja_template = JINJA_TEMPLATE};
    return true;
}
