// Jinja's expressions. From the loosest to the tightest, the levels are:
//   if else, or, and, not, comparisons, + -, ~, * / // %, filters and tests, signs, and then . [] and ().
// So `a + b | trim` trims only b, and `-x | abs` negates first.
#include "jinja/parse_expression.h"

#include "jinja/number.h"

static Syntax *parse_name(Parser *parser) {
    Syntax *node = syntax_new(parser, SYNTAX_VARIABLE, NULL);
    node->name = parser_take(parser).text;
    if (str_is_one_of(node->name, "true True")) return syntax_constant(parser, bool_object(true));
    if (str_is_one_of(node->name, "false False")) return syntax_constant(parser, bool_object(false));
    if (str_is_one_of(node->name, "none None")) return syntax_constant(parser, none_object());
    return node;
}

// Strings that follow each other are one.
static Syntax *parse_strings(Parser *parser) {
    Str text = parser_take(parser).text;
    while (parser->next->kind == LEXEME_STRING) str_append(parser->vm, &text, parser_take(parser).text);
    return syntax_constant(parser, str_object(text));
}

static Syntax *parse_number(Parser *parser) {
    return syntax_constant(parser, number_from_text(parser->vm, parser_take(parser).text));
}

static Syntax *parse_parenthesized(Parser *parser) {
    if (parser_accept(parser, ")")) return syntax_new(parser, SYNTAX_TUPLE, NULL);
    Syntax *node = parse_bare_tuple(parser, parse_expression);
    parser_expect(parser, ")");
    return node;
}

static Syntax *parse_list(Parser *parser) {
    Syntax *node = syntax_new(parser, SYNTAX_LIST, NULL);
    while (parser_has_item(parser, node->items.count, "]")) syntax_add_item(parser, node, parse_expression(parser));
    return node;
}

static Syntax *parse_dict(Parser *parser) {
    Syntax *node = syntax_new(parser, SYNTAX_DICT, NULL);
    while (parser_has_item(parser, node->items.count, "}")) {
        syntax_add_item(parser, node, parse_expression(parser));
        parser_expect(parser, ":");
        syntax_add_item(parser, node, parse_expression(parser));
    }
    return node;
}

static Syntax *parse_primary(Parser *parser) {
    if (parser->next->kind == LEXEME_NAME) return parse_name(parser);
    if (parser->next->kind == LEXEME_STRING) return parse_strings(parser);
    if (parser->next->kind == LEXEME_NUMBER) return parse_number(parser);
    if (parser_accept(parser, "(")) return parse_parenthesized(parser);
    if (parser_accept(parser, "[")) return parse_list(parser);
    if (parser_accept(parser, "{")) return parse_dict(parser);
    parser_fail_expected(parser, "an expression");
}

static Syntax *parse_keyword_argument(Parser *parser, const Syntax *call) {
    Syntax *keyword = syntax_new(parser, SYNTAX_KEYWORD, NULL);
    keyword->name = parser_take(parser).text;
    vm_step(parser->vm, call->items.count);
    for (size_t i = 0; i < call->items.count; i++) {
        const Syntax *earlier = call->items.items[i];
        if (earlier->kind == SYNTAX_KEYWORD && slice_equal(str_slice(earlier->name), str_slice(keyword->name)))
            vm_fail(parser->vm, "the keyword '%s' is repeated", vm_excerpt(parser->vm, str_slice(keyword->name)));
    }
    if (str_is_one_of(keyword->name, "_loop_vars _block_vars")) // jinja2 passes these itself, and drops them
        vm_fail_unsupported(parser->vm, "the keyword '%s'", vm_excerpt(parser->vm, str_slice(keyword->name)));
    parser_expect(parser, "=");
    keyword->value = parse_expression(parser);
    return keyword;
}

// What follows the opening parenthesis.
static Syntax *parse_arguments(Parser *parser, Syntax *call) {
    bool has_keyword = false;
    while (parser_has_item(parser, call->items.count, ")")) {
        if (lexeme_is(parser->next, "*") || lexeme_is(parser->next, "**"))
            vm_fail_unsupported(parser->vm, "unpacking arguments with * or **");
        bool is_keyword = parser->next->kind == LEXEME_NAME && lexeme_is(parser->next + 1, "=");
        if (has_keyword && !is_keyword) parser_fail_expected(parser, "a keyword argument");
        has_keyword = is_keyword;
        syntax_add_item(parser, call, is_keyword ? parse_keyword_argument(parser, call) : parse_expression(parser));
    }
    return call;
}

