// Writes a step's four files: the tokenizer, the optimizer's state, the weights and the metadata.
#include "checkpoint/save.h"

#include <errno.h>
#include <math.h>
#include <unistd.h>

#include "checkpoint/damage.h"
#include "formats/safetensors.h"
#include "tokenizer/store.h"

static bool is_finite(const void *data, Type type) {
    int64_t count = type_count(type);
    for (int64_t i = 0; i < count; i++) {
        float value = type.dtype == F32 ? ((const float *)data)[i] : bf16_to_float(((const uint16_t *)data)[i]);
        if (!isfinite(value)) return false;
    }
    return true;
}

// Frozen parameters are not saved.
static const Parameter *saved_parameters(const Model *model) {
    return model->parameters.items + model_first_trained(model);
}

static size_t saved_count(const Model *model) { return model->parameters.count - model_first_trained(model); }

// A snapshot numbers its variables: those parameters, and then each group's moments.
static size_t moment_index(const Optimizer *optimizer, size_t group, int moment) {
    return saved_count(optimizer->model) + group * MOMENT_COUNT + moment;
}

static size_t variable_count(const Optimizer *optimizer) { return moment_index(optimizer, optimizer->groups.count, 0); }

static Variable *variable_at(const Optimizer *optimizer, size_t index) {
    const Model *model = optimizer->model;
    if (index < saved_count(model)) return saved_parameters(model)[index].variable;
    size_t among_moments = index - saved_count(model);
    return optimizer->groups.items[among_moments / MOMENT_COUNT].moments[among_moments % MOMENT_COUNT];
}

static size_t variable_bytes(const Optimizer *optimizer, size_t index) {
    return type_bytes(variable_whole_type(variable_at(optimizer, index)));
}

static void *copy_to_host(const Optimizer *optimizer, size_t index) {
    void *data = pages_new(variable_bytes(optimizer, index));
    if (!data) return NULL;
    if (variable_read(variable_at(optimizer, index), data)) return data;
    pages_free(data, variable_bytes(optimizer, index));
    return NULL;
}

Snapshot snapshot_new(const Optimizer *optimizer, const Tokenizer *tokenizer, const Ints *data_state, int64_t step,
                      const json_t *notes) {
    LoraOptions lora = optimizer->model->options.lora;
    json_t *meta = json_object();
    json_object_set_new(meta, "format", json_string(lora.rank ? LORA_FORMAT : CHECKPOINT_FORMAT));
    json_object_set_new(meta, "version", json_integer(lora.rank ? LORA_VERSION : CHECKPOINT_VERSION));
    if (lora.rank) {
        json_object_set_new(meta, "lora_rank", json_integer(lora.rank));
        json_object_set_new(meta, "lora_alpha", json_real(lora.alpha));
    }
    if (optimizer->adamw.is_used) json_object_set_new(meta, "optimizer", json_string(PLAIN_ADAMW_NAME));
    json_object_set_new(meta, "step", json_integer(step));
    json_object_set_new(meta, "model_config", config_to_json(&optimizer->model->config));
    json_object_set_new(meta, "tokenizer_fingerprint", json_string(tokenizer_fingerprint(tokenizer).hex));
    json_object_set_new(meta, "optimizer_steps", json_integer(optimizer->steps));
    json_object_update_new(meta, json_deep_copy(notes)); // a copy, so that the saving thread shares nothing

    Snapshot snapshot = {.optimizer = optimizer, .tokenizer = tokenizer, .step = step, .meta = meta};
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
        snapshot->copies[i] = copy_to_host(snapshot->optimizer, i);
        if (!snapshot->copies[i]) return false;
    }
    return true;
}

// Writes the first `bytes` of a variable, which leaves out the matrices that pad a stack of Muon's.
static bool write_variable(NewFile *file, const Snapshot *snapshot, size_t index, size_t bytes, const char *name) {
    Type type = variable_whole_type(variable_at(snapshot->optimizer, index));
    void *data = snapshot->copies ? snapshot->copies[index] : copy_to_host(snapshot->optimizer, index);
    if (!data) return false;
    bool finite = is_finite(data, type);
    if (finite) new_file_write(file, data, bytes);
    if (!snapshot->copies) pages_free(data, type_bytes(type));
    if (!finite) return fail("%s " NOT_FINITE, name);
    return true;
}

static bool write_weights(NewFile *file, const Snapshot *snapshot) {
    const Model *model = snapshot->optimizer->model;
    const Parameter *parameters = saved_parameters(model);
    size_t count = saved_count(model);
    AUTO_FREE TensorEntry *entries = NEW(TensorEntry, count);
    for (size_t i = 0; i < count; i++)
        entries[i] = (TensorEntry){.name = parameters[i].name, .type = parameters[i].type};
    safetensors_write_header(file, entries, count);
    for (size_t i = 0; i < count; i++)
        if (!write_variable(file, snapshot, i, type_bytes(parameters[i].type), parameters[i].name)) return false;
    return true;
}

