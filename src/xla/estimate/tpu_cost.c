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
    const KernelPrices *kernels;
    Estimate *estimate;
    ARRAY(Transfer) transfers;
    size_t first_waiting;
} Pricer;

KernelPrice *kernel_price(const KernelPrices *prices, Slice name) {
    for (size_t i = 0; i < prices->count; i++)
        if (slice_equal(slice_of(prices->items[i].name), name)) return &prices->items[i];
    return NULL;
}

#define INSIDE(op, ...) FIND_INSIDE(&pricer->hlo, op, __VA_ARGS__)

// Moves up to `bytes` of the waiting copies before `end`, and returns how many it moved.
static double serve_transfers(Pricer *pricer, double bytes, size_t end) {
    double moved = 0;
    for (; pricer->first_waiting < end; pricer->first_waiting++) {
        Transfer *transfer = &pricer->transfers.items[pricer->first_waiting];
        double part = fmin(transfer->bytes_left, bytes - moved);
        moved += part;
        if ((transfer->bytes_left -= part) > 0) break;
    }
    return moved;
}

static void wait_for_transfer(Pricer *pricer, const Instruction *done, double times) {
    Slice operands = done->operands, name;
    if (!hlo_next_name(&operands, &name)) return;
    size_t end = pricer->transfers.count;
    while (end > pricer->first_waiting && !slice_equal(pricer->transfers.items[end - 1].name, name)) end--;
    double seconds = serve_transfers(pricer, INFINITY, end) / pricer->chip->memory_bandwidth;
    if (seconds > 0) charge(pricer->estimate, PART_COPIES, "waiting for a copy of", done->type, seconds, times);
}

// A gather reads and writes its rows.
static double gather_seconds(const Pricer *pricer, const Instruction *op) {
    double bytes = IS(op->opcode, "scatter") ? hlo_scatter_bytes(&pricer->hlo, op) : 2 * hlo_bytes(op->type, false);
    return bytes / (GATHER_SHARE_OF_BANDWIDTH * pricer->chip->memory_bandwidth);
}

static bool price_work(Pricer *pricer, const Instruction *op, double times) {
    const Chip *chip = pricer->chip;
    Slice kernel = hlo_attribute(op, "kernel=\""), cycles_text = hlo_attribute(op, "\"estimated_cycles\":\"");
    double cycles = hlo_number(cycles_text), seconds = cycles < UNKNOWN_CYCLES ? cycles / chip->clock : 0;
    double hbm_bytes = hlo_traffic(&pricer->hlo, op, true);
    const Instruction *collective = hlo_find_collective(&pricer->hlo, op);
    // A scatter's fusion also gathers its updates into order, which is its reading them.
    const Instruction *scatter = INSIDE(op, "scatter"), *gather = scatter ? scatter : INSIDE(op, "gather", "sort");
    if (IS(op->opcode, "custom-call") && kernel.size) {
        const KernelPrice *price = kernel_price(pricer->kernels, kernel);
        if (!price || price->bundles <= 0)
            return fail("the kernel %.*s has no schedule", (int)kernel.size, kernel.data);
        seconds = fmax((double)(price->bundles * price->cells) / chip->clock,
                       hlo_traffic(&pricer->hlo, op, false) / chip->memory_bandwidth);
        charge(pricer->estimate, PART_KERNELS, "kernel", kernel, seconds, times);
    } else if (collective) {
        seconds += hlo_link_bytes(&pricer->hlo, collective, pricer->replicas) / chip->link_bandwidth;
        charge(pricer->estimate, PART_COLLECTIVES, "collective", collective->type, seconds, times);
    } else if (gather) {
        seconds = fmax(seconds, gather_seconds(pricer, gather));
        hbm_bytes = INFINITY;
        charge(pricer->estimate, PART_GATHERS,
               IS(gather->opcode, "gather") ? "gather"
               : IS(gather->opcode, "sort") ? "sort"
                                            : "scatter",
               op->type, seconds, times);
    } else {
        // With no figure from the compiler, it costs its traffic. An update in place moves only the update, twice.
        bool in_place = INSIDE(op, "dynamic-update-slice");
        if (seconds == 0)
            seconds = fmax(0, in_place ? 2 * (hlo_operand_bytes(&pricer->hlo, op, false) - hlo_bytes(op->type, false))
                                       : hlo_traffic(&pricer->hlo, op, false)) /
                      chip->memory_bandwidth;
        bool is_copy = IS(op->opcode, "copy");
        if (contains(op->attributes, "\"sparsecore\"") || contains(op->name, "gather_offload"))
            charge(pricer->estimate, PART_GATHERS, "gather on the SparseCore", hlo_element(op->type, 1), seconds,
                   times);
        else
            charge(pricer->estimate, is_copy ? PART_COPIES : PART_FUSIONS,
                   is_copy                     ? "copy"
                   : INSIDE(op, "convolution") ? "matmul"
                                               : "vector",
                   op->type, seconds, times);
    }
    double spare = fmax(0, seconds * chip->memory_bandwidth - hbm_bytes);
    pricer->estimate->hidden_copy_seconds +=
        times * serve_transfers(pricer, spare, pricer->transfers.count) / chip->memory_bandwidth;
    return true;
}

static bool price_computation(Pricer *pricer, const Computation *computation, double times);

// Every branch is taken to run.
static bool price_callees(Pricer *pricer, const Instruction *op, const char *attribute, double times) {
    Slice names = hlo_attribute(op, attribute);
    for (const Computation *inner; (inner = hlo_callee(&pricer->hlo, op, &names));)
        if (!price_computation(pricer, inner, times)) return false;
    return true;
}

static bool price_instruction(Pricer *pricer, const Instruction *op, double times) {
    if (hlo_is_free(op)) return true;
    if (IS(op->opcode, "while")) {
        Slice rounds = hlo_attribute(op, "rounds=\"");
        return rounds.size ? price_callees(pricer, op, "body=", times * hlo_number(rounds))
                           : fail("the compiler made a loop of unknown length");
    }
    if (IS(op->opcode, "conditional"))
        return price_callees(pricer, op, "branch_computations=", times) &&
               price_callees(pricer, op, "true_computation=", times) &&
               price_callees(pricer, op, "false_computation=", times);
    if (IS(op->opcode, "call")) return price_callees(pricer, op, "to_apply=", times);
    if (IS(op->opcode, "copy-start", "slice-start") ||
        (IS(op->opcode, "async-start") && INSIDE(op, "slice", "copy") && contains(op->name, "slice"))) {
        PUSH(&pricer->transfers,
             (Transfer){op->name, hlo_bytes(hlo_element(op->type, !IS(op->opcode, "copy-start")), false)});
        return true;
    }
    if (!contains(op->opcode, "-done")) return price_work(pricer, op, times);
    wait_for_transfer(pricer, op, times);
    return true;
}

static bool price_computation(Pricer *pricer, const Computation *computation, double times) {
    for (size_t i = computation->first; i < computation->end; i++)
        if (!price_instruction(pricer, &pricer->hlo.instructions.items[i], times)) return false;
    return true;
}

bool price_program(Slice dump, const Chip *chip, int replicas, const KernelPrices *kernels, Estimate *estimate) {
    Pricer pricer = {.chip = chip, .replicas = replicas, .kernels = kernels, .estimate = estimate};
    bool ok =
        hlo_read(&pricer.hlo, dump) && price_computation(&pricer, &pricer.hlo.computations.items[pricer.hlo.entry], 1);
    hlo_free(&pricer.hlo);
    free(pricer.transfers.items);
    return ok;
}
