// Reads the computations and instructions out of XLA's text form of a compiled program.
#pragma once

#include "base/hash.h"

enum { MAX_AXES = 16 }; // that are read of an array

typedef struct {
    Slice name, type, opcode, operands, attributes;
} Instruction;

typedef struct {
    size_t first, end; // among the instructions
} Computation;

// Start from {0}. It points into the text.
typedef struct {
    ARRAY(Instruction) instructions;
    ARRAY(Computation) computations;
    StringTable instruction_names, computation_names;
    int32_t entry;
} Hlo;

bool hlo_read(Hlo *hlo, Slice text);
void hlo_free(Hlo *hlo);

// Takes the next %name from the front of `list`. False if there is none.
bool hlo_next_name(Slice *list, Slice *name);
// The type of the next operand, which may be one element of a tuple.
bool hlo_next_operand(const Hlo *hlo, Slice *operands, Slice *type);
// What follows `key` in the attributes, up to the end of the word, string or list. Empty if the key is absent.
Slice hlo_attribute(const Instruction *instruction, const char *key);

double hlo_number(Slice text); // at its start; 0 if there is none

Slice hlo_element(Slice tuple, long index); // a type that is no tuple is its own every element
// The sizes of the first array in a type, or the numbers of a list such as {0,2}. Returns how many, up to `most`.
int hlo_numbers(Slice text, double *numbers, int max);
double hlo_bytes(Slice type, bool only_in_hbm);
