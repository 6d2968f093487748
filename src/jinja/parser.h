// The parser's place among the lexemes, which parse_expression.c and parse_statement.c share.
#pragma once

#include "jinja/lexer.h"
#include "jinja/syntax.h"

typedef struct {
    Interpreter *vm; // its line is that of `next`
    const Lexeme *next;
    bool is_in_loop; // so that break and continue are allowed
} Parser;

// A word is a name or a symbol, such as "if" or "(".
bool lexeme_is(const Lexeme *lexeme, const char *word);
Lexeme parser_take(Parser *parser);
bool parser_accept(Parser *parser, const char *word); // takes it if it comes next
void parser_expect(Parser *parser, const char *word);
Lexeme parser_expect_kind(Parser *parser, LexemeKind kind, const char *description);
_Noreturn void parser_fail_expected(Parser *parser, const char *description);

// For a list with commas between its items: false once `close` has been taken. A comma may follow the last item.
bool parser_has_item(Parser *parser, size_t items_so_far, const char *close);

Syntax *syntax_new(Parser *parser, SyntaxKind kind, Syntax *value); // on the current line
Syntax *syntax_constant(Parser *parser, Object constant);
void syntax_add_item(Parser *parser, Syntax *node, Syntax *item);
