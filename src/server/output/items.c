// The response of /v1/responses. Its one choice becomes a list of items: reasoning, a message, and function calls.
//
//     {"id": ..., "object": "response", "status": "completed", "usage": {...}, and the request's settings,
//      "output": [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hi"}]}]}
//
// A stream sends the response with no output, then each item in turn, and then the whole response. An item's events:
//
//     output_item.added, content_part.added, KIND.delta ..., KIND.done, content_part.done, output_item.done
//
// A call has no parts, and so not those two events.
#include "server/json_output.h"
#include "server/output/formats.h"

typedef enum { ITEM_REASONING, ITEM_MESSAGE, ITEM_CALL } ItemKind;

static const struct {
    const char *type, *id_prefix;
    const char *text_type; // of its part, and in the names of its events
} KINDS[] = {
    [ITEM_REASONING] = {"reasoning", "rs", "reasoning_text"},
    [ITEM_MESSAGE] = {"message", "msg", "output_text"},
    [ITEM_CALL] = {"function_call", "fc", "function_call_arguments"},
};

typedef struct {
    ItemKind kind;
    size_t index; // in the output
    size_t call;  // among the calls
    const Text *text;
} Item;

// ---- The items so far ----

static size_t count_reasoning(const Choice *choice) { return choice->reasoning.count ? 1 : 0; }

// A reply that ends with no text and no call has an empty message.
static size_t count_messages(const Choice *choice) {
    return choice->text.count || (choice->ending && !choice->parser.calls.count) ? 1 : 0;
}

static size_t count_items(const Choice *choice) {
    return count_reasoning(choice) + count_messages(choice) + choice->parser.calls.count;
}

static Item item_at(const Choice *choice, size_t index) {
    size_t first_call = count_reasoning(choice) + count_messages(choice);
    if (index < count_reasoning(choice)) return (Item){ITEM_REASONING, index, 0, &choice->reasoning};
    if (index < first_call) return (Item){ITEM_MESSAGE, index, 0, &choice->text};
    return (Item){ITEM_CALL, index, index - first_call, &choice->parser.calls.items[index - first_call].arguments};
}

// ---- The objects. json_object_set_new, and an "o" in json_pack, take over their value ----

static json_t *item_id(const Completion *completion, Item item) {
    return json_sprintf("%s_%s_%zu", KINDS[item.kind].id_prefix, completion->serial, item.index);
}

// Those of all the tokens so far. They stay in the choice, since several events repeat them.
static json_t *logprobs_of(const Choice *choice) {
    json_t *list = json_object_get(choice->unsent_logprobs, "content");
    return list ? json_incref(list) : json_array();
}

// In these two, an item that is not done has no text yet.
static json_t *part_object(const Completion *completion, Item item, bool is_done) {
    json_t *text = is_done ? json_from_text(item.text) : json_string("");
    json_t *part = json_pack("{s:s, s:o}", "type", KINDS[item.kind].text_type, "text", text);
    if (item.kind != ITEM_MESSAGE) return part;
    json_object_set_new(part, "annotations", json_array());
    json_object_set_new(part, "logprobs", is_done ? logprobs_of(completion->choices) : json_array());
    return part;
}

static json_t *item_object(const Completion *completion, Item item, bool is_done) {
    const Choice *choice = completion->choices;
    bool is_cut = choice->ending == ENDED_BY_LENGTH && item.index + 1 == count_items(choice);
    const char *done_status = is_cut ? "incomplete" : "completed";
    json_t *object = json_pack("{s:o, s:s, s:s}", "id", item_id(completion, item), "type", KINDS[item.kind].type,
                               "status", is_done ? done_status : "in_progress");
    if (item.kind == ITEM_CALL) {
        json_object_set_new(object, "call_id", completion_call_id(completion, 0, item.call));
        json_object_set_new(object, "name", json_string(choice_tool_name(choice, item.call)));
        json_object_set_new(object, "arguments", is_done ? json_from_text(item.text) : json_string(""));
        return object;
    }
    if (item.kind == ITEM_MESSAGE) json_object_set_new(object, "role", json_string("assistant"));
    if (item.kind == ITEM_REASONING) json_object_set_new(object, "summary", json_array());
    json_object_set_new(object, "content",
                        is_done ? json_pack("[o]", part_object(completion, item, true)) : json_array());
    return object;
}

static json_t *usage_object(const Completion *completion) {
    TokenCounts counts = completion_count_tokens(completion);
    json_t *usage = json_object();
    json_object_set_new(usage, "input_tokens", json_integer(counts.prompt));
    // OpenAI's schema requires the second count, which is for billing.
    json_object_set_new(usage, "input_tokens_details",
                        json_pack("{s:I, s:i}", "cached_tokens", counts.cached, "cache_write_tokens", 0));
    json_object_set_new(usage, "output_tokens", json_integer(counts.reply));
    json_object_set_new(usage, "output_tokens_details", json_pack("{s:I}", "reasoning_tokens", counts.reasoning));
    json_object_set_new(usage, "total_tokens", json_integer(counts.prompt + counts.reply));
    return usage;
}

static const char *status_of(const Choice *choice) {
    if (!choice->ending) return "in_progress";
    return choice->ending == ENDED_BY_LENGTH ? "incomplete" : "completed";
}

