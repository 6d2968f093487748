// Gives each weight the name, shape and type that upstream or Transformers expects.
#include "checkpoint/export_weights.h"

#include "checkpoint/transformers.h"
#include "model/create.h"
#include "model/exit.h"
#include "os/memory_info.h"

void state_dict_free(StateDict *state_dict) {
    free(state_dict->entries.items);
    strings_free(&state_dict->names);
    arena_free(&state_dict->converted);
}

static bool add_parameter(StateDict *state_dict, const Checkpoint *checkpoint, const Parameter *parameter,
                          ExportFormat format, MemoryBudget *memory) {
    const Config *config = &checkpoint->config;
    StoredTensor tensor = *tensors_find(&checkpoint->weights, parameter->name);
    Type type = with_dtype(parameter->type, tensor.stored == STORED_BF16 ? BF16 : F32);
    // Upstream pads its embedding tables with extra rows, as we do. Transformers does not.
    if (format == EXPORT_TRANSFORMERS && is_embedding(parameter)) {
        type.dims[0] = config->vocab_size;
        tensor.shape.dims[0] = config->vocab_size;
    }

    const void *data = tensor_as_stored(&tensor, type); // NULL if it must be converted
    if (!data) {
        if (!budget_take(memory, (double)type_bytes(type))) return false;
        void *copy = arena_allocate(&state_dict->converted, type_bytes(type), 1);
        tensor_read(&tensor, type.dtype, copy);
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
