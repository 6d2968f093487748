// With W the exact matrix and Q the rounded one, the aim is the least sum of |W x - Q x'|². Let E = W - Q, let H be the
// Hessian with its Cholesky factor H = L Lᵀ, and let Z solve Z Lᵀ = W · drift. Up to a constant, that sum is
//
//     |E L + Z|²
//
// As L is lower triangular, column k of E L depends only on E's columns from k on. So going from the last column to the
// first, each can be rounded to cancel what the later ones left:
//
//     Q[:, k] = round(W[:, k] + (Z[:, k] + the sum over j > k of E[:, j] L[j, k]) / L[k, k])
//
// That gives GPTQ's result without inverting H. The columns are first sorted so that the most important are rounded
// first, while there are still many to make up for them. Each group's scale is fixed beforehand, so the sorting leaves
// no trace in the file.
//
// Every array here is transposed, with a row for each of W's columns, so that the inner loops run along memory. Both
// sweeps go by blocks of rows: the device multiplies by all the finished blocks, and plain loops do the block itself.
#include "calibrate/gptq.h"

#include <math.h>

#include "graph/ops.h"
#include "graph/packed_groups.h"

enum { BLOCK = 32, LANES = 32 }; // both divide a packed matrix's sizes
enum { MIN_CODE = -FOUR_BIT_ZERO, MAX_CODE = FOUR_BIT_ZERO - 1 };

// Added to the Hessian's diagonal, as a share of its mean. It keeps the weights near their own values in directions
// that the text says little about.
static const double DAMPING = 0.01;
// How much of the earlier matrices' error is made up for. Half keeps clear of fitting the sample too closely.
static const float CORRECTION = 0.5F;

typedef struct {
    Device *device;
    RoundingProblem problem;
    int64_t in, out, width; // width = in + out
    int32_t *order, *place; // [in]: the columns from least important to most, and each column's place in that
    float damping;
    float *factor; // [in, in + out]: row k is L[:, k] and then Z[:, k]
    float *errors; // [in, out]: Eᵀ; a row holds W's column until it is rounded
    float *scales; // [in / PACKED_GROUP, out]
    int8_t *codes; // [in, out]
    float *block;  // [BLOCK, in + out], or its first part
} Rounding;

static size_t float_bytes(int64_t rows, int64_t columns) { return (size_t)(rows * columns) * sizeof(float); }

static void rounding_free(Rounding *rounding) {
    free(rounding->order);
    free(rounding->place);
    pages_free(rounding->factor, float_bytes(rounding->in, rounding->width));
    pages_free(rounding->errors, float_bytes(rounding->in, rounding->out));
    free(rounding->scales);
    free(rounding->codes);
    free(rounding->block);
}

// ---- Products ----

// A rectangle within a matrix on the host.
typedef struct {
    const float *matrix;
    int64_t matrix_rows, matrix_columns;
    int64_t first_row, rows, first_column, columns;
} Part;

static Part whole(const float *matrix, int64_t rows, int64_t columns) {
    return (Part){matrix, rows, columns, .rows = rows, .columns = columns};
}

static Value read_part(Graph *graph, Variable *variable, Part part) {
    Value rows = op_slice(graph_read(graph, variable), 0, part.first_row, part.rows);
    return op_slice(rows, 1, part.first_column, part.columns);
}

static bool multiply(Device *device, Part a, Part b, int flags, float *product) {
    Variable *left = variable_borrow(device, TYPE(F32, a.matrix_rows, a.matrix_columns), a.matrix);
    Variable *right = variable_borrow(device, TYPE(F32, b.matrix_rows, b.matrix_columns), b.matrix);
    Graph *graph = graph_new("gptq");
    graph_fetch(op_matmul(read_part(graph, left, a), read_part(graph, right, b), flags));
    Program *program = program_compile(device, graph);
    bool ok = program && program_run(program, NULL, FETCHES(product));
    program_free(program);
    variable_free(left);
    variable_free(right);
    return ok;
}

// sums += factor * row. The count is a multiple of LANES, which lets the compiler make vectors of it.
static void add_scaled(float *restrict sums, float factor, const float *restrict row, int64_t count) {
    for (int64_t at = 0; at < count; at += LANES)
        for (int64_t i = 0; i < LANES; i++) sums[at + i] += factor * row[at + i];
}

// ---- Setting up ----

static int compare_importance(const void *a, const void *b, void *context) {
    const RoundingProblem *problem = context;
    int64_t first = *(const int32_t *)a, second = *(const int32_t *)b;
    float first_energy = problem->hessian[first * problem->inputs + first];
    float second_energy = problem->hessian[second * problem->inputs + second];
    if (first_energy != second_energy) return first_energy < second_energy ? -1 : 1;
    return first < second ? -1 : 1;
}

