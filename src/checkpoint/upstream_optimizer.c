// Each file is {"state": {index: {name: tensor}}, ...}. Indices count AdamW's parameters by role, then Muon's by shape,
// and a stack of Muon's moments goes under its first matrix. Processes split a moment along its first axis, unless it
// is small.
#include "checkpoint/upstream_optimizer.h"

#include "formats/tensors.h"

static char *shard_path(const char *stem, int rank) { return format_string("%s_rank%d.pt", stem, rank); }

int upstream_optimizer_shards(const char *stem) {
    for (int count = 0;; count++) {
        AUTO_FREE char *path = shard_path(stem, count);
        if (!is_file(path)) return count;
    }
}

static bool comes_before(const Parameter *a, const Parameter *b) {
    if (a->role != b->role) return a->role < b->role;
    if (a->role != ROLE_MATRIX || same_shape(a->type, b->type)) return a < b;
    return a->type.dims[0] != b->type.dims[0] ? a->type.dims[0] < b->type.dims[0] : a->type.dims[1] < b->type.dims[1];
}

static int upstream_index(const Model *model, const Parameter *parameter) {
    int index = 0;
    for (size_t i = 0; i < model->parameters.count; i++) index += comes_before(&model->parameters.items[i], parameter);
    return index;
}

// Joins the shards' parts until there are `rows`; what comes after is padding, or the same again.
static bool join_parts(const TensorSet *shards, int count, const char *name, Type whole, int64_t rows, float *out) {
    int64_t done = 0;
    for (int rank = 0; rank < count && done < rows; rank++) {
        const StoredTensor *found = tensors_find(&shards[rank], name);
        if (!found || !same_shape(with_dim(found->shape, 0, whole.dims[0]), whole))
            return fail("%s is missing or misshapen in rank %d: only the current revision's optimizer can be read",
                        name, rank);
        StoredTensor part = *found;
        part.shape.dims[0] = MIN(part.shape.dims[0], rows - done);
        tensor_read(&part, F32, out + done * type_span(whole, 1, whole.rank));
        done += part.shape.dims[0];
    }
    return done == rows ||
           fail("%s has %lld of its %lld rows: a rank's file is missing", name, (long long)done, (long long)rows);
}

static bool load_moment(const TensorSet *shards, int count, const Optimizer *optimizer, const ParameterGroup *group,
                        int moment) {
    const Parameter *first = &optimizer->model->parameters.items[group->members.items[0]];
    AUTO_FREE char *name =
        format_string("state.%d.%s", upstream_index(optimizer->model, first), moment_name(optimizer, group, moment));
    Type whole = variable_whole_type(group->moments[moment]);
    int64_t rows = first->role == ROLE_MATRIX ? (int64_t)group->members.count : whole.dims[0];
    float *data = pages_new(type_bytes(whole));
    bool ok =
        data && join_parts(shards, count, name, whole, rows, data) && variable_write(group->moments[moment], data);
    pages_free(data, type_bytes(whole));
    return ok;
}

static bool load_all(const TensorSet *shards, int count, Optimizer *optimizer) {
    for (size_t at = 0; at < 2 * optimizer->groups.count; at++)
        if (!load_moment(shards, count, optimizer, &optimizer->groups.items[at / 2], (int)(at % 2))) return false;
    const StoredTensor *step = tensors_find(shards, "state.0.step");
    int32_t steps = 0;
    if (step && type_count(step->shape) == 1) tensor_read(step, I32, &steps);
    optimizer->steps = steps;
    return steps > 0 || fail("it has no count of steps");
}

bool load_upstream_optimizer(const char *stem, Optimizer *optimizer) {
    int found = upstream_optimizer_shards(stem), count = MAX(1, found);
    AUTO_FREE TensorSet *shards = NEW(TensorSet, count);
    bool ok = true;
    for (int rank = 0; rank < count && ok; rank++) {
        AUTO_FREE char *path = shard_path(stem, rank);
        ok = tensors_add_file(&shards[rank], path);
    }
    ok = ok && (load_all(shards, count, optimizer) || fail_in("%s_rank*.pt", stem));
    for (int rank = 0; rank < count; rank++) tensors_free(&shards[rank]);
    return ok;
}