static Syntax *parse_slice_bound(Parser *parser) {
    if (lexeme_is(parser->next, ":") || lexeme_is(parser->next, "]")) return syntax_constant(parser, none_object());
    return parse_expression(parser);
}

// What follows the opening bracket.
static Syntax *parse_subscript(Parser *parser, Syntax *value) {
    Syntax *node = syntax_new(parser, SYNTAX_ITEM, value);
    if (lexeme_is(parser->next, "]")) vm_fail_unsupported(parser->vm, "an empty subscript");
    Syntax *first = parse_slice_bound(parser);
    if (parser_accept(parser, ":")) {
        node->kind = SYNTAX_SLICE;
        syntax_add_item(parser, node, first);
        syntax_add_item(parser, node, parse_slice_bound(parser));
        bool has_step = parser_accept(parser, ":");
        syntax_add_item(parser, node, has_step ? parse_slice_bound(parser) : syntax_constant(parser, none_object()));
    } else {
        node->other = first;
    }
    if (lexeme_is(parser->next, ",")) vm_fail_unsupported(parser->vm, "a comma in a subscript");
    parser_expect(parser, "]");
    return node;
}

// What follows the dot: a name, or an index as in `messages.0`.
static Syntax *parse_attribute(Parser *parser, Syntax *value) {
    Syntax *node = syntax_new(parser, SYNTAX_ATTRIBUTE, value);
    if (parser->next->kind == LEXEME_NUMBER && count_digits(parser->next->text, 0) == parser->next->text.size) {
        node->kind = SYNTAX_ITEM;
        node->other = parse_number(parser);
    } else {
        node->name = parser_expect_kind(parser, LEXEME_NAME, "a name").text;
    }
    return node;
}

static Syntax *parse_postfix(Parser *parser, Syntax *node) {
    for (;;) {
        if (parser_accept(parser, "."))
            node = parse_attribute(parser, node);
        else if (parser_accept(parser, "["))
            node = parse_subscript(parser, node);
        else if (parser_accept(parser, "("))
            node = parse_arguments(parser, syntax_new(parser, SYNTAX_CALL, node));
        else
            return node;
    }
}

Syntax *parse_filter_call(Parser *parser, Syntax *value) {
    Syntax *node = syntax_new(parser, SYNTAX_FILTER, value);
    node->name = parser_expect_kind(parser, LEXEME_NAME, "a filter's name").text;
    return parser_accept(parser, "(") ? parse_arguments(parser, node) : node;
}

// A test may take one argument without parentheses, as in `x is divisibleby 3`.
static bool starts_test_argument(const Lexeme *next) {
    if (next->kind == LEXEME_NAME) return !str_is_one_of(next->text, "else or and");
    return next->kind == LEXEME_STRING || next->kind == LEXEME_NUMBER || lexeme_is(next, "[") || lexeme_is(next, "{");
}

// What follows `is`.
static Syntax *parse_test_call(Parser *parser, Syntax *value) {
    bool is_negated = parser_accept(parser, "not");
    Syntax *node = syntax_new(parser, SYNTAX_TEST, value);
    node->name = parser_expect_kind(parser, LEXEME_NAME, "a test's name").text;
    if (lexeme_is(parser->next, "is")) vm_fail(parser->vm, "tests cannot be chained");
    if (parser_accept(parser, "("))
        parse_arguments(parser, node);
    else if (starts_test_argument(parser->next))
        syntax_add_item(parser, node, parse_postfix(parser, parse_primary(parser)));
    return is_negated ? syntax_new(parser, SYNTAX_NOT, node) : node;
}

// Takes the next lexeme if it is one of the operators from `first` to `last`.
static bool accept_operator(Parser *parser, Operator first, Operator last, Operator *op) {
    for (*op = first; *op <= last; (*op)++)
        if (parser_accept(parser, operator_symbol(*op))) return true;
    return false;
}

static Syntax *parse_signed(Parser *parser) {
    Operator op;
    if (!accept_operator(parser, OPERATOR_ADD, OPERATOR_SUBTRACT, &op))
        return parse_postfix(parser, parse_primary(parser));
    vm_enter(parser->vm);
    Syntax *node = syntax_new(parser, SYNTAX_SIGN, parse_signed(parser));
    node->op = op;
    vm_leave(parser->vm);
    return node;
}

