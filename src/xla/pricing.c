#include "xla/pricing.h"

#include <math.h>
#include <stdio.h>

#include "xla/hlo_text.h"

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

static bool is_any(Slice word, const char *const *choices) {
    while (*choices && !slice_equal(word, slice_of(*choices))) choices++;
    return *choices;
}
#define IS(word, ...) is_any(word, (const char *const[]){__VA_ARGS__, NULL})

static bool has(Slice text, const char *part) { return memmem(text.data, text.size, part, strlen(part)); }

static const Computation *callee(const Pricer *pricer, Slice *names) {
    Slice name;
    int32_t index = hlo_next_name(names, &name) ? string_table_find(&pricer->hlo.computation_names, name) : -1;
    return index < 0 ? NULL : &pricer->hlo.computations.items[index];
}

// The instruction itself if it has one of the opcodes, or else the first that does among those fused into it.
static const Instruction *find_inside(const Pricer *pricer, const Instruction *op, const char *const *opcodes) {
    if (is_any(op->opcode, opcodes)) return op;
    Slice names = hlo_attribute(op, "calls=");
    const Computation *inner = callee(pricer, &names);
    const Instruction *found = NULL;
    for (size_t i = inner ? inner->first : 0; inner && i < inner->end && !found; i++)
        found = find_inside(pricer, &pricer->hlo.instructions.items[i], opcodes);
    return found;
}
#define INSIDE(op, ...) find_inside(pricer, op, (const char *const[]){__VA_ARGS__, NULL})

static double operand_bytes(const Pricer *pricer, const Instruction *op, bool only_in_hbm) {
    double bytes = 0;
    for (Slice operands = op->operands, type; hlo_next_operand(&pricer->hlo, &operands, &type);)
        bytes += hlo_bytes(type, only_in_hbm);
    return bytes;
}

static double traffic(const Pricer *pricer, const Instruction *op, bool only_in_hbm) {
    return operand_bytes(pricer, op, only_in_hbm) + hlo_bytes(op->type, only_in_hbm);
}

static void charge(Pricer *pricer, CostPart part, const char *kind, Slice detail, double seconds, double times) {
    Cost cost = {.part = part, .count = times, .seconds = seconds * times};
    size_t used = snprintf(cost.what, sizeof cost.what, "%s ", kind);
    for (size_t i = 0, depth = 0; i < detail.size && used + 1 < sizeof cost.what; i++) { // without the layouts
        depth += detail.data[i] == '{';
        if (!depth) cost.what[used++] = detail.data[i];
        depth -= detail.data[i] == '}';
    }
    cost.what[used] = '\0';
    estimate_add(pricer->estimate, cost);
}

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
    if (seconds > 0) charge(pricer, PART_COPIES, "waiting for a copy of", done->type, seconds, times);
}

// A ring passes all but a device's own part, in one direction over one link; a sum for everyone goes round twice.
static double collective_seconds(const Pricer *pricer, const Instruction *op) {
    double whole = has(op->opcode, "all-gather") ? operand_bytes(pricer, op, false) * pricer->replicas
                                                 : operand_bytes(pricer, op, false);
    double passes = has(op->opcode, "all-reduce") ? 2 : 1;
    return has(op->opcode, "permute")
               ? whole / pricer->chip->link_bandwidth
               : passes * whole * (pricer->replicas - 1) / pricer->replicas / pricer->chip->link_bandwidth;
}

// A gather reads and writes its rows. A scatter reads its updates, and reads and writes the rows that they go to.
static double gather_seconds(const Pricer *pricer, const Instruction *op) {
    Slice last = op->type;
    for (Slice operands = op->operands; IS(op->opcode, "scatter") && hlo_next_operand(&pricer->hlo, &operands, &last);)
        continue;
    return (IS(op->opcode, "scatter") ? 3 : 2) * hlo_bytes(last, false) /
           (GATHER_SHARE_OF_BANDWIDTH * pricer->chip->memory_bandwidth);
}

