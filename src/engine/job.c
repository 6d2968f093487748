#include "engine/job.h"

#include <stdlib.h>

#include "chat/reply.h"

void job_free(Job *job) {
    ints_free(&job->tokens);
    ints_free(&job->is_forced);
    free(job->logprobs.items);
}

int64_t job_tokens_left(const Job *job, int64_t context) {
    return MIN(job->max_tokens - job_reply_size(job), context + 1 - (int64_t)job->tokens.count);
}

void list_stop_tokens(const Tokenizer *tokenizer, int32_t tokens[STOP_TOKENS]) {
    static const SpecialToken stops[STOP_TOKENS] = {TOKEN_BOS, TOKEN_ASSISTANT_END, TOKEN_PYTHON_END};
    for (int i = 0; i < STOP_TOKENS; i++) tokens[i] = tokenizer ? tokenizer->special[stops[i]] : -1;
}

// If the sequence has just closed a call that the calculator can answer, gives the tokens to force.
static bool answer_call(const Tokenizer *tokenizer, const Ints *sequence, Ints *forced) {
    size_t end = sequence->count - 1, begin = end;
    if (!is_token(tokenizer, sequence->items[end], TOKEN_PYTHON_END)) return true;
    while (begin && !tokenizer->tokens.items[sequence->items[begin - 1]].is_special) begin--;
    if (!begin || !is_token(tokenizer, sequence->items[begin - 1], TOKEN_PYTHON_START)) return true;
    AUTO(text_free) Text expression = {0};
    tokenizer_decode(tokenizer, sequence->items + begin, end - begin, &expression);
    return add_call_result(tokenizer, text_slice(&expression), forced);
}

static void append(Job *job, int32_t token, bool is_forced, const Logprobs *logprobs) {
    PUSH(&job->tokens, token);
    PUSH(&job->is_forced, is_forced);
    if (job->wants_logprobs) PUSH(&job->logprobs, logprobs ? *logprobs : (Logprobs){0});
}

bool job_accept(Job *job, const Tokenizer *tokenizer, int64_t context, int32_t token, const Logprobs *logprobs) {
    random_bits(&job->random);
    if (is_token(tokenizer, token, TOKEN_ASSISTANT_END) || is_token(tokenizer, token, TOKEN_BOS)) {
        job->is_done = true;
        job->finish = FINISH_STOP;

        return true;
    }
    append(job, token, false, logprobs);
    AUTO(ints_free) Ints forced = {0};
    if (!answer_call(tokenizer, &job->tokens, &forced)) return false;
    for (size_t i = 0; i < forced.count && job_tokens_left(job, context) > 0; i++)
        append(job, forced.items[i], true, NULL);
    job->is_done = job_tokens_left(job, context) <= 0;
    job->finish = job_reply_size(job) < job->max_tokens ? FINISH_CONTEXT : FINISH_LENGTH;
    return true;
}
