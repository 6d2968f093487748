#include "checkpoint/save.h"

#include <errno.h>
#include <math.h>
#include <unistd.h>

#include "formats/safetensors.h"
#include "tokenizer/store.h"

static bool is_finite(const void *data, Type type) {
    bool finite = true;
    for (int64_t i = 0, count = type_count(type); i < count; i++)
        finite &=
            isfinite(type.dtype == F32 ? ((const float *)data)[i] : bf16_to_float(((const uint16_t *)data)[i])) != 0;
    return finite;
}

// The parameters, and then each group's two moments.
static size_t variable_count(const Optimizer *optimizer) {
    return optimizer->model->parameters.count + 2 * optimizer->groups.count;
}

static Variable *variable_at(const Optimizer *optimizer, size_t index) {
    size_t parameters = optimizer->model->parameters.count;
    return index < parameters ? optimizer->model->parameters.items[index].variable
                              : optimizer->groups.items[(index - parameters) / 2].moments[(index - parameters) % 2];
}

static size_t variable_bytes(const Optimizer *optimizer, size_t index) {
    return type_bytes(variable_whole_type(variable_at(optimizer, index)));
}

static void *copy_variable(const Optimizer *optimizer, size_t index) {
    void *data = pages_new(variable_bytes(optimizer, index));
    if (!data || variable_read(variable_at(optimizer, index), data)) return data;
    pages_free(data, variable_bytes(optimizer, index));
    return NULL;
}

Snapshot snapshot_new(const Optimizer *optimizer, const Tokenizer *tokenizer, const Ints *data_state, int64_t step,
                      const json_t *notes) {
    Snapshot snapshot = {optimizer, tokenizer, .step = step};
    snapshot.meta =
        json_pack("{s:s, s:i, s:I, s:o, s:s, s:I}", "format", CHECKPOINT_FORMAT, "version", CHECKPOINT_VERSION, "step",
                  (json_int_t)step, "model_config", config_to_json(&optimizer->model->config), "tokenizer_fingerprint",
                  tokenizer_fingerprint(tokenizer).hex, "optimizer_steps", (json_int_t)optimizer->steps);
    AUTO_JSON json_t *own = json_deep_copy(notes); // so that threads share nothing
    json_object_update(snapshot.meta, own);
    ints_append(&snapshot.data_state, data_state->items, data_state->count);
    return snapshot;
}

void snapshot_free(Snapshot *snapshot) {
    for (size_t i = 0; snapshot->copies && i < variable_count(snapshot->optimizer); i++)
        pages_free(snapshot->copies[i], variable_bytes(snapshot->optimizer, i));
    free(snapshot->copies);
    ints_free(&snapshot->data_state);
    json_decref(snapshot->meta);
    *snapshot = (Snapshot){0};
}

int64_t snapshot_bytes(const Snapshot *snapshot) {
    size_t bytes = 0;
    for (size_t i = 0; i < variable_count(snapshot->optimizer); i++) bytes += variable_bytes(snapshot->optimizer, i);
    return (int64_t)bytes;
}

bool snapshot_copy(Snapshot *snapshot) {
    snapshot->copies = NEW(void *, variable_count(snapshot->optimizer));
    for (size_t i = 0; i < variable_count(snapshot->optimizer); i++) {
        snapshot->copies[i] = copy_variable(snapshot->optimizer, i);
        if (!snapshot->copies[i]) return false;
    }
    return true;
}

static bool write_variable(NewFile *file, const Snapshot *snapshot, size_t index, size_t bytes, const char *name) {
    Type type = variable_whole_type(variable_at(snapshot->optimizer, index));
    void *data = snapshot->copies ? snapshot->copies[index] : copy_variable(snapshot->optimizer, index);
    bool ok = data && (is_finite(data, type) || fail("%s " NOT_FINITE, name));
    if (ok) new_file_write(file, data, bytes);
    if (!snapshot->copies) pages_free(data, type_bytes(type));
    return ok;
}

