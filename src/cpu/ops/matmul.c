// Matrix products, cut into pieces of the result that need no barrier between them.
#include "cpu/steps.h"

enum {
    ROW_GRAIN = 48,          // whole tiles, and more than GEMM_FEW_ROWS
    MAX_ROWS = 1536,         // in one piece; more would not make packing b noticeably cheaper
    WORK_PER_TASK = 1 << 16, // multiplications
};

typedef struct {
    const Machine *machine;
    Gemm first;
    const View *a, *b; // for their leading axes; NULL if there are none
    int64_t row_parts, column_parts, columns;
} Pieces;

static int64_t batch_offset(const View *view, int64_t batch) {
    int64_t offset = 0;
    for (int axis = view ? view->type.rank - 3 : -1; axis >= 0; batch /= view->type.dims[axis--])
        offset += batch % view->type.dims[axis] * view->strides[axis];
    return offset;
}

static int64_t first_row(const Pieces *pieces, int64_t part) {
    int64_t m = pieces->first.m;
    return part == pieces->row_parts ? m : m / ROW_GRAIN * part / pieces->row_parts * ROW_GRAIN;
}

static void multiply_piece(void *context, int64_t task, int worker) {
    const Pieces *pieces = context;
    int64_t column = task % pieces->column_parts * pieces->columns;
    int64_t row_part = task / pieces->column_parts % pieces->row_parts, row = first_row(pieces, row_part);
    int64_t batch = task / pieces->column_parts / pieces->row_parts;
    Gemm piece = pieces->first;
    piece.a.data += batch_offset(pieces->a, batch) + row * piece.a.row_stride;
    piece.b = matrix_from(piece.b, 0, column);
    if (batch) piece.b.data += batch_offset(pieces->b, batch);
    piece.c += (batch * piece.m + row) * piece.c_stride + column;
    piece.m = first_row(pieces, row_part + 1) - row;
    piece.n = MIN(pieces->columns, piece.n - column);
    piece.diagonal_row = column - row;
    pieces->machine->gemm(&piece, worker_scratch(pieces->machine, worker));
}

static void multiply(Pieces *pieces, int64_t batches) {
    const Gemm *g = &pieces->first;
    int64_t threads = pool_threads(pieces->machine->pool);
    int64_t wanted = MAX(1, MIN(threads, batches * g->m * g->n * g->k / WORK_PER_TASK));
    if (g->m <= GEMM_FEW_ROWS) { // bound by reading b: one long stream for each thread
        pieces->columns = round_up(divide_up(g->n, divide_up(wanted, batches)), 16);
    } else {
        int64_t widest = pieces->machine->gemm_block_n;
        pieces->columns = MIN(widest, round_up(divide_up(g->n, divide_up(g->n, widest)), 64));
    }
    pieces->column_parts = divide_up(g->n, pieces->columns);
    // A few pieces must divide evenly among the threads. Many even out by themselves.
    int64_t max_parts = MAX(1, g->m / ROW_GRAIN), others = batches * pieces->column_parts;
    pieces->row_parts = divide_up(g->m, MAX_ROWS);
    while (pieces->row_parts < max_parts && others * pieces->row_parts < 8 * wanted &&
           others * pieces->row_parts % wanted)
        pieces->row_parts++;
    pool_run(pieces->machine->pool, others * pieces->row_parts, multiply_piece, pieces);
}

void run_gemm(const Machine *machine, const Gemm *gemm) { multiply(&(Pieces){.machine = machine, .first = *gemm}, 1); }

Matrix input_matrix(const Call *call, int index) {
    const View *view = &call->step->inputs[index];
    const int64_t *strides = view->strides + view->type.rank - 2;
    bool is_in_words = !is_float(view->type.dtype); // so it is bf16, whose cast was left to the product
    if (is_in_words) return (Matrix){NULL, 2 * strides[0], 1, (const uint16_t *)view_data(call, view)};
    return (Matrix){view_data(call, view), strides[0], strides[1], NULL};
}

static Matrix matrix_of(const Call *call, int index, bool transposed) {
    Matrix matrix = input_matrix(call, index);
    return transposed ? transposed_matrix(matrix) : matrix;
}

static void mirror_matrices(const void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Call *call = context;
    int64_t n = call->step->node->type.dims[call->step->node->type.rank - 1];
    for (int64_t at = begin; at < end; at++) call->kernels->mirror(n, output(call, 0) + at * n * n);
}

void run_matmul(const Call *call) {
    Value node = call->step->node;
    const View *a = &call->step->inputs[0], *b = &call->step->inputs[1];
    int batch_rank = node->type.rank - 2;
    bool transpose_a = node->attributes.matmul.transpose_a;
    Gemm first = {
        .m = node->type.dims[batch_rank],
        .n = node->type.dims[batch_rank + 1],
        .k = a->type.dims[batch_rank + !transpose_a],
        .a = matrix_of(call, 0, transpose_a),
        .b = matrix_of(call, 1, node->attributes.matmul.transpose_b),
        .c = output(call, 0),
        .c_stride = node->type.dims[batch_rank + 1],
        .accumulate = call->step->accumulates,
        .is_triangle = node->attributes.matmul.is_symmetric,
    };
    int64_t batches = type_span(node->type, 0, batch_rank);
    multiply(&(Pieces){.machine = call->machine, .first = first, .a = a, .b = b}, batches);
    if (first.is_triangle) run_ranges(call->machine, batches, first.n * first.n, mirror_matrices, call);
}
