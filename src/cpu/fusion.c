// Groups element-wise nodes into fused chains, and turns each chain into a list of instructions.
#include "cpu/fusion.h"

#include <limits.h>

typedef struct {
    int position;
    int overwritten_at; // the position of the value that takes over this node's memory
    int fused_count;
    bool is_fusable;
    bool shared; // more than one step needs it, or one that cannot fuse it
    Value user;
} NodeFacts;

// Fusing delays a node until its root runs, which must not be after one of its inputs has been overwritten.
static bool can_fuse(const NodeFacts *facts, Value node) {
    Value root = facts[node->id].user;
    if (!facts[node->id].is_fusable || facts[node->id].shared || !root || facts[root->id].fused_count == MAX_FUSED)
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (facts[viewed(node->inputs[i])->id].overwritten_at < facts[root->id].position) return false;
    return true;
}

Value *find_fusions(const Region *region, const Output *outputs, int output_count, const Folded *folded) {
    int node_count = region->graph->node_count;
    Value *fused_into = NEW(Value, node_count);
    AUTO_FREE NodeFacts *facts = NEW(NodeFacts, node_count);
    for (int id = 0; id < node_count; id++) facts[id].overwritten_at = INT_MAX;
    for (size_t at = 0; at < region->nodes.count; at++) {
        Value node = region->nodes.items[at];
        facts[node->id].position = (int)at;
        facts[node->id].is_fusable = node->op == OP_MAP && !casts_bf16(node) && !folded[node->id];
    }
    for (int i = 0; i < output_count; i++) {
        facts[outputs[i].value->id].shared = true;
        if (outputs[i].replaces)
            facts[outputs[i].replaces->id].overwritten_at = facts[viewed(outputs[i].value)->id].position;
    }
    for (size_t at = region->nodes.count; at--;) {
        Value node = region->nodes.items[at];
        Value root = fused_into[node->id] = can_fuse(facts, node) ? facts[node->id].user : node;
        facts[root->id].fused_count++;
        for (int i = 0; i < node->input_count; i++) {
            NodeFacts *input = &facts[node->inputs[i]->id];
            input->shared |=
                (!facts[node->id].is_fusable && node->op != OP_REDUCE) || (input->user && input->user != root);
            input->user = root;
        }
        if (node->op != OP_IF && node->op != OP_WHILE) continue;
        const Values *captured = &node->attributes.body->captured;
        for (size_t i = 0; i < captured->count; i++) facts[captured->items[i]->id].shared = true;
    }
    return fused_into;
}

static Elementwise operation_of(Value node) {
    static const Elementwise on_floats_and_ints[][2] = {
        [MAP_NEGATE] = {E_NEGATE},
        [MAP_EXP] = {E_EXP},
        [MAP_LOG] = {E_LOG},
        [MAP_TANH] = {E_TANH},
        [MAP_SIGMOID] = {E_SIGMOID},
        [MAP_SQRT] = {E_SQRT},
        [MAP_RSQRT] = {E_RSQRT},
        [MAP_RELU_SQUARED] = {E_RELU_SQUARED},
        [MAP_CAST] = {E_TO_INT, E_TO_FLOAT},
        [MAP_BITCAST] = {E_COPY, E_COPY},
        [MAP_ADD] = {E_ADD, E_INT_ADD},
        [MAP_SUB] = {E_SUB, E_INT_SUB},
        [MAP_MUL] = {E_MUL, E_INT_MUL},
        [MAP_DIV] = {E_DIV},
        [MAP_MAX] = {E_MAX, E_INT_MAX},
        [MAP_MIN] = {E_MIN, E_INT_MIN},
        [MAP_LESS] = {E_LESS, E_INT_LESS},
        [MAP_LESS_EQUAL] = {E_LESS_EQUAL, E_INT_LESS_EQUAL},
        [MAP_EQUAL] = {E_EQUAL, E_INT_EQUAL},
        [MAP_AND] = {E_AND, E_AND},
        [MAP_XOR] = {E_XOR, E_XOR},
        [MAP_SHIFT_RIGHT] = {E_SHIFT_RIGHT, E_SHIFT_RIGHT},
        [MAP_SELECT] = {E_SELECT, E_SELECT},
    };
    bool from_float = is_float(node->inputs[0]->type.dtype);
    if (node->attributes.map == MAP_CAST && from_float == is_float(node->type.dtype)) return E_COPY;
    return on_floats_and_ints[node->attributes.map][!from_float];
}

// Until the inputs are all known, instruction i goes by the number ~i.
static int operand_for(Value node, Value root, const Value *fused_into, Value *computed, Chain *chain) {
    if (fused_into[node->id] != root) {
        for (int i = 0; i < chain->input_count; i++)
            if (chain->inputs[i] == node) return i;
        chain->inputs[chain->input_count] = node;
        return chain->input_count++;
    }
    for (int i = 0; i < chain->instruction_count; i++)
        if (computed[i] == node) return ~i;
    Instruction instruction = {operation_of(node), {0}};
    for (int i = 0; i < 3; i++)
        instruction.operands[i] = i < node->input_count
                                      ? operand_for(node->inputs[i], root, fused_into, computed, chain)
                                      : instruction.operands[0];
    computed[chain->instruction_count] = node;
    chain->instructions[chain->instruction_count] = instruction;
    return ~chain->instruction_count++;
}

void chain_of(Value root, const Value *fused_into, Chain *chain) {
    Value computed[MAX_FUSED] = {0};
    *chain = (Chain){0};
    operand_for(root->op == OP_REDUCE ? root->inputs[0] : root, root, fused_into, computed, chain);
    for (int i = 0; i < chain->instruction_count; i++)
        for (int *operand = chain->instructions[i].operands; operand < chain->instructions[i].operands + 3; operand++)
            if (*operand < 0) *operand = chain->input_count + ~*operand;
}
