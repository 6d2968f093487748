// Reads the state_dict that each rank of upstream's optimizer saves: {"state": {index: {name: tensor}}, ...}.
//
// Indices count AdamW's parameters by role, and then Muon's by shape. A stack of Muon's moments goes under the index of
// its first matrix. The ranks shard a moment along its first axis, unless it is small; then each has all of it.
#include "checkpoint/upstream_optimizer.h"

#include "formats/tensors.h"

typedef struct {
    TensorSet *ranks;
    int count;
} Shards;

static char *shard_path(const char *stem, int rank) { return format_string("%s_rank%d.pt", stem, rank); }

int upstream_optimizer_shards(const char *stem) {
    for (int count = 0;; count++) {
        AUTO_FREE char *path = shard_path(stem, count);
        if (!is_file(path)) return count;
    }
}

static bool comes_before(const Parameter *a, const Parameter *b) {
    if (a->role != b->role) return a->role < b->role;
    if (a->role != ROLE_MATRIX || same_shape(a->type, b->type)) return a < b; // in the order declared
    if (a->type.dims[0] != b->type.dims[0]) return a->type.dims[0] < b->type.dims[0];
    return a->type.dims[1] < b->type.dims[1];
}

static int upstream_index(const Model *model, const Parameter *parameter) {
    int index = 0;
    for (size_t i = 0; i < model->parameters.count; i++)
        if (comes_before(&model->parameters.items[i], parameter)) index++;
    return index;
}

// Concatenates the ranks' parts of a tensor until it has `rows`. What comes after is padding, or the same again.
static bool concatenate_parts(Shards shards, const char *name, Type whole, int64_t rows, float *out) {
    int64_t row_size = type_span(whole, 1, whole.rank);
    int64_t done = 0;
    for (int rank = 0; rank < shards.count && done < rows; rank++) {
        const StoredTensor *found = tensors_find(&shards.ranks[rank], name);
        if (!found || !same_shape(with_dim(found->shape, 0, whole.dims[0]), whole))
            return fail("%s is missing or misshapen in rank %d: only the current revision's optimizer can be read",
                        name, rank);
        StoredTensor part = *found;
        part.shape.dims[0] = MIN(part.shape.dims[0], rows - done);
        tensor_read(&part, F32, out + done * row_size);
        done += part.shape.dims[0];
    }
    if (done < rows)
        return fail("%s has %lld of its %lld rows: a rank's file is missing", name, (long long)done, (long long)rows);
    return true;
}

static bool load_moment(Shards shards, const Optimizer *optimizer, const ParameterGroup *group, int moment) {
    const Parameter *first = group_parameter(optimizer, group, 0);
    AUTO_FREE char *name =
        format_string("state.%d.%s", upstream_index(optimizer->model, first), moment_name(optimizer, group, moment));
    Type whole = variable_whole_type(group->moments[moment]);
    int64_t rows = first->role == ROLE_MATRIX ? (int64_t)group->members.count : whole.dims[0];
    float *data = pages_new(type_bytes(whole));
    if (!data) return false;
    bool ok = concatenate_parts(shards, name, whole, rows, data) && variable_write(group->moments[moment], data);
    pages_free(data, type_bytes(whole));
    return ok;
}

static bool load_state(Shards shards, Optimizer *optimizer) {
    for (size_t i = 0; i < optimizer->groups.count; i++)
        for (int moment = 0; moment < MOMENT_COUNT; moment++)
            if (!load_moment(shards, optimizer, &optimizer->groups.items[i], moment)) return false;
    const StoredTensor *step = tensors_find(&shards.ranks[0], "state.0.step");
    int32_t steps = 0;
    if (step && type_count(step->shape) == 1) tensor_read(step, I32, &steps);
    if (steps <= 0) return fail("it has no count of steps");
    optimizer->steps = steps;
    return true;
}

static void shards_free(Shards *shards) {
    for (int rank = 0; rank < shards->count; rank++) tensors_free(&shards->ranks[rank]);
    free(shards->ranks);
}

bool load_upstream_optimizer(const char *stem, Optimizer *optimizer) {
    int found = upstream_optimizer_shards(stem);
    int count = MAX(1, found); // with none, the error names the file of rank 0
    AUTO(shards_free) Shards shards = {.ranks = NEW(TensorSet, count), .count = count};
    for (int rank = 0; rank < count; rank++) {
        AUTO_FREE char *path = shard_path(stem, rank);
        if (!tensors_add_file(&shards.ranks[rank], path)) return false;
    }
    if (!load_state(shards, optimizer)) return fail_in("%s_rank*.pt", stem);
    return true;
}
