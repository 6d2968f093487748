// The GPU's cost model. Fusions take the time that the compiler estimates. Matmuls and attention go by a roofline: the
// longer of their arithmetic at a share of the card's peak, and their bytes at its memory's bandwidth.
#include "xla/estimate/gpu_cost.h"

#include <math.h>

#include "xla/estimate/cost_model.h"

// Our own guesses. The compiler does estimate a matmul, but for a kernel that has not been tuned on the card.
static const double MATMUL_SHARE_OF_PEAK = 0.7;
static const double ATTENTION_SHARE_OF_PEAK = 0.4;
static const double LAUNCH_SECONDS = 2e-6; // for each kernel or copy
static const double WAIT_SECONDS = 20e-6;  // each time that the host waits for the card

typedef struct {
    CostModel model;
    const Gpu *gpu;
    // A command buffer is a CUDA graph, which the card runs by itself. The host has to make the tests of any loop or
    // branch that is outside one, and so waits for the card.
    bool host_runs_loops, host_runs_branches;
} GpuCostModel;

// ---- The list of thunks. A line is such as "    007: kWhile [...]", indented below the thunk that it is part of.

// Such as "kWhile"; empty if the line has no thunk.
static Slice thunk_kind(Slice line) {
    const char *colon = memmem(line.data, line.size, ": k", strlen(": k"));
    if (!colon) return slice_of("");
    const char *begin = colon + strlen(": ");
    const char *end = begin;
    while (end < line.data + line.size && *end != ' ') end++;
    return (Slice){begin, (size_t)(end - begin)};
}

static void count_thunk(GpuCostModel *costs, Slice kind, bool is_in_command_buffer) {
    GpuCounts *counts = &costs->model.estimate->counts;
    if (IS(kind, "kCommandBuffer")) {
        counts->command_buffers++;
    } else if (IS(kind, "kWhile")) {
        counts->loops++;
        if (!is_in_command_buffer) costs->host_runs_loops = true;
    } else if (IS(kind, "kConditional")) {
        counts->branches++;
        if (!is_in_command_buffer) costs->host_runs_branches = true;
    } else if (IS(kind, "kCopy")) {
        counts->copies++;
    } else if (!IS(kind, "kSequential", "kAsyncStart", "kAsyncDone", "kGroup")) { // which only hold or order others
        counts->kernels++;
    }
}

static void count_thunks(GpuCostModel *costs, Slice text) {
    size_t buffer_indent = SIZE_MAX; // of the command buffer that the line is in, if any
    Slice line;
    while (hlo_next_line(&text, &line)) {
        Slice kind = thunk_kind(line);
        if (!kind.size) continue;
        size_t indent = 0;
        while (line.data[indent] == ' ') indent++;
        bool is_in_command_buffer = indent > buffer_indent;
        if (!is_in_command_buffer) buffer_indent = IS(kind, "kCommandBuffer") ? indent : SIZE_MAX;
        count_thunk(costs, kind, is_in_command_buffer);
    }
}

// ---- Ops that do work.

static double element_count(Slice type) {
    double sizes[MAX_AXES];
    int rank = hlo_numbers(type, sizes, MAX_AXES);
    double count = 1;
    for (int axis = 0; axis < rank; axis++) count *= sizes[axis];
    return count;
}

static Slice first_operand_type(const Hlo *hlo, const Instruction *op) {
    Slice operands = op->operands;
    Slice type;
    return hlo_next_operand(hlo, &operands, &type) ? type : slice_of("");
}

static double memory_seconds(const GpuCostModel *costs, const Instruction *op) {
    return hlo_traffic(&costs->model.hlo, op, IN_ANY_MEMORY) / costs->gpu->memory_bandwidth;
}

