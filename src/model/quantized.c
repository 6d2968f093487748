#include "model/quantized.h"

#include <assert.h>

#include "graph/packed.h"
#include "model/architecture.h"

enum { SLAB_WEIGHTS = 1 << 16 }; // that are converted and packed at once, in cache

const char *quantized_name(int bits) { return bits == 16 ? "bf16" : bits == 8 ? "int8" : bits == 4 ? "int4" : ""; }

int quantized_bits(const char *name) {
    for (int bits = 4; bits <= 16 && name; bits *= 2)
        if (!strcmp(name, quantized_name(bits))) return bits;
    return 0;
}

static bool is_transposed(const Model *model, const Parameter *parameter) {
    return parameter->role == ROLE_MATRIX && model->config.architecture->has_inputs_first;
}

bool is_looked_up(const Model *model, const Parameter *parameter) {
    return is_embedding(parameter) && (parameter->role != ROLE_HEAD || model->config.has_tied_head);
}

bool may_be_mapped(const Model *model, const Parameter *parameter) {
    return model->device->inference_only && model->device->shares_memory && is_looked_up(model, parameter) &&
           (parameter->role != ROLE_HEAD || parameter->packed);
}

Type quantized_type(const Model *model, const Parameter *parameter) {
    bool transposed = is_transposed(model, parameter), is_head = parameter->role == ROLE_HEAD;
    int64_t out = parameter->type.dims[transposed], in = parameter->type.dims[!transposed];
    if (!model->weight_bits || (!is_head && parameter->role != ROLE_MATRIX) || !can_pack(out, in)) return SCALAR(I32);
    return packed_type(out, in, is_head ? MAX(8, model->weight_bits) : model->weight_bits);
}

void quantized_declare(const Model *model, Parameter *parameter) {
    Device *device = model->device;
    Type packed = quantized_type(model, parameter);
    int bits = packed.rank ? packed_bits(packed) : 0;
    bool is_plain = device && !device->multiplies_packed;
    if (bits == 8 && is_plain) {
        int64_t out = packed.dims[0] * PACKED_ROWS;
        parameter->packed = variable_new(device, TYPE(I8, out, packed.dims[1] * PACKED_COLUMNS));
        parameter->scales = variable_new(device, TYPE(BF16, out, 1));
    } else if (bits && !(bits == 16 && is_plain)) {
        parameter->packed = variable_new(device, packed);
    }
    bool looked_up = is_looked_up(model, parameter);
    if (parameter->packed && !looked_up) return;
    bool is_narrow = bits || (looked_up && parameter->role != ROLE_HEAD && parameter->type.dims[1] % 2 == 0);
    parameter->variable = variable_new(device, is_narrow ? with_dtype(parameter->type, BF16) : parameter->type);
}

typedef struct {
    const StoredTensor *tensor;
    bool is_transposed, is_mapped;
    Type packed;
    int64_t slab_rows;
    uint32_t *words;
} Packing;

static void pack_slab(void *context, int64_t task, int worker) {
    (void)worker;
    const Packing *p = context;
    int axis = p->is_transposed;
    int64_t first = task * p->slab_rows, in = p->packed.dims[1] * PACKED_COLUMNS;
    int64_t rows = MIN(p->slab_rows, p->packed.dims[0] * PACKED_ROWS - first);
    AUTO_FREE float *weights = NEW(float, rows *in); // [rows, in], or its transpose
    StoredTensor slab = *p->tensor;
    slab.shape.dims[axis] = MIN(rows, slab.shape.dims[axis] - first);
    if (slab.shape.dims[axis] > 0) {
        slab.data += first * slab.strides[axis] * stored_size(slab.stored);
        tensor_read(&slab, F32, weights);
        if (p->is_mapped) tensor_drop_pages(&slab);
    }
    pack_matrix(weights, axis ? 1 : in, axis ? rows : 1, with_dim(p->packed, 0, rows / PACKED_ROWS),
                p->words + first / PACKED_ROWS * type_span(p->packed, 1, 4));
}

void quantized_pack(const Model *model, const Parameter *parameter, const StoredTensor *tensor, bool is_mapped,
                    Pool *pool, uint32_t *words) {
    Packing p = {tensor, is_transposed(model, parameter), is_mapped, quantized_type(model, parameter), .words = words};
    assert(p.packed.dims[1] > 0);
    p.slab_rows = round_up(divide_up(SLAB_WEIGHTS, p.packed.dims[1] * PACKED_COLUMNS), PACKED_ROWS);
    pool_run(pool, divide_up(p.packed.dims[0] * PACKED_ROWS, p.slab_rows), pack_slab, &p);
}

bool quantized_write(const Model *model, const Parameter *parameter, const uint32_t *words) {
    if (!parameter->scales) return variable_write(parameter->packed, words);
    size_t code_bytes = type_bytes(parameter->packed->type), bytes = code_bytes + type_bytes(parameter->scales->type);
    int8_t *codes = pages_new(bytes);
    if (!codes) return false;
    repack_by_rows(words, quantized_type(model, parameter), codes, (uint16_t *)(codes + code_bytes));
    bool ok = variable_write(parameter->packed, codes) && variable_write(parameter->scales, codes + code_bytes);
    pages_free(codes, bytes);
    return ok;
}

Value quantized_weight(const Model *model, const Parameter *parameter, Graph *graph) {
    Value packed = graph_read(graph, parameter->packed);
    if (!parameter->scales) return packed;
    Value weights = op_mul(op_cast(packed, model->dtype), op_cast(graph_read(graph, parameter->scales), model->dtype));

    return is_transposed(model, parameter) ? TRANSPOSE(weights, 1, 0) : weights;
}
