// The prompt of `generate` and `score`, given as text with --prompt or as tokens with --ids.
#pragma once

#include "cli/loaded.h"

// Each is NULL if it was not given.
typedef struct {
    const char *text;
    const char *ids;
} PromptFlags;
void declare_prompt(Flags *flags, PromptFlags *prompt);

// Opens the model, and appends the prompt's tokens to `ids`. Only a text needs a tokenizer.
bool loaded_open_with_prompt(Loaded *loaded, PromptFlags prompt, Ints *ids);

// Whether a pipe or a file on standard input has text that nobody has read, or may yet get some.
bool has_unread_input(void);
