#include "xla/estimate/gpu_cost.h"

#include <math.h>

#include "xla/estimate/hlo_query.h"

// Our own prices, for what the compiler has none for. It does price a product, but before tuning it on the card.
static const double PRODUCT_SHARE_OF_PEAK = 0.7, ATTENTION_SHARE_OF_PEAK = 0.4;
static const double LAUNCH_SECONDS = 2e-6; // for each kernel or copy
static const double WAIT_SECONDS = 20e-6;  // each time that the host waits for the card

enum { MOST_CONTROL_DEPTH = 32, MOST_OPS = 1 << 22 };

typedef struct {
    Hlo hlo;
    const Gpu *gpu;
    int replicas;
    Estimate *estimate;
    bool host_runs_loops, host_runs_branches; // as they are outside every command buffer
    int depth, ops;
} Pricer;

// ---- The list of what is launched. A line is such as "    007: kWhile [...]", indented below what it is part of.

static Slice kind_on_line(Slice line) {
    const char *kind = memmem(line.data, line.size, ": k", 3), *end = line.data + line.size;
    if (!kind) return slice_of("");
    kind += 2;
    const char *space = memchr(kind, ' ', end - kind);
    return (Slice){kind, (size_t)((space ? space : end) - kind)};
}

static void count_thunk(Pricer *pricer, Slice kind, bool in_buffer) {
    GpuCounts *counts = &pricer->estimate->counts;
    if (IS(kind, "kCommandBuffer")) {
        counts->command_buffers++;
    } else if (IS(kind, "kWhile")) {
        counts->loops++;
        pricer->host_runs_loops |= !in_buffer;
    } else if (IS(kind, "kConditional")) {
        counts->branches++;
        pricer->host_runs_branches |= !in_buffer;
    } else if (IS(kind, "kCopy")) {
        counts->copies++;
    } else if (!IS(kind, "kSequential", "kAsyncStart", "kAsyncDone", "kGroup")) {
        counts->kernels++;
    }
}

static void count_thunks(Pricer *pricer, Slice text) {
    size_t buffer_indent = SIZE_MAX; // of the command buffer that we are in
    for (const char *at = text.data, *end = text.data + text.size; at < end;) {
        const char *newline = memchr(at, '\n', end - at);
        Slice line = {at, (size_t)((newline ? newline : end) - at)}, kind = kind_on_line(line);
        at = newline ? newline + 1 : end;
        if (!kind.size) continue;
        size_t indent = 0;
        while (line.data[indent] == ' ') indent++;
        if (indent <= buffer_indent) buffer_indent = IS(kind, "kCommandBuffer") ? indent : SIZE_MAX;
        count_thunk(pricer, kind, indent > buffer_indent);
    }
}

// ---- The ops.

static double element_count(Slice type) {
    double sizes[MOST_AXES], count = 1;
    for (int axis = hlo_numbers(type, sizes, MOST_AXES); axis--;) count *= sizes[axis];
    return count;
}

static Slice first_operand(const Pricer *pricer, const Instruction *op) {
    Slice operands = op->operands, type = slice_of("");
    hlo_next_operand(&pricer->hlo, &operands, &type);
    return type;
}

// `product` is a dot, or a call to cuBLAS.
static double product_seconds(const Pricer *pricer, const Instruction *product) {
    const Gpu *gpu = pricer->gpu;
    Slice left = first_operand(pricer, product);
    const char *key = IS(product->opcode, "dot") ? "lhs_contracting_dims=" : "\"lhs_contracting_dimensions\":";
    double sizes[MOST_AXES], axes[MOST_AXES], flops = 2 * element_count(product->type);
    int rank = hlo_numbers(left, sizes, MOST_AXES);
    for (int i = hlo_numbers(hlo_attribute(product, key), axes, MOST_AXES); i--;)
        if (axes[i] < rank) flops *= sizes[(int)axes[i]];
    // We ask for f32 in full, which the tensor cores don't have.
    double peak = contains(left, "f32") ? 2.0 * gpu->cores * gpu->fpus_per_core * gpu->clock : gpu->flops;
    return flops / (PRODUCT_SHARE_OF_PEAK * peak);
}

// Two products forward and five backward, over the keys that the queries see.
static double attention_seconds(const Pricer *pricer, const Instruction *call, bool is_backward) {
    Slice q = first_operand(pricer, call); // [B, T, H, D]
    double sizes[MOST_AXES], length = hlo_numbers(q, sizes, MOST_AXES) == 4 ? fmax(1, sizes[1]) : 1;
    double window = hlo_number(hlo_attribute(call, "\"sliding_window_length\":"));
    if (!(window > 0 && window < length)) window = length;
    double mean_keys = window - window * window / (2 * length);
    double flops = (is_backward ? 5 : 2) * 2 * element_count(q) * mean_keys;
    return flops / (ATTENTION_SHARE_OF_PEAK * pricer->gpu->flops);
}

// `reification_cost` lists the compiler's models, each as {..."exec_time_us":T,..."name":"N"}. The first knows nothing
// of tiles, and can be a million times too high for a Triton kernel. Such a kernel also has the one named here.
static double fusion_seconds(const Pricer *pricer, const Instruction *op) {
    static const char tiled[] = "\"indexing-cost-model\"";
    Instruction entry = *op;
    const char *name = memmem(op->attributes.data, op->attributes.size, tiled, strlen(tiled));
    const char *start = name ? memrchr(op->attributes.data, '{', name - op->attributes.data) : NULL;
    if (start) entry.attributes = (Slice){start, (size_t)(name - start)};
    double microseconds = hlo_number(hlo_attribute(&entry, "\"exec_time_us\":"));
    if (microseconds > 0) return microseconds * 1e-6;
    return hlo_traffic(&pricer->hlo, op, false) / pricer->gpu->memory_bandwidth;
}

