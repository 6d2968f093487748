// Finds what an HLO instruction calls and contains, and counts the bytes that it moves.
#include "xla/estimate/hlo_query.h"

// Fusions nest only this deep: an asynchronous op, its fusion, and the fusions of a matmul's operands.
enum { MAX_NESTING = 3 };

bool is_any(Slice word, const char *const *choices) {
    for (size_t i = 0; choices[i]; i++)
        if (slice_equal(word, slice_of(choices[i]))) return true;
    return false;
}

bool contains(Slice text, const char *part) { return memmem(text.data, text.size, part, strlen(part)) != NULL; }

const Computation *hlo_next_callee(const Hlo *hlo, const Instruction *caller, Slice *names) {
    Slice name;
    if (!hlo_next_name(names, &name)) return NULL;
    int32_t index = string_table_find(&hlo->computation_names, name);
    if (index < 0) return NULL;
    // XLA prints a computation before its callers. Insisting on that keeps a damaged dump from causing endless
    // recursion.
    const Computation *callee = &hlo->computations.items[index];
    bool precedes_caller = hlo->instructions.items + callee->end <= caller;
    return precedes_caller ? callee : NULL;
}

static const Instruction *find_inside(const Hlo *hlo, const Instruction *op, const char *const *opcodes, int depth) {
    if (is_any(op->opcode, opcodes)) return op;
    if (depth == MAX_NESTING) return NULL;
    Slice names = hlo_attribute(op, "calls=");
    const Computation *fused = hlo_next_callee(hlo, op, &names);
    if (!fused) return NULL;
    for (size_t i = fused->first; i < fused->end; i++) {
        const Instruction *found = find_inside(hlo, &hlo->instructions.items[i], opcodes, depth + 1);
        if (found) return found;
    }
    return NULL;
}

const Instruction *hlo_find_inside(const Hlo *hlo, const Instruction *op, const char *const *opcodes) {
    return find_inside(hlo, op, opcodes, 0);
}

const Instruction *hlo_find_collective(const Hlo *hlo, const Instruction *op) {
    return FIND_INSIDE(hlo, op, "all-reduce", "all-gather", "reduce-scatter", "all-to-all", "collective-permute",
                       "all-reduce-start", "all-gather-start", "collective-permute-start");
}

bool hlo_is_free(const Instruction *op) {
    if (IS(op->opcode, "custom-call"))
        return IS(hlo_attribute(op, "custom_call_target=\""), "ConcatBitcast", "AllocateBuffer");
    return IS(op->opcode, "parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier", "after-all",
              "replica-id", "partition-id", "add-dependency");
}

double hlo_operand_bytes(const Hlo *hlo, const Instruction *op, MemoryFilter filter) {
    double bytes = 0;
    Slice operands = op->operands;
    Slice type;
    while (hlo_next_operand(hlo, &operands, &type)) bytes += hlo_bytes(type, filter);
    return bytes;
}

double hlo_traffic(const Hlo *hlo, const Instruction *op, MemoryFilter filter) {
    return hlo_operand_bytes(hlo, op, filter) + hlo_bytes(op->type, filter);
}

// A scatter works in place. It reads its updates, which are its last operand, and reads and writes the rows that they
// go to: three times the updates' bytes.
double hlo_scatter_bytes(const Hlo *hlo, const Instruction *scatter) {
    Slice updates = scatter->type;
    Slice operands = scatter->operands;
    Slice type;
    while (hlo_next_operand(hlo, &operands, &type)) updates = type;
    return 3 * hlo_bytes(updates, IN_ANY_MEMORY);
}

// The ring algorithm: each chip passes all but its own part of the whole to its neighbour. An all-reduce goes round
// twice, as a reduce-scatter and then an all-gather.
double hlo_link_bytes(const Hlo *hlo, const Instruction *collective, int replicas) {
    double whole = hlo_operand_bytes(hlo, collective, IN_ANY_MEMORY);
    if (contains(collective->opcode, "permute")) return whole;         // a single hop
    if (contains(collective->opcode, "all-gather")) whole *= replicas; // its operand is one chip's part
    double laps = contains(collective->opcode, "all-reduce") ? 2 : 1;
    return laps * whole * (replicas - 1) / replicas;
}
