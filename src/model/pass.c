// Runs an architecture's embedding, layers and last norm in order.
#include "model/pass.h"

#include "graph/autodiff.h"

Pass pass_over_rows(const Model *model, Value tokens) {
    int64_t batch = tokens->type.dims[0];
    int64_t length = tokens->type.dims[1];
    Pass pass = {.model = model, .graph = tokens->graph, .batch = batch, .length = length};
    pass.tokens = RESHAPE(tokens, batch * length);
    Value shifted = op_pad(tokens, 1, 1, 0, -1); // [B, 1 + T], with -1 before each row
    pass.previous = RESHAPE(op_slice(shifted, 1, 0, length), batch * length);
    pass.positions = op_iota(pass.graph, length);
    return pass;
}

Pass pass_over_packed_rows(const Model *model, Value tokens, Value previous, RowLayout layout) {
    int64_t count = type_count(tokens->type);
    return (Pass){
        .model = model,
        .graph = tokens->graph,
        .batch = tokens->type.dims[0],
        .length = tokens->type.dims[1],
        .tokens = RESHAPE(tokens, count),
        .previous = RESHAPE(previous, count),
        .positions = RESHAPE(layout.positions, count),
        .layout = layout,
    };
}

Pass pass_over_cache(const Model *model, Value tokens, Value previous, Value positions, const CacheView *cache) {
    return (Pass){
        .model = model,
        .graph = tokens->graph,
        .batch = 1,
        .length = tokens->type.dims[0],
        .tokens = tokens,
        .previous = previous,
        .positions = positions,
        .cache = cache,
    };
}

Residual pass_embed(const Pass *pass) {
    Value x = pass->model->config.architecture->embed(pass);
    return (Residual){.x = x, .first = x, .middle = x};
}

void pass_layers(const Pass *pass, int first, int end, Residual *residual) {
    for (int layer = first; layer < end; layer++) {
        if (pass->recomputes) graph_cut(pass->graph);
        pass->model->config.architecture->layer(pass, layer, residual);
    }
}

Value pass_finish(const Pass *pass, Residual residual) {
    if (pass->recomputes) graph_cut(pass->graph);
    return pass->model->config.architecture->finish(pass, residual);
}

Value pass_forward(const Pass *pass) {
    Residual residual = pass_embed(pass);
    pass_layers(pass, 0, (int)pass->model->config.layers, &residual);
    return pass_finish(pass, residual);
}
