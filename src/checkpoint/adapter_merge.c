// Works out what an adapter's tensors do to its base's, and computes the merged matrices.
#include <errno.h>
#include <math.h>

#include "checkpoint/adapter.h"
#include "checkpoint/transformers.h"
#include "formats/safetensors.h"
#include "model/lora.h"
#include "os/system.h"

// What the adapter does to one of the base's tensors.
typedef struct {
    char *name;                      // ours
    const StoredTensor *replacement; // a module that was trained whole, or NULL
    const StoredTensor *a, *b;       // [rank, in] and [out, rank], or NULL
    bool is_embedding;               // whose table is [in, out]
} Change;
typedef ARRAY(Change) Changes;

static void changes_free(Changes *changes) {
    for (size_t i = 0; i < changes->count; i++) free(changes->items[i].name);
    free(changes->items);
}

// The change to the named tensor, made if need be. It takes over the name.
static Change *change_to(Changes *changes, char *name) {
    for (size_t i = 0; i < changes->count; i++) {
        if (strcmp(changes->items[i].name, name) != 0) continue;
        free(name);
        return &changes->items[i];
    }
    PUSH(changes, (Change){.name = name});
    return &changes->items[changes->count - 1];
}

static bool note_tensor(Changes *changes, const Adapter *adapter, const Config *config, const StoredTensor *tensor) {
    typedef enum { FACTOR_A, FACTOR_B, WHOLE } Kind;
    static const struct {
        const char *ending, *parameter;
        Kind kind;
        bool is_embedding;
    } ENDINGS[] = {
        {LORA_A_SUFFIX, "weight", FACTOR_A, false},
        {LORA_B_SUFFIX, "weight", FACTOR_B, false},
        {".lora_embedding_A", "weight", FACTOR_A, true},
        {".lora_embedding_B", "weight", FACTOR_B, true},
        {".base_layer.weight", "weight", WHOLE, false},
        {".base_layer.bias", "bias", WHOLE, false},
        {".weight", "weight", WHOLE, false},
        {".bias", "bias", WHOLE, false},
    };
    const char *name = tensor->name;
    if (starts_with(name, PEFT_PREFIX)) name += strlen(PEFT_PREFIX);
    for (int i = 0; i < COUNT_OF(ENDINGS); i++) {
        if (!ends_with(name, ENDINGS[i].ending)) continue;
        int module_size = (int)(strlen(name) - strlen(ENDINGS[i].ending));
        AUTO_FREE char *target = format_string("%.*s.%s", module_size, name, ENDINGS[i].parameter);
        char *ours = adapter->has_our_names ? format_string("%s", target) : our_tensor_name(config, target);
        Change *change = change_to(changes, ours);
        if (ENDINGS[i].kind == FACTOR_A) change->a = tensor;
        if (ENDINGS[i].kind == FACTOR_B) change->b = tensor;
        if (ENDINGS[i].kind == WHOLE) change->replacement = tensor;
        if (ENDINGS[i].is_embedding) change->is_embedding = true;
        return true;
    }
    return fail("the tensor %s is not one of plain LoRA's", tensor->name);
}

// PEFT changes a module by itself, even if another shares its weight.
static void untie_if_changed(const Changes *changes, Config *config, TensorSet *weights) {
    const char *embedding = config->architecture->embedding;
    const StoredTensor *table = tensors_find(weights, embedding);
    if (!config->has_tied_head || !table) return;
    for (size_t i = 0; i < changes->count; i++) {
        if (strcmp(changes->items[i].name, embedding) != 0 && strcmp(changes->items[i].name, HEAD_TENSOR) != 0)
            continue;
        StoredTensor head = *table;
        head.name = HEAD_TENSOR;
        PUSH(&weights->tensors, head);
        config->has_tied_head = false;
        return;
    }
}

static bool is_stored_inputs_first(const Change *change, const Config *config) {
    return change->is_embedding || (config->architecture->has_inputs_first && strcmp(change->name, HEAD_TENSOR) != 0);
}

static bool check_change(const Change *change, const Config *config, const TensorSet *weights) {
    const StoredTensor *base = tensors_find(weights, change->name);
    if (!base) return fail("it changes %s, which its base model does not have", change->name);
    if (change->replacement && !same_shape(change->replacement->shape, base->shape))
        return fail("its %s is %s, and its base model's is %s", change->name,
                    shape_name(change->replacement->shape).text, shape_name(base->shape).text);
    if (!change->a && !change->b) return true;
    if (!change->a || !change->b) return fail("it has only one of the two matrices for %s", change->name);

    Type a = change->a->shape, b = change->b->shape;
    Type product =
        is_stored_inputs_first(change, config) ? TYPE(F32, a.dims[1], b.dims[0]) : TYPE(F32, b.dims[0], a.dims[1]);
    if (a.rank == 2 && b.rank == 2 && a.dims[0] > 0 && a.dims[0] == b.dims[1] && same_shape(product, base->shape))
        return true;
    return fail("its matrices %s and %s do not fit %s, which is %s in its base model", shape_name(a).text,
                shape_name(b).text, change->name, shape_name(base->shape).text);
}

// The scale depends on the rank, so settings that belong to another adapter would give the wrong model.
static bool check_rank(const Change *change, const Adapter *adapter) {
    if (!change->a || !adapter->ranks.count) return true;
    int64_t rank = change->a->shape.dims[0];
    for (size_t i = 0; i < adapter->ranks.count; i++)
        if (adapter->ranks.items[i] == rank) return true;
    return fail("its matrices for %s have rank %lld, which is not the r or rank_pattern of its " ADAPTER_CONFIG_FILE,
                change->name, (long long)rank);
}

