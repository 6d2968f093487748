// ChatML, the chat format of SmolLM2 and many others. Every turn lies between the same two tokens.
//
//     <|im_start|>user\nWhat is 2+3?<|im_end|>\n<|im_start|>assistant\nIt is 5.<|im_end|>\n
//
// We run no Jinja. A tokenizer's template is compared with the usual one for ChatML, and any other is not taken.
#include "chat/formats/formats.h"
#include "chat/renderer.h"

#define TURN_START "<|im_start|>"
#define TURN_END "<|im_end|>"

static const char JINJA_TEMPLATE[] =
    "{% for message in messages %}{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + "
    "'<|im_end|>\\n' }}{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}";

static bool end_turn(const Renderer *renderer, LossMask end_token_mask) {
    return emit_special(renderer, TURN_END, end_token_mask) && emit_text(renderer, slice_of("\n"), NOT_LEARNED);
}

// The role's line and the content are encoded as one text, as Transformers does, since a token may span the two.
static bool prompt_turn(const Renderer *renderer, const char *role_line, Slice content) {
    AUTO(text_free) Text text = {0};
    text_add(&text, role_line);
    text_append(&text, content.data, content.size);
    if (!emit_special(renderer, TURN_START, NOT_LEARNED)) return false;
    if (!emit_text(renderer, text_slice(&text), NOT_LEARNED)) return false;
    return end_turn(renderer, NOT_LEARNED);
}

static bool user_turn(const Renderer *renderer, UserTurn turn) {
    if (turn.system.data && !prompt_turn(renderer, "system\n", turn.system)) return false;
    if (turn.is_first && !locate_first_header(renderer, 1, "user\n")) return false;
    return prompt_turn(renderer, "user\n", turn.text);
}

static bool start_reply(const Renderer *renderer) {
    return emit_special(renderer, TURN_START, NOT_LEARNED) && emit_text(renderer, slice_of("assistant\n"), NOT_LEARNED);
}

static bool end_reply(const Renderer *renderer) { return end_turn(renderer, LEARNED); }

static bool render(const Renderer *renderer, const Conversation *conversation) {
    static const TurnLayout layout = {.user_turn = user_turn,
                                      .start_reply = start_reply,
                                      .calculator_part = emit_calculator_as_text,
                                      .end_reply = end_reply};
    return render_turns(renderer, conversation, &layout);
}

// The text of the system turn that a template spells out. Its `data` is NULL if there is none.
static Slice find_default_system(const char *template) {
    static const char opening[] = TURN_START "system\n";
    const char *turn = strstr(template, opening);
    if (!turn) return (Slice){0};
    const char *begin = turn + strlen(opening);
    const char *end = strstr(begin, TURN_END);
    if (!end) return (Slice){0};
    return (Slice){begin, (size_t)(end - begin)};
}

// A template's skeleton is its text without what equivalent templates differ in: spaces, quotes, plus signs, how a line
// end is written, and the words of the default system message.
static void skeleton_of(const char *template, Slice default_system, Text *out) {
    const char *at = template;
    while (*at) {
        if (at == default_system.data && default_system.size) {
            at += default_system.size;
        } else if (starts_with(at, "\\n")) {
            text_add(out, "\n");
            at += 2;
        } else {
            if (!strchr(" '\"+", *at)) text_append(out, at, 1);
            at++;
        }
    }
}

static bool is_usual_template(const char *template, Slice default_system) {
    if (default_system.data && memchr(default_system.data, '\\', default_system.size))
        return false; // Jinja would unescape it
    AUTO(text_free) Text expected = {0};
    text_add(&expected, "{%formessageinmessages%}");
    if (default_system.data)
        text_add(&expected,
                 "{%ifloop.firstandmessages[0][role]!=system%}{{<|im_start|>system\n<|im_end|>\n}}{%endif%}");
    text_add(&expected, "{{<|im_start|>message[role]\nmessage[content]<|im_end|>\n}}{%endfor%}"
                        "{%ifadd_generation_prompt%}{{<|im_start|>assistant\n}}{%endif%}");
    AUTO(text_free) Text skeleton = {0};
    skeleton_of(template, default_system, &skeleton);
    return slice_equal(text_slice(&skeleton), text_slice(&expected));
}

bool recognise_chatml(const Tokenizer *tokenizer, ChatFormat *format) {
    int32_t turn_end = tokenizer_special_named(tokenizer, TURN_END);
    if (tokenizer_special_named(tokenizer, TURN_START) < 0 || turn_end < 0) return false;
    Slice default_system = {0};
    if (tokenizer->chat_template) {
        default_system = find_default_system(tokenizer->chat_template);
        if (!is_usual_template(tokenizer->chat_template, default_system)) return false;
    }
    *format = (ChatFormat){.tokenizer = tokenizer,
                           .render = render,
                           .reply_end = turn_end,
                           .default_system = default_system,
                           .jinja_template = JINJA_TEMPLATE};
    return true;
}
