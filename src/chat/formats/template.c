// The chat format that a tokenizer's own Jinja template describes. The template writes the conversation as one text,
// which is then encoded, as in Transformers' apply_chat_template.
#include "chat/formats/formats.h"
#include "chat/renderer.h"
#include "chat/template_mask.h"

// ---- Messages that a template passes over ----

// Many templates skip a message whose role they don't expect, with no error. These kinds are checked for that.
typedef enum { FIRST_SYSTEM, LATER_SYSTEM, TOOL_RESULT, CHECKED_KINDS, ALWAYS_RENDERED = CHECKED_KINDS } MessageKind;

static MessageKind kind_of(const Conversation *conversation, size_t index) {
    ChatRole role = conversation->messages.items[index].role;
    if (role == ROLE_SYSTEM) return index == 0 ? FIRST_SYSTEM : LATER_SYSTEM;
    return role == ROLE_TOOL ? TOOL_RESULT : ALWAYS_RENDERED;
}

// A check takes a rendering, so the first message of each kind stands for the rest.
static bool check_messages_are_rendered(const Renderer *renderer, const Conversation *conversation, TemplateRun *run) {
    static const char *const names[CHECKED_KINDS] = {[FIRST_SYSTEM] = "a system message",
                                                     [LATER_SYSTEM] = "a system message after the first message",
                                                     [TOOL_RESULT] = "a message with the role \"tool\""};
    bool was_checked[CHECKED_KINDS] = {false};
    for (size_t i = 0; i < conversation->messages.count; i++) {
        MessageKind kind = kind_of(conversation, i);
        if (kind == ALWAYS_RENDERED || was_checked[kind]) continue;
        was_checked[kind] = true;
        size_t offset;
        if (!template_run_locate(run, i, renderer->options.add_generation_prompt, &offset)) return false;
        if (offset == NOT_RENDERED && !leave_out(renderer, names[kind])) return blame_message(renderer, i);
    }
    return true;
}

// ---- Rendering ----

// Answers RenderOptions.first_header. The header ends where the first user message's content begins. It starts at the
// first special token after the turn before, or with the text if there is no turn before.
static bool find_first_header(const Renderer *renderer, const Conversation *conversation, TemplateRun *run,
                              const RenderedChat *chat) {
    const ChatFormat *format = renderer->format;
    size_t index = conversation_first_turn(conversation);
    size_t offset = NOT_RENDERED;
    if (index < conversation->messages.count &&
        !template_run_locate(run, index, renderer->options.add_generation_prompt, &offset))
        return false;
    size_t end = offset == NOT_RENDERED ? 0 : rendered_chat_token_at(chat, offset);
    size_t begin = end;
    while (begin > 0 && !is_turn_end(format, chat->ids.items[begin - 1])) begin--;
    while (begin > 0 && begin < end && !tokenizer_token(format->tokenizer, chat->ids.items[begin]).is_special) begin++;
    size_t earlier_ids = renderer->ids->count;
    *renderer->options.first_header = (TokenSpan){earlier_ids + begin, earlier_ids + end};
    return true;
}

bool render_template(const Renderer *renderer, const Conversation *conversation) {
    const RenderOptions *options = &renderer->options;
    AUTO(template_run_close) TemplateRun run = {0};
    AUTO(rendered_chat_free) RenderedChat chat = {0};
    if (!template_run_open(&run, renderer->format, conversation)) return false;
    if (!template_run_render(&run, conversation->messages.count, options->add_generation_prompt, &chat.output))
        return false;
    if (!check_messages_are_rendered(renderer, conversation, &run)) return false;
    if (!rendered_chat_encode(&chat, renderer->format->tokenizer)) return false;
    if (!chat.ids.count) return fail("the tokenizer's chat_template gives no tokens for this conversation");
    if (options->first_header && !find_first_header(renderer, conversation, &run, &chat)) return false;

    AUTO_FREE int32_t *mask = NEW(int32_t, chat.ids.count); // NOT_LEARNED
    if (renderer->loss_mask && !mask_replies(renderer, conversation, &run, &chat, mask)) return false;
    for (size_t i = 0; i < chat.ids.count; i++) emit_token(renderer, chat.ids.items[i], (LossMask)mask[i]);
    return true;
}

// ---- The token that ends a reply ----

static bool is_blank(Slice text) { return strspn(text.data, " \t\r\n") == text.size; }

// Renders a short conversation, and takes the added token that follows the reply. -1 if there is none.
static int32_t find_reply_end(const ChatFormat *format) {
    AUTO(conversation_free) Conversation probe = {0};
    conversation_add(&probe, ROLE_USER, slice_of("a"));
    conversation_add(&probe, ROLE_ASSISTANT, slice_of(CONTENT_MARKER));
    conversation_add(&probe, ROLE_USER, slice_of("b"));
    AUTO(template_run_close) TemplateRun run = {0};
    AUTO(rendered_chat_free) RenderedChat chat = {0};
    if (!template_run_open(&run, format, &probe)) return -1;
    if (!template_run_render(&run, probe.messages.count, true, &chat.output)) return -1;
    if (!rendered_chat_encode(&chat, format->tokenizer)) return -1;

    const char *text = text_slice(&chat.output.text).data;
    const char *reply = strstr(text, CONTENT_MARKER);
    if (!reply) return -1;
    size_t after_reply = (size_t)(reply - text) + strlen(CONTENT_MARKER);
    for (size_t i = rendered_chat_token_at(&chat, after_reply); i < chat.ids.count; i++) {
        Token token = tokenizer_token(format->tokenizer, chat.ids.items[i]);
        if (is_blank(token.bytes)) continue;
        return token.is_added ? chat.ids.items[i] : -1;
    }
    return -1;
}

bool recognise_template(const Tokenizer *tokenizer, ChatFormat *format) {
    *format = (ChatFormat){.tokenizer = tokenizer, .render = render_template, .runs_template = true};
    format->reply_end = find_reply_end(format);
    format->omits_reply_end = format->reply_end < 0;
    if (format->omits_reply_end && tokenizer->end_tokens.count) format->reply_end = tokenizer->end_tokens.items[0];
    return true;
}