// It has output and usage only once the reply has ended.
static json_t *response_object(const Completion *completion) {
    const Request *request = &completion->request;
    const Choice *choice = completion->choices;
    json_t *output = json_array();
    for (size_t i = 0; choice->ending && i < count_items(choice); i++)
        json_array_append_new(output, item_object(completion, item_at(choice, i), true));
    bool is_cut = choice->ending == ENDED_BY_LENGTH;

    json_t *response =
        json_pack("{s:s, s:n, s:n, s:b}", "object", "response", "error", "previous_response_id", "store", false);
    json_object_set_new(response, "id", json_sprintf("resp_%s", completion->serial));
    json_object_set_new(response, "created_at", json_integer(completion->created));
    json_object_set_new(response, "model", json_from_path(request->served->name));
    json_object_set_new(response, "status", json_string(status_of(choice)));
    json_object_set_new(response, "incomplete_details",
                        is_cut ? json_pack("{s:s}", "reason", "max_output_tokens") : json_null());
    json_object_set_new(response, "output", output);
    json_object_set_new(response, "usage", choice->ending ? usage_object(completion) : json_null());
    json_object_set_new(response, "temperature", json_real(choice->job.sampling.temperature));
    json_object_set_new(response, "top_p", json_real(choice->job.sampling.top_p));
    if (request->forgotten_turns > 0)
        json_object_set_new(response, "forgotten_turns", json_integer((json_int_t)request->forgotten_turns));
    json_object_update_new(response, json_loads(request->settings_json.items, JSON_ALLOW_NUL, NULL));
    return response;
}

// ---- Events ----

// Its type is "response.SUBJECT.VERB", or with no subject "response.VERB". Takes over `members`.
static void write_event(Completion *completion, const char *subject, const char *verb, json_t *members, Text *out) {
    AUTO_FREE char *type = format_string("response.%s%s%s", subject, *subject ? "." : "", verb);
    AUTO_JSON json_t *event = json_pack("{s:s, s:I}", "type", type, "sequence_number", (json_int_t)completion->events);
    completion->events++;
    json_object_update_new(event, members);
    text_printf(out, "event: %s\n", type);
    append_event(event, out);
}

static void write_item_event(Completion *completion, Item item, bool is_done, Text *out) {
    json_t *members =
        json_pack("{s:I, s:o}", "output_index", (json_int_t)item.index, "item", item_object(completion, item, is_done));
    write_event(completion, "output_item", is_done ? "done" : "added", members, out);
}

// The members of an event about something within an item: `value`, and where it belongs.
static json_t *within_item(const Completion *completion, Item item, const char *name, json_t *value) {
    json_t *members = json_pack("{s:o, s:I, s:o}", "item_id", item_id(completion, item), "output_index",
                                (json_int_t)item.index, name, value);
    if (item.kind != ITEM_CALL) json_object_set_new(members, "content_index", json_integer(0));
    return members;
}

static void write_part_event(Completion *completion, Item item, bool is_done, Text *out) {
    if (item.kind == ITEM_CALL) return;
    json_t *members = within_item(completion, item, "part", part_object(completion, item, is_done));
    write_event(completion, "content_part", is_done ? "done" : "added", members, out);
}

static void write_delta(Completion *completion, Item item, Text *out) {
    json_t *members = within_item(completion, item, "delta", take_unsent(item.text, &completion->item_bytes));
    if (item.kind == ITEM_MESSAGE)
        json_object_set_new(members, "logprobs", json_array()); // they come with the whole text
    write_event(completion, KINDS[item.kind].text_type, "delta", members, out);
}

static void close_item(Completion *completion, Item item, Text *out) {
    json_t *members =
        within_item(completion, item, item.kind == ITEM_CALL ? "arguments" : "text", json_from_text(item.text));
    if (item.kind == ITEM_MESSAGE) json_object_set_new(members, "logprobs", logprobs_of(completion->choices));
    if (item.kind == ITEM_CALL)
        json_object_set_new(members, "name", json_string(choice_tool_name(completion->choices, item.call)));
    write_event(completion, KINDS[item.kind].text_type, "done", members, out);
    write_part_event(completion, item, true, out);
    write_item_event(completion, item, true, out);
    completion->open_item++;
    completion->is_item_open = false;
    completion->item_bytes = 0;
}

static void write_news(Completion *completion, size_t index, Text *out) {
    const Choice *choice = &completion->choices[index];
    while (completion->open_item < count_items(choice)) {
        Item item = item_at(choice, completion->open_item);
        if (!completion->is_item_open) {
            write_item_event(completion, item, false, out);
            write_part_event(completion, item, false, out);
            completion->is_item_open = true;
        }
        if (completion->item_bytes < item.text->count) write_delta(completion, item, out);
        bool may_grow = item.index + 1 == count_items(choice) && !choice->ending;
        if (may_grow) return;
        close_item(completion, item, out);
    }
}

static void write_response_event(Completion *completion, const char *verb, json_t *response, Text *out) {
    write_event(completion, "", verb, json_pack("{s:o}", "response", response), out);
}

static void write_start(Completion *completion, Text *out) {
    write_response_event(completion, "created", response_object(completion), out);
    write_response_event(completion, "in_progress", response_object(completion), out);
}

static void write_end(Completion *completion, Text *out) {
    write_response_event(completion, status_of(completion->choices), response_object(completion), out);
}

static void write_failure(Completion *completion, Text *out) {
    json_t *error = json_pack("{s:s, s:o}", "code", "server_error", "message", json_from_path(error_message()));
    json_t *response = response_object(completion);
    json_object_set_new(response, "status", json_string("failed"));
    json_object_set_new(response, "error", error);
    write_response_event(completion, "failed", response, out);
}

static void write_whole(Completion *completion, Text *out) {
    AUTO_JSON json_t *response = response_object(completion);
    append_json(response, out);
}

const OutputFormat ITEMS_FORMAT = {write_whole, write_start, write_news, write_end, write_failure};
