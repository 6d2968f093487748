// ChatML, the chat format of SmolLM2 and many others. Every turn lies between the same two tokens.
//
//     <|im_start|>user\nWhat is 2+3?<|im_end|>\n<|im_start|>assistant\nIt is 5.<|im_end|>\n
//
// This file is for a tokenizer that has those tokens, and either no template or the usual one for ChatML. It writes
// turns itself where that differs from running the template, or is faster: see `render`.
#include "chat/formats/formats.h"
#include "chat/renderer.h"
#include "chat/template_run.h"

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

static const TurnLayout LAYOUT = {.user_turn = user_turn,
                                  .start_reply = start_reply,
                                  .calculator_part = emit_calculator_as_text,
                                  .end_reply = end_reply};

static bool has_reply_in_pieces(const Conversation *conversation) {
    for (size_t i = 0; i < conversation->messages.count; i++)
        if (conversation->messages.items[i].ids.count || conversation->messages.items[i].parts.count) return true;
    return false;
}

// Writing turns keeps a generated reply's ids, and encodes each reply apart from its header, which is what stored runs
// were trained on. The template gives the same ids unless a reply starts with white space or has calculator calls.
static bool render(const Renderer *renderer, const Conversation *conversation) {
    size_t misplaced;
    const ChatFormat *format = renderer->format;
    bool uses_default = template_source(format, conversation) == format->jinja_template; // and not one for tools
    bool is_plain = uses_default && conversation_alternates(conversation, &misplaced);
    bool needs_turns = renderer->loss_mask || has_reply_in_pieces(conversation);
    if (is_plain && needs_turns) return render_turns(renderer, conversation, &LAYOUT);
    return render_template(renderer, conversation);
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

static bool renders_alike(const ChatFormat *format, bool has_system, bool add_generation_prompt) {
    AUTO(conversation_free) Conversation probe = {0};
    if (has_system) conversation_add(&probe, ROLE_SYSTEM, slice_of("s"));
    conversation_add(&probe, ROLE_USER, slice_of("a"));
    conversation_add(&probe, ROLE_ASSISTANT, slice_of("b"));
    AUTO(ints_free) Ints by_turns = {0};
    AUTO(ints_free) Ints by_template = {0};
    Renderer renderer = {
        .format = format, .options = {.add_generation_prompt = add_generation_prompt}, .ids = &by_turns};
    if (!render_turns(&renderer, &probe, &LAYOUT)) return false;
    renderer.ids = &by_template;
    if (!render_template(&renderer, &probe)) return false;
    return by_turns.count == by_template.count &&
           memcmp(by_turns.items, by_template.items, by_turns.count * sizeof *by_turns.items) == 0;
}

// A skeleton shows that the template has the usual logic, and rendering shows that no space in it changes the text.
static bool follows_template(const ChatFormat *format) {
    const Tokenizer *tokenizer = format->tokenizer;
    return tokenizer_is_simple(tokenizer) && is_usual_template(tokenizer->chat_template, format->default_system) &&
           renders_alike(format, false, true) && renders_alike(format, true, false);
}

bool recognise_chatml(const Tokenizer *tokenizer, ChatFormat *format) {
    int32_t turn_end = tokenizer_special_named(tokenizer, TURN_END);
    if (tokenizer_special_named(tokenizer, TURN_START) < 0 || turn_end < 0) return false;
    ChatFormat chatml = {.tokenizer = tokenizer,
                         .render = render,
                         .reply_end = turn_end,
                         .jinja_template = JINJA_TEMPLATE,
                         .runs_template = true};
    if (tokenizer->chat_template) {
        chatml.default_system = find_default_system(tokenizer->chat_template);
        if (!follows_template(&chatml)) return false;
    }
    *format = chatml;
    return true;
}
