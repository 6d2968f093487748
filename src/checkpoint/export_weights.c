// Gives each weight the name, shape and type that upstream or Transformers expects.
#include "checkpoint/export_weights.h"

#include "checkpoint/transformers.h"
#include "formats/gguf_blocks.h"
#include "model/create.h"
#include "model/exit.h"
#include "os/memory_info.h"

void state_dict_free(StateDict *state_dict) {
    free(state_dict->entries.items);
    strings_free(&state_dict->names);
    arena_free(&state_dict->converted);
}

bool state_dict_is_f16(const StateDict *state_dict) {
    return state_dict->half_precision && !strcmp(state_dict->half_precision, "float16");
}

// A weight that was trained or merged here is in f32, and goes back to the source's precision. Any other keeps its own.
static bool takes_16_bits(const StateDict *state_dict, const Checkpoint *checkpoint, const StoredTensor *tensor) {
    if (state_dict->half_precision && (checkpoint->is_ours || checkpoint->adapter)) return true;
    return tensor->stored == (state_dict_is_f16(state_dict) ? STORED_F16 : STORED_BF16);
}

static bool read_as_f16(const StoredTensor *tensor, void *out) {
    Type type = with_dtype(tensor->shape, F32);
    float *values = pages_new(type_bytes(type));
    if (!values) return false;
    tensor_read(tensor, F32, values);
    bool fits = gguf_encode_row(GGUF_F16, values, type_count(type), out);
    pages_free(values, type_bytes(type));
    if (!fits) return fail("the tensor %s has a value that float16, the source's precision, cannot hold", tensor->name);
    return true;
}

static bool add_parameter(StateDict *state_dict, const Checkpoint *checkpoint, const Parameter *parameter,
                          ExportFormat format, MemoryBudget *memory) {
    const Config *config = &checkpoint->config;
    StoredTensor tensor = *tensors_find(&checkpoint->weights, parameter->name);
    Type type = with_dtype(parameter->type, takes_16_bits(state_dict, checkpoint, &tensor) ? BF16 : F32);
    bool is_f16 = type.dtype == BF16 && state_dict_is_f16(state_dict);
    // Upstream pads its embedding tables with extra rows, as we do. Transformers does not.
    if (format == EXPORT_TRANSFORMERS && is_embedding(parameter)) {
        type.dims[0] = config->vocab_size;
        tensor.shape.dims[0] = config->vocab_size;
    }

    const void *data = is_f16 ? NULL : tensor_as_stored(&tensor, type); // NULL if it must be converted
    if (!data) {
        if (!budget_take(memory, (double)type_bytes(type))) return false;
        void *copy = arena_allocate(&state_dict->converted, type_bytes(type), 1);
        if (is_f16 && !read_as_f16(&tensor, copy)) return false;
        if (!is_f16) tensor_read(&tensor, type.dtype, copy);
        data = copy;
    }
    char *name = format == EXPORT_TRANSFORMERS ? transformers_tensor_name(config, parameter->name)
                                               : format_string("%s", parameter->name);
    PUSH(&state_dict->names, name);
    PUSH(&state_dict->entries, (TensorEntry){name, type, data});
    return true;
}

bool state_dict_collect(StateDict *state_dict, const Checkpoint *checkpoint, ExportFormat format) {
    Model *model = model_outline(&checkpoint->config, NULL, (ModelOptions){0});
    MemoryBudget memory = {.what = "converting the weights so far"};
    bool ok = checkpoint_fits(checkpoint, model);
    for (size_t i = 0; ok && i < model->parameters.count; i++) {
        const Parameter *parameter = &model->parameters.items[i];
        if (is_exit_gate(parameter)) continue; // no other program has an early exit
        ok = add_parameter(state_dict, checkpoint, parameter, format, &memory);
    }
    model_free(model);
    return ok;
}
