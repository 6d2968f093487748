// Builds OpenAI's response objects, and decides when each is sent. A response, or an event of a stream, looks like:
//
//     {"id": ..., "object": ..., "created": ..., "model": ...,
//      "choices": [{"index": 0, "message": {"role": "assistant", "content": "Hi"}, "logprobs": null,
//                   "finish_reason": "stop"}],
//      "usage": {...}}
//
// A chat's stream has "delta" in place of "message", and /v1/completions has a plain "text".
#include "server/completion.h"

#include <stdatomic.h>
#include <time.h>

#include "server/json_output.h"

// The time and a serial number.
static void set_id(Completion *completion) {
    static atomic_ullong next_serial;
    unsigned long long serial = atomic_fetch_add(&next_serial, 1) & UINT32_MAX;
    const char *prefix = completion->request.is_chat ? "chatcmpl" : "cmpl";
    snprintf(completion->id, sizeof completion->id, "%s-%llx%08llx", prefix, (unsigned long long)completion->created,
             serial);
}

void completion_start(Completion *completion, const ServedModel *served) {
    const Request *request = &completion->request;
    completion->served = served;
    completion->created = time(NULL);
    set_id(completion);
    size_t count = request->prompts.count * request->samples;
    completion->choice_count = count;
    completion->unfinished_count = count;
    completion->choices = NEW(Choice, count);
    for (size_t i = 0; i < count; i++) completion->choices[i] = choice_new(request, served->tokenizer, i);
}

void completion_free(Completion *completion) {
    for (size_t i = 0; i < completion->choice_count; i++) choice_free(&completion->choices[i]);
    free(completion->choices);
    request_free(&completion->request);
}

// ---- The objects. json_object_set_new takes over its value ----

// These two move what is unsent out of the choice.
static json_t *take_text(Choice *choice) {
    Slice text = text_slice(&choice->unsent_text);
    json_t *string = json_stringn(text.data, text.size);
    choice->unsent_text.count = 0;
    return string;
}

static json_t *take_logprobs(Choice *choice) {
    json_t *logprobs = choice->unsent_logprobs;
    choice->unsent_logprobs = NULL;
    return logprobs ? logprobs : json_null();
}

static json_t *message_object(Choice *choice) {
    json_t *message = json_object();
    if (!choice->has_sent_role) json_object_set_new(message, "role", json_string("assistant"));
    choice->has_sent_role = true;
    json_object_set_new(message, "content", take_text(choice));
    return message;
}

// An element of "choices", with all that the choice has not yet sent. `finish_reason` may be NULL.
static json_t *choice_object(Completion *completion, size_t index, const char *finish_reason) {
    const Request *request = &completion->request;
    Choice *choice = &completion->choices[index];
    json_t *object = json_object();
    json_object_set_new(object, "index", json_integer((json_int_t)index));
    if (request->is_chat)
        json_object_set_new(object, request->streams ? "delta" : "message", message_object(choice));
    else
        json_object_set_new(object, "text", take_text(choice));
    json_object_set_new(object, "logprobs", take_logprobs(choice));
    json_object_set_new(object, "finish_reason", finish_reason ? json_string(finish_reason) : json_null());
    return object;
}

static json_t *usage_object(const Completion *completion) {
    json_int_t prompt_tokens = 0;
    json_int_t cached_tokens = 0;
    json_int_t reply_tokens = 0;
    for (size_t i = 0; i < completion->choice_count; i++) {
        const Choice *choice = &completion->choices[i];
        reply_tokens += choice->tokens_taken;
        bool is_first_sample = i % completion->request.samples == 0; // a prompt counts once
        if (is_first_sample) {
            prompt_tokens += (json_int_t)choice->job.prompt_size;
            cached_tokens += choice->job.reused;
        }
    }
    json_t *usage = json_object();
    json_object_set_new(usage, "prompt_tokens", json_integer(prompt_tokens));
    json_object_set_new(usage, "completion_tokens", json_integer(reply_tokens));
    json_object_set_new(usage, "total_tokens", json_integer(prompt_tokens + reply_tokens));
    json_object_set_new(usage, "prompt_tokens_details", json_pack("{s:I}", "cached_tokens", cached_tokens));
    return usage;
}

static const char *response_type(const Request *request) {
    if (!request->is_chat) return "text_completion";
    return request->streams ? "chat.completion.chunk" : "chat.completion";
}

// Takes over `choices` and `usage`. `usage` may be NULL.
static json_t *response_object(const Completion *completion, json_t *choices, json_t *usage) {
    const Request *request = &completion->request;
    json_t *response = json_object();
    json_object_set_new(response, "id", json_string(completion->id));
    json_object_set_new(response, "object", json_string(response_type(request)));
    json_object_set_new(response, "created", json_integer(completion->created));
    json_object_set_new(response, "model", json_from_path(completion->served->name));
    json_object_set_new(response, "choices", choices);
    if (usage) json_object_set_new(response, "usage", usage);
    if (request->forgotten_turns > 0)
        json_object_set_new(response, "forgotten_turns", json_integer((json_int_t)request->forgotten_turns));
    return response;
}

// ---- Sending them ----

static void write_whole_response(Completion *completion, Text *out) {
    json_t *choices = json_array();
    for (size_t i = 0; i < completion->choice_count; i++)
        json_array_append_new(choices, choice_object(completion, i, completion->choices[i].finish_reason));
    AUTO_JSON json_t *response = response_object(completion, choices, usage_object(completion));
    append_json(response, out);
}

static void write_choice_event(Completion *completion, size_t index, const char *finish_reason, Text *out) {
    json_t *choices = json_pack("[o]", choice_object(completion, index, finish_reason));
    AUTO_JSON json_t *event = response_object(completion, choices, NULL);
    append_event(event, out);
}

// The role, the text and the finish reason go in separate events. Clients expect the role first, and some read no text
// from the event that ends a choice.
static void stream_choice(Completion *completion, size_t index, Text *out) {
    Choice *choice = &completion->choices[index];
    bool is_chat = completion->request.is_chat;
    if (is_chat && !choice->has_sent_role) write_choice_event(completion, index, NULL, out);
    choice_update(choice, is_chat);
    if (choice->unsent_text.count > 0 || choice->unsent_logprobs) write_choice_event(completion, index, NULL, out);
    if (choice->finish_reason) write_choice_event(completion, index, choice->finish_reason, out);
}

static void end_stream(const Completion *completion, Text *out) {
    if (completion->request.reports_usage) {
        AUTO_JSON json_t *event = response_object(completion, json_array(), usage_object(completion));
        append_event(event, out);
    }
    text_add(out, "data: [DONE]\n\n");
}

void completion_advance(Completion *completion, Engine *engine, Text *out) {
    const Request *request = &completion->request;
    if (completion->unfinished_count == 0) return;
    for (size_t i = 0; i < completion->choice_count; i++) {
        Choice *choice = &completion->choices[i];
        if (choice->finish_reason) continue;
        if (request->streams)
            stream_choice(completion, i, out);
        else
            choice_update(choice, request->is_chat);
        if (choice->finish_reason) {
            engine_cancel(engine, &choice->job); // after a stop string, it would still be running
            completion->unfinished_count--;
        }
    }
    if (completion->unfinished_count > 0) return;
    if (request->streams)
        end_stream(completion, out);
    else
        write_whole_response(completion, out);
}
