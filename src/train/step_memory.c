// Counts the memory of training's variables exactly, and guesses that of its activations.
#include "train/step_memory.h"

#include "data/prefetch.h"
#include "model/create.h"
#include "model/head.h"
#include "model/quantized.h"
#include "os/memory_info.h"

// Beyond these, a larger micro-batch only costs memory. A GPU pays for each micro-batch with hundreds of launches, and
// with passes over all the weights and gradients.
enum { CPU_MICRO_TOKENS = 4096, TPU_MICRO_TOKENS = 8192, GPU_MICRO_TOKENS = 65536 };

enum { BYTES_PER_LOGIT = 6 }; // in f32, and its gradient in bf16

int64_t useful_micro_tokens(const Device *device) {
    if (device->is_gpu) return GPU_MICRO_TOKENS;
    return device->is_accelerator ? TPU_MICRO_TOKENS : CPU_MICRO_TOKENS;
}

// For the backward pass a layer keeps about ten values as wide as the model, and some as wide as the MLP. With
// recomputation only each layer's input is kept, and two layers are in the making at once.
static double activation_bytes(const Model *model, BatchShape shape) {
    const Config *config = &model->config;
    int64_t tokens = shape.micro_rows * shape.length;
    int64_t mlp_values = model->device->is_accelerator ? 1 : 4;
    double layers = (double)config->layers;
    double per_layer = (double)(10 * config->width + mlp_values * config->mlp_width); // numbers for each token
    if (model->device->shares_memory && model->options.lora.rank) per_layer /= 2;     // see graph_gradients_lean
    double kept = shape.recompute ? layers * (double)config->width + 2 * per_layer : (layers + 1) * per_layer;
    double logits = (double)(MIN(tokens, loss_chunk_rows(model)) * config->vocab_size);
    return (double)tokens * kept * (double)dtype_size(model->dtype) + BYTES_PER_LOGIT * logits;
}

BatchShape next_smaller_shape(const Device *device, BatchShape shape, BatchShape wanted) {
    if (!wanted.micro_rows && shape.micro_rows > 1)
        shape.micro_rows = largest_divisor(shape.rows / device->replicas, shape.micro_rows - 1);
    else if (!shape.recompute)
        shape.recompute = true;
    else
        shape.micro_rows = 0;
    return shape;
}

BatchShape guess_fitting_shape(const Model *model, BatchShape wanted) {
    const Device *device = model->device;
    BatchShape shape = wanted;
    if (!shape.micro_rows)
        shape.micro_rows = largest_divisor(shape.rows / device->replicas, useful_micro_tokens(device) / shape.length);
    if (!device->memory_bytes) return shape; // its size is unknown
    double free_bytes = (double)(device->memory_bytes - device->variable_bytes);
    while (shape.micro_rows && activation_bytes(model, shape) > free_bytes)
        shape = next_smaller_shape(device, shape, wanted);
    return shape;
}

bool check_device_holds(const Device *device, int64_t bytes) {
    if (!device->memory_bytes || bytes <= device->memory_bytes) return true;
    return fail_memory("training needs at least %.2f GB of memory on each device, and %.2f GB is available",
                       (double)bytes / 1e9, (double)device->memory_bytes / 1e9);
}

typedef struct {
    int64_t on_each_device; // the weights, gradients and moments
    int64_t largest;        // of them, whole: a save copies them to the host one at a time
} VariableBytes;

static VariableBytes count_variables(const Config *config, TrainMethod method, const Device *device) {
    Device counter = device_for_counting(device);
    counter.shares_memory = device->shares_memory;
    Model *model = model_outline(config, &counter, method_model_options(method));
    Optimizer *optimizer = optimizer_new_for(model, method.adamw);
    VariableBytes bytes = {.on_each_device = counter.variable_bytes};
    for (size_t i = 0; i < model->base_count; i++) { // what stays in its file may be in bf16, at half the size
        const Parameter *parameter = &model->parameters.items[i];
        if (may_be_mapped(model, parameter)) bytes.on_each_device -= (int64_t)type_bytes(parameter->type) / 2;
    }
    for (size_t i = 0; i < optimizer->groups.count; i++) {
        Type moment = variable_whole_type(optimizer->groups.items[i].moments[FIRST_MOMENT]);
        bytes.largest = MAX(bytes.largest, (int64_t)type_bytes(moment));
    }
    optimizer_free(optimizer);
    model_free(model);
    return bytes;
}

bool check_training_memory(const Config *config, TrainMethod method, Device *device, BatchShape shape) {
    VariableBytes variables = count_variables(config, method, device);
    int64_t batch_bytes = 2 * shape.rows * shape.length * (int64_t)sizeof(int32_t); // inputs and targets
    int64_t for_host = variables.largest + PREFETCH_SLOTS * batch_bytes;
    int64_t for_device = device->is_accelerator ? 0 : variables.on_each_device * device->replicas;
    MemoryInfo memory = memory_now();
    if (!memory_check(memory, (double)(for_host + for_device), "training"))
        return fail_memory("%s: try a smaller model or --total-batch-size", error_message());
    device_share_host_memory(device, memory.available - for_host);
    return check_device_holds(device, variables.on_each_device);
}
