// Fused element-wise chains and reductions, evaluated over tiles that stay in L1.
#include <assert.h>
#include <math.h>

#include "cpu/steps.h"

enum { TILE = 512, MAX_REGISTERS = MAX_FUSED_INPUTS + MAX_FUSED };
static_assert(MAX_REGISTERS * TILE <= GEMM_SCRATCH, "a chain's tiles must fit in a worker's scratch");

typedef struct {
    const Call *call;
    Walk inputs[MAX_FUSED_INPUTS];
    int64_t extent, inner; // a reduction sees its operand as [outer, extent, inner]
    int64_t part_size;
    float *parts;
} Fused;

typedef struct {
    const Fused *fused;
    float *tiles; // [registers, TILE]
    const float *registers[MAX_REGISTERS];
} Evaluator;

static bool is_uniform(const Walk *walk) { return walk->rank == 1 && walk->strides[0] == 0; }

static void fused_start(Fused *fused, const Call *call) {
    fused->call = call;
    for (int i = 0; i < call->step->input_count; i++) fused->inputs[i] = walk_of(call, &call->step->inputs[i]);
}

static void evaluator_start(Evaluator *evaluator, const Fused *fused, int worker) {
    const Call *call = fused->call;
    evaluator->fused = fused;
    evaluator->tiles = worker_scratch(call->machine, worker);
    for (int64_t i = 0; i < call->step->input_count; i++) {
        const Walk *walk = &fused->inputs[i];
        evaluator->registers[i] = evaluator->tiles + i * TILE;
        if (is_uniform(walk)) call->kernels->fill(MIN(TILE, walk->dims[0]), evaluator->tiles + i * TILE, walk->data);
    }
}

// The chain's values at `count` places from `begin`. They are written to `out`, if that is given.
static const float *evaluate(Evaluator *evaluator, int64_t begin, int64_t count, float *out) {
    const Step *step = evaluator->fused->call->step;
    const Kernels *kernels = evaluator->fused->call->kernels;
    const float **registers = evaluator->registers;
    int64_t next = 0;
    for (; next < step->input_count; next++) {
        const Walk *walk = &evaluator->fused->inputs[next];
        if (walk->rank == 1 && walk->strides[0] == 1)
            registers[next] = walk->data + begin;
        else if (!is_uniform(walk))
            walk_read(kernels, walk, begin, count, evaluator->tiles + next * TILE);
    }
    for (int i = 0; i < step->instruction_count; i++, next++) {
        const int *operands = step->instructions[i].operands;
        float *result = out && i == step->instruction_count - 1 ? out : evaluator->tiles + next * TILE;
        kernels->map(step->instructions[i].operation, count, result, registers[operands[0]], registers[operands[1]],
                     registers[operands[2]]);
        registers[next] = result;
    }
    assert(next > 0);
    return registers[next - 1];
}

static void map_tiles(const void *context, int64_t first_tile, int64_t end_tile, int worker) {
    const Fused *fused = context;
    Evaluator evaluator;
    evaluator_start(&evaluator, fused, worker);
    int64_t end = MIN(end_tile * TILE, type_count(fused->call->step->outputs[0].type));
    float *out = output(fused->call, 0);
    for (int64_t at = first_tile * TILE; at < end; at += TILE) evaluate(&evaluator, at, MIN(TILE, end - at), out + at);
}

void run_map(const Call *call) {
    if (!call->step->instruction_count) {
        if (input(call, 0) != output(call, 0)) run_copy(call);
        return;
    }
    Fused fused;
    fused_start(&fused, call);
    run_ranges(call->machine, divide_up(type_count(call->step->outputs[0].type), TILE), TILE, map_tiles, &fused);
}

static bool is_sum(const Call *call) { return call->step->node->attributes.reduce.kind == REDUCE_SUM; }

static float reduce_array(const Call *call, int64_t count, const float *values) {
    return is_sum(call) ? call->kernels->sum(count, values) : call->kernels->largest(count, values);
}

