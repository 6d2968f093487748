// Counts the copies of each example, and draws examples together with them.
#include "data/copies.h"

#include "os/progress.h"

enum { SPARED_ONE_IN = 10 }; // the copies of one example may be this part of the data, and still be held out

void copies_add(Copies *copies, Slice key) {
    int32_t index = string_table_add(&copies->keys, key);
    if ((size_t)index == copies->count_of_key.count) PUSH(&copies->count_of_key, 0);
    copies->count_of_key.items[index]++;
    PUSH(&copies->key_of_example, index);
}

void copies_free(Copies *copies) {
    string_table_free(&copies->keys);
    ints_free(&copies->key_of_example);
    ints_free(&copies->count_of_key);
}

bool *mark_with_copies(const Copies *copies, const Ints *order, size_t wanted) {
    size_t count = order->count;
    size_t most_copies = MAX(wanted, count / SPARED_ONE_IN);
    AUTO_FREE bool *is_key_drawn = NEW(bool, copies->count_of_key.count + 1);
    size_t drawn = 0;
    for (size_t i = 0; i < count && drawn < wanted; i++) {
        int32_t key = copies->key_of_example.items[order->items[i]];
        size_t key_count = (size_t)copies->count_of_key.items[key];
        if (is_key_drawn[key] || key_count > most_copies) continue;
        is_key_drawn[key] = true;
        drawn += key_count;
    }

    bool *marks = NEW(bool, count + 1);
    for (size_t i = 0; i < count; i++) marks[i] = is_key_drawn[copies->key_of_example.items[i]];
    if (drawn || !wanted) return marks;
    note("The data is a few examples over and over, so those that are validated on are trained on too");
    for (size_t i = 0; i < wanted; i++) marks[order->items[i]] = true;
    return marks;
}
