// In StableHLO a grid kernel is a call of @tpu_custom_call, with its Mosaic text inside a JSON attribute. An emulated
// kernel is instead expanded into ordinary ops before printing.
#include "xla/kernels/grid_op.h"

#include "graph/op_table.h"
#include "xla/kernels/mosaic.h"

// Each three bytes become four digits of six bits, padded with '='.
static void add_base64(Text *out, Slice bytes) {
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < bytes.size; at += 3) {
        unsigned char group[3] = {0};
        size_t count = MIN(3, bytes.size - at);
        memcpy(group, bytes.data + at, count);
        int bits = group[0] << 16 | group[1] << 8 | group[2];
        char digits[4] = "====";
        for (size_t i = 0; i <= count; i++) digits[i] = alphabet[(bits >> (18 - 6 * i)) & 63];
        text_append(out, digits, sizeof digits);
    }
}

// The JSON from which libtpu, the TPU's plugin, takes the kernel.
static bool print_backend_config(Text *config, const GridKernel *kernel, Value node) {
    enum { VMEM_SPACE = 1 };
    AUTO(text_free) Text mosaic = {0};
    if (!print_mosaic(kernel, node, &mosaic)) return false;
    text_add(config, "{\"custom_call_config\": {\"body\": \"");
    add_base64(config, text_slice(&mosaic));
    text_add(config, "\", \"serialization_format\": 1, \"needs_layout_passes\": true}");
    if (kernel->vmem_bytes)
        text_printf(config, ", \"scoped_memory_configs\": [{\"memory_space\": %d, \"offset\": 0, \"size\": %lld}]",
                    VMEM_SPACE, (long long)kernel->vmem_bytes);
    text_add(config, "}");
    return true;
}

// A layout lists a tensor's axes from the fastest-moving, so [1, 0] is a row-major matrix.
static void print_row_major_layouts(Text *out, const char *attribute, int count) {
    text_printf(out, ", %s = [", attribute);
    for (int i = 0; i < count; i++) text_printf(out, "%sdense<[1, 0]> : tensor<2xindex>", i ? ", " : "");
    text_add(out, "]");
}

static bool print_call(Text *out, Value node) {
    const GridKernel *kernel = grid_kernel_of(node);
    AUTO(text_free) Text config = {0};
    if (!print_backend_config(&config, kernel, node)) return false;

    text_printf(out, "%s:%d = stablehlo.custom_call @tpu_custom_call(", NAME(node), node->result_count);
    print_list(out, NAMES, node->inputs, node->input_count);
    // estimate/tpu_cost.c finds the kernel in the compiled program by this name.
    text_printf(out, ") {mhlo.frontend_attributes = {kernel = \"%s\"}, backend_config = ", kernel->name);
    print_string(out, config.items);
    print_row_major_layouts(out, "operand_layouts", node->input_count);
    print_row_major_layouts(out, "result_layouts", node->result_count);
    text_add(out, "} : (");
    print_list(out, TYPES, node->inputs, node->input_count);
    text_add(out, ") -> (");
    print_list(out, TYPES, node->results, node->result_count);
    text_add(out, ")\n");
    return true;
}

static void define_by_emulation(Value node, Value *results) { grid_emulate(grid_kernel_of(node), node, results); }

static void add_node(const GridKernel *kernel, const Value *inputs, int input_count, Value *outputs) {
    Type block = kernel->block;
    Type types[MAX_COARSE_RESULTS];
    for (int i = 0; i < kernel->output_count; i++)
        types[i] = TYPE(block.dtype, kernel->rows * block.dims[0], kernel->columns * block.dims[1]);
    Value node = graph_add(inputs[0]->graph, OP_CUSTOM, SCALAR(F32), inputs, input_count,
                           (Attributes){.custom = &kernel->call.info});
    graph_add_results(node, types, outputs, kernel->output_count);
}

void op_grid(const GridKernel *kernel, size_t size, const Value *inputs, int input_count, Value *outputs) {
    GridKernel *copy = arena_duplicate(&inputs[0]->graph->arena, kernel, size);
    copy->call = (CustomCall){.info = {.name = copy->name,
                                       .differentiate = kernel->call.info.differentiate,
                                       .define = kernel->emulated ? define_by_emulation : NULL},
                              .print = print_call};
    add_node(copy, inputs, input_count, outputs);
}

const GridKernel *grid_kernel_of(Value node) {
    if (node->op != OP_CUSTOM) return NULL;
    const CustomCall *call = (const CustomCall *)node->attributes.custom;
    return call->print == print_call ? (const GridKernel *)call : NULL;
}

Graph *grid_alone(Value node) {
    Graph *graph = graph_new("kernel");
    Value inputs[MAX_GRID_OPERANDS] = {graph_feed(graph, node->inputs[0]->type)}; // a kernel has at least one
    for (int i = 1; i < node->input_count; i++) inputs[i] = graph_feed(graph, node->inputs[i]->type);
    Value outputs[MAX_COARSE_RESULTS];
    add_node(grid_kernel_of(node), inputs, node->input_count, outputs);
    for (int i = 0; i < node->result_count; i++) graph_fetch(outputs[i]);
    return graph;
}
