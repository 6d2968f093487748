// Text from a model, for a person to judge it by.
#pragma once

#include "eval/chat_task.h"

// For a base model. Conditioned samples are its greedy continuations of a few fixed prompts. Unconditioned samples
// start from BOS alone, and are drawn at temperature 1. Returns {"conditioned": [...], "unconditioned": [...]}
json_t *draw_samples(const Model *model, const Tokenizer *tokenizer, uint64_t seed);

// For a run in training. Each of `prompts` is a string to continue, or a problem (data/tasks.h) to reply to. A problem
// with "ids" is prompted with those tokens, and its messages are only shown. With NULL they are the fixed prompts. It
// prints the results as notes, and returns them as an array of {"prompt", "reply"}, with the "answer" of a
// problem that has one. If `eval_model` has no engine, one is made for the call.
json_t *show_samples(EvalModel eval_model, const json_t *prompts);
