// Takes lexemes, and makes nodes.
#include "jinja/parser.h"

bool lexeme_is(const Lexeme *lexeme, const char *word) {
    return (lexeme->kind == LEXEME_NAME || lexeme->kind == LEXEME_SYMBOL) && str_is(lexeme->text, word);
}

Lexeme parser_take(Parser *parser) {
    Lexeme taken = *parser->next;
    if (taken.kind != LEXEME_END) parser->next++;
    parser->vm->line = parser->next->line;
    return taken;
}

bool parser_accept(Parser *parser, const char *word) {
    if (!lexeme_is(parser->next, word)) return false;
    parser_take(parser);
    return true;
}

void parser_fail_expected(Parser *parser, const char *description) {
    if (parser->next->kind == LEXEME_END) vm_fail(parser->vm, "expected %s, but the template ends", description);
    vm_fail(parser->vm, "expected %s, but got '%s'", description,
            vm_excerpt(parser->vm, str_slice(parser->next->text)));
}

void parser_expect(Parser *parser, const char *word) {
    if (parser_accept(parser, word)) return;
    Str quoted = {0};
    str_append_ascii(parser->vm, &quoted, ORIGIN_TRUSTED, "'%s'", word);
    parser_fail_expected(parser, vm_excerpt(parser->vm, str_slice(quoted)));
}

Lexeme parser_expect_kind(Parser *parser, LexemeKind kind, const char *description) {
    if (parser->next->kind != kind) parser_fail_expected(parser, description);
    return parser_take(parser);
}

bool parser_has_item(Parser *parser, size_t items_so_far, const char *close) {
    if (items_so_far && !parser_accept(parser, ",")) {
        parser_expect(parser, close);
        return false;
    }
    return !parser_accept(parser, close);
}

Syntax *syntax_new(Parser *parser, SyntaxKind kind, Syntax *value) {
    Syntax *node = VM_NEW(parser->vm, Syntax, 1);
    *node = (Syntax){.kind = kind, .line = parser->vm->line, .value = value};
    return node;
}

Syntax *syntax_constant(Parser *parser, Object constant) {
    // A borrowed string never grows in place, so renderings on other threads can share it.
    if (constant.kind == OBJECT_STR) constant.str = str_borrow(str_slice(constant.str), ORIGIN_TRUSTED);
    constant.is_trusted_number = is_numeric(constant);
    Syntax *node = syntax_new(parser, SYNTAX_CONSTANT, NULL);
    node->constant = constant;
    return node;
}

void syntax_add_item(Parser *parser, Syntax *node, Syntax *item) { VM_PUSH(parser->vm, &node->items, item); }
