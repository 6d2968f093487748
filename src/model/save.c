#include "model/save.h"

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

static bool write_variable(NewFile *file, Variable *variable, size_t bytes, const char *name) {
    Type type = variable_whole_type(variable);
    void *data = pages_new(type_bytes(type));
    bool ok = data && variable_read(variable, data) &&
              (is_finite(data, type) || fail("%s is no longer finite, so nothing was saved", name));
    if (ok) new_file_write(file, data, bytes);
    pages_free(data, type_bytes(type));
    return ok;
}

static bool write_weights(NewFile *file, const Model *model) {
    const Parameter *parameters = model->parameters.items;
    AUTO_FREE TensorEntry *entries = NEW(TensorEntry, model->parameters.count);
    for (size_t i = 0; i < model->parameters.count; i++)
        entries[i] = (TensorEntry){parameters[i].name, parameters[i].type, NULL};
    safetensors_write_header(file, entries, model->parameters.count);
    for (size_t i = 0; i < model->parameters.count; i++)
        if (!write_variable(file, parameters[i].variable, type_bytes(parameters[i].type), parameters[i].name))
            return false;
    return true;
}

static bool write_optimizer(NewFile *file, const Optimizer *optimizer, const Ints *data_state) {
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
        if (!write_variable(file, group->moments[at % 2], bytes, "the optimizer's state")) return false;
    }
    new_file_write(file, data_state->items, data_state->count * sizeof(int32_t));
    return true;
}

static void write_meta(NewFile *file, Snapshot snapshot) {
    AUTO_JSON json_t *meta =
        json_pack("{s:s, s:i, s:I, s:o, s:s, s:I}", "format", CHECKPOINT_FORMAT, "version", CHECKPOINT_VERSION, "step",
                  (json_int_t)snapshot.step, "model_config", config_to_json(&snapshot.optimizer->model->config),
                  "tokenizer_fingerprint", tokenizer_fingerprint(snapshot.tokenizer).hex, "optimizer_steps",
                  (json_int_t)snapshot.optimizer->steps);
    json_object_update(meta, (json_t *)snapshot.notes);
    json_write(file, meta);
}

bool checkpoint_save(const char *folder, Snapshot snapshot, const Ints *replaced) {
    enum { TOKENIZER, OPTIMIZER, WEIGHTS, META, FILES }; // in the order that they appear
    char *paths[FILES] = {path_join(folder, TOKENIZER_FILE), step_path(folder, "optim", snapshot.step, "safetensors"),
                          step_path(folder, "model", snapshot.step, "safetensors"),
                          step_path(folder, "meta", snapshot.step, "json")};
    NewFile files[FILES] = {0};
    // Every host must help to gather the state, but only the first writes it.
    int count = snapshot.optimizer->model->device->host ? 0 : FILES;
    bool ok = true;
    for (int i = 0; i < count && ok; i++) ok = new_file_open(&files[i], paths[i]);
    if (ok) {
        tokenizer_write(snapshot.tokenizer, &files[TOKENIZER]);
        write_meta(&files[META], snapshot);
    }
    ok = ok && write_weights(&files[WEIGHTS], snapshot.optimizer->model) &&
         write_optimizer(&files[OPTIMIZER], snapshot.optimizer, snapshot.data_state);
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
        if (unlink(path) && errno != ENOENT) return fail_errno("cannot remove %s", path);
    }
    return true;
}
