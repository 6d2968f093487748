// Loads a parameter with as few copies as its form allows: none if the device can read the mapped file.
#include "checkpoint/load.h"

#include "model/quantized.h"

Pool *loading_pool(const Model *model) { return pool_new(model->options.weight_bits ? model->options.threads : 1); }

const StoredTensor *find_packed(const TensorSet *set, const Parameter *parameter) {
    AUTO_FREE char *name = format_string("%s" PACKED_SUFFIX, parameter->name);
    return tensors_find(set, name);
}

const StoredTensor *find_shaped(const TensorSet *set, const char *name, Type shape, int64_t min_rows) {
    const StoredTensor *tensor = tensors_find(set, name);
    if (!tensor) return fail_null("the tensor %s is missing", name);
    int64_t rows = tensor->shape.dims[0];
    Type padded = with_dim(tensor->shape, 0, shape.dims[0]);
    if (rows < min_rows || rows > shape.dims[0] || !same_shape(padded, shape))
        return fail_null("the tensor %s has the shape %s, where the metadata implies %s", name,
                         shape_name(tensor->shape).text, shape_name(shape).text);
    return tensor;
}

static bool is_from_files(const TensorSet *set) { return set->mappings.count > 0; }

// Points a variable at the tensor where it lies in its mapped file, which the model then keeps open. False, with no
// error, if that cannot be done.
static bool try_to_borrow(Model *model, Variable **variable, Type type, const TensorSet *set,
                          const StoredTensor *tensor) {
    if (!model->device->shares_memory) return false;
    bool is_aligned = (uintptr_t)tensor->data % sizeof(float) == 0;
    if (!tensor_as_stored(tensor, type) || !is_aligned) return false;
    if (!tensors_share_file(set, tensor, &model->files)) return false;
    variable_free(*variable);
    *variable = variable_borrow(model->device, type, tensor->data);
    return true;
}

static bool load_packed(Model *model, Parameter *parameter, const TensorSet *set, Pool *pool) {
    Type type = quantized_type(model, parameter);
    const StoredTensor *packed = find_packed(set, parameter);
    bool needs_repacking = parameter->scales;
    if (packed && !needs_repacking && try_to_borrow(model, &parameter->packed, type, set, packed)) return true;

    uint32_t *words = pages_new(type_bytes(type));
    if (!words) return false;
    if (packed) {
        tensor_read(packed, I32, words);
        if (is_from_files(set)) tensor_drop_pages(packed);
    } else {
        quantized_pack(model, parameter, tensors_find(set, parameter->name), is_from_files(set), pool, words);
    }
    bool ok = quantized_write(model, parameter, words);
    pages_free(words, type_bytes(type));
    return ok;
}

static bool load_rough(const Parameter *head, const TensorSet *set) {
    if (!quantized_write_rough(head)) return false;
    if (head->packed->is_borrowed) tensor_drop_pages(find_packed(set, head)); // decoding may need few of them
    return true;
}

// It goes straight from the file to the device, or through a copy if it needs converting or padding.
static bool write_tensor(Variable *variable, const StoredTensor *tensor) {
    const void *as_stored = tensor_as_stored(tensor, variable->type);
    if (as_stored) return variable_write(variable, as_stored);
    void *converted = pages_new(type_bytes(variable->type));
    if (!converted) return false;
    tensor_read(tensor, variable->type.dtype, converted);
    bool ok = variable_write(variable, converted);
    pages_free(converted, type_bytes(variable->type));
    return ok;
}

bool load_unpacked(Model *model, Parameter *parameter, const TensorSet *set) {
    const StoredTensor *tensor = tensors_find(set, parameter->name);
    // Few of a table's rows are ever read, and a frozen matrix is widened as it is multiplied. So either may stay in
    // whichever type it is stored in, with no padding.
    if (may_be_mapped(model, parameter)) {
        bool is_bf16 = tensor->stored == STORED_BF16 && parameter->type.dims[1] % 2 == 0;
        Type as_stored = with_dtype(tensor->shape, is_bf16 ? BF16 : F32);
        if (try_to_borrow(model, &parameter->variable, as_stored, set, tensor)) return true;
    }
    return write_tensor(parameter->variable, tensor);
}

bool load_parameter(Model *model, Parameter *parameter, const TensorSet *set, Pool *pool) {
    const StoredTensor *tensor = tensors_find(set, parameter->name);
    if (parameter->packed && !load_packed(model, parameter, set, pool)) return false;
    if (parameter->packed && parameter->rough && !load_rough(parameter, set)) return false;
    if (parameter->variable && !load_unpacked(model, parameter, set)) return false;
    if (tensor && is_from_files(set)) tensor_drop_pages(tensor); // so that the model is not in memory twice
    return true;
}