static void price_work(Pricer *pricer, const Instruction *op, double times) {
    const Hlo *hlo = &pricer->hlo;
    Estimate *estimate = pricer->estimate;
    Slice target = hlo_attribute(op, "custom_call_target=\"");
    const Instruction *product = contains(target, "cublas") ? op : FIND_INSIDE(hlo, op, "dot");
    const Instruction *collective = hlo_find_collective(hlo, op), *scatter = FIND_INSIDE(hlo, op, "scatter");
    double moving = hlo_traffic(hlo, op, false) / pricer->gpu->memory_bandwidth;
    if (contains(target, "fmha")) {
        bool is_backward = contains(target, "Backward");
        charge(estimate, PART_KERNELS, is_backward ? "cuDNN attention, backward" : "cuDNN attention",
               hlo_element(op->type, 0), fmax(moving, attention_seconds(pricer, op, is_backward)), times);
    } else if (product) {
        charge(estimate, PART_PRODUCTS, "matmul", hlo_element(op->type, 0),
               fmax(moving, product_seconds(pricer, product)), times);
    } else if (collective) {
        double seconds = hlo_link_bytes(hlo, collective, pricer->replicas) / pricer->gpu->link_bandwidth;
        charge(estimate, PART_COLLECTIVES, "collective", collective->type, seconds, times);
    } else if (IS(op->opcode, "copy")) {
        charge(estimate, PART_COPIES, "copy", op->type, moving, times);
    } else if (scatter) { // the compiler's price is for the whole table, though it is updated in place
        double seconds = hlo_scatter_bytes(hlo, scatter) / pricer->gpu->memory_bandwidth;
        charge(estimate, PART_GATHERS, "scatter", op->type, seconds, times);
    } else {
        charge(estimate, PART_FUSIONS, FIND_INSIDE(hlo, op, "reduce") ? "reduce" : "vector", op->type,
               fusion_seconds(pricer, op), times);
    }
    charge(estimate, PART_LAUNCHES, "launch", slice_of(""), LAUNCH_SECONDS, times);
}

static void price_wait(Pricer *pricer, double times) {
    charge(pricer->estimate, PART_WAITS, "the host waits for the card", slice_of(""), WAIT_SECONDS, times);
}

static bool price_computation(Pricer *pricer, const Computation *computation, double times);

static bool price_callees(Pricer *pricer, const Instruction *op, const char *attribute, double times) {
    Slice names = hlo_attribute(op, attribute);
    for (const Computation *inner; (inner = hlo_callee(&pricer->hlo, op, &names));)
        if (!price_computation(pricer, inner, times)) return false;
    return true;
}

static bool price_loop(Pricer *pricer, const Instruction *op, double times) {
    double counted = hlo_number(hlo_attribute(op, "\"known_trip_count\":{\"n\":\""));
    double rounds = counted > 0 ? counted : hlo_number(hlo_attribute(op, "rounds=\""));
    if (!(rounds > 0)) return fail("the compiler made a loop of unknown length");
    if (pricer->host_runs_loops && !(counted > 0)) {
        pricer->estimate->counts.host_waits++;
        price_wait(pricer, times * (rounds + 1));
    }
    return price_callees(pricer, op, "condition=", times * rounds) &&
           price_callees(pricer, op, "body=", times * rounds);
}

// Every branch is taken to run.
static bool price_branch(Pricer *pricer, const Instruction *op, double times) {
    if (pricer->host_runs_branches) {
        pricer->estimate->counts.host_waits++;
        price_wait(pricer, times);
    }
    return price_callees(pricer, op, "branch_computations=", times) &&
           price_callees(pricer, op, "true_computation=", times) &&
           price_callees(pricer, op, "false_computation=", times);
}

static bool price_computation(Pricer *pricer, const Computation *computation, double times) {
    bool ok = ++pricer->depth <= MOST_CONTROL_DEPTH || fail("the compiler's dump has loops nested too deeply");
    for (size_t i = computation->first; i < computation->end && ok; i++) {
        const Instruction *op = &pricer->hlo.instructions.items[i];
        if (++pricer->ops > MOST_OPS)
            ok = fail("the compiler's dump has more than %d ops", MOST_OPS);
        else if (IS(op->opcode, "while"))
            ok = price_loop(pricer, op, times);
        else if (IS(op->opcode, "conditional"))
            ok = price_branch(pricer, op, times);
        else if (IS(op->opcode, "call"))
            ok = price_callees(pricer, op, "to_apply=", times);
        else if (!hlo_is_free(op) && !contains(op->opcode, "-done"))
            price_work(pricer, op, times);
    }
    pricer->depth--;
    return ok;
}

bool price_gpu_program(Slice hlo, Slice thunks, const Gpu *gpu, int replicas, Estimate *estimate) {
    Pricer pricer = {.gpu = gpu, .replicas = replicas, .estimate = estimate};
    count_thunks(&pricer, thunks);
    bool ok = (estimate->counts.kernels || fail("the compiler's dump lists no kernel that we can read")) &&
              hlo_read(&pricer.hlo, hlo) &&
              price_computation(&pricer, &pricer.hlo.computations.items[pricer.hlo.entry], 1);
    if (ok) price_wait(&pricer, 1); // for the program's results
    hlo_free(&pricer.hlo);
    return ok;
}
