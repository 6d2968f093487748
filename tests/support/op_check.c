#include "support/op_check.h"

#include "cpu/cpu.h"
#include "cpu/kernels/kernels.h"
#include "graph/autodiff.h"

enum { SEEDS = 8, PROBES = 6 };

int64_t pick(Trial *trial, int64_t min, int64_t max) {
    return min + (int64_t)random_below(&trial->random, max - min + 1);
}

int64_t awkward_size(Trial *trial, int64_t max) {
    static const int64_t sizes[] = {1,  1,  2,  3,  5,  7,  8,   9,   13,  15,  16,  17,  31,
                                    33, 47, 49, 64, 65, 97, 127, 129, 193, 257, 385, 513, 1031};
    int64_t count = 0;
    while (count < COUNT_OF(sizes) && sizes[count] <= max) count++;
    return sizes[pick(trial, 0, count - 1)];
}

Type awkward_type(Trial *trial, int rank) {
    static const int64_t max_by_rank[] = {1, 1031, 257, 49, 17, 9};
    Type type = {F32, rank, {0}};
    for (int axis = 0; axis < rank; axis++) type.dims[axis] = awkward_size(trial, max_by_rank[rank]);
    return type;
}

static Value add_leaf(Trial *trial, Type type, void *data, bool learned) {
    CHECK(trial->leaf_count < MAX_LEAVES, "too many leaves");
    trial->data[trial->leaf_count] = data;
    trial->learned[trial->leaf_count] = learned;
    return trial->leaves[trial->leaf_count++] = graph_feed(trial->graph, type);
}

Value fixed_floats(Trial *trial, Type shape, double min, double max) {
    float *data = NEW(float, type_count(shape));
    for (int64_t i = 0; i < type_count(shape); i++)
        data[i] = (float)(min + (max - min) * random_uniform(&trial->random));
    return add_leaf(trial, with_dtype(shape, F32), data, false);
}

Value floats(Trial *trial, Type shape, double min, double max) {
    Value leaf = fixed_floats(trial, shape, min, max);
    trial->learned[trial->leaf_count - 1] = true;
    return leaf;
}

Value integers(Trial *trial, Type shape, int64_t min, int64_t max) {
    int32_t *data = NEW(int32_t, type_count(shape));
    for (int64_t i = 0; i < type_count(shape); i++) data[i] = (int32_t)pick(trial, min, max);
    return add_leaf(trial, with_dtype(shape, I32), data, false);
}

// Fetch 0 is the result. The others are the learned leaves' gradients of sum(result * weights), the last leaf.
typedef struct {
    Trial trial;
    Program *program;
    void *fetched[MAX_LEAVES + 1];
} Outcome;

static void rerun(Outcome *outcome) {
    OK(program_run(outcome->program, (const void *const *)outcome->trial.data, outcome->fetched));
}

static Outcome evaluate(Builder build, int seed, Device *device, bool expand) {
    Outcome outcome = {.trial = {.graph = graph_new_for(device, "trial"), .random = random_stream(seed, 0)}};
    Trial *trial = &outcome.trial;
    Value result = build(trial), sources[MAX_LEAVES], gradients[MAX_LEAVES] = {0};
    graph_fetch(result);
    int count = 0;
    for (int i = 0; i < trial->leaf_count; i++)
        if (trial->learned[i]) sources[count++] = trial->leaves[i];
    if (count)
        graph_gradients(op_sum_all(op_mul(result, fixed_floats(trial, result->type, -1, 1))), sources, gradients,
                        count);
    for (int i = 0; i < count; i++) graph_fetch(gradients[i]);
    if (expand) graph_expand(trial->graph);
    OK(outcome.program = program_compile(device, trial->graph));
    for (int i = 0; i <= count; i++) outcome.fetched[i] = allocate(type_bytes(trial->graph->fetches.items[i]->type), 1);
    rerun(&outcome);
    return outcome;
}

static void outcome_free(Outcome *outcome) {
    for (int i = 0; i < MAX_LEAVES; i++) free(outcome->trial.data[i]);
    for (int i = 0; i <= MAX_LEAVES; i++) free(outcome->fetched[i]);
    program_free(outcome->program);
}