static bool sort_columns(Rounding *rounding) {
    int64_t in = rounding->in;
    double trace = 0;
    for (int64_t column = 0; column < in; column++) {
        rounding->order[column] = (int32_t)column;
        trace += rounding->problem.hessian[column * in + column];
    }
    if (!isfinite(trace)) return fail("its inputs are not finite");
    qsort_r(rounding->order, in, sizeof *rounding->order, compare_importance, &rounding->problem);
    for (int64_t k = 0; k < in; k++) rounding->place[rounding->order[k]] = (int32_t)k;
    // With inputs that are all zero, any damping leaves plain rounding.
    rounding->damping = trace > 0 ? (float)(DAMPING * trace / (double)in) : 1;
    return true;
}

// Fills `factor` with the damped H and (W · drift)ᵀ side by side, and `errors` with Wᵀ, all in the sorted order.
static bool gather_sorted(Rounding *rounding) {
    RoundingProblem problem = rounding->problem;
    int64_t in = rounding->in, out = rounding->out;
    float *pull = rounding->errors; // [in, out], borrowed until W goes there
    if (!multiply(rounding->device, whole(problem.drift, in, in), whole(problem.weights, out, in),
                  TRANSPOSE_A | TRANSPOSE_B, pull))
        return false;
    for (int64_t k = 0; k < in; k++) {
        int64_t column = rounding->order[k];
        float *row = rounding->factor + k * rounding->width;
        for (int64_t j = k; j < in; j++) row[j] = problem.hessian[column * in + rounding->order[j]];
        row[k] += rounding->damping;
        add_scaled(row + in, CORRECTION, pull + column * out, out);
    }
    for (int64_t k = 0; k < in; k++)
        for (int64_t i = 0; i < out; i++) rounding->errors[k * out + i] = problem.weights[i * in + rounding->order[k]];
    return true;
}

// ---- The Cholesky factor. Carrying the same steps on past H's last column solves for Z ----

static void factor_block(Rounding *rounding, int64_t first) {
    int64_t width = rounding->width, rest = width - first;
    for (int64_t k = first; k < first + BLOCK; k++) {
        float *row = rounding->factor + k * width;
        if (first > 0) add_scaled(row + first, -1, rounding->block + (k - first) * rest, rest);
        for (int64_t j = first; j < k; j++) {
            const float *finished = rounding->factor + j * width;
            add_scaled(row + first, -finished[k], finished + first, rest);
        }
        // Only rounding errors can take a pivot below the damping.
        float pivot = sqrtf(fmaxf(row[k], rounding->damping));
        for (int64_t j = first; j < k; j++) row[j] = 0;
        row[k] = pivot;
        for (int64_t j = k + 1; j < width; j++) row[j] /= pivot;
    }
}

static bool factor_hessian(Rounding *rounding) {
    for (int64_t first = 0; first < rounding->in; first += BLOCK) {
        Part above = whole(rounding->factor, rounding->in, rounding->width);
        above.rows = first;
        above.first_column = first;
        Part own_columns = above, later_columns = above;
        own_columns.columns = BLOCK;
        later_columns.columns = rounding->width - first;
        if (first > 0 && !multiply(rounding->device, own_columns, later_columns, TRANSPOSE_A, rounding->block))
            return false;
        factor_block(rounding, first);
    }
    return true;
}

// ---- Scales ----

// Adding the constant rounds, in a way that compilers make vectors of.
static inline float nearest_code(float steps) {
    steps = steps < MIN_CODE ? MIN_CODE : steps;
    steps = steps < MAX_CODE ? steps : MAX_CODE;
    return (steps + 0x1.8p23F) - 0x1.8p23F;
}

static float rounding_cost(const float *weights, const float *costs, float scale) {
    float inverse = 1 / scale, each[PACKED_GROUP], total = 0;
    for (int i = 0; i < PACKED_GROUP; i++) {
        float error = weights[i] - scale * nearest_code(weights[i] * inverse);
        each[i] = costs[i] * error * error;
    }
    for (int i = 0; i < PACKED_GROUP; i++) total += each[i];
    return total;
}

// Tries putting the largest weight at several places near either end of the codes.
static float best_scale(const float *weights, const float *costs) {
    static const float PLACES[] = {-8,    -7.75F, -7.5F, -7.25F, -7,    -6.75F, -6.5F, -8.25F,
                                   -8.5F, -8.75F, -9,    7,      7.25F, 7.5F,   6.75F, 6.5F};
    float largest = 0;
    for (int i = 0; i < PACKED_GROUP; i++)
        if (fabsf(weights[i]) > fabsf(largest)) largest = weights[i];
    if (fabsf(largest) < 1e-30F) return 0;
    float best = 0, least_cost = INFINITY;
    for (int trial = 0; trial < COUNT_OF(PLACES); trial++) {
        float scale = bf16_to_float(bf16_from_float(largest / PLACES[trial]));
        float cost = rounding_cost(weights, costs, scale);
        if (trial > 0 && cost >= least_cost) continue;
        best = scale;
        least_cost = cost;
    }
    return best;
}

