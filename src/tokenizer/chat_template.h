// Transformers writes a chat's layout as a Jinja template. We run no Jinja: we recognise the layouts that we know.
#pragma once

#include "tokenizer/tokenizer.h"

// Sets the tokenizer's chat style, default system message and end of turn, from its special tokens and template.
void choose_chat_style(Tokenizer *tokenizer);
const char *
chat_template_of(const Tokenizer *tokenizer); // the one it came with, or else ours for its style; may be NULL
