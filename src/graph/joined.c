#include "graph/joined.h"

#include <assert.h>

void variables_join(Variable *const *parts, int count) {
    Device *device = parts[0]->device;
    Joined *joined = NEW(Joined, 1);
    int64_t rows = 0;
    for (int i = 0; i < count; i++) {
        assert(!parts[i]->storage && same_type(with_dim(parts[i]->type, 0, 1), with_dim(parts[0]->type, 0, 1)));
        parts[i]->joined = joined;
        parts[i]->first_row = rows;
        rows += parts[i]->type.dims[0];
        device->variable_bytes -= (int64_t)type_bytes(parts[i]->type); // the whole counts them
    }
    joined->whole = variable_new(device, with_dim(parts[0]->type, 0, rows));
    joined->part_count = count;
}

bool joined_write(const Variable *part, const void *data) {
    Joined *joined = part->joined;
    size_t whole_bytes = type_bytes(joined->whole->type), row_bytes = type_bytes(with_dim(part->type, 0, 1));
    assert(joined->written_count < joined->part_count);
    if (!joined->staged) joined->staged = pages_new(whole_bytes);
    if (!joined->staged) return false;
    memcpy(joined->staged + part->first_row * row_bytes, data, type_bytes(part->type));
    joined->written_count++;
    if (joined->written_count < joined->part_count) return true;
    bool ok = variable_write(joined->whole, joined->staged);
    pages_free(joined->staged, whole_bytes);
    joined->staged = NULL;
    return ok;
}

void joined_leave(const Variable *part) {
    Joined *joined = part->joined;
    joined->part_count--;
    if (joined->part_count > 0) return;
    pages_free(joined->staged, type_bytes(joined->whole->type));
    variable_free(joined->whole);
    free(joined);
}
