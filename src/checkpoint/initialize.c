// Draws each parameter on the host, and then loads it as if it came from a file. Each has its own stream of random
// numbers, so a seed gives the same weights on every device.
#include "checkpoint/initialize.h"

#include "base/random.h"
#include "checkpoint/load.h"

static float draw(Init init, Random *random, int64_t index, int64_t count) {
    if (init.kind == INIT_NORMAL) return (float)(init.mean + init.deviation * random_normal(random));
    double fraction = init.kind == INIT_UNIFORM ? random_uniform(random) : (double)index / (double)MAX(count - 1, 1);
    return (float)(init.from + (init.to - init.from) * fraction);
}

static bool initialize_parameter(Model *model, Parameter *parameter, Random random, Pool *pool) {
    void *data = pages_new(type_bytes(parameter->type));
    if (!data) return false;
    int64_t count = type_count(parameter->type);
    for (int64_t i = 0; i < count; i++) {
        float value = draw(parameter->init, &random, i, count);
        if (parameter->type.dtype == BF16)
            ((uint16_t *)data)[i] = bf16_from_float(value);
        else
            ((float *)data)[i] = value;
    }
    StoredTensor drawn = tensor_in_memory(parameter->name, parameter->type, data);
    TensorSet set = {.tensors = {.items = &drawn, .count = 1}};
    bool ok = load_parameter(model, parameter, &set, pool);
    pages_free(data, type_bytes(parameter->type));
    return ok;
}

static bool initialize_from(Model *model, size_t first, uint64_t seed) {
    Pool *pool = loading_pool(model);
    bool ok = true;
    for (size_t i = first; ok && i < model->parameters.count; i++)
        ok = initialize_parameter(model, &model->parameters.items[i], random_stream(seed, i), pool);
    pool_free(pool);
    return ok;
}

bool model_initialize(Model *model, uint64_t seed) { return initialize_from(model, 0, seed); }

bool model_initialize_adapter(Model *model, uint64_t seed) { return initialize_from(model, model->base_count, seed); }
