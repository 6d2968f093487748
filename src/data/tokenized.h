// A corpus that is tokenized ahead of its use, so that its rows can be shuffled (token_file.h).
#pragma once

#include "data/survey.h"
#include "data/token_file.h"
#include "formats/json.h"

// With the files, this decides every token. A run's recipe records it.
typedef struct {
    double held_out; // the share of the text that is for validation
    double used;     // the share of the rest that is kept, at random. A short run needs little of a large corpus
} Shares;

double share_to_hold_out(const Survey *survey, int64_t max_tokens); // 0 tokens for as many as suit the corpus
double share_to_use(const Survey *survey, double wanted_share);     // at least that, and all of a small corpus
double share_for_tokens(const Survey *survey, int64_t tokens);      // the same, for at least that many of any tokenizer

// Start from {0}.
typedef struct {
    TokenFile kept, held_out;
    int64_t held_out_bytes, held_out_files;
    json_t *openings; // a few passages' first words, as prompts: held-out passages, if there are any
} Tokenized;

bool tokenize_text(Span span, const Survey *survey, Shares shares, const Tokenizer *tokenizer, int threads,
                   Tokenized *tokenized);
// For files that are all for validation: a fair sample of them, of at least `tokens`, goes to `kept`.
bool tokenize_sample(Span span, int64_t tokens, const Tokenizer *tokenizer, int threads, Tokenized *tokenized);
void tokenized_free(Tokenized *tokenized);
