// The TPU's cost model. Most ops take the cycles that the compiler estimates for them. Ops run one after another, but
// asynchronous copies run beside them, and are simulated as a queue.
#include "xla/estimate/tpu_cost.h"

#include <math.h>

#include "xla/estimate/cost_model.h"

// Rows are gathered and scattered one at a time, far below the memory's bandwidth.
static const double GATHER_SHARE_OF_BANDWIDTH = 0.25;
static const double UNKNOWN_CYCLES = 9e18; // where the compiler has no estimate, it may write INT64_MAX

// An asynchronous copy that has been started.
typedef struct {
    Slice name; // of the instruction that started it
    double bytes_left;
} Transfer;

typedef struct {
    CostModel model;
    const Chip *chip;
    const KernelCosts *kernels;
    ARRAY(Transfer) transfers;
    size_t first_waiting; // the transfers before this one are complete
} TpuCostModel;

KernelCost *kernel_cost(const KernelCosts *costs, Slice name) {
    for (size_t i = 0; i < costs->count; i++)
        if (slice_equal(slice_of(costs->items[i].name), name)) return &costs->items[i];
    return NULL;
}

// ---- Asynchronous copies, between HBM and the chip's own memory. Each is a "-start" and a "-done" instruction. They
// are served in order, by the bandwidth that other ops leave unused, and cost only the time that a "-done" has to wait.

static bool starts_transfer(const Hlo *hlo, const Instruction *op) {
    if (IS(op->opcode, "copy-start", "slice-start")) return true;
    return IS(op->opcode, "async-start") && FIND_INSIDE(hlo, op, "slice", "copy") && contains(op->name, "slice");
}

static void start_transfer(TpuCostModel *tpu, const Instruction *start) {
    // Its type is a tuple, in which a copy has its destination first, and the others second.
    Slice destination = hlo_element(start->type, IS(start->opcode, "copy-start") ? 0 : 1);
    PUSH(&tpu->transfers, (Transfer){start->name, hlo_bytes(destination, IN_ANY_MEMORY)});
}

// Moves up to `max_bytes` of the waiting transfers before the index `end`, and returns how many bytes it moved.
static double serve_transfers(TpuCostModel *tpu, double max_bytes, size_t end) {
    double moved = 0;
    while (tpu->first_waiting < end) {
        Transfer *transfer = &tpu->transfers.items[tpu->first_waiting];
        double bytes = fmin(transfer->bytes_left, max_bytes - moved);
        moved += bytes;
        transfer->bytes_left -= bytes;
        if (transfer->bytes_left > 0) break;
        tpu->first_waiting++;
    }
    return moved;
}

// Waits for the transfer that `done` names, and so for all those before it in the queue.
static void wait_for_transfer(TpuCostModel *tpu, const Instruction *done, double times) {
    Slice operands = done->operands;
    Slice name;
    if (!hlo_next_name(&operands, &name)) return;
    size_t end = tpu->transfers.count;
    while (end > tpu->first_waiting && !slice_equal(tpu->transfers.items[end - 1].name, name)) end--;
    double seconds = serve_transfers(tpu, INFINITY, end) / tpu->chip->memory_bandwidth;
    if (seconds > 0) add_cost(&tpu->model, PART_COPIES, "waiting for a copy of", done->type, seconds, times);
}

// Gives the transfers the bandwidth that an op leaves unused in the `seconds` that it runs for.
static void overlap_transfers(TpuCostModel *tpu, double seconds, double hbm_bytes, double times) {
    double bandwidth = tpu->chip->memory_bandwidth;
    double spare_bytes = fmax(0, seconds * bandwidth - hbm_bytes);
    double moved = serve_transfers(tpu, spare_bytes, tpu->transfers.count);
    tpu->model.estimate->hidden_copy_seconds += times * moved / bandwidth;
}

// ---- Ops that do work. The functions for each kind add its cost, and give the seconds that one run takes.

// 0 if the compiler has no estimate.
static double compilers_seconds(const TpuCostModel *tpu, const Instruction *op) {
    double cycles = hlo_number(hlo_attribute(op, "\"estimated_cycles\":\""));
    return cycles < UNKNOWN_CYCLES ? cycles / tpu->chip->clock : 0;
}

// A roofline: a kernel is bound either by its instructions or by its memory traffic.
static bool add_kernel_cost(TpuCostModel *tpu, const Instruction *op, Slice name, double times, double *seconds) {
    const KernelCost *cost = kernel_cost(tpu->kernels, name);
    if (!cost || cost->bundles <= 0) return fail("the kernel %.*s has no schedule", (int)name.size, name.data);
    double compute_seconds = (double)(cost->bundles * cost->cells) / tpu->chip->clock;
    double memory_seconds = hlo_traffic(&tpu->model.hlo, op, IN_ANY_MEMORY) / tpu->chip->memory_bandwidth;
    *seconds = fmax(compute_seconds, memory_seconds);
    add_cost(&tpu->model, PART_KERNELS, "kernel", name, *seconds, times);
    return true;
}

static double add_collective_cost(TpuCostModel *tpu, const Instruction *op, const Instruction *collective,
                                  double times) {
    double link_bytes = hlo_link_bytes(&tpu->model.hlo, collective, tpu->model.replicas);
    double seconds = compilers_seconds(tpu, op) + link_bytes / tpu->chip->link_bandwidth;
    add_cost(&tpu->model, PART_COLLECTIVES, "collective", collective->type, seconds, times);
    return seconds;
}

