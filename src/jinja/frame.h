// A frame holds the variables of one scope while it runs.
#pragma once

#include "jinja/syntax.h"

typedef struct Frame Frame;
struct Frame {
    const Syntax *scope;
    Frame *outer;
    const Dict *context;
    Object *slots; // [the scope's variables]
    bool has_ended;
    // Runs a scope inside this one, and gives the text that it writes. Through this, expressions reach statements.
    Str (*capture)(Interpreter *vm, Frame *frame, const Syntax *scope);
};

Frame *frame_new(Interpreter *vm, const Syntax *scope, Frame *outer); // inside `outer`, and already reset
void frame_reset(Interpreter *vm, Frame *frame);                      // gives each variable its starting value
Object *frame_variable(Interpreter *vm, Frame *frame, VariableAddress address);
void frame_assign(Interpreter *vm, Frame *frame, const Syntax *target, Object value); // unpacks it into a tuple
