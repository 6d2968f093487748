// Turns nodes into steps. Every step gets fresh storage here, with explicit copies; plan_memory then shares what it
// can.
#include "cpu/lowering.h"

#include <assert.h>

#include "cpu/fusion.h"
#include "cpu/plan_memory.h"
#include "cpu/steps.h"
#include "cpu/supported.h"
#include "graph/layers.h"

typedef struct {
    Plan *plan;
    int threads;
    View *views;       // by node id
    Value *fused_into; // by node id
    Folded *folded;    // by node id
} Lowering;

static int add_storage(Plan *plan, StorageKind kind, int64_t words) {
    int index = (int)plan->storages.count;
    PUSH(&plan->storages, (Storage){.kind = kind, .words = words, .merged_into = index, .final_copy = -1});
    return index;
}

static View temporary(Plan *plan, Type type) {
    return dense_view(add_storage(plan, STORAGE_TEMPORARY, type_count(type_in_words(type))), type);
}

static Step *add_step(Plan *plan, StepKind kind, Value node, const View *inputs, int input_count, const View *outputs,
                      int output_count) {
    PUSH(&plan->steps, (Step){
                           .kind = kind,
                           .node = node,
                           .inputs = arena_duplicate(&plan->arena, inputs, input_count * sizeof(View)),
                           .outputs = arena_duplicate(&plan->arena, outputs, output_count * sizeof(View)),
                           .input_count = input_count,
                           .output_count = output_count,
                           .scratch = -1,
                       });
    return &plan->steps.items[plan->steps.count - 1];
}

static bool is_whole(const Plan *plan, const View *view) {
    return view_is_dense(view) && type_count(view->type) == plan->storages.items[view->storage].words;
}

static View copy_of(Plan *plan, View view) {
    View copy = temporary(plan, view.type);
    add_step(plan, is_whole(plan, &view) ? STEP_COPY : STEP_MAP, NULL, &view, 1, &copy, 1);
    return copy;
}

static View dense(Lowering *lowering, Value value) {
    View *view = &lowering->views[value->id];
    if (!view_is_dense(view)) *view = copy_of(lowering->plan, *view);
    return *view;
}

static View constant_view(Plan *plan, Value node) {
    int storage = add_storage(plan, STORAGE_CONSTANT, 1);
    float *word = plan->storages.items[storage].data = ARENA_NEW(&plan->arena, float, 1);
    if (is_float(node->type.dtype)) {
        *word = (float)node->attributes.constant;
    } else {
        uint32_t bits = (uint32_t)(int64_t)node->attributes.constant;
        memcpy(word, &bits, sizeof bits);
    }
    return (View){.storage = storage, .type = node->type};
}

static View rearranged(Lowering *lowering, Value node) {
    View from = node->op == OP_RESHAPE ? dense(lowering, node->inputs[0]) : lowering->views[node->inputs[0]->id];
    View view = dense_view(from.storage, node->type);
    view.offset = from.offset;
    for (int axis = 0; axis < node->type.rank && node->op != OP_RESHAPE; axis++) {
        int source = node->op == OP_TRANSPOSE ? node->attributes.order[axis] : axis;
        view.strides[axis] = from.type.dims[source] == 1 ? 0 : from.strides[source];
    }
    if (node->op == OP_SLICE) view.offset += node->attributes.slice.begin * from.strides[node->attributes.slice.axis];
    return view;
}

static View lower_chain(Lowering *lowering, Value root) {
    Chain chain;
    chain_of(root, lowering->fused_into, &chain);
    View inputs[MAX_FUSED_INPUTS], output = temporary(lowering->plan, root->type);
    for (int i = 0; i < chain.input_count; i++) inputs[i] = lowering->views[chain.inputs[i]->id];
    Step *step = add_step(lowering->plan, root->op == OP_MAP ? STEP_MAP : STEP_REDUCE, root, inputs, chain.input_count,
                          &output, 1);
    step->instruction_count = chain.instruction_count;
    step->instructions =
        arena_duplicate(&lowering->plan->arena, chain.instructions, chain.instruction_count * sizeof(Instruction));
    return output;
}

static View operand(Lowering *lowering, Value node, int index) {
    View view = lowering->views[node->inputs[index]->id];
    int rank = view.type.rank;
    bool is_matrix = node->op == OP_MATMUL && (view.strides[rank - 1] == 1 || view.strides[rank - 2] == 1);
    return is_matrix || node->op == OP_CONCAT ? view : dense(lowering, node->inputs[index]);
}

static Plan *plan_body(const Region *body, int threads);