static double with_part(const Call *call, double total, float part) {
    return is_sum(call) ? total + part : part > total || isnan(part) ? part : total;
}

static float reduce_span(Evaluator *evaluator, int64_t begin, int64_t end) {
    const Call *call = evaluator->fused->call;
    double total = is_sum(call) ? 0 : -INFINITY;
    for (int64_t at = begin; at < end; at += TILE) {
        int64_t count = MIN(TILE, end - at);
        total = with_part(call, total, reduce_array(call, count, evaluate(evaluator, at, count, NULL)));
    }
    return (float)total;
}

static void reduce_rows(const void *context, int64_t begin, int64_t end, int worker) {
    const Fused *fused = context;
    Evaluator evaluator;
    evaluator_start(&evaluator, fused, worker);
    int64_t extent = fused->extent, rows_per_tile = TILE / extent;
    float *out = output(fused->call, 0);
    for (int64_t row = begin; row < end && !rows_per_tile; row++)
        out[row] = reduce_span(&evaluator, row * extent, (row + 1) * extent);
    for (int64_t row = begin; row < end && rows_per_tile; row += rows_per_tile) {
        int64_t rows = MIN(rows_per_tile, end - row);
        const float *values = evaluate(&evaluator, row * extent, rows * extent, NULL);
        for (int64_t i = 0; i < rows; i++) out[row + i] = reduce_array(fused->call, extent, values + i * extent);
    }
}

static void reduce_parts(const void *context, int64_t begin, int64_t end, int worker) {
    const Fused *fused = context;
    Evaluator evaluator;
    evaluator_start(&evaluator, fused, worker);
    for (int64_t part = begin; part < end; part++)
        fused->parts[part] =
            reduce_span(&evaluator, part * fused->part_size, MIN(fused->extent, (part + 1) * fused->part_size));
}

// An item is one tile of columns of one outer index.
static void reduce_columns(const void *context, int64_t begin, int64_t end, int worker) {
    const Fused *fused = context;
    const Call *call = fused->call;
    Evaluator evaluator;
    evaluator_start(&evaluator, fused, worker);
    int64_t tiles = divide_up(fused->inner, TILE);
    for (int64_t item = begin; item < end; item++) {
        int64_t outer = item / tiles, column = item % tiles * TILE, count = MIN(TILE, fused->inner - column);
        float *out = output(call, 0) + outer * fused->inner + column;
        for (int64_t i = 0; i < fused->extent; i++) {
            const float *values =
                evaluate(&evaluator, (outer * fused->extent + i) * fused->inner + column, count, NULL);
            call->kernels->map(!i ? E_COPY : is_sum(call) ? E_ADD : E_MAX, count, out, values, out, out);
        }
    }
}

void run_reduce(const Call *call) {
    Value node = call->step->node;
    Type type = node->inputs[0]->type;
    int first_axis = node->attributes.reduce.first_axis, end_axis = node->attributes.reduce.end_axis;
    Fused fused;
    fused_start(&fused, call);
    fused.extent = type_span(type, first_axis, end_axis);
    fused.inner = type_span(type, end_axis, type.rank);
    int64_t outer = type_span(type, 0, first_axis);
    if (fused.inner > 1) {
        int64_t cost = fused.extent * MIN(TILE, fused.inner);
        run_ranges(call->machine, outer * divide_up(fused.inner, TILE), cost, reduce_columns, &fused);
    } else if (outer > 1) {
        run_ranges(call->machine, outer, fused.extent, reduce_rows, &fused);
    } else {
        // A row as long as any vocabulary has a part for each tile, and so gets the same bits alone as among others.
        float parts[1024];
        fused.parts = parts;
        fused.part_size = round_up(divide_up(fused.extent, COUNT_OF(parts)), TILE);
        int64_t count = divide_up(fused.extent, fused.part_size);
        run_ranges(call->machine, count, fused.part_size, reduce_parts, &fused);
        double total = parts[0];
        for (int64_t i = 1; i < count; i++) total = with_part(call, total, parts[i]);
        *output(call, 0) = (float)total;
    }
}
