// Chooses a tokenizer's chat format, and hands conversations to it.
#include "chat/chat.h"

#include "chat/formats/formats.h"
#include "chat/renderer.h"

// The first that recognises the tokenizer is taken.
static const FormatRecogniser RECOGNISERS[] = {recognise_nanochat, recognise_chatml, recognise_plain};

static bool refuse_template(const Renderer *renderer, const Conversation *conversation) {
    error_set(ERROR_FAILURE, "the tokenizer's chat_template is not supported: only ChatML is");
    return blame_message(renderer, conversation_first_turn(conversation));
}

ChatFormat chat_format_of(const Tokenizer *tokenizer) {
    ChatFormat format = {.tokenizer = tokenizer,
                         .render = refuse_template,
                         .reply_end = tokenizer_special_named(tokenizer, SPECIAL_TOKEN_NAMES[TOKEN_ASSISTANT_END])};
    for (int i = 0; i < COUNT_OF(RECOGNISERS); i++)
        if (RECOGNISERS[i](tokenizer, &format)) break;

    const char *given = tokenizer->chat_template;
    format.is_our_choice = !given || (format.jinja_template && !strcmp(given, format.jinja_template));
    if (given) format.jinja_template = given;
    return format;
}

bool chat_render(const ChatFormat *format, const Conversation *conversation, RenderOptions options, Ints *ids,
                 Ints *loss_mask) {
    Renderer renderer = {.format = format, .options = options, .ids = ids, .loss_mask = loss_mask};
    return format->render(&renderer, conversation);
}
