// Finds the nodes that matrix products can take over.
#include "cpu/folding.h"

typedef struct {
    int count;
    int as_weights;     // how many of those only multiply by it
    const Output *left; // if the region leaves it in memory
} Uses;

static Uses *count_uses(const Region *region, const Output *outputs, int output_count) {
    Uses *uses = NEW(Uses, region->graph->node_count);
    for (size_t at = 0; at < region->nodes.count; at++) {
        Value node = region->nodes.items[at];
        for (int i = 0; i < node->input_count; i++) uses[node->inputs[i]->id].count++;
        if (node->op == OP_MATMUL || node->op == OP_LINEAR_CROSS_ENTROPY) uses[node->inputs[1]->id].as_weights++;
        if (node->op != OP_IF && node->op != OP_WHILE) continue;
        const Values *captured = &node->attributes.body->captured;
        for (size_t i = 0; i < captured->count; i++) uses[captured->items[i]->id].count++;
    }
    for (int i = 0; i < output_count; i++) {
        uses[outputs[i].value->id].count++;
        uses[viewed(outputs[i].value)->id].left = &outputs[i];
    }
    return uses;
}

static bool can_fold_widening(Value node, const Uses *uses) {
    bool widens_matrix = casts_bf16(node) && node->type.dtype == F32 && node->type.rank == 2;
    return widens_matrix && uses[node->id].as_weights == uses[node->id].count;
}

// `previous` is the node just before.
static bool can_fold_sum(Value node, Value previous, const Uses *uses) {
    if (node->op != OP_MAP || node->attributes.map != MAP_ADD) return false;
    Value x = node->inputs[0];
    Value product = node->inputs[1];
    if (product != previous || product->op != OP_MATMUL || uses[product->id].count > 1) return false;
    if (product->attributes.matmul.is_symmetric) return false;                     // half of it is never computed
    if (uses[x->id].count > 1 || is_view(x) || x->op == OP_CONSTANT) return false; // it would have to be copied
    // The sum lies where x did, so a value that is updated in place must be x itself, as a summed gradient is.
    const Output *left = uses[node->id].left;
    if (left) return left->replaces == x && x->op == OP_VARIABLE;
    // A deeper product adds its parts to x one by one, which rounds differently.
    Type a = product->inputs[0]->type;
    int64_t depth = a.dims[a.rank - (product->attributes.matmul.transpose_a ? 2 : 1)];
    return depth <= GEMM_BLOCK_K;
}

Folded *find_folds(const Region *region, const Output *outputs, int output_count) {
    AUTO_FREE Uses *uses = count_uses(region, outputs, output_count);
    Folded *folded = NEW(Folded, region->graph->node_count);
    for (size_t at = 0; at < region->nodes.count; at++) {
        Value node = region->nodes.items[at];
        if (can_fold_widening(node, uses)) folded[node->id] = FOLDED_WIDENING;
        if (at == 0 || !can_fold_sum(node, region->nodes.items[at - 1], uses)) continue;
        folded[node->id] = FOLDED_SUM;
        folded[node->inputs[1]->id] = FOLDED_PRODUCT;
    }
    return folded;
}
