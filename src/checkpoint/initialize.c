#include "checkpoint/initialize.h"

#include "base/random.h"
#include "checkpoint/load.h"

static float draw(Init init, Random *random, int64_t index, int64_t count) {
    if (init.kind == INIT_NORMAL) return (float)(init.mean + init.deviation * random_normal(random));
    double fraction = init.kind == INIT_UNIFORM ? random_uniform(random) : (double)index / (double)MAX(count - 1, 1);
    return (float)(init.from + (init.to - init.from) * fraction);
}

bool model_initialize(Model *model, uint64_t seed) {
    bool ok = true;
    Pool *pool = loading_pool(model);
    for (size_t p = 0; p < model->parameters.count && ok; p++) {
        Parameter *parameter = &model->parameters.items[p];
        Random random = random_stream(seed, p);
        void *data = pages_new(type_bytes(parameter->type));
        for (int64_t i = 0, count = type_count(parameter->type); data && i < count; i++) {
            float value = draw(parameter->init, &random, i, count);
            if (parameter->type.dtype == BF16)
                ((uint16_t *)data)[i] = bf16_from_float(value);
            else
                ((float *)data)[i] = value;
        }
        StoredTensor drawn = tensor_in_memory(parameter->name, parameter->type, data);
        ok = data && load_parameter(model, parameter, &(TensorSet){.tensors = {&drawn, 1, 1}}, pool);
        pages_free(data, type_bytes(parameter->type));
    }
    pool_free(pool);
    return ok;
}
