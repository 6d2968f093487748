// What a Grammar holds, for grammar.c, which builds it, and matcher.c, which reads it.
#pragma once

#include <stdatomic.h>

#include "schema/compile.h"
#include "schema/free_text.h"

struct Grammar {
    atomic_int owners; // whoever made it, and each matcher
    Rules rules;
    TermId root;
    CompileSettings settings; // its steps are for all of its schemas together

    // What its terms point to.
    ARRAY(CompiledSchema) schemas;
    ARRAY(FreeText *) free_texts;
    Arena literals;
};
