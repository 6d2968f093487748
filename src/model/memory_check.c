#include "model/memory_check.h"

#include "model/quantized.h"
#include "os/memory_info.h"

// An accelerator refuses what it cannot hold, where the kernel would kill us.
bool model_check_memory(const Model *model) {
    Device *device = model->device;
    double in_transit = (double)type_bytes(model->rope->type);
    double held = device->is_accelerator ? 0 : (double)device->variable_bytes * device->replicas;
    for (size_t i = 0; i < model->parameters.count && !device->is_accelerator; i++) {
        const Parameter *parameter = &model->parameters.items[i];
        const Variable *variable = parameter->packed ? parameter->packed : parameter->variable;
        if (may_be_mapped(model, parameter)) held -= (double)type_bytes(parameter->variable->type);
        if (parameter->packed || !may_be_mapped(model, parameter))
            in_transit = MAX(in_transit, (double)type_bytes(variable->type));
    }
    MemoryInfo memory = memory_now();
    if (!device->is_accelerator) device->memory_bytes = MIN(device->memory_bytes, memory.available / device->replicas);
    bool can_shrink = device->inference_only && !model->weight_bits;
    return memory_check(memory, held + in_transit, "the model") ||
           fail_memory("%s: try %sa smaller model", error_message(), can_shrink ? "--quant, or " : "");
}
