// A program as a graph of tensor values with fixed shapes. ops.h and layers.h add the nodes.
//
// The builder's error is sticky: after a mistake every op returns a placeholder, and compiling reports the first
// message. Code that builds graphs therefore checks nothing.
#pragma once

#include "base/error.h"
#include "base/type.h"
#include "graph/variable.h"

typedef enum {
    // Leaves
    OP_FEED,
    OP_VARIABLE,
    OP_CARRIED, // a region's view of a value that it may replace
    OP_CONSTANT,
    OP_IOTA,
    OP_RESULT, // one of the results of an op that has several
    // Rearranging
    OP_RESHAPE,
    OP_TRANSPOSE,
    OP_BROADCAST,
    OP_SLICE,
    OP_SLICE_AT,
    OP_UPDATE_SLICE,
    OP_SET_SLOT,
    OP_CONCAT,
    OP_GATHER_ROWS,
    OP_SCATTER_ADD_ROWS,
    OP_SET_ROWS,
    // Arithmetic
    OP_MAP,
    OP_REDUCE,
    OP_MATMUL,
    // Control
    OP_IF,
    OP_WHILE,
    OP_BARRIER, // passes its inputs on, but hides from the compiler that it does
    // Across devices
    OP_REPLICA,
    OP_ALL_REDUCE,
    OP_REDUCE_SCATTER,
    OP_ALL_GATHER,
    OP_CUSTOM, // a back end's own kernel
    // Coarse ops, each also defined in terms of those above
    OP_RMS_NORM,
    OP_RMS_NORM_GRADIENT,
    OP_ROPE,
    OP_ATTENTION,
    OP_ATTENTION_GRADIENT,
    OP_PAGED_ATTENTION,
    OP_PACKED_MATMUL,
    OP_REFINE_PRODUCT,
    OP_ROUND_TO_BYTES,
    OP_THRESHOLD,
    OP_LINEAR_CROSS_ENTROPY,
    OP_COUNT
} Op;

typedef enum {
    MAP_NEGATE,
    MAP_EXP,
    MAP_LOG,
    MAP_TANH,
    MAP_SIGMOID,
    MAP_SQRT,
    MAP_RSQRT,
    MAP_RELU_SQUARED,
    MAP_CAST,
    MAP_BITCAST,
    MAP_ADD,
    MAP_SUB,
    MAP_MUL,
    MAP_DIV,
    MAP_MAX,
    MAP_MIN,
    MAP_LESS,
    MAP_LESS_EQUAL,
    MAP_EQUAL,
    MAP_AND,
    MAP_XOR,
    MAP_SHIFT_RIGHT,
    MAP_SELECT,
} Map;

typedef enum { REDUCE_SUM, REDUCE_MAX } Reduction;

// How the weights that a threshold keeps are measured.
typedef enum {
    BY_COUNT, // for top-k
    BY_MASS,  // for top-p: their sum
} Amount;

typedef struct {
    float epsilon, gain;
} NormOptions;

typedef struct {
    int64_t window; // a query at i sees keys i - window ..= i
    float scale;
} AttentionOptions;

typedef struct {
    int64_t window;
    float scale;
    int64_t tiles;            // see PagedAttention
    int64_t usual_block_refs; // only for estimates
    bool has_small_scores;    // as after a QK norm, so that their exp needs no maximum taken off
    bool is_dense;            // see PagedAttention
    bool may_round;           // a kernel may round its products' operands to bf16
} PagedOptions;

typedef struct {
    int64_t vocab_size;   // the head's rows from here on are padding
    float cap;            // logits become cap * tanh(logit / cap); 0 for none
    int64_t chunk_rows;   // how many rows of logits may exist at once
    bool with_gradient;   // set by graph_gradients
    bool has_frozen_head; // likewise: no gradient is wanted for the head
} LossOptions;

typedef struct Graph Graph;
typedef struct Region Region;
typedef struct Node *Value;
typedef ARRAY(Value) Values;
typedef struct Backward Backward;

