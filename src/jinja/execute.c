// One function for each kind of statement, and the calling of macros.
#include "jinja/execute.h"

#include "jinja/compare.h"
#include "jinja/evaluate.h"
#include "jinja/loop.h"
#include "jinja/print.h"

// Where statements write: the template's output, or the text of a macro or a block.
typedef struct {
    Str text;
    GenerationBlock **next_generation; // where the next block is linked in; NULL where none may start
} Output;

// How a statement ended.
typedef enum { FLOW_NORMAL, FLOW_BREAK, FLOW_CONTINUE } Flow;

static Flow execute_all(Interpreter *vm, Frame *frame, SyntaxList statements, Output *output);

static void execute_scope(Interpreter *vm, Frame *outer, const Syntax *scope, Output *output) {
    Frame *frame = frame_new(vm, scope, outer);
    execute_all(vm, frame, scope->items, output);
    frame->has_ended = true;
}

static Str capture_scope(Interpreter *vm, Frame *outer, const Syntax *scope) {
    Output output = {0};
    execute_scope(vm, outer, scope, &output);
    return output.text;
}

static void execute_print(Interpreter *vm, Frame *frame, const Syntax *node, Output *output) {
    Str text = object_to_str(vm, evaluate_expression(vm, frame, node->value));
    if (text.size > vm->limits.output_bytes - output->text.size)
        vm_fail_limit(vm, vm->limits.output_bytes, "bytes of output");
    str_append(vm, &output->text, text);
}

static Flow execute_if(Interpreter *vm, Frame *frame, const Syntax *node, Output *output) {
    for (size_t i = 0; i < node->items.count; i++) {
        const Syntax *branch = node->items.items[i];
        if (!branch->condition || evaluate_condition(vm, frame, branch->condition))
            return execute_all(vm, frame, branch->items, output);
    }
    return FLOW_NORMAL;
}

// The `if` of a for tag, as an iterator over the items that pass it.
typedef struct {
    Iterator *source;
    Frame *frame;
} LoopFilter;

static bool next_passing(Interpreter *vm, void *state, Object *item) {
    LoopFilter *filter = state;
    const Syntax *scope = filter->frame->scope;
    while (iterator_next(vm, filter->source, item)) {
        frame_assign(vm, filter->frame, scope->target, *item);
        if (!evaluate_condition(vm, filter->frame, scope->condition)) continue;
        // Jinja packs again what it unpacked for the filter. So loop.previtem is a tuple even if the item was a list.
        *item = evaluate_expression(vm, filter->frame, scope->target);
        return true;
    }
    return false;
}

static Iterator *loop_items(Interpreter *vm, Frame *frame, const Syntax *node) {
    Iterator *items = object_iterate(vm, evaluate_expression(vm, frame, node->value));
    if (!node->filter) return items;
    LoopFilter *filter = VM_NEW(vm, LoopFilter, 1);
    *filter = (LoopFilter){items, frame_new(vm, node->filter, frame)};
    return iterator_new(vm, next_passing, filter);
}

static void execute_for(Interpreter *vm, Frame *frame, const Syntax *node, Output *output) {
    Object loop = loop_object(vm, loop_items(vm, frame, node));
    Frame *body = frame_new(vm, node->body, frame);
    bool has_finished_a_pass = false;
    Object item;
    while (loop_advance(vm, loop.loop, &item)) {
        frame_reset(vm, body); // what one pass assigns, the next does not see
        body->slots[LOOP_SLOT] = loop;
        frame_assign(vm, body, node->body->target, item);
        Flow flow = execute_all(vm, body, node->body->items, output);
        vm->line = node->line;
        if (flow == FLOW_BREAK) break;
        if (flow == FLOW_NORMAL) has_finished_a_pass = true;
    }
    body->has_ended = true;
    // In jinja2 a pass that ends in break or continue does not count against the else.
    if (node->otherwise && !has_finished_a_pass) execute_scope(vm, frame, node->otherwise, output);
}

typedef struct {
    const Syntax *body;
    Frame *outer; // where it was defined
} Macro;

