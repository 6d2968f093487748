// A GGUF file holds no regular expressions. It names one of the pre-tokenizers that are built into llama.cpp.
#pragma once

#include "tokenizer/tokenizer.h"

#define GGUF_PRE_TOKENIZERS "gpt-2|smollm|qwen2|llama-bpe|dbrx"

// The one that splits text as this byte-level tokenizer does. NULL and an error if there is none.
const char *gguf_pre_tokenizer(const Tokenizer *tokenizer);