// The scatter, gather or sort in an op, or NULL. A scatter comes first: its fusion also has a gather, but that one only
// reads the updates, which hlo_scatter_bytes counts.
static const Instruction *find_row_mover(const Hlo *hlo, const Instruction *op) {
    const Instruction *scatter = FIND_INSIDE(hlo, op, "scatter");
    return scatter ? scatter : FIND_INSIDE(hlo, op, "gather", "sort");
}

static double add_row_mover_cost(TpuCostModel *tpu, const Instruction *op, const Instruction *mover, double times) {
    const char *kind = "scatter";
    double bytes;
    if (IS(mover->opcode, "scatter")) {
        bytes = hlo_scatter_bytes(&tpu->model.hlo, mover);
    } else {
        kind = IS(mover->opcode, "gather") ? "gather" : "sort";
        bytes = 2 * hlo_bytes(mover->type, IN_ANY_MEMORY); // it reads and writes each row of its result
    }
    double memory_seconds = bytes / (GATHER_SHARE_OF_BANDWIDTH * tpu->chip->memory_bandwidth);
    double seconds = fmax(compilers_seconds(tpu, op), memory_seconds);
    add_cost(&tpu->model, PART_GATHERS, kind, op->type, seconds, times);
    return seconds;
}

static double bytes_moved(const Hlo *hlo, const Instruction *op) {
    if (!FIND_INSIDE(hlo, op, "dynamic-update-slice")) return hlo_traffic(hlo, op, IN_ANY_MEMORY);
    // An update in place only reads and writes the update: the operands, less the array that is also the result.
    double update_bytes = hlo_operand_bytes(hlo, op, IN_ANY_MEMORY) - hlo_bytes(op->type, IN_ANY_MEMORY);
    return 2 * update_bytes;
}

// A fusion, a copy, or any other op.
static double add_ordinary_cost(TpuCostModel *tpu, const Instruction *op, double times) {
    CostModel *model = &tpu->model;
    double seconds = compilers_seconds(tpu, op);
    if (seconds == 0) seconds = fmax(0, bytes_moved(&model->hlo, op)) / tpu->chip->memory_bandwidth;

    // Some TPUs have SparseCores, small processors beside the main one that look up embeddings.
    if (contains(op->attributes, "\"sparsecore\"") || contains(op->name, "gather_offload"))
        add_cost(model, PART_GATHERS, "gather on the SparseCore", hlo_element(op->type, 1), seconds, times);
    else if (IS(op->opcode, "copy"))
        add_cost(model, PART_COPIES, "copy", op->type, seconds, times);
    else if (FIND_INSIDE(&model->hlo, op, "convolution")) // as which the TPU's compiler writes every matmul
        add_cost(model, PART_FUSIONS, "matmul", op->type, seconds, times);
    else
        add_cost(model, PART_FUSIONS, "vector", op->type, seconds, times);
    return seconds;
}

static bool add_work_cost(TpuCostModel *tpu, const Instruction *op, double times) {
    const Hlo *hlo = &tpu->model.hlo;
    Slice kernel_name = hlo_attribute(op, "kernel=\"");
    const Instruction *collective = hlo_find_collective(hlo, op);
    const Instruction *row_mover = find_row_mover(hlo, op);
    double hbm_bytes = hlo_traffic(hlo, op, IN_HBM);
    double seconds;
    if (IS(op->opcode, "custom-call") && kernel_name.size) {
        if (!add_kernel_cost(tpu, op, kernel_name, times, &seconds)) return false;
    } else if (collective) {
        seconds = add_collective_cost(tpu, op, collective, times);
    } else if (row_mover) {
        seconds = add_row_mover_cost(tpu, op, row_mover, times);
        hbm_bytes = INFINITY; // it keeps the memory busy, and leaves nothing for transfers
    } else {
        seconds = add_ordinary_cost(tpu, op, times);
    }
    overlap_transfers(tpu, seconds, hbm_bytes, times);
    return true;
}

// ---- The program.

static bool add_loop_cost(CostModel *model, const Instruction *loop, double times) {
    Slice trip_count = hlo_attribute(loop, "rounds=\""); // which stablehlo.c puts on each of our loops
    if (!trip_count.size) return fail("the compiler made a loop of unknown length");
    return add_callees_cost(model, loop, "body=", times * hlo_number(trip_count));
}

static bool add_instruction_cost(CostModel *model, const Instruction *op, double times) {
    TpuCostModel *tpu = (TpuCostModel *)model;
    if (IS(op->opcode, "while")) return add_loop_cost(model, op, times);
    if (IS(op->opcode, "conditional")) return add_branches_cost(model, op, times);
    if (starts_transfer(&model->hlo, op)) {
        start_transfer(tpu, op);
        return true;
    }
    if (contains(op->opcode, "-done")) {
        wait_for_transfer(tpu, op, times);
        return true;
    }
    return add_work_cost(tpu, op, times);
}

bool estimate_tpu_program(Slice dump, const Chip *chip, int replicas, const KernelCosts *kernels, Estimate *estimate) {
    TpuCostModel tpu = {
        .model = {.replicas = replicas, .estimate = estimate, .add_instruction_cost = add_instruction_cost},
        .chip = chip,
        .kernels = kernels,
    };
    bool ok = add_program_cost(&tpu.model, dump);
    free(tpu.transfers.items);
    return ok;
}
