// The tags. A function named for one starts after the tag's name, and stops before the last %} of its block.
#include "jinja/parse_statement.h"

#include "jinja/parse_expression.h"

static Syntax *parse_statement(Parser *parser);

// Adds statements to `node` until a tag with one of the names in `ends`, and takes and returns that name.
static Str parse_block(Parser *parser, Syntax *node, const char *ends) {
    parser_accept(parser, ":"); // allowed, as in Python
    parser_expect_kind(parser, LEXEME_CLOSE_TAG, "'%}'");
    vm_enter(parser->vm);
    while (parser->next->kind != LEXEME_OPEN_TAG || parser->next[1].kind != LEXEME_NAME ||
           !str_is_one_of(parser->next[1].text, ends)) {
        if (parser->next->kind == LEXEME_END) {
            parser->vm->line = node->line;
            vm_fail(parser->vm, "this block has no {%% %s %%}", strstr(ends, "end"));
        }
        syntax_add_item(parser, node, parse_statement(parser));
    }
    vm_leave(parser->vm);
    parser_take(parser);
    return parser_take(parser).text;
}

// A block that break and continue cannot leave.
static Syntax *parse_closed_scope(Parser *parser, const char *end) {
    Syntax *scope = syntax_new(parser, SYNTAX_SCOPE, NULL);
    bool was_in_loop = parser->is_in_loop;
    parser->is_in_loop = false;
    parse_block(parser, scope, end);
    parser->is_in_loop = was_in_loop;
    return scope;
}

static Syntax *parse_target_name(Parser *parser) {
    Syntax *node = syntax_new(parser, SYNTAX_VARIABLE, NULL);
    node->name = parser_expect_kind(parser, LEXEME_NAME, "a variable's name").text;
    if (str_is_one_of(node->name, "true True false False none None"))
        vm_fail(parser->vm, "'%s' cannot be assigned to", vm_excerpt(parser->vm, str_slice(node->name)));
    return node;
}

// A name, or a tuple in parentheses to unpack into.
static Syntax *parse_target(Parser *parser) {
    if (!parser_accept(parser, "(")) return parse_target_name(parser);
    vm_enter(parser->vm);
    Syntax *tuple = parse_bare_tuple(parser, parse_target);
    vm_leave(parser->vm);
    parser_expect(parser, ")");
    return tuple;
}

// {% set %} can also assign to a namespace's attribute.
static Syntax *parse_set_target(Parser *parser) {
    Syntax *node = parse_target(parser);
    if (node->kind != SYNTAX_VARIABLE || !parser_accept(parser, ".")) return node;
    node = syntax_new(parser, SYNTAX_ATTRIBUTE, node);
    node->name = parser_expect_kind(parser, LEXEME_NAME, "a name").text;
    return node;
}

static Syntax *parse_set(Parser *parser) {
    Syntax *node = syntax_new(parser, SYNTAX_SET, NULL);
    node->target = parse_bare_tuple(parser, parse_set_target);
    if (parser_accept(parser, "=")) {
        node->value = parse_bare_tuple(parser, parse_expression);
        return node;
    }
    if (lexeme_is(parser->next, "|")) vm_fail_unsupported(parser->vm, "a filter on a {%% set %%} block");
    node->value = syntax_new(parser, SYNTAX_CAPTURE, NULL);
    node->value->body = parse_closed_scope(parser, "endset");
    return node;
}

// {% filter f %} body {% endfilter %} becomes {{ body | f }}. That is exact if f gives a string, and if its arguments
// name no variables, which Jinja would look up inside the body.
static Syntax *parse_filter_block(Parser *parser) {
    Syntax *capture = syntax_new(parser, SYNTAX_CAPTURE, NULL);
    Syntax *node = syntax_new(parser, SYNTAX_PRINT, capture);
    do {
        node->value = parse_filter_call(parser, node->value);
        if (!str_is_one_of(node->value->name, "trim indent lower upper capitalize title replace safe string tojson"))
            vm_fail_unsupported(parser->vm, "{%% filter %s %%}", vm_excerpt(parser->vm, str_slice(node->value->name)));
        for (size_t i = 0; i < node->value->items.count; i++) {
            const Syntax *argument = node->value->items.items[i];
            if (argument->kind == SYNTAX_KEYWORD) argument = argument->value;
            if (argument->kind != SYNTAX_CONSTANT)
                vm_fail_unsupported(parser->vm, "{%% filter %%} with an argument that is not a constant");
        }
    } while (parser_accept(parser, "|"));
    capture->body = parse_closed_scope(parser, "endfilter");
    return node;
}

static Syntax *parse_if(Parser *parser) {
    Syntax *node = syntax_new(parser, SYNTAX_IF, NULL);
    Str tag;
    do {
        Syntax *branch = syntax_new(parser, SYNTAX_BRANCH, NULL);
        syntax_add_item(parser, node, branch);
        branch->condition = parse_bare_tuple(parser, parse_without_conditional);
        tag = parse_block(parser, branch, "elif else endif");
    } while (str_is(tag, "elif"));
    if (str_is(tag, "else")) {
        Syntax *branch = syntax_new(parser, SYNTAX_BRANCH, NULL);
        syntax_add_item(parser, node, branch);
        parse_block(parser, branch, "endif");
    }
    return node;
}

