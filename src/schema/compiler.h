// The state of compiling one schema, and what all its stages need: places for errors, and a limit on work.
// Its error is sticky. After the first, the stages run out quickly, and only that one is reported.
#pragma once

#include "schema/shape.h"

typedef ARRAY(const json_t *) JsonList; // borrowed values
void json_list_free(JsonList *list);

typedef JsonList Schemas; // that all apply to one value. Each is an object or a boolean

// Where an object or array lies in the document.
typedef struct {
    const json_t *json;
    int32_t parent;  // -1 for the root
    const char *key; // in the parent; NULL in an array
    size_t index;
    const json_t *target; // of its $ref
    enum { UNCHECKED, BEING_CHECKED, CHECKED } progress;
    bool is_among_one_ofs;
} Place;

typedef struct {
    Shape *items;
    const json_t *schema; // which has uniqueItems
} UniqueItems;

typedef struct {
    const json_t *root;
    bool keeps_to_listed_keys; // see grammar.h
    StringTable place_keys;    // the address of each place's JSON
    ARRAY(Place) places;
    json_t *made_up; // an array that keeps alive the schemas that compiling writes for itself

    Arena arena;              // for all that the shapes point to
    StringTable conjunctions; // the Schemas of each shape, as bytes
    ARRAY(Shape *) shapes;

    Regexes regexes;      // its count of steps is the whole compiler's
    StringTable patterns; // that have been parsed
    Ints pattern_terms;
    StringTable automaton_keys;
    ARRAY(const Automaton *) automata;

    // To be checked once every shape is built.
    Schemas one_ofs;
    ARRAY(UniqueItems) unique_items;

    bool has_failed;
    const json_t *blamed_schema; // if one keyword is the cause
    const char *blamed_keyword;
} Compiler;

// Close it even if this fails.
bool compiler_open(Compiler *compiler, const json_t *root, int64_t max_steps);
void compiler_close(Compiler *compiler); // frees the shapes too, unless they have been moved out

Place *compiler_place(const Compiler *compiler, const json_t *json);                // NULL for a scalar
void compiler_print_place(const Compiler *compiler, const json_t *json, Text *out); // such as #/properties/name

// Takes over a schema that stands in for `original`, with its place and its $ref.
const json_t *compiler_adopt(Compiler *compiler, json_t *schema, const json_t *original);

// These give false. The reason goes on from the keyword, as in "can't be enforced".
bool compiler_refuse(Compiler *compiler, const json_t *schema, const char *keyword, const char *format, ...)
    PRINTF_LIKE(4);
bool compiler_give_up(Compiler *compiler, const char *format, ...) PRINTF_LIKE(2);

// Counts work, in steps of roughly 50 ns and 20 bytes. False once the compiler has failed, for this or any reason.
enum { BYTES_PER_STEP = 8 }; // of text that is copied or scanned
bool compiler_spend(Compiler *compiler, size_t steps);

// The shape of the values that satisfy all of these. A new one has no forms until compile.c gets to it.
Shape *compiler_shape(Compiler *compiler, const Schemas *schemas);
Schemas compiler_schemas_of(const Compiler *compiler, size_t shape_index); // borrowed
