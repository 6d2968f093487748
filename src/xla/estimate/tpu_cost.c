#include "xla/estimate/tpu_cost.h"

#include <math.h>

#include "xla/estimate/hlo_query.h"

// Rows are fetched and written one at a time, far below the memory's bandwidth.
static const double GATHER_SHARE_OF_BANDWIDTH = 0.25;
static const double UNKNOWN_CYCLES = 9e18;

// An asynchronous copy that has been started. Copies are served in order, by the bandwidth that other ops leave unused.
typedef struct {
    Slice name;
    double bytes_left;
} Transfer;

typedef struct {
    Hlo hlo;
    const Chip *chip;
    int replicas;
    const KernelCosts *kernels;
    Estimate *estimate;
    ARRAY(Transfer) transfers;
    size_t first_waiting;
} CostModel;

KernelCost *kernel_cost(const KernelCosts *costs, Slice name) {
    for (size_t i = 0; i < costs->count; i++)
        if (slice_equal(slice_of(costs->items[i].name), name)) return &costs->items[i];
    return NULL;
}

#define INSIDE(op, ...) FIND_INSIDE(&cost_model->hlo, op, __VA_ARGS__)

// Moves up to `bytes` of the waiting copies before `end`, and returns how many it moved.
static double serve_transfers(CostModel *cost_model, double bytes, size_t end) {
    double moved = 0;
    for (; cost_model->first_waiting < end; cost_model->first_waiting++) {
        Transfer *transfer = &cost_model->transfers.items[cost_model->first_waiting];
        double part = fmin(transfer->bytes_left, bytes - moved);
        moved += part;
        if ((transfer->bytes_left -= part) > 0) break;
    }
    return moved;
}

static void wait_for_transfer(CostModel *cost_model, const Instruction *done, double times) {
    Slice operands = done->operands, name;
    if (!hlo_next_name(&operands, &name)) return;
    size_t end = cost_model->transfers.count;
    while (end > cost_model->first_waiting && !slice_equal(cost_model->transfers.items[end - 1].name, name)) end--;
    double seconds = serve_transfers(cost_model, INFINITY, end) / cost_model->chip->memory_bandwidth;
    if (seconds > 0) charge(cost_model->estimate, PART_COPIES, "waiting for a copy of", done->type, seconds, times);
}

// A gather reads and writes its rows.
static double gather_seconds(const CostModel *cost_model, const Instruction *op) {
    double bytes = IS(op->opcode, "scatter") ? hlo_scatter_bytes(&cost_model->hlo, op) : 2 * hlo_bytes(op->type, false);
    return bytes / (GATHER_SHARE_OF_BANDWIDTH * cost_model->chip->memory_bandwidth);
}

