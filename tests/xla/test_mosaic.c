// The Mosaic printer, on kernels of one op. test_tpu_attention.c has the real kernels.
#include "support/support.h"

#include "graph/ops.h"
#include "xla/kernels/grid_op.h"
#include "xla/stablehlo.h"

typedef Value (*Function)(Value x);

typedef struct {
    GridKernel grid;
    Function function;
} TinyKernel;

static void tiny_body(const GridKernel *grid, const Value *inputs, Value *outputs) {
    outputs[0] = ((const TinyKernel *)grid)->function(inputs[0]);
}

// Whether a program that calls a kernel of `function`, in a branch, can be printed.
static bool prints(Function function, DType dtype) {
    TinyKernel kernel = {.grid = {.name = "tiny",
                                  .rows = 1,
                                  .columns = 1,
                                  .block = TYPE(dtype, SUBLANES, LANES),
                                  .divisors = {1},
                                  .output_count = 1,
                                  .body = tiny_body},
                         .function = function};
    Graph *graph = graph_new("tiny");
    Value x = graph_feed(graph, kernel.grid.block);
    Region *branch = if_begin(op_constant(graph, SCALAR(BOOL), 1), &x, 1);
    op_grid(&kernel.grid, sizeof kernel, INPUTS(x), &x);
    region_end(branch, &x);
    graph_fetch(x);
    OK(graph_check(graph));
    graph_prune(graph);
    AUTO(text_free) Text code = {0};
    bool printed = print_stablehlo(graph, 1, &code);
    graph_free(graph);
    return printed;
}

static Value add(Value x) { return op_add(x, x); }
static Value subtract(Value x) { return op_sub(x, x); }
static Value bitwise_and(Value x) { return op_and(x, x); }
static Value compare(Value x) { return op_select(op_less_equal(x, x), x, x); }
static Value through_integers(Value x) { return op_cast(op_cast(x, I32), F32); }
static Value gather(Value x) { return op_gather_rows(x, op_iota(x->graph, SUBLANES)); }

TEST(known_ops_print) {
    OK(prints(add, F32));
    OK(prints(op_exp, F32));
    OK(prints(subtract, I32));
    OK(prints(bitwise_and, I32));
}

TEST(an_unknown_op_is_an_error_that_names_it) {
    REFUSED(prints(add, I32), "kernel tiny: the Mosaic printer has no op for add on i32");
    REFUSED(prints(op_tanh, F32), "no op for tanh on f32");
    REFUSED(prints(compare, F32), "no op for compare LE on f32");
    REFUSED(prints(compare, I32), "no op for select on i32");
    REFUSED(prints(through_integers, F32), "no op for convert on f32");
    REFUSED(prints(gather, F32), "no op for gather_rows");
}

RUN_TESTS(ONCE(known_ops_print), ONCE(an_unknown_op_is_an_error_that_names_it))
