// Evaluates a chat model on a task: puts the problems to it, many at a time, and grades its replies.
//
// The result is pass@k, the share of problems for which at least one of k sampled replies is right. pass@1 is plain
// accuracy. Where a grader gives other marks than 0 and 1, it is the mean of each problem's best mark among k.
#pragma once

#include "data/tasks.h"
#include "engine/engine.h"
#include "eval/grader.h"
#include "tokenizer/tokenizer.h"

typedef struct {
    const Model *model;
    const Tokenizer *tokenizer;
    Engine *engine; // generates with that model and tokenizer
} EvalModel;

typedef struct {
    Sampling sampling;
    int64_t max_tokens;   // of each reply
    int64_t samples;      // replies to each problem. Multiple choice samples nothing, and gives one answer
    int64_t max_problems; // 0 or less for all
    int64_t seed;
    Grader grader;   // for a task that is graded BY_ANSWER
    int64_t threads; // for running the replies' programs, or the grader's command; 0 for one per core
    json_t *replies; // if not NULL, an array that gets every graded reply (replies.h), in order
} TaskEvalOptions;
TaskEvalOptions task_eval_defaults(void); // one greedy reply of up to 512 tokens

// pass_at [samples] gets pass@1, pass@2 and so on. pass@k counts each problem's first k replies.
bool evaluate_task(EvalModel eval_model, const ChatTask *task, const json_t *problems, TaskEvalOptions options,
                   double *pass_at);

Text job_reply(const Job *job, const Tokenizer *tokenizer); // the text to grade; the caller frees it
