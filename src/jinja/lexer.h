// Cuts a template into lexemes (its tokens, a word that is taken here), and applies Jinja's whitespace control.
#pragma once

#include "jinja/object.h"

typedef enum {
    LEXEME_TEXT, // outside all tags
    LEXEME_OPEN_PRINT,
    LEXEME_CLOSE_PRINT,
    LEXEME_OPEN_TAG,
    LEXEME_CLOSE_TAG,
    LEXEME_NAME, // keywords too
    LEXEME_SYMBOL,
    LEXEME_STRING,
    LEXEME_NUMBER,
    LEXEME_END,
} LexemeKind;

typedef struct {
    LexemeKind kind;
    int line;
    Str text; // as in the source; for a string, without its quotes and escapes
} Lexeme;

const Lexeme *lex_template(Interpreter *vm, Slice source); // the last is LEXEME_END
