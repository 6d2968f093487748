// Decides which storages share memory, and where each lies in the arena.
#include "cpu/plan_memory.h"

#include <limits.h>

enum { ALIGNMENT_WORDS = 16 };

static Storage *shared_storage(const Plan *plan, int index) {
    while (plan->storages.items[index].merged_into != index) index = plan->storages.items[index].merged_into;
    return &plan->storages.items[index];
}

static void use(Plan *plan, int index, int step) {
    Storage *storage = &plan->storages.items[index];
    storage->first_step = MIN(storage->first_step, step);
    storage->last_step = MAX(storage->last_step, step);
}

static bool is_final_copy(const Plan *plan, int at) {
    return plan->storages.items[plan->steps.items[at].outputs[0].storage].final_copy == at;
}

// An external's lifetime covers its old value only.
static void find_lifetimes(Plan *plan) {
    for (size_t i = 0; i < plan->storages.count; i++) {
        plan->storages.items[i].first_step = INT_MAX;
        plan->storages.items[i].last_step = -1;
    }
    for (int at = 0; at < (int)plan->steps.count; at++) {
        const Step *step = &plan->steps.items[at];
        for (int i = 0; i < step->input_count; i++) use(plan, step->inputs[i].storage, at);
        for (int i = 0; i < step->output_count && !is_final_copy(plan, at); i++)
            use(plan, step->outputs[i].storage, at);
        if (step->scratch >= 0) use(plan, step->scratch, at);
    }
}

static void merge(Storage *from, Storage *into) {
    from->merged_into = into->merged_into;
    into->first_step = MIN(into->first_step, from->first_step);
    into->last_step = MAX(into->last_step, from->last_step);
}

// Whether the step may write its result over `storage`: it reads each element only to compute the one in its place.
static bool can_overwrite(const Plan *plan, const Step *step, const Storage *storage) {
    if (step->kind != STEP_MAP || storage->words != type_count(step->outputs[0].type)) return false;
    for (int i = 0; i < step->input_count; i++)
        if (shared_storage(plan, step->inputs[i].storage) == storage && !view_is_dense(&step->inputs[i])) return false;
    return true;
}

// The copy made for an op that works in place is needless if nothing wants the original afterwards.
static void elide_working_copy(Plan *plan, int at) {
    Step *step = &plan->steps.items[at];
    Storage *from = shared_storage(plan, step->inputs[0].storage), *to = shared_storage(plan, step->outputs[0].storage);
    bool writable =
        from->kind == STORAGE_TEMPORARY || (from->kind == STORAGE_EXTERNAL && to->last_step <= from->final_copy);
    if (!writable || from->last_step > at) return;
    merge(to, from);
    step->kind = STEP_NOTHING;
}

// A result can be computed right in its external if the old value is dead by then.
static void elide_final_copy(Plan *plan, int at) {
    Step *step = &plan->steps.items[at];
    Storage *from = shared_storage(plan, step->inputs[0].storage), *to = shared_storage(plan, step->outputs[0].storage);
    if (from != to) {
        if (from->kind != STORAGE_TEMPORARY || to->last_step > from->first_step) return;
        if (to->last_step == from->first_step && !can_overwrite(plan, &plan->steps.items[from->first_step], to)) return;
        merge(from, to);
    }
    step->kind = STEP_NOTHING;
}

// Writing over an input that dies here saves memory, and finds the lines already in cache.
static void reuse_input(Plan *plan, int at) {
    const Step *step = &plan->steps.items[at];
    Storage *output = shared_storage(plan, step->outputs[0].storage);
    for (int i = 0; i < step->input_count && output->kind == STORAGE_TEMPORARY; i++) {
        Storage *input = shared_storage(plan, step->inputs[i].storage);
        if (input->kind == STORAGE_TEMPORARY && input->last_step == at && can_overwrite(plan, step, input)) {
            merge(output, input);
            return;
        }
    }
}

static int larger_first(const void *left, const void *right) {
    const Storage *a = *(Storage *const *)left, *b = *(Storage *const *)right;
    return a->words != b->words ? (a->words < b->words ? 1 : -1) : a->merged_into - b->merged_into;
}

// Largest first, each at the lowest offset that is free for its whole lifetime.
static void place_temporaries(Plan *plan) {
    AUTO_FREE Storage **order = NEW(Storage *, plan->storages.count);
    size_t count = 0;
    for (size_t i = 0; i < plan->storages.count; i++) {
        Storage *storage = &plan->storages.items[i];
        if (storage->kind == STORAGE_TEMPORARY && storage->merged_into == (int)i) order[count++] = storage;
    }
    qsort(order, count, sizeof(Storage *), larger_first);
    for (size_t placed = 0; placed < count; placed++) { // order[0 .. placed) is kept sorted by offset
        Storage *next = order[placed];
        for (size_t i = 0; i < placed && order[i]->offset < next->offset + next->words; i++)
            if (order[i]->first_step <= next->last_step && next->first_step <= order[i]->last_step)
                next->offset = MAX(next->offset, round_up(order[i]->offset + order[i]->words, ALIGNMENT_WORDS));
        size_t at = placed;
        for (; at && order[at - 1]->offset > next->offset; at--) order[at] = order[at - 1];
        order[at] = next;
        plan->arena_words = MAX(plan->arena_words, next->offset + next->words);
    }
}

void plan_memory(Plan *plan) {
    int count = (int)plan->steps.count;
    find_lifetimes(plan);
    for (int at = 0; at < count; at++) {
        if (is_final_copy(plan, at))
            elide_final_copy(plan, at);
        else if (plan->steps.items[at].kind == STEP_COPY)
            elide_working_copy(plan, at);
    }
    for (int at = 0; at < count; at++) reuse_input(plan, at);
    place_temporaries(plan);
    for (size_t i = 0; i < plan->storages.count; i++)
        plan->storages.items[i].merged_into = shared_storage(plan, (int)i)->merged_into;
}