// `matmul` is a dot, or a call to cuBLAS. For each element of its result it multiplies and adds along the contracted
// axes.
static double matmul_seconds(const GpuCostModel *costs, const Instruction *matmul) {
    Slice left = first_operand_type(&costs->model.hlo, matmul);
    double left_sizes[MAX_AXES];
    int left_rank = hlo_numbers(left, left_sizes, MAX_AXES);
    const char *key = IS(matmul->opcode, "dot") ? "lhs_contracting_dims=" : "\"lhs_contracting_dimensions\":";
    double contracted_axes[MAX_AXES];
    int contracted_count = hlo_numbers(hlo_attribute(matmul, key), contracted_axes, MAX_AXES);
    double flops = 2 * element_count(matmul->type);
    for (int i = 0; i < contracted_count; i++)
        if (contracted_axes[i] < left_rank) flops *= left_sizes[(int)contracted_axes[i]];

    // We ask for f32 at full precision, which the tensor cores don't have. The other cores do two FLOPs in a cycle.
    const Gpu *gpu = costs->gpu;
    double peak = contains(left, "f32") ? 2.0 * gpu->cores * gpu->fpus_per_core * gpu->clock : gpu->flops;
    return flops / (MATMUL_SHARE_OF_PEAK * peak);
}

// Flash attention has two matmuls forward and five backward, over the keys that the queries see.
static double attention_seconds(const GpuCostModel *costs, const Instruction *call, bool is_backward) {
    Slice q = first_operand_type(&costs->model.hlo, call); // [B, T, H, D]
    double sizes[MAX_AXES];
    int rank = hlo_numbers(q, sizes, MAX_AXES);
    double length = rank == 4 ? fmax(1, sizes[1]) : 1;
    double window = hlo_number(hlo_attribute(call, "\"sliding_window_length\":"));
    bool slides = window > 0 && window < length;
    if (!slides) window = length;
    double mean_keys = window - window * window / (2 * length); // the first queries have less than a window before them
    int matmuls = is_backward ? 5 : 2;
    double flops = matmuls * 2 * element_count(q) * mean_keys;
    return flops / (ATTENTION_SHARE_OF_PEAK * costs->gpu->flops);
}

// The attribute `reification_cost` lists an estimate from each of the compiler's models, as
// {..."exec_time_us":T,..."name":"N"}. The first model knows nothing of tiles, and can be a million times too high for
// a Triton kernel. So the tile-aware model's estimate is taken if there is one. 0 if there is none at all.
static double compilers_microseconds(const Instruction *op) {
    static const char tile_aware[] = "\"indexing-cost-model\"";
    Instruction narrowed = *op;
    const char *name = memmem(op->attributes.data, op->attributes.size, tile_aware, strlen(tile_aware));
    const char *entry = name ? memrchr(op->attributes.data, '{', name - op->attributes.data) : NULL;
    if (entry) narrowed.attributes = (Slice){entry, (size_t)(name - entry)};
    return hlo_number(hlo_attribute(&narrowed, "\"exec_time_us\":"));
}

static double fusion_seconds(const GpuCostModel *costs, const Instruction *op) {
    double microseconds = compilers_microseconds(op);
    return microseconds > 0 ? microseconds * 1e-6 : memory_seconds(costs, op);
}

