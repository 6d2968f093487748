#include "checkpoint/load.h"

#include "model/quantized.h"

Pool *loading_pool(const Model *model) { return pool_new(model->options.weight_bits ? model->options.threads : 1); }

const StoredTensor *find_packed(const TensorSet *set, const Parameter *parameter) {
    AUTO_FREE char *name = format_string("%s" PACKED_SUFFIX, parameter->name);
    return tensors_find(set, name);
}

static bool borrow(Model *model, Variable **variable, Type type, const TensorSet *set, const StoredTensor *tensor) {
    Device *device = model->device;
    if (!model->options.inference_only || !device->shares_memory || !tensor_as_stored(tensor, type) ||
        (uintptr_t)tensor->data % sizeof(float) || !tensors_share_file(set, tensor, &model->files))
        return false;
    variable_free(*variable);
    *variable = variable_borrow(device, type, tensor->data);
    return true;
}

static bool load_packed(Model *model, Parameter *parameter, const TensorSet *set, Pool *pool) {
    Type type = quantized_type(model, parameter);
    const StoredTensor *ready = find_packed(set, parameter);
    if (ready && !parameter->scales && borrow(model, &parameter->packed, type, set, ready)) return true;
    uint32_t *words = pages_new(type_bytes(type));
    if (!words) return false;
    if (ready)
        tensor_read(ready, I32, words);
    else
        quantized_pack(model, parameter, tensors_find(set, parameter->name), set->mappings.count, pool, words);
    if (ready && set->mappings.count) tensor_drop_pages(ready);
    bool ok = quantized_write(model, parameter, words);
    pages_free(words, type_bytes(type));
    return ok;
}

// It goes from the mapped file to the device, through a copy only if it needs converting or padding.
static bool load_plain(Variable *variable, const StoredTensor *tensor) {
    const void *mapped = tensor_as_stored(tensor, variable->type);
    void *converted = mapped ? NULL : pages_new(type_bytes(variable->type));
    if (converted) tensor_read(tensor, variable->type.dtype, converted);
    bool ok = (mapped || converted) && variable_write(variable, mapped ? mapped : converted);
    pages_free(converted, type_bytes(variable->type));
    return ok;
}

// Few of a table's rows are ever read, so it may stay in whichever type it is stored in, with no padding.
static bool map_table(Model *model, Parameter *parameter, const TensorSet *set, const StoredTensor *tensor) {
    bool is_bf16 = tensor->stored == STORED_BF16 && parameter->type.dims[1] % 2 == 0;
    return may_be_mapped(model, parameter) &&
           borrow(model, &parameter->variable, with_dtype(tensor->shape, is_bf16 ? BF16 : F32), set, tensor);
}

bool load_parameter(Model *model, Parameter *parameter, const TensorSet *set, Pool *pool) {
    const StoredTensor *tensor = tensors_find(set, parameter->name);
    bool ok =
        (!parameter->packed || load_packed(model, parameter, set, pool)) &&
        (!parameter->variable || map_table(model, parameter, set, tensor) || load_plain(parameter->variable, tensor));
    if (tensor && set->mappings.count) tensor_drop_pages(tensor);
    return ok;
}