static void compare(const Outcome *reference, Builder build, int seed, Device *device, bool expand) {
    AUTO(outcome_free) Outcome outcome = evaluate(build, seed, device, expand);
    const Values *fetches = &reference->program->graph->fetches;
    for (size_t i = 0; i < fetches->count; i++) {
        Type type = fetches->items[i]->type;
        const float *expected = reference->fetched[i];
        if (type.dtype == I32) {
            assert_memory_equal(outcome.fetched[i], expected, type_bytes(type));
            continue;
        }
        double size = 1, error = largest_error(outcome.fetched[i], expected, type_count(type));
        for (int64_t at = 0; at < type_count(type); at++) size = fmax(size, fabsf(expected[at]));
        CHECK(error <= 2e-5 * size, "seed %d, %s%s: fetch %zu of shape %s is off by %g in %g", seed,
              device->description, expand ? " expanded" : "", i, shape_name(type).text, error, size);
    }
}

static double weighted_sum_at(Outcome *outcome, float *element, float value) {
    float original = *element;
    *element = value;
    rerun(outcome);
    *element = original;
    const float *result = outcome->fetched[0], *weights = outcome->trial.data[outcome->trial.leaf_count - 1];
    double sum = 0;
    for (int64_t i = 0; i < type_count(outcome->program->graph->fetches.items[0]->type); i++)
        sum += (double)result[i] * weights[i];
    return sum;
}

// Returns how many elements it checked, leaving out those that sit on a kink, as of max or select.
static int check_slopes(Outcome *outcome, int leaf, int fetch, int seed) {
    const float step = 1.0F / 128;
    int checked = 0;
    for (int probe = 0; probe < PROBES; probe++) {
        int64_t at = pick(&outcome->trial, 0, type_count(outcome->trial.leaves[leaf]->type) - 1);
        float *element = (float *)outcome->trial.data[leaf] + at;
        double below = weighted_sum_at(outcome, element, *element - step),
               above = weighted_sum_at(outcome, element, *element + step);
        double middle = weighted_sum_at(outcome, element, *element), gradient = ((float *)outcome->fetched[fetch])[at];
        double slope = (above - below) / (2 * step), bend = fabs(above - 2 * middle + below) / step;
        if (bend > 0.1 * fabs(slope) + 2e-3) continue;
        CHECK(fabs(slope - gradient) <= 2e-3 * (1 + fabs(slope)) + bend / 2,
              "seed %d, leaf %d at %lld: gradient %g, slope %g", seed, leaf, (long long)at, gradient, slope);
        checked++;
    }
    return checked;
}

void check_op(void **state) {
    Builder build = *(Builder *)*state;
    const Kernels *sets[MAX_KERNEL_SETS];
    kernels_available(sets);
    Device *scalar = cpu_open(1, "scalar");
    Device *as_gpu = cpu_open(1, "scalar"); // for the definitions that a GPU gets
    as_gpu->is_gpu = true;
    int probes = 0, checked = 0;
    for (int seed = 0; seed < SEEDS; seed++) {
        AUTO(outcome_free) Outcome reference = evaluate(build, seed, scalar, false);
        compare(&reference, build, seed, scalar, true);
        compare(&reference, build, seed, as_gpu, true);
        for (int set = 0; sets[set]; set++) {
            Device *threaded = cpu_open(3, sets[set]->name);
            compare(&reference, build, seed, threaded, false);
            device_close(threaded);
        }
        if (WITH_XLA && !(SPARES_XLA && seed)) compare(&reference, build, seed, test_device("xla-cpu"), false);
        for (int leaf = 0, fetch = 0; leaf < reference.trial.leaf_count; leaf++) {
            if (!reference.trial.learned[leaf]) continue;
            checked += check_slopes(&reference, leaf, ++fetch, seed);
            probes += PROBES;
        }
    }
    CHECK(checked >= probes * 3 / 4, "only %d of %d finite differences were usable", checked, probes);
    device_close(scalar);
    device_close(as_gpu);
}