// An error in column k costs L[k, k]² times its square: what the columns after it cannot make up for.
static void choose_scales_of_group(void *context, int64_t group, int worker) {
    (void)worker;
    Rounding *rounding = context;
    float costs[PACKED_GROUP];
    for (int i = 0; i < PACKED_GROUP; i++) {
        int64_t k = rounding->place[group * PACKED_GROUP + i];
        float pivot = rounding->factor[k * rounding->width + k];
        costs[i] = pivot * pivot / rounding->damping;
    }
    for (int64_t row = 0; row < rounding->out; row++) {
        const float *weights = rounding->problem.weights + row * rounding->in + group * PACKED_GROUP;
        rounding->scales[group * rounding->out + row] = best_scale(weights, costs);
    }
}

// ---- Rounding ----

// `owed` is Z[:, k] plus the sum over j > k of E[:, j] L[j, k].
static void round_column(Rounding *rounding, int64_t k, const float *owed) {
    int64_t out = rounding->out;
    float pivot = rounding->factor[k * rounding->width + k];
    const float *scales = rounding->scales + rounding->order[k] / PACKED_GROUP * out;
    float *errors = rounding->errors + k * out;
    for (int64_t row = 0; row < out; row++) {
        float wanted = errors[row] + owed[row] / pivot;
        float code = scales[row] != 0 ? nearest_code(wanted / scales[row]) : 0;
        rounding->codes[k * out + row] = (int8_t)code;
        errors[row] -= code * scales[row];
    }
}

static bool round_block(Rounding *rounding, int64_t first) {
    int64_t in = rounding->in, out = rounding->out, end = first + BLOCK;
    Part couplings = {rounding->factor, in, rounding->width, first, BLOCK, end, in - end}; // [BLOCK, rounded so far]
    Part errors = {rounding->errors, in, out, end, in - end, 0, out};                      // [rounded so far, out]
    memset(rounding->block, 0, float_bytes(BLOCK, out));
    if (end < in && !multiply(rounding->device, couplings, errors, 0, rounding->block)) return false;
    for (int64_t k = end - 1; k >= first; k--) {
        const float *row = rounding->factor + k * rounding->width;
        float *owed = rounding->block + (k - first) * out;
        add_scaled(owed, 1, row + in, out);
        for (int64_t j = k + 1; j < end; j++) add_scaled(owed, row[j], rounding->errors + j * out, out);
        round_column(rounding, k, owed);
    }
    return true;
}

static void pack_codes(const Rounding *rounding, uint32_t *words) {
    int64_t out = rounding->out;
    Type packed = packed_type(out, rounding->in, 4);
    for (int64_t group = 0; group < rounding->in / PACKED_GROUP; group++) {
        const int32_t *places = rounding->place + group * PACKED_GROUP;
        for (int64_t row = 0; row < out; row++) {
            FourBitGroup chosen = {.scale = bf16_from_float(rounding->scales[group * out + row])};
            for (int i = 0; i < PACKED_GROUP; i++)
                chosen.codes[i] = (uint8_t)(rounding->codes[places[i] * out + row] + FOUR_BIT_ZERO);
            write_four_bit_group(words, packed, row, group, &chosen);
        }
    }
}

bool round_with_gptq(Device *device, Pool *pool, RoundingProblem problem, uint32_t *words) {
    int64_t in = problem.inputs, out = problem.outputs;
    AUTO(rounding_free)
    Rounding rounding = {
        .device = device,
        .problem = problem,
        .in = in,
        .out = out,
        .width = in + out,
        .order = NEW(int32_t, in),
        .place = NEW(int32_t, in),
        .factor = pages_new(float_bytes(in, in + out)),
        .errors = pages_new(float_bytes(in, out)),
        .scales = allocate(in / PACKED_GROUP * out, sizeof(float)),
        .codes = allocate(in * out, sizeof(int8_t)),
        .block = allocate(BLOCK * (in + out), sizeof(float)),
    };
    if (!rounding.factor || !rounding.errors) return false;
    if (!sort_columns(&rounding) || !gather_sorted(&rounding) || !factor_hessian(&rounding)) return false;
    pool_run(pool, in / PACKED_GROUP, choose_scales_of_group, &rounding);
    for (int64_t first = in - BLOCK; first >= 0; first -= BLOCK)
        if (!round_block(&rounding, first)) return false;
    pack_codes(&rounding, words);
    return true;
}
