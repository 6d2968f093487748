// From a job's tokens to text, logprobs and a finish reason.
#include "server/choice.h"

#include "chat/raw_prompt.h"

#include "server/logprobs.h"

Choice choice_new(const Request *request, const Tokenizer *tokenizer, size_t index) {
    const Ints *prompt = &request->prompts.items[index / request->samples];
    size_t sample = index % request->samples;
    Choice choice = {
        .job = request->job_template,
        .decoder = {.tokenizer = tokenizer},
        .stop_filter = {.stops = request->stops, .count = request->stop_count},
    };
    choice.job.random = random_stream(request->seed, sample);
    ints_append(&choice.job.tokens, prompt->items, prompt->count);
    if (request->echoes) {
        size_t first_shown = count_start_tokens(tokenizer, prompt->items, prompt->count);
        tokenizer_decode(tokenizer, prompt->items + first_shown, prompt->count - first_shown, &choice.unsent_text);
    }
    return choice;
}

void choice_free(Choice *choice) {
    job_free(&choice->job);
    text_free(&choice->decoder.pending);
    text_free(&choice->stop_filter.held);
    text_free(&choice->unsent_text);
    json_decref(choice->unsent_logprobs);
}

// For the token that is about to be taken.
static void add_logprobs(Choice *choice, int32_t token, bool is_chat) {
    const Job *job = &choice->job;
    bool is_forced = job->is_forced.items[choice->tokens_taken];
    TokenLogprobs entry = {
        .tokenizer = choice->decoder.tokenizer,
        .token = token,
        .logprobs = &job->logprobs.items[choice->tokens_taken],
        .top_logprobs = is_forced ? 0 : job->top_logprobs,
        .offset = choice->characters_taken,
    };
    if (is_chat)
        add_chat_logprob(&choice->unsent_logprobs, entry);
    else
        add_text_logprob(&choice->unsent_logprobs, entry);
}

static void take_token(Choice *choice, bool is_chat) {
    const Job *job = &choice->job;
    int32_t token = job->tokens.items[job->prompt_size + choice->tokens_taken];
    if (job->wants_logprobs) add_logprobs(choice, token, is_chat);
    choice->tokens_taken++;

    AUTO(text_free) Text piece = {0};
    reply_text_add(&choice->decoder, token, &piece);
    for (size_t i = 0; i < piece.count; i++)
        if (!utf8_is_continuation(piece.items[i])) choice->characters_taken++;
    bool met_stop = stop_filter_add(&choice->stop_filter, text_slice(&piece), &choice->unsent_text);
    if (met_stop) choice->finish_reason = "stop";
}

// The job has no more tokens, so the decoder and the filter release what they were holding back.
static void finish(Choice *choice) {
    AUTO(text_free) Text piece = {0};
    reply_text_finish(&choice->decoder, &piece);
    bool met_stop = stop_filter_add(&choice->stop_filter, text_slice(&piece), &choice->unsent_text);
    stop_filter_finish(&choice->stop_filter, &choice->unsent_text);
    bool met_end_token = choice->job.finish == FINISH_STOP;
    choice->finish_reason = met_stop || met_end_token ? "stop" : "length";
}

void choice_update(Choice *choice, bool is_chat) {
    while (!choice->finish_reason && choice->tokens_taken < job_reply_size(&choice->job)) take_token(choice, is_chat);
    if (!choice->finish_reason && choice->job.is_done) finish(choice);
}