// What a kind of op can do, beyond the shape rule in its constructor.
typedef struct {
    const char *name;
    // Passes `gradient`, that of the node's first result, on to its inputs. NULL if the op has no gradient.
    void (*differentiate)(Backward *backward, Value node, Value gradient);
    // Builds the node's results from primitives. NULL for a primitive.
    void (*define)(Value node, Value *results);
} OpInfo;

typedef union {
    int index;            // carried, result
    bool is_sharded;      // feed
    int replicas;         // collectives
    const OpInfo *custom; // the first member of a larger struct, which the back end knows
    Variable *variable;   // variable
    double constant;      // constant: every element's value
    int order[MAX_RANK];  // transpose: result axis i is input axis order[i]
    struct {
        int axis;
        int64_t begin;
    } slice; // slice, slice_at, update_slice, concat
    Map map;
    struct {
        Reduction kind;
        int first_axis, end_axis;
    } reduce;
    struct {
        bool transpose_a, transpose_b, is_symmetric;
    } matmul;
    Region *body;   // if, while
    Amount measure; // threshold
    NormOptions norm;
    AttentionOptions attention;
    PagedOptions paged;
    LossOptions loss;
} Attributes;

struct Node {
    Op op;
    int id; // unique in the graph, and below its node_count
    Type type;
    Attributes attributes;
    Graph *graph;
    Region *region;
    Value *inputs, *results; // only an op with several results has `results`, and then no type of its own
    int input_count, result_count;
    Value original;    // if this one recomputes another
    Value replacement; // for graph_expand
    bool live;         // for graph_prune
};

// A sequence of nodes, each after its inputs: the whole program, or the body of an `if` or `while`.
struct Region {
    Graph *graph;
    Region *parent;
    Values nodes;
    int rounds;                       // how often a `while` runs at most, if that is known; only for estimates
    Value owner, condition;           // a body's node, and an `if`'s test
    Values initial, carried, yielded; // each carried value on entry, inside the body, and at its end
    Values captured;                  // outer values that the body reads; found by graph_prune
};

// A variable that the program touches.
typedef struct {
    Value before, after; // `after` is NULL if it is only read
} Binding;

struct Graph {
    const char *name; // a copy
    Arena arena;
    Region *root, *current;
    ARRAY(Region *) regions;
    int node_count;
    Values feeds, fetches;
    ARRAY(Binding) bindings;
    Ints cuts;       // positions in the root; see graph_cut
    bool is_for_gpu; // some gradients and definitions then take the form that XLA fuses best there
    char *error;
    Value placeholder;
};

Graph *graph_new(const char *name);
void graph_free(Graph *graph);
bool graph_check(const Graph *graph); // raises the sticky error, if there is one

// Feeds come from the host at every run and fetches go back to it, each in the order declared.
Value graph_feed(Graph *graph, Type type);
void graph_fetch(Value value); // it must be the same on every device
// The host passes one of these for each device of every host, end to end, and each device gets its own.
Value graph_feed_split(Graph *graph, Type type);

// Variables stay on the device. A read gives the value from before the run. An assignment takes over the variable's
// memory, so nothing may need the old value once the new one is computed.
Value graph_read(Graph *graph, Variable *variable);
void graph_assign(Variable *variable, Value value);

// Control flow. `values` is rewritten in place: by *_begin to the body's view of them, by the caller to their new
// values, and by region_end to the results. Bodies may read any outer value.
Region *if_begin(Value condition, Value *values, int count); // if the condition is false, they stay as they were
Region *while_begin(Value *values, int count);               // repeats while values[0], a scalar bool, holds
void region_end(Region *body, Value *values);

// Removes the nodes that no fetch or assignment needs.
void graph_prune(Graph *graph);
bool graph_has_op(const Graph *graph, Op op);
// Replaces every coarse op by its definition.
void graph_expand(Graph *graph);

// For the files that add ops.
Value graph_add(Graph *graph, Op op, Type type, const Value *inputs, int input_count, Attributes attributes);
void graph_add_results(Value node, const Type *types, Value *results, int count);
Value graph_fail(Graph *graph, const char *format, ...) PRINTF_LIKE(2);
#define INPUTS(...) (Value[]){__VA_ARGS__}, COUNT_OF(((Value[]){__VA_ARGS__}))
#define NO_ATTRIBUTES ((Attributes){0})
