// Jinja's scoping, which is settled before the template runs.
//
// The template is a scope, and so is each loop's body, filter and else, each macro, and each set, filter or generation
// block. An `if` is not. An assignment never reaches an outer scope, which is why templates use namespaces.
//
// A scope that assigns to a name has its own variable for it. That starts as a copy of an outer scope's variable, if
// any outer scope mentions the name anywhere. If none does, it starts from the context, unless the scope's first
// mention is an assignment outside every `if`: then it starts undefined, and hides the context even before that
// assignment.
#include "jinja/scopes.h"

#include "jinja/filters.h"
#include "jinja/tests.h"

typedef struct Resolver Resolver;
struct Resolver {
    Interpreter *vm;
    Syntax *scope;
    const Resolver *outer;
    bool is_in_macro;
    int open_conditions;
    SyntaxList owners; // the nodes that have inner scopes, which wait until all of this scope's names are known
};

static bool find_variable(const Resolver *resolver, Str name, VariableAddress *address) {
    for (int hops = 0; resolver; hops++) {
        vm_step(resolver->vm, resolver->scope->variables.count);
        for (size_t slot = 0; slot < resolver->scope->variables.count; slot++) {
            if (!slice_equal(str_slice(resolver->scope->variables.items[slot].name), str_slice(name))) continue;
            *address = (VariableAddress){hops, slot};
            return true;
        }
        resolver = resolver->outer;
    }
    return false;
}

static VariableAddress add_variable(Resolver *resolver, Variable variable) {
    VM_PUSH(resolver->vm, &resolver->scope->variables, variable);
    return (VariableAddress){.slot = resolver->scope->variables.count - 1};
}

static void refuse_special_name(const Resolver *resolver, Str name) {
    if (str_is(name, "self") || (resolver->is_in_macro && str_is_one_of(name, "caller varargs kwargs")))
        vm_fail_unsupported(resolver->vm, "the variable '%s'", vm_excerpt(resolver->vm, str_slice(name)));
}

static void resolve_read(Resolver *resolver, Syntax *node) {
    refuse_special_name(resolver, node->name);
    if (find_variable(resolver, node->name, &node->address)) return;
    node->address = add_variable(resolver, (Variable){.name = node->name, .start = STARTS_FROM_CONTEXT});
}

static void resolve_write(Resolver *resolver, Syntax *node) {
    resolver->vm->line = node->line;
    refuse_special_name(resolver, node->name);
    if (str_is(node->name, "loop")) vm_fail_unsupported(resolver->vm, "assigning to 'loop'");
    Variable variable = {.name = node->name,
                         .start = resolver->open_conditions ? STARTS_FROM_CONTEXT : STARTS_UNDEFINED};
    if (find_variable(resolver, node->name, &node->address)) {
        if (node->address.hops == 0) return;
        variable.start = STARTS_FROM_OUTER;
        variable.outer = node->address;
    }
    node->address = add_variable(resolver, variable);
}

static void resolve_target(Resolver *resolver, Syntax *target) {
    if (target->kind == SYNTAX_VARIABLE) resolve_write(resolver, target);
    if (target->kind == SYNTAX_ATTRIBUTE) resolve_read(resolver, target->value);
    for (size_t i = 0; i < target->items.count; i++) resolve_target(resolver, target->items.items[i]);
}

// Under a condition, Jinja lets an unknown filter or test pass until it is reached. Templates rely on that to use what
// only some engines have.
static void resolve_builtin(Resolver *resolver, Syntax *node) {
    if (resolver->open_conditions) return;
    node->builtin =
        node->kind == SYNTAX_FILTER ? require_filter(resolver->vm, node->name) : require_test(resolver->vm, node->name);
}

static void resolve(Resolver *resolver, Syntax *node) {
    if (!node) return;
    resolver->vm->line = node->line;
    vm_enter(resolver->vm);
    bool is_conditional = node->kind == SYNTAX_IF || node->kind == SYNTAX_CONDITIONAL;
    if (is_conditional) resolver->open_conditions++;
    if (node->kind == SYNTAX_VARIABLE) resolve_read(resolver, node);
    if (node->kind == SYNTAX_FILTER || node->kind == SYNTAX_TEST) resolve_builtin(resolver, node);
    if (node->body) VM_PUSH(resolver->vm, &resolver->owners, node);
    resolve(resolver, node->condition);
    resolve(resolver, node->value);
    resolve(resolver, node->other);
    for (size_t i = 0; i < node->items.count; i++) resolve(resolver, node->items.items[i]);
    if (node->target) resolve_target(resolver, node->target);
    if (is_conditional) resolver->open_conditions--;
    vm_leave(resolver->vm);
}

// A macro's parameters take its first slots, in order.
static void resolve_parameters(Resolver *resolver, SyntaxList parameters) {
    if (resolver->scope->variables.count < parameters.count) vm_fail(resolver->vm, "a macro's parameter is repeated");
    for (size_t i = 0; i < parameters.count; i++) resolve(resolver, parameters.items[i]->value);
}

// `owner` is the node that the scope belongs to.
static void resolve_scope(Interpreter *vm, Syntax *scope, const Syntax *owner, const Resolver *outer) {
    if (!scope) return;
    vm_enter(vm);
    Resolver resolver = {.vm = vm, .scope = scope, .outer = outer};
    // Jinja makes a macro of a generation block.
    resolver.is_in_macro =
        owner->kind == SYNTAX_MACRO || owner->kind == SYNTAX_GENERATION || (outer && outer->is_in_macro);
    if (owner->kind == SYNTAX_FOR && scope == owner->body)
        add_variable(&resolver, (Variable){.name = word_object("loop").str});
    if (scope->target) {
        resolve_target(&resolver, scope->target);
        if (owner->kind == SYNTAX_MACRO) resolve_parameters(&resolver, scope->target->items);
    }
    resolve(&resolver, scope->condition);
    for (size_t i = 0; i < scope->items.count; i++) resolve(&resolver, scope->items.items[i]);
    for (size_t i = 0; i < resolver.owners.count; i++) {
        Syntax *inner = resolver.owners.items[i];
        resolve_scope(vm, inner->filter, inner, &resolver);
        resolve_scope(vm, inner->body, inner, &resolver);
        resolve_scope(vm, inner->otherwise, inner, &resolver);
    }
    vm_leave(vm);
}

void resolve_variables(Interpreter *vm, Syntax *root) { resolve_scope(vm, root, root, NULL); }
