// Chooses a tokenizer's chat format, and hands conversations to it.
#include "chat/chat.h"

#include "chat/formats/formats.h"
#include "chat/renderer.h"
#include "chat/template_run.h"
#include "os/progress.h"

// The first that recognises the tokenizer is taken. The last takes any.
static const FormatRecogniser RECOGNISERS[] = {recognise_nanochat, recognise_chatml, recognise_plain,
                                               recognise_template};

ChatFormat chat_format_of(const Tokenizer *tokenizer) {
    ChatFormat format = {0};
    for (int i = 0; i < COUNT_OF(RECOGNISERS); i++)
        if (RECOGNISERS[i](tokenizer, &format)) break;

    const char *given = tokenizer->chat_template;
    format.is_our_choice = !given || (format.jinja_template && !strcmp(given, format.jinja_template));
    if (given) format.jinja_template = given;
    return format;
}

// Only a template has a place for more than roles and content, and only for what it mentions.
static bool has_place_for(const ChatFormat *format, const Conversation *conversation, const char *name) {
    return format->runs_template && template_mentions(template_source(format, conversation), name);
}

bool chat_takes_tools(const ChatFormat *format, const Conversation *conversation) {
    return has_place_for(format, conversation, "tools");
}

static bool check_place(const Renderer *renderer, const Conversation *conversation, const char *name) {
    return has_place_for(renderer->format, conversation, name) || leave_out(renderer, name);
}

// Clients send these two with every tool result, and most templates do without them.
static bool may_go_unused(const char *name) { return !strcmp(name, "name") || !strcmp(name, "tool_call_id"); }

static bool check_fields(const Renderer *renderer, const Conversation *conversation, json_t *fields) {
    const char *name;
    const json_t *value;
    json_object_foreach(fields, name, value) {
        if (may_go_unused(name)) continue;
        if (!check_place(renderer, conversation, name)) return false;
    }
    return true;
}

static bool check_places(const Renderer *renderer, const Conversation *conversation) {
    const json_t *tools = conversation->tools;
    bool has_tools = json_is_array(tools) ? json_array_size(tools) > 0 : tools != NULL;
    if (has_tools && !check_place(renderer, conversation, "tools")) return false;
    if (!check_fields(renderer, conversation, conversation->template_arguments)) return false;
    for (size_t i = 0; i < conversation->messages.count; i++)
        if (!check_fields(renderer, conversation, conversation->messages.items[i].fields))
            return blame_message(renderer, i);
    return true;
}

bool chat_render(const ChatFormat *format, const Conversation *conversation, RenderOptions options, Ints *ids,
                 Ints *loss_mask) {
    Renderer renderer = {.format = format, .options = options, .ids = ids, .loss_mask = loss_mask};
    return check_places(&renderer, conversation) && format->render(&renderer, conversation);
}

static void drop_hints(const ChatFormat *format, const Conversation *conversation, json_t *fields, json_t *left_out) {
    const char *name;
    json_t *value;
    void *next;
    json_object_foreach_safe(fields, next, name, value) {
        if (may_go_unused(name) || !strcmp(name, "tool_calls") || has_place_for(format, conversation, name)) continue;
        json_object_set_new(left_out, name, json_true());
        json_object_del(fields, name);
    }
}

void chat_drop_hints(const ChatFormat *format, Conversation *conversation, json_t *left_out) {
    drop_hints(format, conversation, conversation->template_arguments, left_out);
    for (size_t i = 0; i < conversation->messages.count; i++)
        drop_hints(format, conversation, conversation->messages.items[i].fields, left_out);
}

void note_left_out(json_t *left_out, const char *source) {
    const char *name;
    const json_t *value;
    json_object_foreach(left_out, name, value) {
        note("Leaving %s out of %s: the model's chat format has no place for that", name, source);
    }
}
