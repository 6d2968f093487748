// Several sets may share a mapped file, which is unmapped when the last of them is freed.
#include "formats/tensor_set.h"

#include "os/file.h"

struct Mapping {
    Slice contents;
    int users;
};

bool tensors_map_file(TensorSet *set, const char *path, Slice *contents) {
    if (!file_map(path, contents)) return false;
    PUSH(&set->mappings, duplicate(&(struct Mapping){*contents, 1}, sizeof(struct Mapping)));
    return true;
}

void tensors_free(TensorSet *set) {
    for (size_t i = 0; i < set->mappings.count; i++) {
        if (--set->mappings.items[i]->users) continue;
        file_unmap(&set->mappings.items[i]->contents);
        free(set->mappings.items[i]);
    }
    free(set->mappings.items);
    free(set->tensors.items);
    arena_free(&set->arena);
    *set = (TensorSet){0};
}

const StoredTensor *tensors_find(const TensorSet *set, const char *name) {
    for (size_t i = 0; i < set->tensors.count; i++)
        if (!strcmp(set->tensors.items[i].name, name)) return &set->tensors.items[i];
    return NULL;
}

bool tensors_share_file(const TensorSet *set, const StoredTensor *tensor, TensorSet *keeper) {
    for (size_t i = 0; i < set->mappings.count; i++) {
        struct Mapping *mapping = set->mappings.items[i];
        if ((uintptr_t)tensor->data - (uintptr_t)mapping->contents.data >= mapping->contents.size) continue;
        mapping->users++;
        PUSH(&keeper->mappings, mapping);
        return true;
    }
    return false;
}
