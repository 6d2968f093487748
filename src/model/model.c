// Finds and frees a model's parameters.
#include "model/model.h"

void model_free(Model *model) {
    if (!model) return;
    for (size_t i = 0; i < model->parameters.count; i++) {
        variable_free(model->parameters.items[i].variable);
        variable_free(model->parameters.items[i].packed);
        variable_free(model->parameters.items[i].scales);
        variable_free(model->parameters.items[i].rough);
    }
    free(model->parameters.items);
    for (RopeTable table = 0; table < ROPE_TABLES; table++) variable_free(model->rope[table]);
    tensors_free(&model->files);
    free(model);
}

Parameter *model_parameter(const Model *model, const char *name) {
    for (size_t i = 0; i < model->parameters.count; i++)
        if (!strcmp(model->parameters.items[i].name, name)) return &model->parameters.items[i];
    return NULL;
}
