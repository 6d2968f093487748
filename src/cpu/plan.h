// A region of a graph, compiled for the cpu: a list of steps over storage that was laid out beforehand.
// Every element is a 32-bit word, bools included. No result is computed in bf16, but it can be stored: a view of it has
// half the last dimension, in words.
#pragma once

#include "cpu/kernels/kernels.h"
#include "graph/graph.h"

typedef enum { STORAGE_TEMPORARY, STORAGE_EXTERNAL, STORAGE_CONSTANT } StorageKind;

typedef struct {
    StorageKind kind;
    int64_t words;
    int first_step, last_step; // its lifetime
    int merged_into;           // itself, or the storage that it turned out to share
    int final_copy;            // external: the step that writes its new value, or -1 if it is only read
    int64_t offset;            // temporary: in the arena
    float *data;               // constant: always; otherwise during a run
} Storage;

// Reshapes, transposes, broadcasts and slices only make new views.
typedef struct {
    int storage;
    int64_t offset;
    Type type;
    int64_t strides[MAX_RANK];
} View;

// A value that the region must leave in memory, and the old value whose memory it takes over (or NULL).
typedef struct {
    Value value, replaces;
} Output;

static inline bool is_view(Value node) {
    return node->op == OP_RESHAPE || node->op == OP_TRANSPOSE || node->op == OP_BROADCAST || node->op == OP_SLICE;
}

static inline Value viewed(Value node) {
    while (is_view(node)) node = node->inputs[0];
    return node;
}

static inline bool casts_bf16(Value node) {
    return node->op == OP_MAP && (node->type.dtype == BF16 || node->inputs[0]->type.dtype == BF16);
}

Type type_in_words(Type type); // bf16 becomes i32, with half the last dimension
View dense_view(int storage, Type type);
bool view_is_dense(const View *view);

// One operation of a fused chain. Operands number the step's inputs first, then the instructions.
typedef struct {
    Elementwise operation;
    int operands[3];
} Instruction;

enum { MAX_FUSED = 32, MAX_FUSED_INPUTS = 2 * MAX_FUSED + 1 };

typedef enum {
    STEP_NODE,   // its node's kernel
    STEP_MAP,    // a fused chain
    STEP_REDUCE, // a fused chain, then its node's reduction
    STEP_COPY,   // one whole storage to another; most are planned away
    STEP_NOTHING,
} StepKind;

typedef struct Plan Plan;

typedef struct Step {
    StepKind kind;
    Value node;
    View *inputs, *outputs; // an op that works in place finds its first operand in outputs[0]
    int input_count, output_count;
    Instruction *instructions;
    int instruction_count;
    bool accumulates; // a matrix product that adds to what its output holds
    Plan *body;
    const struct Step *next_packed; // of a packed product: the one after it, or NULL
    int scratch;                    // a storage, or -1
    int64_t runs;                   // these two only while profiling
    double seconds;
} Step;

// The externals come first among the storages. The whole program's are its feeds, variables and fetches; a body's are
// the values that it carries and captures.
struct Plan {
    Arena arena;
    ARRAY(Storage) storages;
    ARRAY(Step) steps;
    int external_count;
    int64_t arena_words;
};

void plan_free(Plan *plan);