static void bind_arguments(Interpreter *vm, Frame *frame, Str macro_name, Call arguments) {
    SyntaxList parameters = frame->scope->target->items;
    bool *is_given = VM_NEW(vm, bool, parameters.count);
    size_t given_count = 0;
    for (size_t i = 0; i < parameters.count; i++) {
        Str name = parameters.items[i]->name;
        const Object *argument = i < arguments.positional.count
                                     ? &arguments.positional.items[i]
                                     : dict_lookup(vm, &arguments.keywords, str_object(name));
        frame->slots[i] = argument ? *argument : undefined_object(name);
        is_given[i] = argument != NULL;
        if (argument) given_count++;
    }
    if (given_count != arguments.positional.count + arguments.keywords.count)
        vm_fail(vm, "the macro '%s' got an argument that it does not take", vm_excerpt(vm, str_slice(macro_name)));
    // A default may use the other parameters, so the defaults come last.
    for (size_t i = 0; i < parameters.count; i++)
        if (!is_given[i] && parameters.items[i]->value)
            frame->slots[i] = evaluate_expression(vm, frame, parameters.items[i]->value);
}

static Object call_macro(Interpreter *vm, const Callable *callable, Call arguments) {
    const Macro *macro = callable->macro;
    Frame *frame = frame_new(vm, macro->body, macro->outer);
    bind_arguments(vm, frame, callable->name, arguments);
    Output output = {0};
    execute_all(vm, frame, macro->body->items, &output);
    frame->has_ended = true;
    return str_object(output.text);
}

static void define_macro(Interpreter *vm, Frame *frame, const Syntax *node) {
    Macro *macro = VM_NEW(vm, Macro, 1);
    *macro = (Macro){node->body, frame};
    Callable callable = {.call = call_macro, .name = node->target->name, .macro = macro};
    frame_assign(vm, frame, node->target, callable_object(vm, callable));
}

static void execute_generation(Interpreter *vm, Frame *frame, const Syntax *node, Output *output) {
    // Transformers takes the start from the output so far, which is wrong for text that is still being captured.
    if (!output->next_generation)
        vm_fail_unsupported(vm, "{%% generation %%} inside a macro, or inside a set, filter or generation block");
    GenerationBlock *block = VM_NEW(vm, GenerationBlock, 1);
    *output->next_generation = block;
    output->next_generation = NULL;
    block->start = output->text.size;
    execute_scope(vm, frame, node->body, output);
    block->end = output->text.size;
    output->next_generation = &block->next;
}

static Flow execute(Interpreter *vm, Frame *frame, const Syntax *node, Output *output) {
    vm->line = node->line;
    switch (node->kind) {
    case SYNTAX_IF: return execute_if(vm, frame, node, output);
    case SYNTAX_BREAK: return FLOW_BREAK;
    case SYNTAX_CONTINUE: return FLOW_CONTINUE;
    case SYNTAX_PRINT: execute_print(vm, frame, node, output); break;
    case SYNTAX_FOR: execute_for(vm, frame, node, output); break;
    case SYNTAX_SET: frame_assign(vm, frame, node->target, evaluate_expression(vm, frame, node->value)); break;
    case SYNTAX_MACRO: define_macro(vm, frame, node); break;
    case SYNTAX_GENERATION: execute_generation(vm, frame, node, output); break;
    default: abort(); // not a statement
    }
    return FLOW_NORMAL;
}

static Flow execute_all(Interpreter *vm, Frame *frame, SyntaxList statements, Output *output) {
    Flow flow = FLOW_NORMAL;
    vm_enter(vm);
    for (size_t i = 0; i < statements.count && flow == FLOW_NORMAL; i++)
        flow = execute(vm, frame, statements.items[i], output);
    vm_leave(vm);
    return flow;
}

Rendering execute_template(Interpreter *vm, const Syntax *root, const Dict *context) {
    Rendering rendering = {0};
    Output output = {.next_generation = &rendering.generation};
    Frame outermost = {.context = context, .capture = capture_scope};
    execute_scope(vm, &outermost, root, &output);
    rendering.text = output.text;
    return rendering;
}
