// Small pieces of MLIR text, for the printers.
#pragma once

#include "base/text.h"
#include "graph/graph.h"

typedef struct {
    char text[128];
} Word;

Word word(const char *format, ...) PRINTF_LIKE(1);
Word shape_word(Type type); // such as 2x3xf32
Word tensor_word(Type type);
Word name_word(Value value);
Word literal_word(DType dtype, double value);
Word numbers_word(const int64_t *numbers, int count);
Word axes_word(int first, int end);

#define NAME(value) name_word(value).text
#define TENSOR(type) tensor_word(type).text
#define TYPE_OF(value) TENSOR((value)->type)

typedef enum { NAMES, TYPES, NAMES_WITH_TYPES } ListOf;
void print_list(Text *out, ListOf what, const Value *values, size_t count);
void print_string(Text *out, const char *string); // in quotes

// What an OP_CUSTOM node's attribute points to.
typedef struct {
    OpInfo info;
    void (*print)(Text *out, Value node);
} CustomCall;
