// Puts problems to a chat model, many at a time, and grades its replies.
#pragma once

#include "data/tasks.h"
#include "engine/engine.h"
#include "tokenizer/tokenizer.h"

typedef struct {
    const Model *model;
    const Tokenizer *tokenizer;
    Engine *engine; // of both
} EvalModel;

typedef struct {
    Sampling sampling;
    int64_t max_tokens, samples; // of each reply; of each problem. Multiple choice needs neither
    int64_t max_problems;        // not above 0 for all
    int64_t seed;
    int64_t threads; // for running programs; 0 for one per core
} TaskEvalOptions;
TaskEvalOptions task_eval_defaults(void); // one greedy reply of up to 512 tokens

// pass_at [samples]: for each k from 1, the share of problems with a right reply among the first k.
bool evaluate_task(EvalModel eval_model, const ChatTask *task, const json_t *problems, TaskEvalOptions options,
                   double *pass_at);

Text job_reply(const Job *job, const Tokenizer *tokenizer); // as the graders take it; the caller frees it
