// Walks a compiled program from its entry, in the order in which its instructions run.
#include "xla/estimate/cost_model.h"

#include <stdio.h>

// Far beyond any real program. They keep a damaged dump from overflowing the stack, or from taking exponential time.
enum { MAX_DEPTH = 32, MAX_OPS = 1 << 22 };

static bool add_op_cost(CostModel *model, const Instruction *op, double times) {
    model->ops_seen++;
    if (model->ops_seen > MAX_OPS) return fail("the compiler's dump has more than %d ops", MAX_OPS);
    if (hlo_is_free(op)) return true;
    if (IS(op->opcode, "call")) return add_callees_cost(model, op, "to_apply=", times);
    return model->add_instruction_cost(model, op, times);
}

static bool add_computation_cost(CostModel *model, const Computation *computation, double times) {
    if (model->depth == MAX_DEPTH) return fail("the compiler's dump has loops nested too deeply");
    model->depth++;
    for (size_t i = computation->first; i < computation->end; i++)
        if (!add_op_cost(model, &model->hlo.instructions.items[i], times)) return false;
    model->depth--;
    return true;
}

bool add_program_cost(CostModel *model, Slice hlo_text) {
    Hlo *hlo = &model->hlo;
    bool ok = hlo_read(hlo, hlo_text);
    if (ok) ok = add_computation_cost(model, &hlo->computations.items[hlo->entry], 1);
    hlo_free(hlo);
    return ok;
}

bool add_callees_cost(CostModel *model, const Instruction *op, const char *attribute, double times) {
    Slice names = hlo_attribute(op, attribute);
    while (true) {
        const Computation *callee = hlo_next_callee(&model->hlo, op, &names);
        if (!callee) return true;
        if (!add_computation_cost(model, callee, times)) return false;
    }
}

bool add_branches_cost(CostModel *model, const Instruction *conditional, double times) {
    // A conditional on an index has the first of these, and one on a bool has the other two.
    static const char *const attributes[] = {"branch_computations=", "true_computation=", "false_computation="};
    for (int i = 0; i < COUNT_OF(attributes); i++)
        if (!add_callees_cost(model, conditional, attributes[i], times)) return false;
    return true;
}

// Leaves out what is in braces, so that ops which differ only in their layouts are counted together.
static void add_without_layouts(Text *out, Slice type) {
    int depth = 0;
    for (size_t i = 0; i < type.size; i++) {
        if (type.data[i] == '{') depth++;
        if (depth == 0) text_append(out, &type.data[i], 1);
        if (type.data[i] == '}') depth--;
    }
}

void add_cost(CostModel *model, CostPart part, const char *kind, Slice detail, double seconds, double times) {
    AUTO(text_free) Text label = {0};
    text_printf(&label, "%s%s", kind, detail.size ? " " : "");
    add_without_layouts(&label, detail);
    Cost cost = {.part = part, .count = times, .seconds = seconds * times};
    snprintf(cost.what, sizeof cost.what, "%s", label.items);
    estimate_add(model->estimate, cost);
}