static bool add_work_cost(CostModel *cost_model, const Instruction *op, double times) {
    const Chip *chip = cost_model->chip;
    Slice kernel = hlo_attribute(op, "kernel=\""), cycles_text = hlo_attribute(op, "\"estimated_cycles\":\"");
    double cycles = hlo_number(cycles_text), seconds = cycles < UNKNOWN_CYCLES ? cycles / chip->clock : 0;
    double hbm_bytes = hlo_traffic(&cost_model->hlo, op, true);
    const Instruction *collective = hlo_find_collective(&cost_model->hlo, op);
    // A scatter's fusion also gathers its updates into order, which is its reading them.
    const Instruction *scatter = INSIDE(op, "scatter"), *gather = scatter ? scatter : INSIDE(op, "gather", "sort");
    if (IS(op->opcode, "custom-call") && kernel.size) {
        const KernelCost *cost = kernel_cost(cost_model->kernels, kernel);
        if (!cost || cost->bundles <= 0) return fail("the kernel %.*s has no schedule", (int)kernel.size, kernel.data);
        seconds = fmax((double)(cost->bundles * cost->cells) / chip->clock,
                       hlo_traffic(&cost_model->hlo, op, false) / chip->memory_bandwidth);
        charge(cost_model->estimate, PART_KERNELS, "kernel", kernel, seconds, times);
    } else if (collective) {
        seconds += hlo_link_bytes(&cost_model->hlo, collective, cost_model->replicas) / chip->link_bandwidth;
        charge(cost_model->estimate, PART_COLLECTIVES, "collective", collective->type, seconds, times);
    } else if (gather) {
        seconds = fmax(seconds, gather_seconds(cost_model, gather));
        hbm_bytes = INFINITY;
        charge(cost_model->estimate, PART_GATHERS,
               IS(gather->opcode, "gather") ? "gather"
               : IS(gather->opcode, "sort") ? "sort"
                                            : "scatter",
               op->type, seconds, times);
    } else {
        // With no figure from the compiler, it costs its traffic. An update in place moves only the update, twice.
        bool in_place = INSIDE(op, "dynamic-update-slice");
        if (seconds == 0)
            seconds =
                fmax(0, in_place ? 2 * (hlo_operand_bytes(&cost_model->hlo, op, false) - hlo_bytes(op->type, false))
                                 : hlo_traffic(&cost_model->hlo, op, false)) /
                chip->memory_bandwidth;
        bool is_copy = IS(op->opcode, "copy");
        if (contains(op->attributes, "\"sparsecore\"") || contains(op->name, "gather_offload"))
            charge(cost_model->estimate, PART_GATHERS, "gather on the SparseCore", hlo_element(op->type, 1), seconds,
                   times);
        else
            charge(cost_model->estimate, is_copy ? PART_COPIES : PART_FUSIONS,
                   is_copy                     ? "copy"
                   : INSIDE(op, "convolution") ? "matmul"
                                               : "vector",
                   op->type, seconds, times);
    }
    double spare = fmax(0, seconds * chip->memory_bandwidth - hbm_bytes);
    cost_model->estimate->hidden_copy_seconds +=
        times * serve_transfers(cost_model, spare, cost_model->transfers.count) / chip->memory_bandwidth;
    return true;
}

static bool add_computation_cost(CostModel *cost_model, const Computation *computation, double times);

// Every branch is taken to run.
static bool add_callees_cost(CostModel *cost_model, const Instruction *op, const char *attribute, double times) {
    Slice names = hlo_attribute(op, attribute);
    for (const Computation *inner; (inner = hlo_callee(&cost_model->hlo, op, &names));)
        if (!add_computation_cost(cost_model, inner, times)) return false;
    return true;
}

static bool add_instruction_cost(CostModel *cost_model, const Instruction *op, double times) {
    if (hlo_is_free(op)) return true;
    if (IS(op->opcode, "while")) {
        Slice rounds = hlo_attribute(op, "rounds=\"");
        return rounds.size ? add_callees_cost(cost_model, op, "body=", times * hlo_number(rounds))
                           : fail("the compiler made a loop of unknown length");
    }
    if (IS(op->opcode, "conditional"))
        return add_callees_cost(cost_model, op, "branch_computations=", times) &&
               add_callees_cost(cost_model, op, "true_computation=", times) &&
               add_callees_cost(cost_model, op, "false_computation=", times);
    if (IS(op->opcode, "call")) return add_callees_cost(cost_model, op, "to_apply=", times);
    if (IS(op->opcode, "copy-start", "slice-start") ||
        (IS(op->opcode, "async-start") && INSIDE(op, "slice", "copy") && contains(op->name, "slice"))) {
        PUSH(&cost_model->transfers,
             (Transfer){op->name, hlo_bytes(hlo_element(op->type, !IS(op->opcode, "copy-start")), false)});
        return true;
    }
    if (!contains(op->opcode, "-done")) return add_work_cost(cost_model, op, times);
    wait_for_transfer(cost_model, op, times);
    return true;
}

static bool add_computation_cost(CostModel *cost_model, const Computation *computation, double times) {
    for (size_t i = computation->first; i < computation->end; i++)
        if (!add_instruction_cost(cost_model, &cost_model->hlo.instructions.items[i], times)) return false;
    return true;
}

bool estimate_tpu_program(Slice dump, const Chip *chip, int replicas, const KernelCosts *kernels, Estimate *estimate) {
    CostModel cost_model = {.chip = chip, .replicas = replicas, .kernels = kernels, .estimate = estimate};
    bool ok = hlo_read(&cost_model.hlo, dump) &&
              add_computation_cost(&cost_model, &cost_model.hlo.computations.items[cost_model.hlo.entry], 1);
    hlo_free(&cost_model.hlo);
    free(cost_model.transfers.items);
    return ok;
}
