// The names of nanochat's special tokens.
#include "tokenizer/special_tokens.h"

const char *const SPECIAL_TOKEN_NAMES[SPECIAL_TOKEN_COUNT] = {
    [TOKEN_BOS] = "<|bos|>",
    [TOKEN_USER_START] = "<|user_start|>",
    [TOKEN_USER_END] = "<|user_end|>",
    [TOKEN_ASSISTANT_START] = "<|assistant_start|>",
    [TOKEN_ASSISTANT_END] = "<|assistant_end|>",
    [TOKEN_PYTHON_START] = "<|python_start|>",
    [TOKEN_PYTHON_END] = "<|python_end|>",
    [TOKEN_OUTPUT_START] = "<|output_start|>",
    [TOKEN_OUTPUT_END] = "<|output_end|>",
};
