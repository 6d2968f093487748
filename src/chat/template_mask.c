// A template may mark the replies itself, with {% generation %} blocks. Most don't. Then a reply is what the model
// would have had to generate: it starts where the prompt for it ends, and runs through its end token.
//
// That prompt is usually a prefix of the whole rendering, but not always. Qwen3's template drops the reasoning of
// earlier turns, and may open a reply with a <think> block that it later leaves out. Then the two renderings are lined
// up by counting their end tokens, and only the text after the last of those is compared.
#include "chat/template_mask.h"

bool is_turn_end(const ChatFormat *format, int32_t token) {
    const Ints *ends = &format->tokenizer->end_tokens;
    for (size_t i = 0; i < ends->count; i++)
        if (ends->items[i] == token) return true;
    return token == format->reply_end;
}

// Gives `value` to every token that holds any of these bytes.
static void mask_bytes(const RenderedChat *whole, size_t begin, size_t end, LossMask value, int32_t *mask) {
    if (begin >= end) return;
    for (size_t i = rendered_chat_token_at(whole, begin); i < whole->ids.count && whole->ranges.items[i].begin < end;
         i++)
        mask[i] = value;
}

// Whether the template itself wrote all these bytes, so that no message has a share in them.
static bool is_templates_own(const JinjaOutput *output, size_t begin, size_t end) {
    for (size_t i = 0; i < output->trusted.count; i++)
        if (output->trusted.items[i].start <= begin && end <= output->trusted.items[i].end) return true;
    return begin == end;
}

static size_t count_turn_ends(const ChatFormat *format, const RenderedChat *chat) {
    size_t count = 0;
    for (size_t i = 0; i < chat->ids.count; i++)
        if (is_turn_end(format, chat->ids.items[i])) count++;
    return count;
}

// The byte after the first `count` end tokens, or the end of the text if there are fewer.
static size_t skip_turn_ends(const ChatFormat *format, const RenderedChat *chat, size_t count) {
    if (count == 0) return 0;
    for (size_t i = 0; i < chat->ids.count; i++) {
        if (is_turn_end(format, chat->ids.items[i])) count--;
        if (count == 0) return chat->ranges.items[i].end;
    }
    return chat->output.text.count;
}

static bool fail_to_find_reply(void) {
    return fail("the chat template does not show where this reply lies: mark its replies with {%% generation %%}");
}

// For a `part` that is no prefix of `whole`: finds the byte of `whole` at which it ends.
static bool line_up(const ChatFormat *format, const RenderedChat *part, const RenderedChat *whole, size_t *offset) {
    const Text *part_text = &part->output.text;
    const Text *whole_text = &whole->output.text;
    size_t turn_ends = count_turn_ends(format, part);
    size_t in_part = skip_turn_ends(format, part, turn_ends);
    size_t in_whole = skip_turn_ends(format, whole, turn_ends);
    size_t same = 0;
    while (in_part + same < part_text->count && in_whole + same < whole_text->count &&
           part_text->items[in_part + same] == whole_text->items[in_whole + same])
        same++;

    // What is left over must be the template's own, such as "<think>". Otherwise a message has moved.
    if (!is_templates_own(&part->output, in_part + same, part_text->count)) return fail_to_find_reply();
    // The reply's first bytes may have matched the template's by chance.
    while (same > 0 && is_templates_own(&part->output, in_part + same - 1, in_part + same) &&
           !is_templates_own(&whole->output, in_whole + same - 1, in_whole + same))
        same--;
    *offset = in_whole + same;
    return true;
}

// Renders the first `count` messages, and finds the byte of `whole` at which they end.
static bool find_end_of_messages(const ChatFormat *format, TemplateRun *run, size_t count, bool add_generation_prompt,
                                 const RenderedChat *whole, size_t *offset) {
    AUTO(rendered_chat_free) RenderedChat part = {0};
    if (!template_run_render(run, count, add_generation_prompt, &part.output)) return false;
    Slice part_text = text_slice(&part.output.text);
    Slice whole_text = text_slice(&whole->output.text);
    if (part_text.size <= whole_text.size && memcmp(part_text.data, whole_text.data, part_text.size) == 0) {
        *offset = part_text.size;
        return true;
    }
    return rendered_chat_encode(&part, format->tokenizer) && line_up(format, &part, whole, offset);
}

// The byte after the first end token from `begin` on, or NOT_RENDERED.
static size_t find_end_token(const ChatFormat *format, const RenderedChat *whole, size_t begin) {
    if (format->omits_reply_end) return NOT_RENDERED;
    for (size_t i = rendered_chat_token_at(whole, begin); i < whole->ids.count; i++)
        if (is_turn_end(format, whole->ids.items[i])) return whole->ranges.items[i].end;
    return NOT_RENDERED;
}

static bool mask_reply(const ChatFormat *format, TemplateRun *run, size_t index, const RenderedChat *whole,
                       LossMask value, int32_t *mask) {
    if (index == 0) return fail("its role is \"assistant\", and a reply needs a message before it");
    size_t begin;
    if (!find_end_of_messages(format, run, index, true, whole, &begin)) return false;

    // A reply may have no end token, and a tool call may end with one that the model's files don't list. Neither must
    // run on into the next message.
    size_t end = find_end_token(format, whole, begin);
    bool calls_tools = json_object_get(json_array_get(run->messages, index), "tool_calls") != NULL;
    if (end == NOT_RENDERED || calls_tools) {
        size_t message_end;
        if (find_end_of_messages(format, run, index + 1, false, whole, &message_end))
            end = MIN(end, message_end);
        else if (end == NOT_RENDERED)
            return false;
    }
    mask_bytes(whole, begin, end, value, mask);
    return true;
}

// If there is a {% generation %} block for each reply, they belong together in order. Otherwise it returns false.
static bool mask_block_by_block(const Conversation *conversation, const RenderedChat *whole, int32_t *mask) {
    const JinjaSpans *blocks = &whole->output.generation;
    size_t replies = 0;
    for (size_t i = 0; i < conversation->messages.count; i++)
        if (conversation->messages.items[i].role == ROLE_ASSISTANT) replies++;
    if (replies != blocks->count) return false;

    const JinjaSpan *block = blocks->items;
    for (size_t i = 0; i < conversation->messages.count; i++) {
        const Message *message = &conversation->messages.items[i];
        if (message->role != ROLE_ASSISTANT) continue;
        if (!message->is_context) mask_bytes(whole, block->start, block->end, LEARNED, mask);
        block++;
    }
    return true;
}

bool mask_replies(const Renderer *renderer, const Conversation *conversation, TemplateRun *run,
                  const RenderedChat *whole, int32_t *mask) {
    if (mask_block_by_block(conversation, whole, mask)) return true;
    const JinjaSpans *blocks = &whole->output.generation;
    for (size_t i = 0; i < blocks->count; i++)
        mask_bytes(whole, blocks->items[i].start, blocks->items[i].end, LEARNED, mask);

    // With blocks, the replies that are only context must be found and taken out. Without, the others must be put in.
    bool has_blocks = blocks->count > 0;
    for (size_t i = 0; i < conversation->messages.count; i++) {
        const Message *message = &conversation->messages.items[i];
        if (message->role != ROLE_ASSISTANT || message->is_context != has_blocks) continue;
        if (!mask_reply(renderer->format, run, i, whole, has_blocks ? NOT_LEARNED : LEARNED, mask))
            return blame_message(renderer, i);
    }
    return true;
}
