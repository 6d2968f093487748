// From a job's tokens to reasoning, text, calls, logprobs and an ending.
#include "server/choice.h"

#include "chat/raw_prompt.h"
#include "engine/matcher_constraint.h"
#include "server/logprobs.h"

static void echo_prompt(Choice *choice, const Ints *prompt) {
    const Request *request = choice->request;
    if (request->api != API_COMPLETIONS) {
        text_append(&choice->text, text_slice(&request->prefilled).data, request->prefilled.count);
        return;
    }
    const Tokenizer *tokenizer = request->served->tokenizer;
    size_t first_shown = count_start_tokens(tokenizer, prompt->items, prompt->count);
    tokenizer_decode(tokenizer, prompt->items + first_shown, prompt->count - first_shown, &choice->text);
}

Choice choice_new(const Request *request, size_t index) {
    const Ints *prompt = &request->prompts.items[index / request->samples];
    size_t sample = index % request->samples;
    Choice choice = {
        .request = request,
        .job = request->job_template,
        .matcher = request->grammar ? request_matcher(request) : NULL,
        .owes_prompt_logprobs = request->job_template.wants_prompt_logprobs,
        .decoder = {.tokenizer = request->served->tokenizer},
        .splitter = {.state = request->reasoning},
        .parser = {.callable = &request->callable, .only_at_start = request->has_format},
        .stop_filter = {.stops = request->stops, .count = request->stop_count},
    };
    choice.job.random = random_stream(request->seed, sample);
    if (choice.matcher) choice.job.constraint = matcher_constraint(choice.matcher);
    ints_append(&choice.job.tokens, prompt->items, prompt->count);
    if (request->echoes) echo_prompt(&choice, prompt);
    return choice;
}

void choice_free(Choice *choice) {
    job_free(&choice->job);
    matcher_free(choice->matcher);
    text_free(&choice->decoder.pending);
    text_free(&choice->splitter.held);
    call_parser_free(&choice->parser);
    text_free(&choice->stop_filter.held);
    text_free(&choice->reasoning);
    text_free(&choice->text);
    json_decref(choice->unsent_logprobs);
}

// ---- Logprobs ----

// For a token that begins where the text has now come to.
static void add_logprobs(Choice *choice, int32_t token, const Logprobs *logprobs, bool is_forced) {
    TokenLogprobs entry = {
        .tokenizer = choice->decoder.tokenizer,
        .token = token,
        .logprobs = logprobs,
        .top_logprobs = is_forced ? 0 : choice->job.top_logprobs,
        .offset = choice->characters_taken,
    };
    if (choice->request->api == API_COMPLETIONS)
        add_text_logprob(&choice->unsent_logprobs, entry);
    else
        add_chat_logprob(&choice->unsent_logprobs, entry);
}

static void count_characters(Choice *choice, Slice text) {
    for (size_t i = 0; i < text.size; i++)
        if (!utf8_is_continuation(text.data[i])) choice->characters_taken++;
}

// A start token has its entry too, though the text doesn't show it: clients find a token by its index.
static void add_prompt_logprobs(Choice *choice) {
    const Job *job = &choice->job;
    const Tokenizer *tokenizer = choice->decoder.tokenizer;
    size_t first_shown = count_start_tokens(tokenizer, job->tokens.items, job->prompt_size);
    for (size_t i = 0; i <= job->prompt_logprobs.count; i++) {
        int32_t token = job->tokens.items[i];
        add_logprobs(choice, token, i == 0 ? NULL : &job->prompt_logprobs.items[i - 1], false);
        if (i >= first_shown) count_characters(choice, tokenizer_bytes(tokenizer, token));
    }
    choice->owes_prompt_logprobs = false;
}

json_t *choice_take_logprobs(Choice *choice) {
    json_t *logprobs = choice->unsent_logprobs;
    choice->unsent_logprobs = NULL;
    return logprobs;
}

// ---- Text ----

// After the last piece, each stage releases what it was holding back.
static void take_piece(Choice *choice, Slice piece, bool is_last) {
    AUTO(text_free) Text answer = {0};
    reasoning_add(&choice->splitter, piece, &choice->reasoning, &answer);
    if (is_last) reasoning_finish(&choice->splitter, &choice->reasoning, &answer);

    AUTO(text_free) Text content = {0};
    call_parser_add(&choice->parser, text_slice(&answer), &content);
    if (is_last) call_parser_finish(&choice->parser, &content);

    // Nothing follows a format's document, so a stop string can only cut it short. Clients take "stop" to mean whole.
    if (stop_filter_add(&choice->stop_filter, text_slice(&content), &choice->text))
        choice->ending = choice->request->has_format ? ENDED_BY_LENGTH : ENDED_BY_STOP;
    if (is_last || choice->parser.calls.count) stop_filter_finish(&choice->stop_filter, &choice->text);
}

static void take_token(Choice *choice) {
    const Job *job = &choice->job;
    int64_t index = choice->tokens_taken;
    int32_t token = job->tokens.items[job->prompt_size + index];
    if (job->wants_logprobs) add_logprobs(choice, token, &job->logprobs.items[index], job->is_forced.items[index]);
    choice->tokens_taken++;
    ReasoningState state = choice->splitter.state;
    if (state == REASONING_OPENED || state == IN_REASONING) choice->reasoning_tokens++;

    AUTO(text_free) Text piece = {0};
    reply_text_add(&choice->decoder, token, &piece);
    count_characters(choice, text_slice(&piece));
    take_piece(choice, text_slice(&piece), false);
}

static void finish(Choice *choice) {
    const Job *job = &choice->job;
    bool met_end_token = job->finish == FINISH_STOP;
    // lm-eval scores a text by asking for one more token, and dropping the last entry, whatever that token was.
    if (met_end_token && job->wants_prompt_logprobs) add_logprobs(choice, job->end_token, &job->end_logprobs, false);

    AUTO(text_free) Text piece = {0};
    reply_text_finish(&choice->decoder, &piece);
    take_piece(choice, text_slice(&piece), true);
    if (choice->ending) return;
    if (met_end_token)
        choice->ending = choice->parser.calls.count ? ENDED_BY_CALLS : ENDED_BY_STOP;
    else
        choice->ending = ENDED_BY_LENGTH;
}

void choice_update(Choice *choice) {
    const Job *job = &choice->job;
    if (choice->owes_prompt_logprobs && (job->is_done || job_reply_size(job) > 0)) add_prompt_logprobs(choice);
    while (!choice->ending && choice->tokens_taken < job_reply_size(job)) take_token(choice);
    if (!choice->ending && job->is_done) finish(choice);
}
