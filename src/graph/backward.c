#include "graph/backward.h"

#include "graph/ops.h"

void backward_add(Backward *backward, Value value, Value gradient) {
    value = original_of(value);
    if (!backward->depends[value->id]) return;
    Value *sum = &backward->sums[value->id];
    // Sums of leaves keep the precision they come with; anything else must match the value it flows back through.
    if (*sum)
        *sum = op_add(*sum, op_cast(gradient, (*sum)->type.dtype));
    else
        *sum = value->input_count ? op_cast(gradient, value->type.dtype) : gradient;
}

Value backward_take(Backward *backward, Value value) {
    value = original_of(value);
    Value sum = backward->sums[value->id];
    backward->sums[value->id] = NULL;
    return sum ? sum : op_constant(value->graph, value->type, 0);
}
