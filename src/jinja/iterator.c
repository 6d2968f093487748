// Iterating over strings, lists and dicts.
#include "jinja/iterator.h"

struct Iterator {
    IteratorStep *step;
    void *state;
    bool is_running;
};

Iterator *iterator_new(Interpreter *vm, IteratorStep *step, void *state) {
    Iterator *iterator = VM_NEW(vm, Iterator, 1);
    *iterator = (Iterator){.step = step, .state = state};
    return iterator;
}

Object iterator_object(Iterator *iterator) { return (Object){.kind = OBJECT_ITERATOR, .iterator = iterator}; }

bool iterator_next(Interpreter *vm, Iterator *iterator, Object *item) {
    if (iterator->is_running) vm_fail(vm, "an iterator reads from itself");
    vm_enter(vm);
    iterator->is_running = true;
    bool has_item = iterator->step(vm, iterator->state, item);
    iterator->is_running = false;
    vm_leave(vm);
    return has_item;
}

typedef struct {
    Object container;
    size_t position; // in bytes for a string, and otherwise in items
} ContainerState;

static bool next_in_container(Interpreter *vm, void *data, Object *item) {
    ContainerState *state = data;
    Object container = state->container;
    if (container.kind == OBJECT_STR) {
        if (state->position == container.str.size) return false;
        Character character = str_character_at(container.str, state->position);
        *item = str_object(str_part(container.str, character.start, character.end));
        state->position = character.end;
        return true;
    }
    if (state->position == object_length(vm, container)) return false;
    if (container.kind == OBJECT_DICT)
        *item = container.dict->items[state->position].key;
    else
        *item = container.list.items[state->position];
    state->position++;
    return true;
}

Iterator *object_iterate(Interpreter *vm, Object object) {
    if (object.kind == OBJECT_ITERATOR) return object.iterator;
    if (object.kind == OBJECT_LOOP) vm_fail_unsupported(vm, "using the loop variable as a sequence");
    if (!holds_list(object) && object.kind != OBJECT_STR && object.kind != OBJECT_DICT &&
        object.kind != OBJECT_UNDEFINED)
        vm_fail(vm, "%s is not iterable", object_kind_name(object));
    ContainerState *state = VM_NEW(vm, ContainerState, 1);
    state->container = object;
    return iterator_new(vm, next_in_container, state);
}

List iterator_to_list(Interpreter *vm, Iterator *iterator) {
    List list = {0};
    Object item;
    while (iterator_next(vm, iterator, &item)) VM_PUSH(vm, &list, item);
    return list;
}

List object_to_list(Interpreter *vm, Object object) {
    if (!holds_list(object)) return iterator_to_list(vm, object_iterate(vm, object));
    vm_step(vm, object.list.count); // for the caller's loop
    return object.list;
}

List object_unpack(Interpreter *vm, Object object, size_t count) {
    List list = object_to_list(vm, object);
    if (list.count != count) vm_fail(vm, "expected %zu values to unpack, but got %zu", count, list.count);
    return list;
}
