// Reading and writing variables.
#include "jinja/frame.h"

#include "jinja/compare.h"
#include "jinja/globals.h"
#include "jinja/iterator.h"

Frame *frame_new(Interpreter *vm, const Syntax *scope, Frame *outer) {
    Frame *frame = VM_NEW(vm, Frame, 1);
    *frame = (Frame){
        .scope = scope,
        .outer = outer,
        .context = outer->context,
        .slots = VM_NEW(vm, Object, scope->variables.count),
        .capture = outer->capture,
    };
    frame_reset(vm, frame);
    return frame;
}

static Object starting_value(Interpreter *vm, Frame *frame, const Variable *variable) {
    if (variable->start == STARTS_UNDEFINED) return undefined_object(variable->name);
    if (variable->start == STARTS_FROM_OUTER) return *frame_variable(vm, frame, variable->outer);
    const Object *given = dict_lookup(vm, frame->context, str_object(variable->name));
    return given ? *given : global_named(vm, variable->name);
}

void frame_reset(Interpreter *vm, Frame *frame) {
    vm_step(vm, frame->scope->variables.count);
    for (size_t slot = 0; slot < frame->scope->variables.count; slot++)
        frame->slots[slot] = starting_value(vm, frame, &frame->scope->variables.items[slot]);
}

Object *frame_variable(Interpreter *vm, Frame *frame, VariableAddress address) {
    for (int i = 0; i < address.hops; i++) frame = frame->outer;
    // A macro can outlive its scope in a namespace. What it then sees in jinja2 is an accident of the generated code.
    if (frame->has_ended) vm_fail_unsupported(vm, "reading a variable of a block that has ended");
    return &frame->slots[address.slot];
}

void frame_assign(Interpreter *vm, Frame *frame, const Syntax *target, Object value) {
    if (target->kind == SYNTAX_VARIABLE) {
        *frame_variable(vm, frame, target->address) = value;
    } else if (target->kind == SYNTAX_ATTRIBUTE) {
        namespace_store(vm, *frame_variable(vm, frame, target->value->address), str_object(target->name), value);
    } else {
        List values = object_unpack(vm, value, target->items.count);
        vm_enter(vm);
        for (size_t i = 0; i < values.count; i++) frame_assign(vm, frame, target->items.items[i], values.items[i]);
        vm_leave(vm);
    }
}
