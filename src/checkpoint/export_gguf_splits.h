// A GGUF file holds no regular expressions. It names one of the pre-tokenizers that are built into llama.cpp.
#pragma once

#include "tokenizer/tokenizer.h"

#define GGUF_PRE_TOKENIZERS "gpt-2|smollm|qwen2|llama-bpe|dbrx"
#define SPACE_MARK "▁" // SentencePiece's spelling of a space

// The one that splits text as this byte-level tokenizer does. NULL and an error if there is none.
const char *gguf_pre_tokenizer(const Tokenizer *tokenizer);

// Whether a tokenizer on characters prepares text as llama.cpp's SentencePiece does, which takes no pre-tokenizer.
// `adds_space` is set if it puts a space in front of a text.
bool gguf_check_sentencepiece(const Tokenizer *tokenizer, bool *adds_space);
