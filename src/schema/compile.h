// Compiles a JSON schema into shapes (shape.h), in these stages:
//
//     keywords            checks each keyword, and resolves $ref
//     conjunction         follows $ref, allOf, anyOf and oneOf, to list the cases of each value
//     compile_scalars     turns each case into forms: strings (through regex and automaton), numbers and constants,
//     compile_containers  and arrays and objects, whose parts are more shapes to build
//     overlap             proves that the branches of each oneOf are disjoint
//
// Last, it finds how deep each shape's shallowest value is, and so which shapes have no value at all.
#pragma once

#include "schema/shape.h"

// Work is counted and not timed, so a schema gets the same answer on every machine. This is some tenths of a second.
enum { MAX_COMPILE_STEPS = 6000000 };

typedef struct {
    const Shape *root; // which has some value
    Arena arena;
} CompiledSchema;
void compiled_schema_free(CompiledSchema *compiled);

typedef struct {
    int64_t steps_left; // compiling takes the steps that it uses from here
    bool keeps_to_listed_keys;
} CompileSettings;

// The result borrows nothing from the schema.
bool schema_compile(const json_t *schema, CompileSettings *settings, CompiledSchema *compiled);
// This one drops each keyword that the other would refuse. It still fails if no one keyword is the cause.
bool schema_compile_leniently(const json_t *schema, CompileSettings *settings, CompiledSchema *compiled);
