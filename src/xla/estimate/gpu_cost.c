#include "xla/estimate/gpu_cost.h"

#include <math.h>

#include "xla/estimate/hlo_query.h"

// Our own prices, for what the compiler has none for. It does price a product, but before tuning it on the card.
static const double PRODUCT_SHARE_OF_PEAK = 0.7, ATTENTION_SHARE_OF_PEAK = 0.4;
static const double LAUNCH_SECONDS = 2e-6; // for each kernel or copy
static const double WAIT_SECONDS = 20e-6;  // each time that the host waits for the card

enum { MAX_CONTROL_DEPTH = 32, MAX_OPS = 1 << 22 };

typedef struct {
    Hlo hlo;
    const Gpu *gpu;
    int replicas;
    Estimate *estimate;
    bool host_runs_loops, host_runs_branches; // as they are outside every command buffer
    int depth, ops;
} CostModel;

// ---- The list of what is launched. A line is such as "    007: kWhile [...]", indented below what it is part of.

static Slice kind_on_line(Slice line) {
    const char *kind = memmem(line.data, line.size, ": k", 3), *end = line.data + line.size;
    if (!kind) return slice_of("");
    kind += 2;
    const char *space = memchr(kind, ' ', end - kind);
    return (Slice){kind, (size_t)((space ? space : end) - kind)};
}

static void count_thunk(CostModel *cost_model, Slice kind, bool in_buffer) {
    GpuCounts *counts = &cost_model->estimate->counts;
    if (IS(kind, "kCommandBuffer")) {
        counts->command_buffers++;
    } else if (IS(kind, "kWhile")) {
        counts->loops++;
        cost_model->host_runs_loops |= !in_buffer;
    } else if (IS(kind, "kConditional")) {
        counts->branches++;
        cost_model->host_runs_branches |= !in_buffer;
    } else if (IS(kind, "kCopy")) {
        counts->copies++;
    } else if (!IS(kind, "kSequential", "kAsyncStart", "kAsyncDone", "kGroup")) {
        counts->kernels++;
    }
}

static void count_thunks(CostModel *cost_model, Slice text) {
    size_t buffer_indent = SIZE_MAX; // of the command buffer that we are in
    for (const char *at = text.data, *end = text.data + text.size; at < end;) {
        const char *newline = memchr(at, '\n', end - at);
        Slice line = {at, (size_t)((newline ? newline : end) - at)}, kind = kind_on_line(line);
        at = newline ? newline + 1 : end;
        if (!kind.size) continue;
        size_t indent = 0;
        while (line.data[indent] == ' ') indent++;
        if (indent <= buffer_indent) buffer_indent = IS(kind, "kCommandBuffer") ? indent : SIZE_MAX;
        count_thunk(cost_model, kind, indent > buffer_indent);
    }
}

// ---- The ops.

static double element_count(Slice type) {
    double sizes[MAX_AXES], count = 1;
    for (int axis = hlo_numbers(type, sizes, MAX_AXES); axis--;) count *= sizes[axis];
    return count;
}

static Slice first_operand(const CostModel *cost_model, const Instruction *op) {
    Slice operands = op->operands, type = slice_of("");
    hlo_next_operand(&cost_model->hlo, &operands, &type);
    return type;
}

// `product` is a dot, or a call to cuBLAS.
static double product_seconds(const CostModel *cost_model, const Instruction *product) {
    const Gpu *gpu = cost_model->gpu;
    Slice left = first_operand(cost_model, product);
    const char *key = IS(product->opcode, "dot") ? "lhs_contracting_dims=" : "\"lhs_contracting_dimensions\":";
    double sizes[MAX_AXES], axes[MAX_AXES], flops = 2 * element_count(product->type);
    int rank = hlo_numbers(left, sizes, MAX_AXES);
    for (int i = hlo_numbers(hlo_attribute(product, key), axes, MAX_AXES); i--;)
        if (axes[i] < rank) flops *= sizes[(int)axes[i]];
    // We ask for f32 in full, which the tensor cores don't have.
    double peak = contains(left, "f32") ? 2.0 * gpu->cores * gpu->fpus_per_core * gpu->clock : gpu->flops;
    return flops / (PRODUCT_SHARE_OF_PEAK * peak);
}

// Two products forward and five backward, over the keys that the queries see.
static double attention_seconds(const CostModel *cost_model, const Instruction *call, bool is_backward) {
    Slice q = first_operand(cost_model, call); // [B, T, H, D]
    double sizes[MAX_AXES], length = hlo_numbers(q, sizes, MAX_AXES) == 4 ? fmax(1, sizes[1]) : 1;
    double window = hlo_number(hlo_attribute(call, "\"sliding_window_length\":"));
    if (!(window > 0 && window < length)) window = length;
    double mean_keys = window - window * window / (2 * length);
    double flops = (is_backward ? 5 : 2) * 2 * element_count(q) * mean_keys;
    return flops / (ATTENTION_SHARE_OF_PEAK * cost_model->gpu->flops);
}

// `reification_cost` lists the compiler's models, each as {..."exec_time_us":T,..."name":"N"}. The first knows nothing
// of tiles, and can be a million times too high for a Triton kernel. Such a kernel also has the one named here.
static double fusion_seconds(const CostModel *cost_model, const Instruction *op) {
    static const char tiled[] = "\"indexing-cost-model\"";
    Instruction entry = *op;
    const char *name = memmem(op->attributes.data, op->attributes.size, tiled, strlen(tiled));
    const char *start = name ? memrchr(op->attributes.data, '{', name - op->attributes.data) : NULL;
    if (start) entry.attributes = (Slice){start, (size_t)(name - start)};
    double microseconds = hlo_number(hlo_attribute(&entry, "\"exec_time_us\":"));
    if (microseconds > 0) return microseconds * 1e-6;
    return hlo_traffic(&cost_model->hlo, op, false) / cost_model->gpu->memory_bandwidth;
}