// row += factor * other. In blocks of a fixed size, which the compiler vectorizes.
static void add_scaled(float *restrict row, const float *restrict other, float factor, int64_t size) {
    enum { BLOCK = 8 };
    int64_t i = 0;
    for (; i + BLOCK <= size; i += BLOCK)
        for (int j = 0; j < BLOCK; j++) row[i + j] += factor * other[i + j];
    for (; i < size; i++) row[i] += factor * other[i];
}

static StoredTensor transposed(StoredTensor matrix) {
    StoredTensor result = matrix;
    for (int axis = 0; axis < 2; axis++) {
        result.shape.dims[axis] = matrix.shape.dims[1 - axis];
        result.strides[axis] = matrix.strides[1 - axis];
    }
    return result;
}

// weight [rows, columns] += scale * left [rows, rank] times right [rank, columns]
static bool add_product(float *weight, StoredTensor left, StoredTensor right, float scale) {
    int64_t rows = left.shape.dims[0], rank = left.shape.dims[1], columns = right.shape.dims[1];
    size_t bytes = (size_t)(rank * (rows + columns)) * sizeof(float);
    float *left_values = pages_new(bytes);
    if (!left_values) return false;
    float *right_values = left_values + rows * rank;
    tensor_read(&left, F32, left_values);
    tensor_read(&right, F32, right_values);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t k = 0; k < rank; k++)
            add_scaled(weight + row * columns, right_values + k * columns, scale * left_values[row * rank + k],
                       columns);
    pages_free(left_values, bytes);
    return true;
}

static bool add_low_rank_update(float *weight, const Change *change, const Adapter *adapter, const Config *config) {
    double rank = (double)change->a->shape.dims[0];
    float scale = (float)(adapter->alpha / (adapter->is_rank_stabilized ? sqrt(rank) : rank));
    if (is_stored_inputs_first(change, config))
        return add_product(weight, transposed(*change->a), transposed(*change->b), scale);
    return add_product(weight, *change->b, *change->a, scale);
}

static bool write_merged(NewFile *file, const Change *change, const Adapter *adapter, const Config *config,
                         const TensorSet *weights) {
    const StoredTensor *start = change->replacement ? change->replacement : tensors_find(weights, change->name);
    size_t bytes = type_bytes(with_dtype(start->shape, F32));
    float *weight = pages_new(bytes);
    if (!weight) return false;
    tensor_read(start, F32, weight);
    tensor_drop_pages(start);
    bool ok = !change->a || add_low_rank_update(weight, change, adapter, config);
    if (ok) new_file_write(file, weight, bytes);
    pages_free(weight, bytes);
    return ok;
}

static void remove_tensor(TensorSet *set, const char *name) {
    size_t index = (size_t)(tensors_find(set, name) - set->tensors.items);
    set->tensors.count--;
    set->tensors.items[index] = set->tensors.items[set->tensors.count];
}

// The merged tensors go to a temporary file, which is mapped and then deleted. So they take no more memory than a
// checkpoint's do, and load in the same way.
static bool merge_changes(const Changes *changes, const Adapter *adapter, const Config *config, TensorSet *weights) {
    AUTO_FREE TensorEntry *entries = NEW(TensorEntry, changes->count);
    for (size_t i = 0; i < changes->count; i++) {
        const char *name = changes->items[i].name;
        entries[i] = (TensorEntry){.name = name, .type = with_dtype(tensors_find(weights, name)->shape, F32)};
    }
    AUTO_FREE char *path = path_join(environment("TMPDIR") ? environment("TMPDIR") : "/tmp", "nanochat-merged-adapter");
    AUTO(new_file_close) NewFile file = {0};
    if (!new_file_open(&file, path)) return false;
    safetensors_write_header(&file, entries, changes->count);
    for (size_t i = 0; i < changes->count; i++)
        if (!write_merged(&file, &changes->items[i], adapter, config, weights)) return false;
    // Only this process reads the file, so nothing waits for the disk unless there is an error to report.
    bool is_written = !file.error && fflush(file.stream) == 0;
    if (!is_written) {
        if (!file.error) file.error = errno;
        return new_file_finish(&file);
    }

    for (size_t i = 0; i < changes->count; i++) remove_tensor(weights, changes->items[i].name);
    return tensors_add_file(weights, file.temporary);
}

static bool list_changes(const Adapter *adapter, Config *config, TensorSet *weights, Changes *changes) {
    if (!adapter->tensors.tensors.count) return fail("it has no tensors");
    for (size_t i = 0; i < adapter->tensors.tensors.count; i++)
        if (!note_tensor(changes, adapter, config, &adapter->tensors.tensors.items[i])) return false;
    untie_if_changed(changes, config, weights);
    for (size_t i = 0; i < changes->count; i++) {
        if (!check_change(&changes->items[i], config, weights)) return false;
        if (!check_rank(&changes->items[i], adapter)) return false;
    }
    return true;
}

bool adapter_apply(const Adapter *adapter, const char *name, Config *config, TensorSet *weights) {
    AUTO(changes_free) Changes changes = {0};
    if (!list_changes(adapter, config, weights, &changes)) return fail_in("the adapter %s", name);
    if (!merge_changes(&changes, adapter, config, weights)) return fail_in("merging the adapter %s in $TMPDIR", name);
    return true;
}
