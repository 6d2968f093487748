// Turns examples back into prompts, for samples of a model's replies.
#pragma once

#include "train/packed/examples.h"

// A new array of problems for show_samples, from `count` of the examples, evenly spread. Each asks for a last reply.
json_t *prompts_of_examples(const ExampleList *examples, size_t count, const Tokenizer *tokenizer);
