// Adds up the host memory that loading a model takes at its peak.
#include "model/memory_check.h"

#include "model/quantized.h"
#include "os/memory_info.h"

// Its variables, less those that stay in their mapped file, and the copy of the largest while that is being loaded.
static double peak_host_bytes(const Model *model) {
    const Device *device = model->device;
    double largest_copy = 0;
    for (RopeTable table = 0; table < ROPE_TABLES; table++)
        if (model->rope[table]) largest_copy = (double)type_bytes(model->rope[table]->type); // they are of one size
    if (device->is_accelerator) return largest_copy;
    double held = (double)device->variable_bytes * device->replicas;
    for (size_t i = 0; i < model->parameters.count; i++) {
        const Parameter *parameter = &model->parameters.items[i];
        bool is_mapped = may_be_mapped(model, parameter);
        if (is_mapped) held -= (double)type_bytes(parameter->variable->type);
        if (is_mapped && !parameter->packed) continue;
        const Variable *copied = parameter->packed ? parameter->packed : parameter->variable;
        largest_copy = MAX(largest_copy, (double)type_bytes(copied->type));
    }
    return held + largest_copy;
}

bool model_check_memory(const Model *model) {
    MemoryInfo memory = memory_now();
    device_share_host_memory(model->device, memory.available);
    if (memory_check(memory, peak_host_bytes(model), "the model")) return true;
    bool can_quantize = model->options.inference_only && !model->options.weight_bits;
    return fail_memory("%s: try %sa smaller model", error_message(), can_quantize ? "--quant, or " : "");
}
