// Our file has each parameter's moments under its own name, so a run can resume on any number of devices.
#include "checkpoint/optimizer_state.h"

#include "checkpoint/load.h"
#include "checkpoint/upstream_optimizer.h"

int checkpoint_processes(const Checkpoint *checkpoint) {
    AUTO_FREE char *stem = checkpoint_sibling(checkpoint, "optim", "");
    return upstream_optimizer_shards(stem);
}

bool checkpoint_has_plain_adamw(const Checkpoint *checkpoint) {
    return !strcmp(json_text(checkpoint->meta, "optimizer"), PLAIN_ADAMW_NAME);
}

bool checkpoint_has_optimizer(const Checkpoint *checkpoint) {
    if (checkpoint_is_lora(checkpoint) || checkpoint_has_plain_adamw(checkpoint)) return false;
    if (checkpoint->is_ours) {
        AUTO_FREE char *path = checkpoint_sibling(checkpoint, "optim", ".safetensors");
        return is_file(path);
    }
    bool is_current_revision = checkpoint->config.has_backout; // upstream's older ones saved other optimizers
    return is_current_revision && checkpoint_processes(checkpoint) > 0;
}

// Reads each member's part of a moment, end to end.
static bool read_moment(const TensorSet *set, const Optimizer *optimizer, const ParameterGroup *group, int moment,
                        char *data) {
    Type type = moment_type(optimizer, group, moment);
    for (size_t i = 0; i < group->members.count; i++) {
        AUTO_FREE char *name =
            format_string("%s.%s", group_parameter(optimizer, group, i)->name, moment_name(optimizer, group, moment));
        const StoredTensor *tensor = find_shaped(set, name, type, type.dims[0]);
        if (!tensor) return false;
        tensor_read(tensor, F32, data + i * type_bytes(type));
    }
    return true;
}

static bool load_moment(const TensorSet *set, const Optimizer *optimizer, const ParameterGroup *group, int moment) {
    size_t bytes = type_bytes(variable_whole_type(group->moments[moment]));
    char *data = pages_new(bytes);
    if (!data) return false;
    bool ok = read_moment(set, optimizer, group, moment, data) && variable_write(group->moments[moment], data);
    pages_free(data, bytes);
    return ok;
}

static bool read_data_state(const TensorSet *set, Ints *data_state) {
    const StoredTensor *tensor = tensors_find(set, DATA_STATE_TENSOR);
    if (!tensor) return fail("the tensor %s is missing", DATA_STATE_TENSOR);
    RESERVE(data_state, (size_t)type_count(tensor->shape));
    data_state->count = type_count(tensor->shape);
    tensor_read(tensor, I32, data_state->items);
    return true;
}

bool checkpoint_load_optimizer(const Checkpoint *checkpoint, Optimizer *optimizer) {
    if (!checkpoint->is_ours) {
        AUTO_FREE char *stem = checkpoint_sibling(checkpoint, "optim", "");
        return load_upstream_optimizer(stem, optimizer);
    }
    AUTO_FREE char *path = checkpoint_sibling(checkpoint, "optim", ".safetensors");
    AUTO(tensors_free) TensorSet set = {0};
    if (!tensors_add_file(&set, path)) return false;
    for (size_t i = 0; i < optimizer->groups.count; i++)
        for (int moment = 0; moment < MOMENT_COUNT; moment++)
            if (!load_moment(&set, optimizer, &optimizer->groups.items[i], moment)) return fail_in("%s", path);
    optimizer->steps = json_integer_value(json_object_get(checkpoint->meta, "optimizer_steps"));
    return true;
}

bool checkpoint_load_data_state(const Checkpoint *checkpoint, Ints *data_state) {
    if (!checkpoint->is_ours) return true;
    AUTO_FREE char *path = checkpoint_sibling(checkpoint, "optim", ".safetensors");
    AUTO(tensors_free) TensorSet set = {0};
    if (!tensors_add_file(&set, path)) return false;
    if (!read_data_state(&set, data_state)) return fail_in("%s", path);
    return true;
}
