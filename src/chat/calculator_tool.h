// The calculator as a tool that a model calls in the middle of a reply. The model writes
// <|python_start|>2+3<|python_end|>, and the engine then forces <|output_start|>5<|output_end|> after it.
#pragma once

#include "tokenizer/special_tokens.h"
#include "tokenizer/tokenizer.h"

bool has_calculator_tokens(const Tokenizer *tokenizer); // all four
bool is_special_token(const Tokenizer *tokenizer, int32_t id, SpecialToken special);

// The engine's `accept` hook (engine/rules.h), whose state is the tokenizer. If `tokens` has just closed a call that
// the calculator can answer, it appends the answer's tokens to `forced`.
bool calculator_accept(const void *state, const Ints *tokens, Ints *forced);
