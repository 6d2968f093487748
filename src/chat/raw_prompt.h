// A raw prompt is a text for the model to continue or score, with no chat format around it.
#pragma once

#include "tokenizer/tokenizer.h"

// Appends the ids that tokenizer_encode_prompt gives. A model cannot continue from no token at all, so a prompt that
// comes to none becomes the token that begins a document.
bool encode_raw_prompt(const Tokenizer *tokenizer, Slice text, Ints *ids);

// How many of a prompt's first ids encode_raw_prompt put in front of the text. They are not shown with it.
size_t count_start_tokens(const Tokenizer *tokenizer, const int32_t *ids, size_t count);