static void add_work_cost(GpuCostModel *costs, const Instruction *op, double times) {
    CostModel *model = &costs->model;
    const Hlo *hlo = &model->hlo;
    Slice target = hlo_attribute(op, "custom_call_target=\"");
    const Instruction *matmul = contains(target, "cublas") ? op : FIND_INSIDE(hlo, op, "dot");
    const Instruction *collective = hlo_find_collective(hlo, op);
    const Instruction *scatter = FIND_INSIDE(hlo, op, "scatter");
    if (contains(target, "fmha")) { // see kernels/cudnn_attention.c
        bool is_backward = contains(target, "Backward");
        const char *kind = is_backward ? "cuDNN attention, backward" : "cuDNN attention";
        double seconds = fmax(memory_seconds(costs, op), attention_seconds(costs, op, is_backward));
        add_cost(model, PART_KERNELS, kind, hlo_element(op->type, 0), seconds, times);
    } else if (matmul) {
        double seconds = fmax(memory_seconds(costs, op), matmul_seconds(costs, matmul));
        add_cost(model, PART_PRODUCTS, "matmul", hlo_element(op->type, 0), seconds, times);
    } else if (collective) {
        double seconds = hlo_link_bytes(hlo, collective, model->replicas) / costs->gpu->link_bandwidth;
        add_cost(model, PART_COLLECTIVES, "collective", collective->type, seconds, times);
    } else if (IS(op->opcode, "copy")) {
        add_cost(model, PART_COPIES, "copy", op->type, memory_seconds(costs, op), times);
    } else if (scatter) { // the compiler's estimate is for the whole table, though it is updated in place
        double seconds = hlo_scatter_bytes(hlo, scatter) / costs->gpu->memory_bandwidth;
        add_cost(model, PART_GATHERS, "scatter", op->type, seconds, times);
    } else {
        const char *kind = FIND_INSIDE(hlo, op, "reduce") ? "reduce" : "vector";
        add_cost(model, PART_FUSIONS, kind, op->type, fusion_seconds(costs, op), times);
    }
    add_cost(model, PART_LAUNCHES, "launch", slice_of(""), LAUNCH_SECONDS, times);
}

// ---- The program.

static void add_wait_cost(CostModel *model, double times) {
    add_cost(model, PART_WAITS, "the host waits for the card", slice_of(""), WAIT_SECONDS, times);
}

static bool add_loop_cost(GpuCostModel *costs, const Instruction *loop, double times) {
    CostModel *model = &costs->model;
    double trip_count = hlo_number(hlo_attribute(loop, "\"known_trip_count\":{\"n\":\""));
    bool is_counted = trip_count > 0; // by the compiler, so that the host needs no test
    if (!is_counted) trip_count = hlo_number(hlo_attribute(loop, "rounds=\"")); // which stablehlo.c puts on our loops
    if (isnan(trip_count) || trip_count <= 0) return fail("the compiler made a loop of unknown length");
    if (costs->host_runs_loops && !is_counted) {
        model->estimate->counts.host_waits++;
        add_wait_cost(model, times * (trip_count + 1)); // the last test ends the loop
    }
    if (!add_callees_cost(model, loop, "condition=", times * trip_count)) return false;
    return add_callees_cost(model, loop, "body=", times * trip_count);
}

static bool add_conditional_cost(GpuCostModel *costs, const Instruction *conditional, double times) {
    if (costs->host_runs_branches) {
        costs->model.estimate->counts.host_waits++;
        add_wait_cost(&costs->model, times);
    }
    return add_branches_cost(&costs->model, conditional, times);
}

static bool add_instruction_cost(CostModel *model, const Instruction *op, double times) {
    GpuCostModel *costs = (GpuCostModel *)model;
    if (IS(op->opcode, "while")) return add_loop_cost(costs, op, times);
    if (IS(op->opcode, "conditional")) return add_conditional_cost(costs, op, times);
    // An asynchronous op has its whole cost at its "-start".
    if (!contains(op->opcode, "-done")) add_work_cost(costs, op, times);
    return true;
}

bool estimate_gpu_program(Slice hlo, Slice thunks, const Gpu *gpu, int replicas, Estimate *estimate) {
    GpuCostModel costs = {
        .model = {.replicas = replicas, .estimate = estimate, .add_instruction_cost = add_instruction_cost},
        .gpu = gpu,
    };
    count_thunks(&costs, thunks);
    if (!estimate->counts.kernels) return fail("the compiler's dump lists no kernel that we can read");
    if (!add_program_cost(&costs.model, hlo)) return false;
    add_wait_cost(&costs.model, 1); // for the program's results
    return true;
}
