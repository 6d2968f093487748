// Renders the whole conversation, and takes off what the format puts after the last message's text.
#include "chat/prefill.h"

#include "chat/marks.h"
#include "chat/reasoning.h"
#include "chat/template_run.h"

// The text follows the tokens that open any reply.
static bool render_after_generation_prompt(const ChatFormat *format, const Conversation *conversation, Slice text,
                                           Ints *ids) {
    Conversation earlier = *conversation; // borrows
    earlier.messages.count--;
    if (!chat_render(format, &earlier, (RenderOptions){.add_generation_prompt = true}, ids, NULL)) return false;

    bool is_opened = reasoning_splitter_for(format->tokenizer, ids, slice_of("")).state == REASONING_OPENED;
    if (is_opened && text.size) text = trim_start(slice_from(trim_start(text), strlen(REASONING_OPEN)));
    return text.size == 0 || tokenizer_encode(format->tokenizer, text, ids);
}

// The template gets a marker after the text, and its output is cut there. So white space at the end of the text
// survives a template that trims.
static bool render_up_to_marker(const ChatFormat *format, const Conversation *conversation, Ints *ids) {
    AUTO(template_run_close) TemplateRun run = {0};
    if (!template_run_open(&run, format, conversation)) return false;
    size_t count = conversation->messages.count;
    json_t *last = json_array_get(run.messages, count - 1);
    Slice content = json_slice(json_object_get(last, "content"));
    AUTO(text_free) Text marked = {0};
    text_append(&marked, content.data, content.size);
    text_add(&marked, CONTENT_MARKER);
    json_object_set_new(last, "content", json_stringn(marked.items, marked.count));

    AUTO(rendered_chat_free) RenderedChat chat = {0};
    if (!template_run_render(&run, count, false, &chat.output)) return false;
    Text *text = &chat.output.text;
    size_t end = text->count; // a message may spell the marker too, and ours is the last
    while (end > 0 && !starts_with(text->items + end, CONTENT_MARKER)) end--;
    if (end == 0) return fail("the tokenizer's chat_template leaves out the reply that is to be continued");
    text->count = end;
    text->items[end] = '\0';
    JinjaSpans *trusted = &chat.output.trusted; // the marker is a message's text, so no span crosses it
    while (trusted->count && trusted->items[trusted->count - 1].start >= end) trusted->count--;

    if (!rendered_chat_encode(&chat, format->tokenizer)) return false;
    ints_append(ids, chat.ids.items, chat.ids.count);
    return true;
}

bool chat_render_prefilled(const ChatFormat *format, const Conversation *conversation, Ints *ids) {
    const Message *last = &conversation->messages.items[conversation->messages.count - 1];
    Slice text = text_slice(&last->content);
    bool is_empty = !text.size && !last->parts.count && !last->ids.count && !json_object_size(last->fields);
    // A template would take unfinished reasoning for the answer, and put a block of its own before it.
    if (is_empty || (model_reasons(format->tokenizer) && ends_inside_reasoning(text)))
        return render_after_generation_prompt(format, conversation, text, ids);

    // This also checks that the format has a place for everything in the conversation.
    AUTO(ints_free) Ints closed = {0};
    if (!chat_render(format, conversation, (RenderOptions){0}, &closed, NULL)) return false;
    if (format->runs_template) return render_up_to_marker(format, conversation, ids);
    ints_append(ids, closed.items, closed.count - 1); // our own formats close a reply with one token
    return true;
}
