// Parses a whole template: its text, its {{ ... }} and its {% ... %} tags.
#pragma once

#include "jinja/lexer.h"
#include "jinja/syntax.h"

Syntax *parse_template(Interpreter *vm, const Lexeme *lexemes); // a scope
