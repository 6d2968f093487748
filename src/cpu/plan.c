// Making views of a plan's storage, and freeing a plan.
#include "cpu/plan.h"

Type type_in_words(Type type) {
    return type.dtype == BF16 ? with_dim(with_dtype(type, I32), type.rank - 1, type.dims[type.rank - 1] / 2) : type;
}

View dense_view(int storage, Type type) {
    type = type_in_words(type);
    View view = {.storage = storage, .type = type};
    for (int axis = 0; axis < type.rank; axis++) view.strides[axis] = type_span(type, axis + 1, type.rank);
    return view;
}

bool view_is_dense(const View *view) {
    int64_t stride = 1;
    for (int axis = view->type.rank; axis--; stride *= view->type.dims[axis])
        if (view->type.dims[axis] > 1 && view->strides[axis] != stride) return false;
    return true;
}

void plan_free(Plan *plan) {
    if (!plan) return;
    for (size_t i = 0; i < plan->steps.count; i++) plan_free(plan->steps.items[i].body);
    free(plan->steps.items);
    free(plan->storages.items);
    arena_free(&plan->arena);
    free(plan);
}