static void lower_kernel(Lowering *lowering, Value node) {
    Plan *plan = lowering->plan;
    const Region *body = node->op == OP_IF || node->op == OP_WHILE ? node->attributes.body : NULL;
    int in_place = body ? node->result_count
                        : node->op == OP_UPDATE_SLICE || node->op == OP_SET_SLOT || node->op == OP_SCATTER_ADD_ROWS ||
                              node->op == OP_SET_ROWS || node->op == OP_REFINE_PRODUCT;
    int captured = body ? (int)body->captured.count : 0, input_count = 0, output_count = MAX(node->result_count, 1);
    if (node->op == OP_LINEAR_CROSS_ENTROPY && node->attributes.loss.has_frozen_head) output_count = LOSS_DHEAD;
    if (node->op == OP_LINEAR_CROSS_ENTROPY && !node->attributes.loss.with_gradient) output_count = LOSS_DX;

    AUTO_FREE View *inputs = NEW(View, node->input_count + captured);
    AUTO_FREE View *outputs = NEW(View, output_count);
    for (int i = in_place; i < node->input_count; i++) inputs[input_count++] = operand(lowering, node, i);
    for (int i = 0; i < captured; i++) inputs[input_count++] = dense(lowering, body->captured.items[i]);
    for (int i = 0; i < output_count; i++) {
        Value result = node->result_count ? node->results[i] : node;
        outputs[i] = i < in_place ? copy_of(plan, lowering->views[node->inputs[i]->id]) : temporary(plan, result->type);
        lowering->views[result->id] = outputs[i];
    }
    Step *step = add_step(plan, STEP_NODE, node, inputs, input_count, outputs, output_count);
    if (body) step->body = plan_body(body, lowering->threads);
    int64_t scratch = body ? step->body->arena_words : step_scratch_words(node, lowering->threads);
    if (scratch) step->scratch = add_storage(plan, STORAGE_TEMPORARY, scratch);
}

// The products that follow closely with the same x join this one's step, which saves rounding x again, and a barrier.
static void lower_packed(Lowering *lowering, const Value *nodes, size_t count) {
    enum { MAX_JOINED = 4, LOOKAHEAD = 16 };
    Value first = nodes[0];
    if (lowering->fused_into[first->id] != first) return;
    View inputs[1 + MAX_JOINED] = {dense(lowering, first->inputs[0])}, outputs[MAX_JOINED];
    int joined = 0;
    for (size_t i = 0; i < MIN(count, LOOKAHEAD) && joined < MAX_JOINED; i++) {
        Value node = nodes[i];
        if (i && (node->op != OP_PACKED_MATMUL || lowering->fused_into[node->id] != node ||
                  node->inputs[0] != first->inputs[0] ||
                  (node->inputs[1]->op != OP_VARIABLE && node->inputs[1]->op != OP_FEED) ||
                  packed_bits(node->inputs[1]->type) != packed_bits(first->inputs[1]->type)))
            continue;
        lowering->fused_into[node->id] = first;
        inputs[1 + joined] = dense(lowering, node->inputs[1]);
        outputs[joined++] = lowering->views[node->id] = temporary(lowering->plan, node->type);
    }
    Step *step = add_step(lowering->plan, STEP_NODE, first, inputs, 1 + joined, outputs, joined);
    int64_t scratch = packed_scratch_words(first->inputs[0], first->inputs[1]);
    if (scratch) step->scratch = add_storage(lowering->plan, STORAGE_TEMPORARY, scratch);
}

static void lower_folded(Lowering *lowering, Value node) {
    View *view = &lowering->views[node->id];
    if (lowering->folded[node->id] == FOLDED_WIDENING) *view = lowering->views[node->inputs[0]->id];
    if (lowering->folded[node->id] != FOLDED_SUM) return;
    Value product = node->inputs[1];
    View inputs[] = {operand(lowering, product, 0), operand(lowering, product, 1)};
    *view = copy_of(lowering->plan, lowering->views[node->inputs[0]->id]);
    Step *step = add_step(lowering->plan, STEP_NODE, product, inputs, COUNT_OF(inputs), view, 1);
    step->accumulates = true;
}

static void lower_node(Lowering *lowering, const Value *nodes, size_t count) {
    Value node = nodes[0];
    View *view = &lowering->views[node->id];
    if (lowering->folded[node->id]) {
        lower_folded(lowering, node);
        return;
    }
    switch (node->op) {
    case OP_FEED:
    case OP_VARIABLE:
    case OP_CARRIED:
    case OP_RESULT: break; // these have their views already
    case OP_BARRIER:
        for (int i = 0; i < node->input_count; i++)
            lowering->views[node->results[i]->id] = lowering->views[node->inputs[i]->id];
        break;
    case OP_CONSTANT: *view = constant_view(lowering->plan, node); break;
    case OP_RESHAPE:
    case OP_TRANSPOSE:
    case OP_BROADCAST:
    case OP_SLICE: *view = rearranged(lowering, node); break;
    case OP_MAP:
    case OP_REDUCE:
        if (casts_bf16(node))
            lower_kernel(lowering, node);
        else if (lowering->fused_into[node->id] == node)
            *view = lower_chain(lowering, node);
        break;
    case OP_PACKED_MATMUL: lower_packed(lowering, nodes, count); break;
    default: lower_kernel(lowering, node);
    }
}

