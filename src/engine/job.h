// One reply in the making: tokens from the model, and any that the decoding rules force.
#pragma once

#include "base/random.h"
#include "engine/programs/sampler.h"
#include "engine/rules.h"

typedef struct {
    double temperature; // 0 for greedy
    int64_t top_k;      // 0 for all
    double top_p;       // 1 for all
} Sampling;

typedef enum { FINISH_STOP, FINISH_LENGTH, FINISH_CONTEXT, FINISH_CANCELLED } Finish;

// Log-probabilities at temperature 1, laid out as token_logprobs gives them. A forced token's are all 0.
typedef struct {
    float logprob;
    struct {
        float token, logprob;
    } top[MAX_TOP_LOGPROBS];
} Logprobs;

// How likely the model finds tokens[first..], where `first` is at least 1.
typedef struct {
    Ints tokens;
    size_t first;
    double nats;     // their summed loss
    bool all_greedy; // each was the likeliest
    int64_t greedy_count;
} Scoring;

typedef struct {
    // Set by the caller.
    Ints tokens; // the prompt. The reply is appended, without the token that ends it
    Sampling sampling;
    int64_t max_tokens;
    Random random;        // gives one draw for each sampled token, so the reply does not depend on the batch
    int64_t top_logprobs; // how many of the likeliest tokens go with the odds
    bool wants_logprobs;
    // Set by the engine.
    bool is_done;
    Finish finish;
    size_t prompt_size;
    int64_t reused;           // tokens of the prompt that were in the cache
    Ints is_forced;           // for each token of the reply: 1 if the rules put it there, else 0
    ARRAY(Logprobs) logprobs; // the same, if wanted

    Scoring *scoring; // if it is no reply, but a text to score
} Job;
void job_free(Job *job); // what it holds

static inline int64_t job_reply_size(const Job *job) { return (int64_t)(job->tokens.count - job->prompt_size); }
// How many more tokens it may have. The last one of a full context is never read, so it needs no room.
int64_t job_tokens_left(const Job *job, int64_t context);

// Takes a sampled token, and then whatever the rules force after it.
bool job_accept(Job *job, const DecodingRules *rules, int64_t context, int32_t token, const Logprobs *logprobs);
