// A job is what a caller asks of the engine: to continue one prompt with a reply, or to score one text. The caller owns
// the Job, and the engine writes the results into it.
#pragma once

#include "base/random.h"
#include "engine/constraint.h"
#include "engine/programs/sampler.h"
#include "engine/rules.h"
#include "model/config.h"

// The penalties change the logits, in this order, after any LogitBias. Then come the temperature and the filters.
typedef struct {
    double temperature; // 0 for greedy
    int64_t top_k;      // 0 for all
    double top_p;       // 1 for all
    double min_p;       // drops the tokens that are less likely than this share of the likeliest; 0 for all

    // As in Transformers: it divides the logit of each token that is in the prompt or the reply so far, or multiplies
    // it if it is negative. 1 for none, and 0 too.
    double repetition_penalty;
    // As in OpenAI's API, these look at the reply alone.
    double frequency_penalty; // taken off a token's logit for each time that it is there
    double presence_penalty;  // taken off once if it is there
} Sampling;
enum { MAX_REPETITION_PENALTY = 100, MAX_PENALTY = 2 }; // the second is for the other two, in either direction
bool has_penalties(Sampling sampling);

typedef struct {
    int32_t token;
    float bias; // added to the token's logit
} LogitBias;

// Why a reply ended.
typedef enum {
    FINISH_STOP,    // the model sampled an end token
    FINISH_LENGTH,  // it reached max_tokens
    FINISH_CONTEXT, // it filled the model's context
    FINISH_CANCELLED,
    FINISH_DEAD_END, // its constraint allowed no token that the model could give, and no end
} Finish;

// The model's own log-probabilities at one position: at temperature 1, and with no mask, bias or penalty. The device
// writes them in this layout (token_logprobs), which is why a token's id is a float here. A forced token has all 0.
typedef struct {
    float logprob; // of the token that is there
    struct {
        float token, logprob;
    } top[MAX_TOP_LOGPROBS]; // the likeliest first
} Logprobs;

// A text to score: how likely the model finds tokens[first..], given the tokens before.
typedef struct {
    // Set by the caller.
    Ints tokens;
    size_t first; // at least 1

    // Set by the engine.
    double nats;          // the summed loss of the scored tokens
    bool all_greedy;      // each of them was the model's likeliest token
    int64_t greedy_count; // how many were
} Scoring;
void scoring_reset(Scoring *scoring); // to the results for no tokens

typedef struct {
    // Set by the caller.
    Ints tokens; // the prompt. The engine appends the reply, without its end token
    Sampling sampling;
    int64_t max_tokens;      // of the reply; may be 0
    Random random;           // gives one draw for each sampled token, so the reply does not depend on the batch
    int64_t top_logprobs;    // how many entries of Logprobs.top to fill
    const LogitBias *biases; // borrowed. Those of one token add up
    size_t bias_count;
    Constraint constraint; // a job that has one gets no forced tokens
    bool wants_logprobs;
    bool wants_prompt_logprobs; // then the whole prompt is computed, even if it is in the prefix cache

    // Set by the engine.
    bool is_done;
    bool was_admitted;
    Finish finish; // means something only once is_done
    size_t prompt_size;
    int64_t reused;           // how many of the prompt's tokens were in the prefix cache when it first started
    Ints is_forced;           // for each token of the reply: 1 if the rules forced it, and 0 if it was sampled
    ARRAY(Logprobs) logprobs; // for each token of the reply, if wants_logprobs
    // For each token of the prompt but the first. They are all there before the reply has a token, or the job ends.
    ARRAY(Logprobs) prompt_logprobs;
    int32_t end_token;     // the one that was sampled to end the reply, or else UNUSED_TOKEN
    Logprobs end_logprobs; // its own, if wants_logprobs
    Allowed allowed;       // what the constraint says of the next token
    uint32_t *mask;        // unless that is ALLOW_ANY: the tokens that may be sampled, with any end tokens
    Scoring *scoring;      // from engine_score; NULL for a job that generates
} Job;
void job_free(Job *job); // frees its arrays

static inline int64_t job_reply_size(const Job *job) { return (int64_t)(job->tokens.count - job->prompt_size); }
int64_t job_tokens_left(const Job *job, int64_t context); // how many more the reply may have

static inline bool job_lacks_prompt_logprobs(const Job *job) {
    return job->wants_prompt_logprobs && job->prompt_logprobs.count + 1 < job->prompt_size;
}
bool job_is_plain(const Job *job); // its next token needs no more than the plain decode program has (feed.h)

// Sets `allowed` and `mask` for the reply's first token. job_accept does so for the others.
void job_ask_constraint(Job *job, const DecodingRules *rules, int64_t vocab_size);
// Adds a sampled token to the reply, and then any that the rules force after it. Sets is_done if the reply has ended.
// `logprobs` may be NULL.
bool job_accept(Job *job, const DecodingRules *rules, const Config *config, int32_t token, const Logprobs *logprobs);
void job_mark_cancelled(Job *job); // unless it is done already