// A stack of moments is listed as one tensor for each member, so the file does not depend on the grouping.
static void write_optimizer_header(NewFile *file, const Snapshot *snapshot) {
    const Optimizer *optimizer = snapshot->optimizer;
    AUTO(strings_free) Strings names = {0};
    AUTO_FREE TensorEntry *entries = NEW(TensorEntry, MOMENT_COUNT * optimizer->model->parameters.count + 1);
    for (size_t g = 0; g < optimizer->groups.count; g++) {
        const ParameterGroup *group = &optimizer->groups.items[g];
        for (int moment = 0; moment < MOMENT_COUNT; moment++) {
            const char *suffix = moment_name(optimizer, group, moment);
            for (size_t i = 0; i < group->members.count; i++) {
                char *name = format_string("%s.%s", group_parameter(optimizer, group, i)->name, suffix);
                entries[names.count] = (TensorEntry){.name = name, .type = moment_type(optimizer, group, moment)};
                PUSH(&names, name);
            }
        }
    }
    entries[names.count] =
        (TensorEntry){.name = DATA_STATE_TENSOR, .type = TYPE(I32, (int64_t)snapshot->data_state.count)};
    safetensors_write_header(file, entries, names.count + 1);
}

static bool write_optimizer(NewFile *file, const Snapshot *snapshot) {
    const Optimizer *optimizer = snapshot->optimizer;
    write_optimizer_header(file, snapshot);
    for (size_t g = 0; g < optimizer->groups.count; g++) {
        const ParameterGroup *group = &optimizer->groups.items[g];
        for (int moment = 0; moment < MOMENT_COUNT; moment++) {
            size_t bytes = group->members.count * type_bytes(moment_type(optimizer, group, moment));
            size_t index = moment_index(optimizer, g, moment);
            if (!write_variable(file, snapshot, index, bytes, "the optimizer's state")) return false;
        }
    }
    new_file_write(file, snapshot->data_state.items, snapshot->data_state.count * sizeof(int32_t));
    return true;
}

enum { TOKENIZER, OPTIMIZER, WEIGHTS, META, FILE_COUNT }; // in the order that they appear in the folder

static bool write_variables(NewFile *files, const Snapshot *snapshot) {
    return write_weights(&files[WEIGHTS], snapshot) && write_optimizer(&files[OPTIMIZER], snapshot);
}

static void write_metadata(NewFile *files, const Snapshot *snapshot) {
    Fingerprint weights = hasher_result(files[WEIGHTS].hasher);
    Fingerprint optimizer = hasher_result(files[OPTIMIZER].hasher);
    AUTO_JSON json_t *meta = json_copy(snapshot->meta);
    json_object_set_new(meta, CHECKSUMS_KEY, json_pack("{s:s, s:s}", "model", weights.hex, "optim", optimizer.hex));
    json_write(&files[META], meta);
}

static bool write_files(NewFile *files, char *const *paths, const char *folder, const Snapshot *snapshot,
                        const Ints *replaced) {
    for (int i = 0; i < FILE_COUNT; i++)
        if (!new_file_open(&files[i], paths[i])) return false;
    tokenizer_write(snapshot->tokenizer, &files[TOKENIZER]);
    files[WEIGHTS].hasher = hasher_new();
    files[OPTIMIZER].hasher = hasher_new();
    if (!write_variables(files, snapshot)) return false;
    write_metadata(files, snapshot);
    for (int i = 0; i < FILE_COUNT; i++)
        if (!new_file_finish(&files[i])) return false;

    // Everything is on disk under temporary names. Only now does the folder change.
    for (size_t i = 0; i < replaced->count; i++)
        if (!checkpoint_remove(folder, replaced->items[i])) return false;
    for (int i = 0; i < FILE_COUNT; i++)
        if (!new_file_commit(&files[i])) return false;
    return true;
}

bool checkpoint_save(const char *folder, const Snapshot *snapshot, const Ints *replaced) {
    NewFile files[FILE_COUNT] = {0};
    // The other hosts of a pod must help to gather the sharded state. Their files are never opened, and drop it.
    bool is_first_host = snapshot->optimizer->model->device->host == 0;
    if (!is_first_host) return write_variables(files, snapshot);

    char *paths[FILE_COUNT] = {
        [TOKENIZER] = path_join(folder, TOKENIZER_FILE),
        [OPTIMIZER] = step_path(folder, "optim", snapshot->step, "safetensors"),
        [WEIGHTS] = step_path(folder, "model", snapshot->step, "safetensors"),
        [META] = step_path(folder, "meta", snapshot->step, "json"),
    };
    bool ok = write_files(files, paths, folder, snapshot, replaced);
    for (int i = 0; i < FILE_COUNT; i++) {
        new_file_close(&files[i]);
        free(paths[i]);
    }
    return ok;
}

// The metadata goes first, so that a step that is half removed does not count as one.
bool checkpoint_remove(const char *folder, int64_t step) {
    static const struct {
        const char *part, *ending;
    } FILES[] = {{"meta", "json"}, {"model", "safetensors"}, {"optim", "safetensors"}};
    for (int i = 0; i < COUNT_OF(FILES); i++) {
        AUTO_FREE char *path = step_path(folder, FILES[i].part, step, FILES[i].ending);
        if (unlink(path) != 0 && errno != ENOENT) return cannot("remove", path);
    }
    return true;
}
