#include "xla/estimate/hlo_query.h"

#include <stdio.h>

bool is_any(Slice word, const char *const *choices) {
    while (*choices && !slice_equal(word, slice_of(*choices))) choices++;
    return *choices;
}

bool contains(Slice text, const char *part) { return memmem(text.data, text.size, part, strlen(part)); }

const Computation *hlo_callee(const Hlo *hlo, const Instruction *caller, Slice *names) {
    Slice name;
    int32_t index = hlo_next_name(names, &name) ? string_table_find(&hlo->computation_names, name) : -1;
    if (index < 0) return NULL;
    const Computation *callee = &hlo->computations.items[index];
    return hlo->instructions.items + callee->end <= caller ? callee : NULL;
}

// Fusions nest only this deep: an asynchronous op, its fusion, and the fusions of a product's operands.
enum { MAX_NESTING = 3 };

static const Instruction *find_inside(const Hlo *hlo, const Instruction *op, const char *const *opcodes, int depth) {
    if (is_any(op->opcode, opcodes)) return op;
    Slice names = hlo_attribute(op, "calls=");
    const Computation *inner = depth < MAX_NESTING ? hlo_callee(hlo, op, &names) : NULL;
    const Instruction *found = NULL;
    for (size_t i = inner ? inner->first : 0; inner && i < inner->end && !found; i++)
        found = find_inside(hlo, &hlo->instructions.items[i], opcodes, depth + 1);
    return found;
}

const Instruction *hlo_find_inside(const Hlo *hlo, const Instruction *op, const char *const *opcodes) {
    return find_inside(hlo, op, opcodes, 0);
}

const Instruction *hlo_find_collective(const Hlo *hlo, const Instruction *op) {
    return FIND_INSIDE(hlo, op, "all-reduce", "all-gather", "reduce-scatter", "all-to-all", "collective-permute",
                       "all-reduce-start", "all-gather-start", "collective-permute-start");
}

bool hlo_is_free(const Instruction *op) {
    return IS(op->opcode, "parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier", "after-all",
              "replica-id", "partition-id", "add-dependency") ||
           (IS(op->opcode, "custom-call") &&
            IS(hlo_attribute(op, "custom_call_target=\""), "ConcatBitcast", "AllocateBuffer"));
}

double hlo_operand_bytes(const Hlo *hlo, const Instruction *op, bool only_in_hbm) {
    double bytes = 0;
    for (Slice operands = op->operands, type; hlo_next_operand(hlo, &operands, &type);)
        bytes += hlo_bytes(type, only_in_hbm);
    return bytes;
}

double hlo_traffic(const Hlo *hlo, const Instruction *op, bool only_in_hbm) {
    return hlo_operand_bytes(hlo, op, only_in_hbm) + hlo_bytes(op->type, only_in_hbm);
}

double hlo_scatter_bytes(const Hlo *hlo, const Instruction *scatter) {
    Slice updates = scatter->type; // its last operand
    for (Slice operands = scatter->operands; hlo_next_operand(hlo, &operands, &updates);) continue;
    return 3 * hlo_bytes(updates, false);
}

// A ring passes all but a device's own part, in one direction; a sum for everyone goes round twice.
double hlo_link_bytes(const Hlo *hlo, const Instruction *collective, int replicas) {
    double whole = hlo_operand_bytes(hlo, collective, false);
    if (contains(collective->opcode, "permute")) return whole;
    if (contains(collective->opcode, "all-gather")) whole *= replicas;
    double passes = contains(collective->opcode, "all-reduce") ? 2 : 1;
    return passes * whole * (replicas - 1) / replicas;
}

void charge(Estimate *estimate, CostPart part, const char *kind, Slice detail, double seconds, double times) {
    Cost cost = {.part = part, .count = times, .seconds = seconds * times};
    size_t used = snprintf(cost.what, sizeof cost.what, "%s%s", kind, detail.size ? " " : "");
    for (size_t i = 0, depth = 0; i < detail.size && used + 1 < sizeof cost.what; i++) { // without the layouts
        depth += detail.data[i] == '{';
        if (!depth) cost.what[used++] = detail.data[i];
        depth -= detail.data[i] == '}';
    }
    cost.what[used] = '\0';
    estimate_add(estimate, cost);
}