static void add_work_cost(CostModel *cost_model, const Instruction *op, double times) {
    const Hlo *hlo = &cost_model->hlo;
    Estimate *estimate = cost_model->estimate;
    Slice target = hlo_attribute(op, "custom_call_target=\"");
    const Instruction *product = contains(target, "cublas") ? op : FIND_INSIDE(hlo, op, "dot");
    const Instruction *collective = hlo_find_collective(hlo, op), *scatter = FIND_INSIDE(hlo, op, "scatter");
    double moving = hlo_traffic(hlo, op, false) / cost_model->gpu->memory_bandwidth;
    if (contains(target, "fmha")) {
        bool is_backward = contains(target, "Backward");
        charge(estimate, PART_KERNELS, is_backward ? "cuDNN attention, backward" : "cuDNN attention",
               hlo_element(op->type, 0), fmax(moving, attention_seconds(cost_model, op, is_backward)), times);
    } else if (product) {
        charge(estimate, PART_PRODUCTS, "matmul", hlo_element(op->type, 0),
               fmax(moving, product_seconds(cost_model, product)), times);
    } else if (collective) {
        double seconds = hlo_link_bytes(hlo, collective, cost_model->replicas) / cost_model->gpu->link_bandwidth;
        charge(estimate, PART_COLLECTIVES, "collective", collective->type, seconds, times);
    } else if (IS(op->opcode, "copy")) {
        charge(estimate, PART_COPIES, "copy", op->type, moving, times);
    } else if (scatter) { // the compiler's price is for the whole table, though it is updated in place
        double seconds = hlo_scatter_bytes(hlo, scatter) / cost_model->gpu->memory_bandwidth;
        charge(estimate, PART_GATHERS, "scatter", op->type, seconds, times);
    } else {
        charge(estimate, PART_FUSIONS, FIND_INSIDE(hlo, op, "reduce") ? "reduce" : "vector", op->type,
               fusion_seconds(cost_model, op), times);
    }
    charge(estimate, PART_LAUNCHES, "launch", slice_of(""), LAUNCH_SECONDS, times);
}

static void add_wait_cost(CostModel *cost_model, double times) {
    charge(cost_model->estimate, PART_WAITS, "the host waits for the card", slice_of(""), WAIT_SECONDS, times);
}

static bool add_computation_cost(CostModel *cost_model, const Computation *computation, double times);

static bool add_callees_cost(CostModel *cost_model, const Instruction *op, const char *attribute, double times) {
    Slice names = hlo_attribute(op, attribute);
    for (const Computation *inner; (inner = hlo_callee(&cost_model->hlo, op, &names));)
        if (!add_computation_cost(cost_model, inner, times)) return false;
    return true;
}

static bool add_loop_cost(CostModel *cost_model, const Instruction *op, double times) {
    double counted = hlo_number(hlo_attribute(op, "\"known_trip_count\":{\"n\":\""));
    double rounds = counted > 0 ? counted : hlo_number(hlo_attribute(op, "rounds=\""));
    if (!(rounds > 0)) return fail("the compiler made a loop of unknown length");
    if (cost_model->host_runs_loops && !(counted > 0)) {
        cost_model->estimate->counts.host_waits++;
        add_wait_cost(cost_model, times * (rounds + 1));
    }
    return add_callees_cost(cost_model, op, "condition=", times * rounds) &&
           add_callees_cost(cost_model, op, "body=", times * rounds);
}

// Every branch is taken to run.
static bool add_branch_cost(CostModel *cost_model, const Instruction *op, double times) {
    if (cost_model->host_runs_branches) {
        cost_model->estimate->counts.host_waits++;
        add_wait_cost(cost_model, times);
    }
    return add_callees_cost(cost_model, op, "branch_computations=", times) &&
           add_callees_cost(cost_model, op, "true_computation=", times) &&
           add_callees_cost(cost_model, op, "false_computation=", times);
}

static bool add_computation_cost(CostModel *cost_model, const Computation *computation, double times) {
    bool ok = ++cost_model->depth <= MAX_CONTROL_DEPTH || fail("the compiler's dump has loops nested too deeply");
    for (size_t i = computation->first; i < computation->end && ok; i++) {
        const Instruction *op = &cost_model->hlo.instructions.items[i];
        if (++cost_model->ops > MAX_OPS)
            ok = fail("the compiler's dump has more than %d ops", MAX_OPS);
        else if (IS(op->opcode, "while"))
            ok = add_loop_cost(cost_model, op, times);
        else if (IS(op->opcode, "conditional"))
            ok = add_branch_cost(cost_model, op, times);
        else if (IS(op->opcode, "call"))
            ok = add_callees_cost(cost_model, op, "to_apply=", times);
        else if (!hlo_is_free(op) && !contains(op->opcode, "-done"))
            add_work_cost(cost_model, op, times);
    }
    cost_model->depth--;
    return ok;
}

bool estimate_gpu_program(Slice hlo, Slice thunks, const Gpu *gpu, int replicas, Estimate *estimate) {
    CostModel cost_model = {.gpu = gpu, .replicas = replicas, .estimate = estimate};
    count_thunks(&cost_model, thunks);
    bool ok = (estimate->counts.kernels || fail("the compiler's dump lists no kernel that we can read")) &&
              hlo_read(&cost_model.hlo, hlo) &&
              add_computation_cost(&cost_model, &cost_model.hlo.computations.items[cost_model.hlo.entry], 1);
    if (ok) add_wait_cost(&cost_model, 1); // for the program's results
    hlo_free(&cost_model.hlo);
    return ok;
}
