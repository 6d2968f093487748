// Examples: what fine-tuning on a user's own data learns from. Each is one conversation or, for DPO, a pair of them.
//
// This folder takes a step on any list of examples, and computes each as if it were alone:
//
//     rows.c     packs them into rows, in which a beginning that they share is laid down once
//     sizes.c    chooses the rows' shapes for a device
//     step.c     compiles a program for each shape, and runs the rows through them
//     batches.c  says which examples a step gets
//     prompts.c  turns a few back into prompts, for samples
#pragma once

#include "data/pairs.h"

typedef struct {
    const int32_t *tokens; // each made by masked_token(). All but the last are inputs
    int32_t size;
} Sequence;

enum { CHOSEN, REJECTED, PAIR }; // a pair's sequences, and their count. A lone conversation is in the first place

typedef struct {
    Sequence sequences[PAIR];
    int count;
    double reference[PAIR]; // for DPO: the log-probability of each one's targets under the starting model
} Example;

typedef ARRAY(Example) ExampleList;
static inline void examples_free(ExampleList *examples) { free(examples->items); }

// With no rejected conversations, each of the chosen is an example alone. They borrow the tokens.
ExampleList examples_of(const Pairs *pairs);
// Leaves about `max_tokens` of them, evenly spread, and at least one.
void thin_examples(ExampleList *examples, int64_t max_tokens);

int64_t shared_inputs(Sequence a, Sequence b); // how many of their first inputs are the same
int64_t example_targets(const Example *example);
int64_t example_tokens(const Example *example); // the inputs of all its sequences
// The room that it takes in a row, after the sequence `previous`. That is {0} in an empty row.
int64_t example_length(const Example *example, Sequence previous);
int64_t examples_tokens(const ExampleList *examples);

// What a model makes of one example.
typedef struct {
    double log_probabilities[PAIR]; // of each sequence's targets
    double text_nats;               // the loss of the targets that are no special tokens,
    int64_t text_bytes;             // and their size, for bits per byte
} ExampleScore;

// Adds their means to `metrics`, with `prefix` before each name. A reply's reward is beta times the log of how much
// likelier it has become. Returns the mean of DPO's loss.
double add_reward_metrics(json_t *metrics, const char *prefix, const ExampleList *pairs, const ExampleScore *scores,
                          double beta);
