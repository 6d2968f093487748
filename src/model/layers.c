// Looks parameters up by name, and applies them in whichever form the model holds them.
#include "model/layers.h"

#include <math.h>
#include <stdarg.h>

#include "graph/packed.h"
#include "model/lora.h"
#include "model/quantized.h"

// NULL if there is none. The graph then carries the error, so callers go on with its placeholder.
static const Parameter *find_parameter(const Pass *pass, const char *format, va_list arguments) {
    char name[sizeof(Parameter){0}.name];
    vsnprintf(name, sizeof name, format, arguments);
    const Parameter *parameter = model_parameter(pass->model, name);
    if (!parameter) graph_fail(pass->graph, "the model has no parameter %s", name);
    return parameter;
}

static Value read_weight(const Pass *pass, const Parameter *parameter) {
    if (parameter->packed) return quantized_weight(pass->model, parameter, pass->graph);
    return op_cast(graph_read(pass->graph, parameter->variable), pass->model->dtype);
}

Value pass_weight(const Pass *pass, const char *name, ...) {
    va_list arguments;
    va_start(arguments, name);
    const Parameter *parameter = find_parameter(pass, name, arguments);
    va_end(arguments);
    return parameter ? read_weight(pass, parameter) : pass->graph->placeholder;
}

Value matmul_by_weight(Value x, Value weight, int flags) {
    if (is_float(weight->type.dtype)) return op_matmul(x, weight, flags);
    DType dtype = flags & RESULT_F32 ? F32 : x->type.dtype;
    return op_cast(op_packed_matmul(x, weight), dtype);
}

static Value multiply(const Pass *pass, Value x, const Parameter *matrix) {
    return matmul_by_weight(x, read_weight(pass, matrix), matrix->is_transposed ? 0 : TRANSPOSE_B);
}

// With LoRA's term, if the matrix has an adapter; see lora.h. In this order each thin product comes just after a wide
// one, going forward and backward, so `cpu` adds it in place.
static Value multiply_adapted(const Pass *pass, Value x, const Parameter *matrix) {
    if (!matrix->lora_index || pass->skips_adapter) return multiply(pass, x, matrix);
    const Parameter *a = &pass->model->parameters.items[matrix->lora_index];
    const Parameter *b = a + 1;
    Value thin = op_scale(multiply(pass, x, a), lora_scale(pass->model->options.lora)); // [N, rank]
    Value frozen = multiply(pass, x, matrix);                                           // [N, out]
    return op_add(frozen, multiply(pass, thin, b));
}

static Value add_bias(const Pass *pass, Value product, const Parameter *matrix) {
    if (!ends_with(matrix->name, ".weight")) return product;
    int stem = (int)(strlen(matrix->name) - strlen(".weight"));
    AUTO_FREE char *name = format_string("%.*s.bias", stem, matrix->name);
    const Parameter *bias = model_parameter(pass->model, name);
    return bias ? op_add(product, read_weight(pass, bias)) : product;
}

Value pass_linear(const Pass *pass, Value x, const char *name, ...) {
    va_list arguments;
    va_start(arguments, name);
    const Parameter *matrix = find_parameter(pass, name, arguments);
    va_end(arguments);
    if (!matrix) return pass->graph->placeholder;
    return add_bias(pass, multiply_adapted(pass, x, matrix), matrix);
}

static Variable *whole_of(const Variable *part) { return part && part->joined ? part->joined->whole : NULL; }

// The products with a whole group of matrices side by side, [N, the sum of their outputs]; NULL if they are not joined.
static Value multiply_joined(const Pass *pass, Value x, const Parameter *first) {
    Parameter whole = *first;
    whole.variable = whole_of(first->variable);
    whole.packed = whole_of(first->packed);
    whole.scales = whole_of(first->scales);
    return whole.variable || whole.packed ? multiply(pass, x, &whole) : NULL;
}

void pass_linears(const Pass *pass, Value x, Value *outputs, int count, const char *name, ...) {
    va_list arguments;
    va_start(arguments, name);
    const Parameter *group = find_parameter(pass, name, arguments);
    va_end(arguments);
    for (int i = 0; i < count; i++) outputs[i] = pass->graph->placeholder;
    if (!group) return;
    Value joined = multiply_joined(pass, x, group);
    int64_t column = 0;
    for (int i = 0; i < count; i++) {
        int64_t width = group[i].type.dims[0];
        Value product = joined ? op_slice(joined, 1, column, width) : multiply_adapted(pass, x, &group[i]);
        outputs[i] = add_bias(pass, product, &group[i]);
        column += width;
    }
}

Value pass_embedding(const Pass *pass, Value ids, const char *name, ...) {
    va_list arguments;
    va_start(arguments, name);
    const Parameter *table = find_parameter(pass, name, arguments);
    va_end(arguments);
    if (!table) return pass->graph->placeholder;
    Value rows = op_gather_rows(graph_read(pass->graph, table->variable), ids);
    return op_cast(rows, pass->model->dtype);
}

Value pass_rms_norm(const Pass *pass, Value x) {
    return op_rms_norm(x, (NormOptions){.epsilon = (float)pass->model->config.norm_epsilon, .gain = 1});
}

Value silu(Value x) { return op_mul(x, op_sigmoid(x)); }

// x * (1 + tanh(u)) / 2, where u = sqrt(2 / pi) * cubic. That equals x * sigmoid(2u).
Value gelu(Value x) {
    Value cubic = op_mul(x, op_offset(op_scale(op_mul(x, x), 0.044715), 1)); // x + 0.044715 x³
    return op_mul(x, op_sigmoid(op_scale(cubic, 2 * sqrt(2 / M_PI))));
}

Value pass_residual_add(const Pass *pass, Value x, Value branch) {
    if (pass->skips) return x; // and the branch, which nothing uses, is pruned from the graph
    Value sum = op_add(x, branch);
    return pass->skipping ? op_select(pass->skipping, x, sum) : sum;
}
