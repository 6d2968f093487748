// The special tokens that upstream's tokenizer has after its learned ones, and that `tok-train` adds in the same order.
// To a tokenizer they are only names. chat/ gives them their meaning.
#pragma once

typedef enum {
    TOKEN_BOS,
    TOKEN_USER_START,
    TOKEN_USER_END,
    TOKEN_ASSISTANT_START,
    TOKEN_ASSISTANT_END,
    TOKEN_PYTHON_START,
    TOKEN_PYTHON_END,
    TOKEN_OUTPUT_START,
    TOKEN_OUTPUT_END,
    SPECIAL_TOKEN_COUNT
} SpecialToken;

extern const char *const SPECIAL_TOKEN_NAMES[SPECIAL_TOKEN_COUNT];
