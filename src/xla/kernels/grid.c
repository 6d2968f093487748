#include "xla/kernels/grid.h"

#include "graph/op_table.h"
#include "graph/ops.h"
#include "xla/kernels/mosaic.h"

static Value block_at(const GridKernel *kernel, Value matrix, Value row, Value column) {
    int64_t height = kernel->block.dims[0], width = kernel->block.dims[1];
    return op_slice_at(op_slice_at(matrix, 0, op_scale(row, (double)height), height), 1,
                       op_scale(column, (double)width), width);
}

static Value quotient(Value whole, int64_t divisor) { // of small numbers
    return op_cast(op_scale(op_offset(op_cast(whole, F32), 0.5), 1 / (double)divisor), I32);
}

static void emulate(Value node, Value *results) {
    const GridKernel *kernel = grid_kernel_of(node);
    enum { MORE, CELL, OUTPUTS };
    Value state[OUTPUTS + MAX_COARSE_RESULTS] = {op_constant(node->graph, SCALAR(BOOL), 1),
                                                 op_constant(node->graph, SCALAR(I32), 0)};
    for (int i = 0; i < node->result_count; i++)
        state[OUTPUTS + i] = op_constant(node->graph, node->results[i]->type, 0);
    Region *loop = while_begin(state, OUTPUTS + node->result_count);
    Value row = quotient(state[CELL], kernel->columns),
          column = op_sub(state[CELL], op_scale(row, (double)kernel->columns));
    Value inputs[MAX_GRID_OPERANDS], outputs[MAX_COARSE_RESULTS];
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = kernel->divisors[i] ? block_at(kernel, node->inputs[i], row, quotient(column, kernel->divisors[i]))
                                        : node->inputs[i];
    kernel->body(kernel, inputs, outputs);
    Value top = op_scale(row, (double)kernel->block.dims[0]), left = op_scale(column, (double)kernel->block.dims[1]);
    for (int i = 0; i < node->result_count; i++) {
        Value strip =
            op_update_slice(op_slice_at(state[OUTPUTS + i], 0, top, kernel->block.dims[0]), 1, left, outputs[i]);
        state[OUTPUTS + i] = op_update_slice(state[OUTPUTS + i], 0, top, strip);
    }
    state[CELL] = op_offset(state[CELL], 1);
    state[MORE] = op_less(state[CELL], op_scalar_like(row, (double)(kernel->rows * kernel->columns)));
    region_end(loop, state);
    memcpy(results, state + OUTPUTS, node->result_count * sizeof(Value));
}

static void add_base64(Text *out, Slice bytes) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < bytes.size; at += 3) {
        unsigned char three[3] = {0};
        size_t count = MIN(3, bytes.size - at);
        memcpy(three, bytes.data + at, count);
        char four[4] = "====";
        for (size_t i = 0; i <= count; i++)
            four[i] = digits[(three[0] << 16 | three[1] << 8 | three[2]) >> (18 - 6 * i) & 63];
        text_append(out, four, sizeof four);
    }
}

static void print_layouts(Text *out, const char *name, int count) {
    text_printf(out, ", %s = [", name);
    for (int i = 0; i < count; i++) text_printf(out, "%sdense<[1, 0]> : tensor<2xindex>", i ? ", " : "");
    text_add(out, "]");
}

static void print_call(Text *out, Value node) {
    const GridKernel *kernel = grid_kernel_of(node);
    AUTO(text_free) Text body = {0};
    AUTO(text_free) Text config = {0};
    print_mosaic(node, &body);
    text_add(&config, "{\"custom_call_config\": {\"body\": \"");
    add_base64(&config, text_slice(&body));
    text_add(&config, "\", \"serialization_format\": 1, \"needs_layout_passes\": true}");
    if (kernel->fast_memory_bytes)
        text_printf(&config, ", \"scoped_memory_configs\": [{\"memory_space\": 1, \"offset\": 0, \"size\": %lld}]",
                    (long long)kernel->fast_memory_bytes);
    text_add(&config, "}");

    text_printf(out, "%s:%d = stablehlo.custom_call @tpu_custom_call(", NAME(node), node->result_count);
    print_list(out, NAMES, node->inputs, node->input_count);
    text_printf(out, ") {mhlo.frontend_attributes = {kernel = \"%s\"}, backend_config = ", kernel->name);
    print_string(out, config.items);
    print_layouts(out, "operand_layouts", node->input_count);
    print_layouts(out, "result_layouts", node->result_count);
    text_add(out, "} : (");
    print_list(out, TYPES, node->inputs, node->input_count);
    text_add(out, ") -> (");
    print_list(out, TYPES, node->results, node->result_count);
    text_add(out, ")\n");
}

static void add_node(const GridKernel *kernel, const Value *inputs, int input_count, Value *outputs) {
    Type types[MAX_COARSE_RESULTS];
    for (int i = 0; i < kernel->output_count; i++)
        types[i] =
            TYPE(kernel->block.dtype, kernel->rows * kernel->block.dims[0], kernel->columns * kernel->block.dims[1]);
    Value node = graph_add(inputs[0]->graph, OP_CUSTOM, SCALAR(F32), inputs, input_count,
                           (Attributes){.custom = &kernel->call.info});
    graph_add_results(node, types, outputs, kernel->output_count);
}

void op_grid(const GridKernel *kernel, size_t size, const Value *inputs, int input_count, Value *outputs) {
    GridKernel *copy = arena_duplicate(&inputs[0]->graph->arena, kernel, size);
    copy->call =
        (CustomCall){{copy->name, kernel->call.info.differentiate, kernel->emulated ? emulate : NULL}, print_call};
    add_node(copy, inputs, input_count, outputs);
}

const GridKernel *grid_kernel_of(Value node) {
    const CustomCall *call = node->op == OP_CUSTOM ? (const CustomCall *)node->attributes.custom : NULL;
    return call && call->print == print_call ? (const GridKernel *)call : NULL;
}

Graph *grid_alone(Value node) {
    Graph *graph = graph_new("kernel");
    Value inputs[MAX_GRID_OPERANDS] = {graph_feed(graph, node->inputs[0]->type)}, outputs[MAX_COARSE_RESULTS];
    for (int i = 1; i < node->input_count; i++) inputs[i] = graph_feed(graph, node->inputs[i]->type);
    add_node(grid_kernel_of(node), inputs, node->input_count, outputs);
    for (int i = 0; i < node->result_count; i++) graph_fetch(outputs[i]);
    return graph;
}