// Each external has a value on entry, a value to leave there, or both.
static Plan *plan_region(const Region *region, const Output *externals, int count, int threads) {
    Plan *plan = NEW(Plan, 1);
    Lowering lowering = {plan, threads, NEW(View, region->graph->node_count), NULL, NULL};
    AUTO_FREE Output *outputs = NEW(Output, count);
    int output_count = 0;
    plan->external_count = count;
    for (int i = 0; i < count; i++) {
        Value either = externals[i].value ? externals[i].value : externals[i].replaces;
        assert(either);
        Type type = either->type;
        add_storage(plan, STORAGE_EXTERNAL, type_count(type_in_words(type)));
        if (externals[i].replaces) lowering.views[externals[i].replaces->id] = dense_view(i, type);
        if (externals[i].value) outputs[output_count++] = externals[i];
    }
    lowering.folded = find_folds(region, outputs, output_count);
    lowering.fused_into = find_fusions(region, outputs, output_count, lowering.folded);
    for (size_t at = 0; at < region->nodes.count; at++)
        lower_node(&lowering, region->nodes.items + at, region->nodes.count - at);

    // Results pass through temporaries, in case one external's new value is another's old one. Fetches, which come
    // last, are taken first: they may read a variable that is about to be filled.
    AUTO_FREE View *results = NEW(View, count);
    for (int i = count; i--;) {
        if (!externals[i].value || externals[i].value == externals[i].replaces) continue;
        View view = lowering.views[externals[i].value->id];
        bool ready = is_whole(plan, &view) && plan->storages.items[view.storage].kind == STORAGE_TEMPORARY;
        results[i] = ready ? view : copy_of(plan, view);
    }
    for (int i = 0; i < count; i++) {
        if (!externals[i].value || externals[i].value == externals[i].replaces) continue;
        plan->storages.items[i].final_copy = (int)plan->steps.count;
        add_step(plan, STEP_COPY, NULL, &results[i], 1, (View[]){dense_view(i, results[i].type)}, 1);
    }
    free(lowering.views);
    free(lowering.fused_into);
    free(lowering.folded);
    plan_memory(plan);
    const Step *next = NULL;
    for (size_t at = plan->steps.count; at--;) {
        Step *step = &plan->steps.items[at];
        if (!step->node || step->node->op != OP_PACKED_MATMUL) continue;
        step->next_packed = next;
        next = step;
    }
    return plan;
}

static Plan *plan_body(const Region *body, int threads) {
    int carried = (int)body->carried.count, count = carried + (int)body->captured.count;
    AUTO_FREE Output *externals = NEW(Output, count);
    for (int i = 0; i < count; i++)
        externals[i] = i < carried ? (Output){body->yielded.items[i], body->carried.items[i]}
                                   : (Output){NULL, body->captured.items[i - carried]};
    return plan_region(body, externals, count, threads);
}

Plan *plan_new(const Graph *graph, int threads) {
    if (!cpu_supports(graph)) return NULL;
    AUTO_FREE Output *externals = NEW(Output, graph->feeds.count + graph->bindings.count + graph->fetches.count);
    int count = 0;
    for (size_t i = 0; i < graph->feeds.count; i++) externals[count++] = (Output){NULL, graph->feeds.items[i]};
    for (size_t i = 0; i < graph->bindings.count; i++)
        externals[count++] = (Output){graph->bindings.items[i].after, graph->bindings.items[i].before};
    for (size_t i = 0; i < graph->fetches.count; i++) externals[count++] = (Output){graph->fetches.items[i], NULL};
    Plan *plan = plan_region(graph->root, externals, count, threads);

    for (size_t i = 0; i < graph->bindings.count; i++) {
        int final_copy = plan->storages.items[graph->feeds.count + i].final_copy;
        if (final_copy < 0 || plan->steps.items[final_copy].kind == STEP_NOTHING) continue;
        plan_free(plan);
        return fail_null(
            "program %s: a variable of shape %s cannot be updated in place, as its old value is needed later",
            graph->name, shape_name(graph->bindings.items[i].before->type).text);
    }
    return plan;
}
