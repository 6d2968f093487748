// Finds the nodes that matrix products can take over.
#include "cpu/folding.h"

static bool widens_matrix(Value node) { return casts_bf16(node) && node->type.dtype == F32 && node->type.rank == 2; }

static bool multiplies_by(Value user, int input) {
    return input == 1 && (user->op == OP_MATMUL || user->op == OP_LINEAR_CROSS_ENTROPY);
}

Folded *find_folds(const Region *region, const Output *outputs, int output_count) {
    Folded *folded = NEW(Folded, region->graph->node_count);
    for (size_t at = 0; at < region->nodes.count; at++) {
        Value node = region->nodes.items[at];
        if (widens_matrix(node)) folded[node->id] = FOLDED_WIDENING;
        for (int i = 0; i < node->input_count; i++)
            if (!multiplies_by(node, i)) folded[node->inputs[i]->id] = NOT_FOLDED;
        if (node->op != OP_IF && node->op != OP_WHILE) continue;
        const Values *captured = &node->attributes.body->captured;
        for (size_t i = 0; i < captured->count; i++) folded[captured->items[i]->id] = NOT_FOLDED;
    }
    for (int i = 0; i < output_count; i++) folded[outputs[i].value->id] = NOT_FOLDED;
    return folded;
}