static Syntax *parse_for(Parser *parser) {
    Syntax *node = syntax_new(parser, SYNTAX_FOR, NULL);
    node->body = syntax_new(parser, SYNTAX_SCOPE, NULL);
    const Lexeme *target_start = parser->next;
    node->body->target = parse_bare_tuple(parser, parse_target);
    parser_expect(parser, "in");
    node->value = parse_bare_tuple(parser, parse_without_conditional);
    if (parser_accept(parser, "if")) {
        node->filter = syntax_new(parser, SYNTAX_SCOPE, NULL);
        // The filter binds the same names in a scope of its own, so it needs its own nodes for them.
        Parser again = {.vm = parser->vm, .next = target_start};
        node->filter->target = parse_bare_tuple(&again, parse_target);
        parser->vm->line = parser->next->line;
        node->filter->condition = parse_expression(parser);
    }
    if (lexeme_is(parser->next, "recursive")) vm_fail_unsupported(parser->vm, "a recursive loop");

    bool was_in_loop = parser->is_in_loop;
    parser->is_in_loop = true;
    Str tag = parse_block(parser, node->body, "else endfor");
    parser->is_in_loop = was_in_loop;
    if (str_is(tag, "else")) node->otherwise = parse_closed_scope(parser, "endfor");
    return node;
}

static Syntax *parse_parameters(Parser *parser) {
    Syntax *parameters = syntax_new(parser, SYNTAX_TUPLE, NULL);
    bool has_default = false;
    parser_expect(parser, "(");
    while (!parser_accept(parser, ")")) {
        if (parameters->items.count) parser_expect(parser, ",");
        Syntax *parameter = parse_target_name(parser);
        syntax_add_item(parser, parameters, parameter);
        if (!has_default && !lexeme_is(parser->next, "=")) continue;
        has_default = true;
        parser_expect(parser, "=");
        parameter->value = parse_expression(parser);
    }
    return parameters;
}

static Syntax *parse_macro(Parser *parser) {
    Syntax *node = syntax_new(parser, SYNTAX_MACRO, NULL);
    node->target = parse_target_name(parser);
    Syntax *parameters = parse_parameters(parser);
    node->body = parse_closed_scope(parser, "endmacro");
    node->body->target = parameters;
    return node;
}

static Syntax *parse_generation(Parser *parser) {
    Syntax *node = syntax_new(parser, SYNTAX_GENERATION, NULL);
    node->body = parse_closed_scope(parser, "endgeneration");
    return node;
}

static Syntax *parse_loop_control(Parser *parser, SyntaxKind kind) {
    if (!parser->is_in_loop) vm_fail_unsupported(parser->vm, "break or continue anywhere but in a loop's own body");
    return syntax_new(parser, kind, NULL);
}

static Syntax *parse_tag(Parser *parser) {
    if (parser_accept(parser, "if")) return parse_if(parser);
    if (parser_accept(parser, "for")) return parse_for(parser);
    if (parser_accept(parser, "set")) return parse_set(parser);
    if (parser_accept(parser, "macro")) return parse_macro(parser);
    if (parser_accept(parser, "filter")) return parse_filter_block(parser);
    if (parser_accept(parser, "generation")) return parse_generation(parser);
    if (parser_accept(parser, "break")) return parse_loop_control(parser, SYNTAX_BREAK);
    if (parser_accept(parser, "continue")) return parse_loop_control(parser, SYNTAX_CONTINUE);
    if (parser->next->kind != LEXEME_NAME) parser_fail_expected(parser, "a tag's name");
    const char *name = vm_excerpt(parser->vm, str_slice(parser->next->text));
    if (starts_with(name, "end") || str_is_one_of(parser->next->text, "elif else"))
        vm_fail(parser->vm, "{%% %s %%} is out of place", name);
    vm_fail_unsupported(parser->vm, "the tag {%% %s %%}", name);
}

static Syntax *parse_statement(Parser *parser) {
    if (parser->next->kind == LEXEME_OPEN_TAG) {
        parser_take(parser);
        Syntax *tag = parse_tag(parser);
        parser_expect_kind(parser, LEXEME_CLOSE_TAG, "'%}'");
        return tag;
    }
    Syntax *print = syntax_new(parser, SYNTAX_PRINT, NULL);
    Lexeme first = parser_take(parser);
    if (first.kind == LEXEME_TEXT) {
        print->value = syntax_constant(parser, str_object(first.text));
    } else {
        print->value = parse_bare_tuple(parser, parse_expression);
        parser_expect_kind(parser, LEXEME_CLOSE_PRINT, "'}}'");
    }
    return print;
}

Syntax *parse_template(Interpreter *vm, const Lexeme *lexemes) {
    Parser parser = {.vm = vm, .next = lexemes};
    vm->line = lexemes->line;
    Syntax *root = syntax_new(&parser, SYNTAX_SCOPE, NULL);
    while (parser.next->kind != LEXEME_END) syntax_add_item(&parser, root, parse_statement(&parser));
    return root;
}
