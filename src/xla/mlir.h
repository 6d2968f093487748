// Small pieces of MLIR text, for the printers.
//
// MLIR is LLVM's framework for compilers' languages. StableHLO and Mosaic are both dialects of it, and so share its
// syntax, in which each line gives one new value a name:
//
//     %v7 = stablehlo.add %v5, %v6 : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
#pragma once

#include "base/text.h"
#include "graph/graph.h"

// A short string that is passed by value, so that it can be made inside a printf's arguments and needs no freeing.
typedef struct {
    char text[128];
} Word;

Word word(const char *format, ...) PRINTF_LIKE(1);
Word shape_word(Type type);                           // 2x3xf32
Word tensor_word(Type type);                          // tensor<2x3xf32>
Word name_word(Value value);                          // %v7, or %v7#1 for one of an op's several results
Word literal_word(DType dtype, double value);         // a float is written as its bits, 0x3F800000, so that it is exact
Word numbers_word(const int64_t *numbers, int count); // 2, 3, 5
Word axes_word(int first, int end);                   // 1, 2, 3 for the axes from 1 up to 4

// These strings last only until the end of the statement.
#define NAME(value) name_word(value).text
#define TENSOR(type) tensor_word(type).text
#define TYPE_OF(value) TENSOR((value)->type)

const char *map_name(Map map); // an element-wise op, as StableHLO calls it

typedef enum { NAMES, TYPES, NAMES_WITH_TYPES } ListOf;
void print_list(Text *out, ListOf what, const Value *values, size_t count); // separated by commas
void print_string(Text *out, const char *string);                           // in quotes

// A custom call is an op that runs a hand-written kernel, which the plugin finds by name. An OP_CUSTOM node's attribute
// points to one of these.
typedef struct {
    OpInfo info;
    bool (*print)(Text *out, Value node); // as StableHLO; false and an error if it cannot be
} CustomCall;