static Syntax *parse_filtered(Parser *parser) {
    Syntax *node = parse_signed(parser);
    for (;;) {
        if (parser_accept(parser, "|"))
            node = parse_filter_call(parser, node);
        else if (parser_accept(parser, "is"))
            node = parse_test_call(parser, node);
        else if (parser_accept(parser, "("))
            node = parse_arguments(parser, syntax_new(parser, SYNTAX_CALL, node));
        else if (lexeme_is(parser->next, "**"))
            vm_fail_unsupported(parser->vm, "the operator '**'");
        else
            return node;
    }
}

// One level of operators that group from the left.
static Syntax *parse_binary(Parser *parser, Operator first, Operator last, Syntax *(*parse_operand)(Parser *)) {
    Syntax *node = parse_operand(parser);
    Operator op;
    while (accept_operator(parser, first, last, &op)) {
        node = syntax_new(parser, SYNTAX_BINARY, node);
        node->op = op;
        node->other = parse_operand(parser);
    }
    return node;
}

static Syntax *parse_product(Parser *parser) {
    return parse_binary(parser, OPERATOR_MULTIPLY, OPERATOR_MODULO, parse_filtered);
}

static Syntax *parse_concatenation(Parser *parser) {
    return parse_binary(parser, OPERATOR_CONCATENATE, OPERATOR_CONCATENATE, parse_product);
}

static Syntax *parse_sum(Parser *parser) {
    return parse_binary(parser, OPERATOR_ADD, OPERATOR_SUBTRACT, parse_concatenation);
}

static bool accept_comparison(Parser *parser, Operator *op) {
    if (!lexeme_is(parser->next, "not") || !lexeme_is(parser->next + 1, "in"))
        return accept_operator(parser, OPERATOR_EQUAL, OPERATOR_IN, op);
    parser_expect(parser, "not");
    parser_expect(parser, "in");
    *op = OPERATOR_NOT_IN;
    return true;
}

static Syntax *parse_comparison(Parser *parser) {
    Syntax *first = parse_sum(parser);
    Syntax *node = first;
    Operator op;
    while (accept_comparison(parser, &op)) {
        if (node == first) node = syntax_new(parser, SYNTAX_COMPARISON, first);
        Syntax *compared = syntax_new(parser, SYNTAX_COMPARED, parse_sum(parser));
        compared->op = op;
        syntax_add_item(parser, node, compared);
    }
    return node;
}

static Syntax *parse_not(Parser *parser) {
    if (!parser_accept(parser, "not")) return parse_comparison(parser);
    vm_enter(parser->vm);
    Syntax *node = syntax_new(parser, SYNTAX_NOT, parse_not(parser));
    vm_leave(parser->vm);
    return node;
}

static Syntax *parse_and(Parser *parser) {
    Syntax *node = parse_not(parser);
    while (parser_accept(parser, "and")) {
        node = syntax_new(parser, SYNTAX_AND, node);
        node->other = parse_not(parser);
    }
    return node;
}

Syntax *parse_without_conditional(Parser *parser) {
    Syntax *node = parse_and(parser);
    while (parser_accept(parser, "or")) {
        node = syntax_new(parser, SYNTAX_OR, node);
        node->other = parse_and(parser);
    }
    return node;
}

Syntax *parse_expression(Parser *parser) {
    vm_enter(parser->vm);
    Syntax *node = parse_without_conditional(parser);
    while (parser_accept(parser, "if")) {
        node = syntax_new(parser, SYNTAX_CONDITIONAL, node);
        node->condition = parse_without_conditional(parser);
        if (parser_accept(parser, "else")) node->other = parse_expression(parser);
    }
    vm_leave(parser->vm);
    return node;
}

static bool ends_tuple(const Lexeme *next) {
    return next->kind == LEXEME_CLOSE_PRINT || next->kind == LEXEME_CLOSE_TAG || lexeme_is(next, ")");
}

Syntax *parse_bare_tuple(Parser *parser, Syntax *(*parse_item)(Parser *)) {
    Syntax *first = parse_item(parser);
    if (!lexeme_is(parser->next, ",")) return first;
    Syntax *tuple = syntax_new(parser, SYNTAX_TUPLE, NULL);
    syntax_add_item(parser, tuple, first);
    while (parser_accept(parser, ",") && !ends_tuple(parser->next)) syntax_add_item(parser, tuple, parse_item(parser));
    return tuple;
}