static bool write_weights(NewFile *file, const Snapshot *snapshot) {
    const Model *model = snapshot->optimizer->model;
    const Parameter *parameters = model->parameters.items;
    AUTO_FREE TensorEntry *entries = NEW(TensorEntry, model->parameters.count);
    for (size_t i = 0; i < model->parameters.count; i++)
        entries[i] = (TensorEntry){parameters[i].name, parameters[i].type, NULL};
    safetensors_write_header(file, entries, model->parameters.count);
    for (size_t i = 0; i < model->parameters.count; i++)
        if (!write_variable(file, snapshot, i, type_bytes(parameters[i].type), parameters[i].name)) return false;
    return true;
}

static bool write_optimizer(NewFile *file, const Snapshot *snapshot) {
    const Optimizer *optimizer = snapshot->optimizer;
    const Ints *data_state = &snapshot->data_state;
    const Model *model = optimizer->model;
    AUTO(strings_free) Strings names = {0};
    AUTO_FREE TensorEntry *entries = NEW(TensorEntry, 2 * model->parameters.count + 1);
    for (size_t at = 0; at < 2 * optimizer->groups.count; at++) {
        const ParameterGroup *group = &optimizer->groups.items[at / 2];
        for (size_t i = 0; i < group->members.count; i++) {
            char *name = format_string("%s.%s", model->parameters.items[group->members.items[i]].name,
                                       moment_name(optimizer, group, (int)(at % 2)));
            entries[names.count] = (TensorEntry){name, moment_type(optimizer, group, (int)(at % 2)), NULL};
            PUSH(&names, name);
        }
    }
    entries[names.count] = (TensorEntry){DATA_STATE_TENSOR, TYPE(I32, (int64_t)data_state->count), NULL};
    safetensors_write_header(file, entries, names.count + 1);
    for (size_t at = 0; at < 2 * optimizer->groups.count; at++) {
        const ParameterGroup *group = &optimizer->groups.items[at / 2];
        size_t bytes = group->members.count * type_bytes(moment_type(optimizer, group, (int)(at % 2)));
        if (!write_variable(file, snapshot, model->parameters.count + at, bytes, "the optimizer's state")) return false;
    }
    new_file_write(file, data_state->items, data_state->count * sizeof(int32_t));
    return true;
}

bool checkpoint_save(const char *folder, const Snapshot *snapshot, const Ints *replaced) {
    enum { TOKENIZER, OPTIMIZER, WEIGHTS, META, FILES }; // in the order that they appear
    char *paths[FILES] = {path_join(folder, TOKENIZER_FILE), step_path(folder, "optim", snapshot->step, "safetensors"),
                          step_path(folder, "model", snapshot->step, "safetensors"),
                          step_path(folder, "meta", snapshot->step, "json")};
    NewFile files[FILES] = {0};
    // Every host must help to gather the state, but only the first writes it.
    int count = snapshot->optimizer->model->device->host ? 0 : FILES;
    bool ok = true;
    for (int i = 0; i < count && ok; i++) ok = new_file_open(&files[i], paths[i]);
    if (ok) {
        tokenizer_write(snapshot->tokenizer, &files[TOKENIZER]);
        json_write(&files[META], snapshot->meta);
    }
    ok = ok && write_weights(&files[WEIGHTS], snapshot) && write_optimizer(&files[OPTIMIZER], snapshot);
    for (int i = 0; i < count && ok; i++) ok = new_file_finish(&files[i]);
    for (size_t i = 0; i < replaced->count && count && ok; i++) ok = checkpoint_remove(folder, replaced->items[i]);
    for (int i = 0; i < FILES; i++) {
        ok = ok && (!count || new_file_commit(&files[i]));
        new_file_close(&files[i]);
        free(paths[i]);
    }
    return ok;
}

bool checkpoint_remove(const char *folder, int64_t step) {
    static const char *const parts[][2] = {{"meta", "json"}, {"model", "safetensors"}, {"optim", "safetensors"}};
    for (int i = 0; i < COUNT_OF(parts); i++) {
        AUTO_FREE char *path = step_path(folder, parts[i][0], step, parts[i][1]);
        if (unlink(path) && errno != ENOENT) return cannot("remove", path);
    }
    return true;
}
