// Python's iterators. They are lazy here too, because a template can tell: the condition in `for x in xs if ...` may
// read a namespace that the loop's body changes.
#pragma once

#include "jinja/object.h"

typedef struct Iterator Iterator;
typedef bool IteratorStep(Interpreter *vm, void *state, Object *item); // false at the end

Iterator *iterator_new(Interpreter *vm, IteratorStep *step, void *state);
Object iterator_object(Iterator *iterator);
Iterator *object_iterate(Interpreter *vm, Object object); // iter(object)
bool iterator_next(Interpreter *vm, Iterator *iterator, Object *item);

List iterator_to_list(Interpreter *vm, Iterator *iterator);
List object_to_list(Interpreter *vm, Object object);              // list(object)
List object_unpack(Interpreter *vm, Object object, size_t count); // the same, with exactly that many items
