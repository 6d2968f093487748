// Decides when each part of a response is sent.
#include "server/completion.h"

#include <stdatomic.h>
#include <time.h>

void completion_start(Completion *completion, const OutputFormat *format) {
    static atomic_uint next_number;
    const Request *request = &completion->request;
    completion->format = format;
    completion->created = time(NULL);
    snprintf(completion->serial, sizeof completion->serial, "%llx%08x", (unsigned long long)completion->created,
             atomic_fetch_add(&next_number, 1));
    size_t count = request->prompts.count * request->samples;
    completion->choice_count = count;
    completion->unfinished_count = count;
    completion->choices = NEW(Choice, count);
    for (size_t i = 0; i < count; i++) completion->choices[i] = choice_new(request, i);
}

void completion_free(Completion *completion) {
    for (size_t i = 0; i < completion->choice_count; i++) choice_free(&completion->choices[i]);
    free(completion->choices);
    request_free(&completion->request);
}

void completion_advance(Completion *completion, Engine *engine, Text *out) {
    const OutputFormat *format = completion->format;
    bool streams = completion->request.streams;
    if (completion->unfinished_count == 0) return;
    if (streams && !completion->has_started) format->write_start(completion, out);
    completion->has_started = true;
    for (size_t i = 0; i < completion->choice_count; i++) {
        Choice *choice = &completion->choices[i];
        if (choice->ending) continue;
        choice_update(choice);
        if (streams) format->write_news(completion, i, out);
        if (choice->ending) {
            engine_cancel(engine, &choice->job); // after a stop string, it would still be running
            completion->unfinished_count--;
        }
    }
    if (streams && completion->unfinished_count == 0) format->write_end(completion, out);
}

TokenCounts completion_count_tokens(const Completion *completion) {
    TokenCounts counts = {0};
    for (size_t i = 0; i < completion->choice_count; i++) {
        const Choice *choice = &completion->choices[i];
        counts.reply += choice->tokens_taken;
        counts.reasoning += choice->reasoning_tokens;
        bool is_first_sample = i % completion->request.samples == 0; // a prompt counts once
        if (is_first_sample) {
            counts.prompt += (json_int_t)choice->job.prompt_size;
            counts.cached += choice->job.reused;
        }
    }
    return counts;
}

json_t *completion_call_id(const Completion *completion, size_t choice, size_t call) {
    return json_sprintf("call_%s_%zu_%zu", completion->serial, choice, call);
}
