// Chooses each parameter's quantized form, packs it, and reads it back into a graph.
#include "model/quantized.h"

#include <assert.h>

#include "graph/ops.h"
#include "graph/packed.h"

// A slab is the rows that are converted and packed at once, few enough to stay in cache.
enum { SLAB_WEIGHTS = 1 << 16 };
enum { MIN_HEAD_BITS = 8 };
enum { MIN_ROUGH_VOCAB = 1 << 15 }; // in a smaller one, too many of the stripes would have to be refined

const char *quantized_name(int bits) {
    if (bits == 16) return "bf16";
    if (bits == 8) return "int8";
    if (bits == 4) return "int4";
    return "";
}

int quantized_bits(const char *name) {
    if (!name) return 0;
    for (int bits = 4; bits <= 16; bits *= 2)
        if (!strcmp(name, quantized_name(bits))) return bits;
    return 0;
}

bool is_looked_up(const Model *model, const Parameter *parameter) {
    return parameter->role == ROLE_HEAD ? model->config.has_tied_head : is_embedding(parameter);
}

bool may_be_mapped(const Model *model, const Parameter *parameter) {
    if (!model->device->shares_memory) return false;
    if (parameter->is_frozen) return parameter->role == ROLE_MATRIX || is_embedding(parameter);
    if (!model->options.inference_only) return false;
    bool is_multiplied_by = parameter->role == ROLE_HEAD && !parameter->packed; // so it needs its padding
    return is_looked_up(model, parameter) && !is_multiplied_by;
}

Type quantized_type(const Model *model, const Parameter *parameter) {
    int bits = model->options.weight_bits;
    bool is_head = parameter->role == ROLE_HEAD;
    if (!bits || (!is_head && parameter->role != ROLE_MATRIX)) return SCALAR(I32);
    int64_t outputs = parameter->type.dims[parameter->is_transposed ? 1 : 0];
    int64_t inputs = parameter->type.dims[parameter->is_transposed ? 0 : 1];
    if (!can_pack(outputs, inputs)) return SCALAR(I32);
    return packed_type(outputs, inputs, is_head ? MAX(MIN_HEAD_BITS, bits) : bits);
}

static bool wants_rough_copy(const Model *model, const Parameter *parameter) {
    if (parameter->role != ROLE_HEAD || !model->device || !model->device->multiplies_packed) return false;
    if (model->options.only_scores) return false;
    return model->options.weight_bits <= MIN_HEAD_BITS && model->config.vocab_size >= MIN_ROUGH_VOCAB;
}

static void declare_packed(const Model *model, Parameter *parameter, Type packed) {
    Device *device = model->device;
    bool lacks_kernel = device && !device->multiplies_packed;
    if (lacks_kernel && packed_bits(packed) == 16) return; // a plain bf16 variable serves
    if (lacks_kernel && packed_bits(packed) == 8) {
        int64_t outputs = packed.dims[0] * PACKED_ROWS;
        int64_t inputs = packed.dims[1] * PACKED_COLUMNS;
        parameter->packed = variable_new(device, TYPE(I8, outputs, inputs));
        parameter->scales = variable_new(device, TYPE(BF16, outputs, 1));
        return;
    }
    parameter->packed = variable_new(device, packed);
    if (wants_rough_copy(model, parameter))
        parameter->rough = variable_new(device, with_dim(packed, 2, packed_lines(4)));
}

void quantized_declare(const Model *model, Parameter *parameter) {
    Type packed = quantized_type(model, parameter);
    bool is_packable = packed.rank > 0;
    if (is_packable) declare_packed(model, parameter, packed);
    bool looked_up = is_looked_up(model, parameter);
    if (parameter->packed && !looked_up) return;

    bool is_bf16_table = looked_up && parameter->role != ROLE_HEAD && parameter->type.dims[1] % 2 == 0;
    DType dtype = is_packable || is_bf16_table ? BF16 : parameter->type.dtype;
    parameter->variable = variable_new(model->device, with_dtype(parameter->type, dtype));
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
    const Packing *packing = context;
    int64_t inputs = packing->packed.dims[1] * PACKED_COLUMNS;
    int64_t first = task * packing->slab_rows;
    int64_t rows = MIN(packing->slab_rows, packing->packed.dims[0] * PACKED_ROWS - first);
    AUTO_FREE float *weights = NEW(float, rows *inputs); // [rows, inputs], or its transpose; padding stays zero

    int axis = packing->is_transposed ? 1 : 0; // of the outputs
    StoredTensor slab = *packing->tensor;
    slab.shape.dims[axis] = MIN(rows, slab.shape.dims[axis] - first);
    if (slab.shape.dims[axis] > 0) {
        slab.data += first * slab.strides[axis] * stored_size(slab.stored);
        tensor_read(&slab, F32, weights);
        if (packing->is_mapped) tensor_drop_pages(&slab);
    }

    int64_t output_stride = packing->is_transposed ? 1 : inputs;
    int64_t input_stride = packing->is_transposed ? rows : 1;
    uint32_t *words = packing->words + first / PACKED_ROWS * type_span(packing->packed, 1, 4);
    pack_matrix(weights, output_stride, input_stride, with_dim(packing->packed, 0, rows / PACKED_ROWS), words);
}

void quantized_pack(const Model *model, const Parameter *parameter, const StoredTensor *tensor, bool is_mapped,
                    Pool *pool, uint32_t *words) {
    Type packed = quantized_type(model, parameter);
    int64_t outputs = packed.dims[0] * PACKED_ROWS;
    int64_t inputs = packed.dims[1] * PACKED_COLUMNS;
    assert(inputs > 0);
    Packing packing = {
        .tensor = tensor,
        .is_transposed = parameter->is_transposed,
        .is_mapped = is_mapped,
        .packed = packed,
        .slab_rows = round_up(divide_up(SLAB_WEIGHTS, inputs), PACKED_ROWS),
        .words = words,
    };
    pool_run(pool, divide_up(outputs, packing.slab_rows), pack_slab, &packing);
}

bool quantized_write(const Model *model, const Parameter *parameter, const uint32_t *words) {
    if (!parameter->scales) return variable_write(parameter->packed, words);
    size_t code_bytes = type_bytes(parameter->packed->type);
    size_t bytes = code_bytes + type_bytes(parameter->scales->type);
    int8_t *codes = pages_new(bytes);
    if (!codes) return false;
    uint16_t *scales = (uint16_t *)(codes + code_bytes);
    repack_by_rows(words, quantized_type(model, parameter), codes, scales);
    bool ok = variable_write(parameter->packed, codes) && variable_write(parameter->scales, scales);
    pages_free(codes, bytes);
    return ok;
}

bool quantized_write_rough(const Parameter *parameter) {
    if (!variable_write(parameter->rough, NULL)) return false;
    // Only a device that shares the host's memory has a rough copy, so neither matrix needs moving.
    repack_in_four_bits(parameter->packed->storage, parameter->packed->type, parameter->rough->storage);
    return true;
}

Value quantized_weight(const Model *model, const Parameter *parameter, Graph *graph) {
    Value packed = graph_read(graph, parameter->packed);
    if (!parameter->scales) return packed;
    Value scales = op_cast(graph_read(graph, parameter->scales), model->dtype); // [out, 1]
    Value weights = op_mul(op_cast(packed, model->dtype), scales);              // [out, in]
    return parameter->is_transposed ? TRANSPOSE(weights, 1, 0) : weights;
}
