// Sizes a pretraining run to the user's corpus, or to a budget of arithmetic. Upstream's rules (recipe.h) were tuned on
// billions of tokens. These follow them there, and follow measurements at about a million tokens; in between, each
// setting moves from the one to the other as a power of the tokens trained on.
#pragma once

#include "train/stages/recipe.h"

enum { MAX_CHOSEN_DEPTH = 32 };

typedef struct {
    double corpus_tokens;
    double flops; // that the device's matrix products could do in the time; 0 if there is no limit on time
    int replicas;
    bool is_accelerator;
} Budget;

#define FORWARD_SHARE (1.0 / 3) // of the arithmetic of training on a token, what validating on it takes

int64_t choose_vocab_size(double text_bytes, double flops);

// Fills in each of the options that is open, which means below 0, unless it follows from the others by upstream's
// rules. `start` is as for recipe_decide.
bool fit_options(PretrainOptions *options, Budget budget, int64_t vocab_size, const Config *start);

int64_t most_useful_steps(Budget budget, int64_t step_tokens); // after which the model only memorizes the corpus

// Sets those of --eval-tokens and --eval-every that were not given, so that validation takes a few percent of the run.
void fit_validation(PretrainOptions *options, double validation_tokens);
