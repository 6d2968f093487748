// Adds sampled and forced tokens to a job, and decides when it is done.
#include "engine/job.h"

#include <stdlib.h>

void scoring_reset(Scoring *scoring) {
    *scoring = (Scoring){.tokens = scoring->tokens, .first = scoring->first, .all_greedy = true};
}

void job_free(Job *job) {
    ints_free(&job->tokens);
    ints_free(&job->is_forced);
    free(job->logprobs.items);
}

int64_t job_tokens_left(const Job *job, int64_t context) {
    int64_t within_max_tokens = job->max_tokens - job_reply_size(job);
    // The reply's last token is never fed to the model, so it may lie one past the context.
    int64_t within_context = context + 1 - (int64_t)job->tokens.count;
    return MIN(within_max_tokens, within_context);
}

static void append(Job *job, int32_t token, bool is_forced, const Logprobs *logprobs) {
    PUSH(&job->tokens, token);
    PUSH(&job->is_forced, is_forced);
    if (job->wants_logprobs) PUSH(&job->logprobs, logprobs ? *logprobs : (Logprobs){0});
}

static bool is_end_token(const DecodingRules *rules, int32_t token) {
    for (size_t i = 0; i < rules->end_tokens.count; i++)
        if (rules->end_tokens.items[i] == token) return true;
    return false;
}

bool job_accept(Job *job, const DecodingRules *rules, int64_t context, int32_t token, const Logprobs *logprobs) {
    random_bits(&job->random); // the draw that sampled this token is now used up
    if (is_end_token(rules, token)) {
        job->is_done = true;
        job->finish = FINISH_STOP;
        return true;
    }
    append(job, token, false, logprobs);

    AUTO(ints_free) Ints forced = {0};
    if (rules->accept && !rules->accept(rules->state, &job->tokens, &forced)) return false;
    for (size_t i = 0; i < forced.count && job_tokens_left(job, context) > 0; i++)
        append(job, forced.items[i], true, NULL);

    job->is_done = job_tokens_left(job, context) <= 0;
    job->finish = job_reply_size(job) < job->max_tokens ? FINISH_CONTEXT : FINISH_LENGTH;
    return true;
}

void job_mark_cancelled(Job *job) {
    if (job->is_done) return;
    job->is_done = true;
    job->finish = FINISH_CANCELLED;
}
