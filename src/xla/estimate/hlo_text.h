// Reads HLO text. HLO is XLA's own language: the compiler converts StableHLO to it, optimizes it, and can dump the
// result.
//
// A program is a list of computations, which are functions, and a computation is a list of instructions:
//
//     ENTRY %main (x: f32[8,256]) -> f32[8,256] {
//       %x = f32[8,256]{1,0} parameter(0)
//       ROOT %y = f32[8,256]{1,0} fusion(%x), kind=kLoop, calls=%fused_computation
//     }
//
// A fusion is several ops that the compiler has merged into one kernel; the computation that it calls lists them. In a
// type, the braces hold the layout in memory. A tuple's type is written (f32[8]{0}, s32[]).
#pragma once

#include "base/hash.h"

enum { MAX_AXES = 16 }; // that are read of an array

// %name = type opcode(operands), attributes
typedef struct {
    Slice name, type, opcode, operands, attributes;
} Instruction;

typedef struct {
    size_t first, end; // its range of Hlo's instructions
} Computation;

// Start from {0}. It points into the text.
typedef struct {
    ARRAY(Instruction) instructions;
    ARRAY(Computation) computations;
    StringTable instruction_names, computation_names; // from a name to its index above
    int32_t entry;                                    // the index of the main computation
} Hlo;

bool hlo_read(Hlo *hlo, Slice text);
void hlo_free(Hlo *hlo);

// Takes the next line from the front of `text`, without its newline. False if there is none.
bool hlo_next_line(Slice *text, Slice *line);
// These two take the next %name from the front of a list, and return false if there is none.
bool hlo_next_name(Slice *list, Slice *name);
bool hlo_next_operand(const Hlo *hlo, Slice *operands, Slice *type); // gives the operand's type

// What follows `key` in the attributes, up to the end of the word, string or list. Empty if the key is absent.
Slice hlo_attribute(const Instruction *instruction, const char *key);

double hlo_number(Slice text); // at its start; 0 if there is none
// The sizes of the first array in a type, or the numbers of a list such as {0,2}. Returns how many, up to `max`.
int hlo_numbers(Slice text, double *numbers, int max);

Slice hlo_element(Slice tuple, long index); // of a tuple's type; any other type is returned as it is

// HBM is an accelerator's main memory. A TPU's compiler keeps some arrays in faster memory on the chip instead.
typedef enum { IN_ANY_MEMORY, IN_HBM } MemoryFilter;
double hlo_bytes(Slice type, MemoryFilter filter); // of an array, or of all a tuple's arrays
