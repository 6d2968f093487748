// Runs a template's statements.
#pragma once

#include "jinja/syntax.h"

// Where the text of a {% generation %} block lies in the output, in bytes.
typedef struct GenerationBlock {
    size_t start, end;
    struct GenerationBlock *next;
} GenerationBlock;

typedef struct {
    Str text;
    GenerationBlock *generation; // the first
} Rendering;

Rendering execute_template(Interpreter *vm, const Syntax *root, const Dict *context);
