// Products of one x with one or more packed matrices, such as those for queries, keys and values. x is rounded to bytes
// once, and then each task takes some of the matrices' rows, as if they were stacked.
#include <assert.h>

#include "cpu/steps.h"

enum { WORK_PER_TASK = 1 << 16, TASKS_PER_THREAD = 4 }; // multiplications

enum { MIN_STREAM_BYTES = 600000, MAX_STREAMS_PER_THREAD = 16 };

typedef struct {
    const Call *call;
    int64_t rows, in, columns, column_parts;
    int bits;
} Pieces;

int64_t packed_scratch_words(Value x, Value packed) {
    if (packed_bits(packed->type) == 16) return 0;
    return type_count(x->type) / PACKED_GROUP * (int64_t)(sizeof(ByteGroup) / sizeof(float));
}

static void round_groups(const void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Pieces *pieces = context;
    pieces->call->kernels->round_to_bytes(end - begin, pieces->bits, input(pieces->call, 0) + begin * PACKED_GROUP,
                                          (ByteGroup *)step_scratch(pieces->call) + begin);
}

// Where the stacked matrices' row `column` lies; NULL if it is past their end.
static const float *words_at(const Call *call, const Step *step, int64_t column) {
    for (int i = 0; i < step->output_count; column -= step->outputs[i++].type.dims[1]) {
        const View *packed = &step->inputs[1 + i];
        if (column < step->outputs[i].type.dims[1])
            return view_data(call, packed) + column * packed->type.dims[1] * packed->type.dims[2];
    }
    return NULL;
}

static Pieces pieces_of(const Call *call, const Step *step) {
    Type x = step->inputs[0].type;
    Pieces pieces = {call, x.dims[0], x.dims[1], .bits = packed_bits(step->inputs[1].type)};
    int64_t out = 0;
    for (int i = 0; i < step->output_count; i++) out += step->outputs[i].type.dims[1];

    // With few rows it is bound by reading the matrix, which goes fastest in long streams. A thread gets several only
    // if they are still long, so that a quick core can take over some of a slow one's.
    int64_t threads = pool_threads(call->machine->pool), bytes_each = out * pieces.in * pieces.bits / 8 / threads;
    int64_t streams_each = MAX(1, MIN(MAX_STREAMS_PER_THREAD, bytes_each / MIN_STREAM_BYTES));
    int64_t max_tasks = threads * (pieces.rows > GEMM_BLOCK_M ? MAX(TASKS_PER_THREAD, streams_each) : streams_each);
    pieces.columns =
        round_up(divide_up(out, MAX(1, MIN(max_tasks, type_count(x) * out / WORK_PER_TASK))), PACKED_ROW_GRAIN);
    assert(pieces.columns > 0);
    pieces.column_parts = divide_up(out, pieces.columns);
    return pieces;
}

static void multiply_piece(void *context, int64_t task, int worker) {
    const Pieces *pieces = context;
    const Call *call = pieces->call;
    const Step *step = call->step, *next = step->next_packed;
    int64_t row = task / pieces->column_parts * PACKED_MAX_ROWS, part = task % pieces->column_parts;
    PackedGemm piece = {MIN(PACKED_MAX_ROWS, pieces->rows - row), pieces->in / PACKED_COLUMNS, .bits = pieces->bits};
    if (pieces->bits == 16)
        piece.x = input(call, 0) + row * pieces->in;
    else
        piece.x = (const ByteGroup *)step_scratch(call) + row * pieces->in / PACKED_GROUP;
    const int64_t first = part * pieces->columns, end = first + pieces->columns;
    for (int64_t i = 0, before = 0; i < step->output_count; i++, before += piece.y_stride) {
        piece.words = input(call, 1 + (int)i);
        piece.y_stride = step->outputs[i].type.dims[1];
        piece.y = output(call, (int)i) + row * piece.y_stride;
        piece.first_column = MAX(0, first - before);
        piece.end_column = MIN(piece.y_stride, end - before);
        if (piece.first_column >= piece.end_column) continue;
        piece.next_words = before + piece.end_column < end ? words_at(call, step, before + piece.end_column) : NULL;
        if (!piece.next_words && next) piece.next_words = words_at(call, next, part * pieces_of(call, next).columns);
        call->kernels->multiply_packed(&piece, worker_scratch(call->machine, worker));
    }
}

void run_packed_matmul(const Call *call) {
    Pieces pieces = pieces_of(call, call->step);
    if (pieces.bits < 16)
        run_ranges(call->machine, pieces.rows * pieces.in / PACKED_GROUP, PACKED_GROUP, round_groups, &pieces);
    pool_run(call->machine->pool, divide_up(pieces.rows, PACKED_MAX_ROWS) * pieces.column_parts, multiply_piece,
             &pieces);
}