static bool price_work(Pricer *pricer, const Instruction *op, double times) {
    const Chip *chip = pricer->chip;
    Slice kernel = hlo_attribute(op, "kernel=\""), cycles_text = hlo_attribute(op, "\"estimated_cycles\":\"");
    double cycles = cycles_text.size ? strtod(cycles_text.data, NULL) : 0,
           seconds = cycles < UNKNOWN_CYCLES ? cycles / chip->clock : 0;
    double hbm_bytes = traffic(pricer, op, true);
    const Instruction *collective =
        INSIDE(op, "all-reduce", "all-gather", "reduce-scatter", "all-to-all", "collective-permute", "all-reduce-start",
               "all-gather-start", "collective-permute-start");
    // A scatter's fusion also gathers its updates into order, which is its reading them.
    const Instruction *scatter = INSIDE(op, "scatter"), *gather = scatter ? scatter : INSIDE(op, "gather", "sort");
    if (IS(op->opcode, "custom-call") && kernel.size) {
        const KernelPrice *price = kernel_price(pricer->kernels, kernel);
        if (!price || price->bundles <= 0)
            return fail("the kernel %.*s has no schedule", (int)kernel.size, kernel.data);
        seconds = fmax((double)(price->bundles * price->cells) / chip->clock,
                       traffic(pricer, op, false) / chip->memory_bandwidth);
        charge(pricer, PART_KERNELS, "kernel", kernel, seconds, times);
    } else if (collective) {
        seconds += collective_seconds(pricer, collective);
        charge(pricer, PART_COLLECTIVES, "collective", collective->type, seconds, times);
    } else if (gather) {
        seconds = fmax(seconds, gather_seconds(pricer, gather));
        hbm_bytes = INFINITY;
        charge(pricer, PART_GATHERS,
               IS(gather->opcode, "gather") ? "gather"
               : IS(gather->opcode, "sort") ? "sort"
                                            : "scatter",
               op->type, seconds, times);
    } else {
        // With no figure from the compiler, it costs its traffic. An update in place moves only the update, twice.
        bool in_place = INSIDE(op, "dynamic-update-slice");
        if (seconds == 0)
            seconds = fmax(0, in_place ? 2 * (operand_bytes(pricer, op, false) - hlo_bytes(op->type, false))
                                       : traffic(pricer, op, false)) /
                      chip->memory_bandwidth;
        bool is_copy = IS(op->opcode, "copy");
        if (has(op->attributes, "\"sparsecore\"") || has(op->name, "gather_offload"))
            charge(pricer, PART_GATHERS, "gather on the SparseCore", hlo_element(op->type, 1), seconds, times);
        else
            charge(pricer, is_copy ? PART_COPIES : PART_FUSIONS,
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
static bool price_callees(Pricer *pricer, Slice names, double times) {
    for (const Computation *inner; (inner = callee(pricer, &names));)
        if (!price_computation(pricer, inner, times)) return false;
    return true;
}

static bool is_free(const Instruction *op) { // these only name memory that is already there
    return IS(op->opcode, "parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier", "after-all",
              "replica-id", "partition-id", "add-dependency") ||
           (IS(op->opcode, "custom-call") &&
            IS(hlo_attribute(op, "custom_call_target=\""), "ConcatBitcast", "AllocateBuffer"));
}

static bool price_instruction(Pricer *pricer, const Instruction *op, double times) {
    if (is_free(op)) return true;
    if (IS(op->opcode, "while")) {
        Slice rounds = hlo_attribute(op, "rounds=\"");
        return rounds.size ? price_callees(pricer, hlo_attribute(op, "body="), times * strtod(rounds.data, NULL))
                           : fail("the compiler made a loop of unknown length");
    }
    if (IS(op->opcode, "conditional"))
        return price_callees(pricer, hlo_attribute(op, "branch_computations="), times) &&
               price_callees(pricer, hlo_attribute(op, "true_computation="), times) &&
               price_callees(pricer, hlo_attribute(op, "false_computation="), times);
    if (IS(op->opcode, "call")) return price_callees(pricer, hlo_attribute(op, "to_apply="), times);
    if (IS(op->opcode, "copy-start", "slice-start") ||
        (IS(op->opcode, "async-start") && INSIDE(op, "slice", "copy") && has(op->name, "slice"))) {
        PUSH(&pricer->transfers,
             (Transfer){op->name, hlo_bytes(hlo_element(op->type, !IS(op->opcode, "copy-start")), false)});
        return true;
    }
    if (!has(op->opcode, "-done")) return price_work(pricer, op, times);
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
