#include "server/completion.h"

#include <stdatomic.h>
#include <time.h>

#include "server/logprobs.h"

static int add_bytes(const char *bytes, size_t size, void *out) {
    text_append(out, bytes, size);
    return 0;
}

void add_json(const json_t *value, Text *out) {
    json_dump_callback(value, add_bytes, out, JSON_COMPACT | JSON_REAL_PRECISION(9));
}

void add_event(json_t *value, Text *out) {
    text_add(out, "data: ");
    add_json(value, out);
    text_add(out, "\n\n");
    json_decref(value);
}

json_t *error_object(int status, const char *message, const char *member, const char *code) {
    return json_pack("{s:{s:o, s:s, s:s?, s:s?}}", "error", "message", json_from_path(message), "type",
                     status < 500 ? "invalid_request_error" : "server_error", "param", member, "code", code);
}

void completion_start(Completion *completion, const ServedModel *served) {
    static atomic_ullong serial;
    const Request *request = &completion->request;
    completion->served = served;
    completion->created = time(NULL);
    snprintf(completion->id, sizeof completion->id, "%s-%llx%08llx", request->is_chat ? "chatcmpl" : "cmpl",
             (unsigned long long)completion->created, serial++ & 0xFFFFFFFF);
    completion->count = completion->unfinished = request->prompts.count * request->samples;
    completion->choices = NEW(Choice, completion->count);
    for (size_t i = 0; i < completion->count; i++) {
        Choice *choice = &completion->choices[i];
        const Ints *prompt = &request->prompts.items[i / request->samples];
        *choice = (Choice){request->settings, .decoder = {.tokenizer = served->tokenizer},
                           .filter = {.stops = request->stops, .count = request->stop_count}};
        choice->job.random = random_stream(request->seed, i % request->samples);
        ints_append(&choice->job.tokens, prompt->items, prompt->count);
        size_t first = prompt->items[0] == served->tokenizer->bos ? 1 : 0;
        if (request->echoes)
            tokenizer_decode(served->tokenizer, prompt->items + first, prompt->count - first, &choice->text);
    }
}

void completion_free(Completion *completion) {
    for (size_t i = 0; i < completion->count; i++) {
        Choice *choice = &completion->choices[i];
        job_free(&choice->job);
        text_free(&choice->decoder.pending);
        text_free(&choice->filter.held);
        text_free(&choice->text);
        json_decref(choice->logprobs);
    }
    free(completion->choices);
    request_free(&completion->request);
}

static void hear_token(const Completion *completion, Choice *choice) {
    const Job *job = &choice->job;
    int32_t token = job->tokens.items[job->prompt_size + choice->heard];
    if (job->wants_logprobs) {
        TokenLogprobs entry = {completion->served->tokenizer, token, &job->logprobs.items[choice->heard],
                               job->is_forced.items[choice->heard] ? 0 : job->top_logprobs, choice->offset};
        (completion->request.is_chat ? add_chat_logprob : add_text_logprob)(&choice->logprobs, entry);
    }
    choice->heard++;
    AUTO(text_free) Text piece = {0};
    reply_text_add(&choice->decoder, token, &piece);
    for (size_t i = 0; i < piece.count; i++) choice->offset += !utf8_is_continuation(piece.items[i]);
    if (stop_filter_add(&choice->filter, text_slice(&piece), &choice->text)) choice->finish_reason = "stop";
}

static void hear_end(Choice *choice) {
    AUTO(text_free) Text piece = {0};
    reply_text_finish(&choice->decoder, &piece);
    bool stopped = stop_filter_add(&choice->filter, text_slice(&piece), &choice->text);
    stop_filter_finish(&choice->filter, &choice->text);
    choice->finish_reason = stopped || choice->job.finish == FINISH_STOP ? "stop" : "length";
}

// Takes what the choice has not yet sent.
static json_t *choice_object(const Completion *completion, Choice *choice) {
    const Request *request = &completion->request;
    json_t *text = json_stringn(text_slice(&choice->text).data, choice->text.count);
    if (request->is_chat)
        text = json_pack("{s:s*, s:o}", "role", choice->has_begun ? NULL : "assistant", "content", text);
    json_t *object = json_pack("{s:i, s:o, s:o?, s:s?}", "index", (int)(choice - completion->choices),
                               !request->is_chat  ? "text"
                               : request->streams ? "delta"
                                                  : "message",
                               text, "logprobs", choice->logprobs, "finish_reason", choice->finish_reason);
    choice->has_begun = true;
    choice->text.count = 0;
    choice->logprobs = NULL;
    return object;
}

static json_t *usage_object(const Completion *completion) {
    json_int_t prompt = 0, cached = 0, reply = 0;
    for (size_t i = 0; i < completion->count; i++) {
        const Choice *choice = &completion->choices[i];
        reply += choice->heard;
        if (i % completion->request.samples) continue;
        prompt += (json_int_t)choice->job.prompt_size;
        cached += choice->job.reused;
    }
    return json_pack("{s:I, s:I, s:I, s:{s:I}}", "prompt_tokens", prompt, "completion_tokens", reply, "total_tokens",
                     prompt + reply, "prompt_tokens_details", "cached_tokens", cached);
}

static json_t *envelope(const Completion *completion, json_t *choices, json_t *usage) {
    const Request *request = &completion->request;
    const char *kind = !request->is_chat  ? "text_completion"
                       : request->streams ? "chat.completion.chunk"
                                          : "chat.completion";
    return json_pack("{s:s, s:s, s:I, s:o, s:o, s:o*, s:o*}", "id", completion->id, "object", kind, "created",
                     (json_int_t)completion->created, "model", json_from_path(completion->served->name), "choices",
                     choices, "usage", usage, "forgotten_turns",
                     request->forgotten_turns ? json_integer((json_int_t)request->forgotten_turns) : NULL);
}

static void conclude(Completion *completion, Text *out) {
    if (completion->request.streams) {
        if (completion->request.reports_usage)
            add_event(envelope(completion, json_array(), usage_object(completion)), out);
        text_add(out, "data: [DONE]\n\n");
        return;
    }
    json_t *choices = json_array();
    for (size_t i = 0; i < completion->count; i++)
        json_array_append_new(choices, choice_object(completion, &completion->choices[i]));
    AUTO_JSON json_t *whole = envelope(completion, choices, usage_object(completion));
    add_json(whole, out);
}

static void stream_choice(const Completion *completion, Choice *choice, Text *out) {
    if (completion->request.streams)
        add_event(envelope(completion, json_pack("[o]", choice_object(completion, choice)), NULL), out);
}

void completion_advance(Completion *completion, Engine *engine, Text *out) {
    for (Choice *choice = completion->choices; choice < completion->choices + completion->count; choice++) {
        if (choice->finish_reason) continue;
        if (!choice->has_begun && completion->request.is_chat)
            stream_choice(completion, choice, out); // clients expect the roles first, in order
        while (!choice->finish_reason && choice->heard < job_reply_size(&choice->job)) hear_token(completion, choice);
        if (!choice->finish_reason && choice->job.is_done) hear_end(choice);
        // Some clients read no text from the event that ends a choice.
        const char *finish_reason = choice->finish_reason;
        choice->finish_reason = NULL;
        if (choice->text.count || choice->logprobs) stream_choice(completion, choice, out);
        if (!finish_reason) continue;
        choice->finish_reason = finish_reason;
        stream_choice(completion, choice, out);
        engine_cancel(engine, &choice->job);
        if (!--completion->unfinished) conclude(completion, out);
    }
}
