// The responses of /v1/chat/completions and /v1/completions. A whole one, or an event of a stream, looks like:
//
//     {"id": ..., "object": ..., "created": ..., "model": ...,
//      "choices": [{"index": 0, "message": {"role": "assistant", "content": "Hi"}, "logprobs": null,
//                   "finish_reason": "stop"}],
//      "usage": {...}}
//
// A chat's stream has "delta" in place of "message", and /v1/completions has a plain "text".
//
// json_object_set_new, and an "o" in json_pack, take over their value.
#include "server/json_output.h"
#include "server/output/formats.h"

static const char *const FINISH_REASONS[] = {
    [NOT_ENDED] = NULL, [ENDED_BY_STOP] = "stop", [ENDED_BY_CALLS] = "tool_calls", [ENDED_BY_LENGTH] = "length"};

static bool is_chat(const Completion *completion) { return completion->request.api == API_CHAT; }

// ---- A message, with all that its choice has not yet sent ----

// A call's first delta has its id and its whole name, which clients rely on. Later ones have only more arguments.
static json_t *take_calls(Completion *completion, size_t index) {
    Choice *choice = &completion->choices[index];
    json_t *calls = json_array();
    for (size_t i = choice->sent.calls ? choice->sent.calls - 1 : 0; i < choice->parser.calls.count; i++) {
        const Text *arguments = &choice->parser.calls.items[i].arguments;
        bool is_new = i == choice->sent.calls;
        if (!is_new && choice->sent.arguments == arguments->count) continue;
        json_t *call = json_object();
        json_t *function = json_object();
        if (completion->request.streams) json_object_set_new(call, "index", json_integer((json_int_t)i));
        if (is_new) {
            json_object_set_new(call, "id", completion_call_id(completion, index, i));
            json_object_set_new(call, "type", json_string("function"));
            json_object_set_new(function, "name", json_string(choice_tool_name(choice, i)));
            choice->sent.calls++;
            choice->sent.arguments = 0;
        }
        json_object_set_new(function, "arguments", take_unsent(arguments, &choice->sent.arguments));
        json_object_set_new(call, "function", function);
        json_array_append_new(calls, call);
    }
    return calls;
}

static json_t *take_message(Completion *completion, size_t index) {
    Choice *choice = &completion->choices[index];
    json_t *message = json_object();
    if (!choice->sent.role) json_object_set_new(message, "role", json_string("assistant"));
    choice->sent.role = true;
    bool has_only_calls = !completion->request.streams && choice->parser.calls.count && !choice->text.count;
    json_object_set_new(message, "content",
                        has_only_calls ? json_null() : take_unsent(&choice->text, &choice->sent.text));
    if (choice->sent.reasoning < choice->reasoning.count)
        json_object_set_new(message, "reasoning_content", take_unsent(&choice->reasoning, &choice->sent.reasoning));
    AUTO_JSON json_t *calls = take_calls(completion, index);
    if (json_array_size(calls)) json_object_set(message, "tool_calls", calls);
    return message;
}

static bool has_news(const Choice *choice) {
    size_t calls = choice->parser.calls.count;
    if (choice->sent.calls < calls) return true;
    if (calls && choice->sent.arguments < choice->parser.calls.items[calls - 1].arguments.count) return true;
    return choice->sent.text < choice->text.count || choice->sent.reasoning < choice->reasoning.count ||
           choice->unsent_logprobs;
}

// ---- The objects around it ----

static json_t *choice_object(Completion *completion, size_t index, Ending ending) {
    Choice *choice = &completion->choices[index];
    const char *member = completion->request.streams ? "delta" : "message";
    json_t *news =
        is_chat(completion) ? take_message(completion, index) : take_unsent(&choice->text, &choice->sent.text);
    return json_pack("{s:I, s:o, s:o?, s:s?}", "index", (json_int_t)index, is_chat(completion) ? member : "text", news,
                     "logprobs", choice_take_logprobs(choice), "finish_reason", FINISH_REASONS[ending]);
}

static json_t *usage_object(const Completion *completion) {
    TokenCounts counts = completion_count_tokens(completion);
    json_t *usage = json_pack("{s:I, s:I, s:I, s:{s:I}}", "prompt_tokens", counts.prompt, "completion_tokens",
                              counts.reply, "total_tokens", counts.prompt + counts.reply, "prompt_tokens_details",
                              "cached_tokens", counts.cached);
    if (counts.reasoning)
        json_object_set_new(usage, "completion_tokens_details",
                            json_pack("{s:I}", "reasoning_tokens", counts.reasoning));
    return usage;
}

static const char *response_type(const Completion *completion) {
    if (!is_chat(completion)) return "text_completion";
    return completion->request.streams ? "chat.completion.chunk" : "chat.completion";
}

// Takes over `choices` and `usage`. `usage` may be NULL.
static json_t *response_object(const Completion *completion, json_t *choices, json_t *usage) {
    const Request *request = &completion->request;
    json_t *response = json_object();
    json_object_set_new(response, "id",
                        json_sprintf("%s-%s", is_chat(completion) ? "chatcmpl" : "cmpl", completion->serial));
    json_object_set_new(response, "object", json_string(response_type(completion)));
    json_object_set_new(response, "created", json_integer(completion->created));
    json_object_set_new(response, "model", json_from_path(request->served->name));
    json_object_set_new(response, "choices", choices);
    if (usage) json_object_set_new(response, "usage", usage);
    if (request->forgotten_turns > 0)
        json_object_set_new(response, "forgotten_turns", json_integer((json_int_t)request->forgotten_turns));
    return response;
}

// ---- Sending them ----

static void write_whole(Completion *completion, Text *out) {
    json_t *choices = json_array();
    for (size_t i = 0; i < completion->choice_count; i++)
        json_array_append_new(choices, choice_object(completion, i, completion->choices[i].ending));
    AUTO_JSON json_t *response = response_object(completion, choices, usage_object(completion));
    append_json(response, out);
}

static void write_choice_event(Completion *completion, size_t index, Ending ending, Text *out) {
    json_t *choices = json_pack("[o]", choice_object(completion, index, ending));
    AUTO_JSON json_t *event = response_object(completion, choices, NULL);
    append_event(event, out);
}

// The role, the text and the finish reason go in separate events. Clients expect the role first, and some read no text
// from the event that ends a choice.
static void write_start(Completion *completion, Text *out) {
    if (!is_chat(completion)) return;
    for (size_t i = 0; i < completion->choice_count; i++) write_choice_event(completion, i, NOT_ENDED, out);
}

static void write_news(Completion *completion, size_t index, Text *out) {
    const Choice *choice = &completion->choices[index];
    if (has_news(choice)) write_choice_event(completion, index, NOT_ENDED, out);
    if (choice->ending) write_choice_event(completion, index, choice->ending, out);
}

static void write_end(Completion *completion, Text *out) {
    if (completion->request.reports_usage) {
        AUTO_JSON json_t *event = response_object(completion, json_array(), usage_object(completion));
        append_event(event, out);
    }
    text_add(out, "data: [DONE]\n\n");
}

static void write_failure(Completion *completion, Text *out) {
    (void)completion;
    AUTO_JSON json_t *error = error_object(STATUS_INTERNAL_ERROR, error_message(), NULL, NULL);
    append_event(error, out);
}

const OutputFormat CHOICES_FORMAT = {write_whole, write_start, write_news, write_end, write_failure};
