// The syntax tree of a template. The comments write each kind of node in terms of the members that it uses.
#pragma once

#include "jinja/call.h"
#include "jinja/operators.h"

typedef enum {
    // Expressions
    SYNTAX_CONSTANT,    // constant
    SYNTAX_VARIABLE,    // name
    SYNTAX_LIST,        // [items]
    SYNTAX_TUPLE,       // (items)
    SYNTAX_DICT,        // {items}, which are keys and values in turn
    SYNTAX_ATTRIBUTE,   // value.name
    SYNTAX_ITEM,        // value[other]
    SYNTAX_SLICE,       // value[items], which are the start, the stop and the step
    SYNTAX_CALL,        // value(items)
    SYNTAX_FILTER,      // value | name(items)
    SYNTAX_TEST,        // value is name(items)
    SYNTAX_KEYWORD,     // name=value, among the items of the three above
    SYNTAX_SIGN,        // op value
    SYNTAX_BINARY,      // value op other
    SYNTAX_COMPARISON,  // value items, as in a < b <= c
    SYNTAX_COMPARED,    // op value, among the items of a comparison
    SYNTAX_NOT,         // not value
    SYNTAX_AND,         // value and other
    SYNTAX_OR,          // value or other
    SYNTAX_CONDITIONAL, // value if condition else other
    SYNTAX_CAPTURE,     // the text that `body` writes, as the value of a set block or a filter block
    // Statements
    SYNTAX_PRINT,      // {{ value }}, and plain text
    SYNTAX_IF,         // items, which are branches
    SYNTAX_BRANCH,     // {% elif condition %} items; {% else %} has no condition
    SYNTAX_FOR,        // {% for ... in value if filter %} body {% else %} otherwise
    SYNTAX_SET,        // {% set target = value %}
    SYNTAX_MACRO,      // {% macro target(...) %} body
    SYNTAX_GENERATION, // {% generation %} body
    SYNTAX_BREAK,
    SYNTAX_CONTINUE,
    // A piece of the template with variables of its own. It binds `target`, and then runs the statements in `items`. A
    // macro's target is a tuple of its parameters, each with its default as `value`. A loop's filter has a `condition`.
    SYNTAX_SCOPE,
} SyntaxKind;

// Where a variable is kept: in a slot of the scope that is so many scopes further out.
typedef struct {
    int hops;
    size_t slot;
} VariableAddress;

// What a variable holds when its scope is entered.
typedef struct {
    Str name;
    enum { STARTS_UNDEFINED, STARTS_FROM_CONTEXT, STARTS_FROM_OUTER } start;
    VariableAddress outer;
} Variable;

enum { LOOP_SLOT = 0 }; // `loop` is the first variable of a loop's body

typedef struct Syntax Syntax;
typedef ARRAY(Syntax *) SyntaxList;

// A child that a node lacks is NULL.
struct Syntax {
    SyntaxKind kind;
    int line;
    Operator op;
    Str name;
    Object constant;
    Syntax *target, *value, *other, *condition;
    SyntaxList items;
    Syntax *filter, *body, *otherwise; // scopes

    // Filled in by scopes.c.
    VariableAddress address;   // of a variable
    const Builtin *builtin;    // of a filter or a test; NULL if it is looked up when it is reached
    ARRAY(Variable) variables; // of a scope, by slot
};
