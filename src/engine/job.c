// Adds sampled and forced tokens to a job, and decides when it is done.
#include "engine/job.h"

#include <stdlib.h>

bool has_penalties(Sampling sampling) {
    bool has_repetition_penalty = sampling.repetition_penalty != 0 && sampling.repetition_penalty != 1;
    return has_repetition_penalty || sampling.frequency_penalty != 0 || sampling.presence_penalty != 0;
}

void scoring_reset(Scoring *scoring) {
    *scoring = (Scoring){.tokens = scoring->tokens, .first = scoring->first, .all_greedy = true};
}

void job_free(Job *job) {
    ints_free(&job->tokens);
    ints_free(&job->is_forced);
    free(job->logprobs.items);
    free(job->prompt_logprobs.items);
    free(job->mask);
}

int64_t job_tokens_left(const Job *job, int64_t context) {
    int64_t within_max_tokens = job->max_tokens - job_reply_size(job);
    // The reply's last token is never fed to the model, so it may lie one past the context.
    int64_t within_context = context + 1 - (int64_t)job->tokens.count;
    return MIN(within_max_tokens, within_context);
}

bool job_is_plain(const Job *job) {
    bool adjusts_logits = job->allowed != ALLOW_ANY || job->bias_count > 0 || has_penalties(job->sampling);
    return !adjusts_logits && !job->wants_logprobs && job->sampling.min_p == 0;
}

// ---- Its constraint ----

// Leaves the end tokens out of the mask.
static void fill_mask(Job *job, const DecodingRules *rules, int64_t vocab_size) {
    if (!job->mask) job->mask = NEW(uint32_t, mask_words(vocab_size));
    memset(job->mask, 0, mask_words(vocab_size) * sizeof *job->mask);
    job->allowed = job->constraint.fill_mask(job->constraint.state, job->mask, vocab_size);
    for (size_t i = 0; i < rules->end_tokens.count; i++) mask_remove(job->mask, rules->end_tokens.items[i]);
}

static void add_end_tokens(Job *job, const DecodingRules *rules) {
    if (job->allowed != ALLOW_MASK_OR_END) return;
    for (size_t i = 0; i < rules->end_tokens.count; i++) mask_add(job->mask, rules->end_tokens.items[i]);
}

static bool is_empty(const uint32_t *mask, int64_t vocab_size) {
    for (int64_t i = 0; i < mask_words(vocab_size); i++)
        if (mask[i]) return false;
    return true;
}

static void finish(Job *job, Finish why) {
    job->is_done = true;
    job->finish = why;
    if (job->constraint.end) job->constraint.end(job->constraint.state);
}

static void finish_for_lack_of_tokens(Job *job) {
    finish(job, job->allowed == ALLOW_MASK_OR_END ? FINISH_STOP : FINISH_DEAD_END);
}

void job_ask_constraint(Job *job, const DecodingRules *rules, int64_t vocab_size) {
    if (!job->constraint.fill_mask) return;
    fill_mask(job, rules, vocab_size);
    add_end_tokens(job, rules);
}

// A reply that can only end does so at once, and counts as whole even if it has just reached max_tokens.
static void advance_constraint(Job *job, const DecodingRules *rules, int64_t vocab_size, int32_t token) {
    job->constraint.accept(job->constraint.state, token);
    fill_mask(job, rules, vocab_size);
    if (job->allowed != ALLOW_ANY && is_empty(job->mask, vocab_size)) finish_for_lack_of_tokens(job);
    add_end_tokens(job, rules);
}

// ---- Its reply ----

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

static bool append_forced_tokens(Job *job, const DecodingRules *rules, int64_t context) {
    AUTO(ints_free) Ints forced = {0};
    if (!rules->accept(rules->state, &job->tokens, &forced)) return false;
    for (size_t i = 0; i < forced.count && job_tokens_left(job, context) > 0; i++)
        append(job, forced.items[i], true, NULL);
    return true;
}

bool job_accept(Job *job, const DecodingRules *rules, const Config *config, int32_t token, const Logprobs *logprobs) {
    random_bits(&job->random); // the draw that sampled this token is now used up
    // The sampler always gives some token, even if the mask is empty or the logits are NaN.
    if (job->allowed != ALLOW_ANY && !mask_has(job->mask, token)) {
        finish_for_lack_of_tokens(job);
        return true;
    }
    if (is_end_token(rules, token)) {
        job->end_token = token;
        if (job->wants_logprobs && logprobs) job->end_logprobs = *logprobs;
        finish(job, FINISH_STOP);
        return true;
    }
    append(job, token, false, logprobs);
    if (job->constraint.fill_mask)
        advance_constraint(job, rules, config->vocab_size, token);
    else if (rules->accept && !append_forced_tokens(job, rules, config->context))
        return false;

    if (!job->is_done && job_tokens_left(job, config->context) <= 0)
        finish(job, job_reply_size(job) < job->max_tokens ? FINISH_CONTEXT : FINISH_LENGTH);
    return true;
}

void job_mark_cancelled(Job *job) {
    if (!job->is_done) finish(job, FINISH_CANCELLED);
}
