// Python's equality and ordering, and what rests on them: finding a key in a dict, and sorting.
#pragma once

#include "jinja/object.h"

bool objects_equal(Interpreter *vm, Object a, Object b);
int objects_order(Interpreter *vm, Object a, Object b); // below 0 if a < b; fails if the two have no order

void require_hashable(Interpreter *vm, Object key);                     // as the key of a dict must be
Object *dict_lookup(Interpreter *vm, const Dict *dict, Object key);     // NULL if absent
void dict_store(Interpreter *vm, Dict *dict, Object key, Object value); // dict[key] = value

// The entries' values in the order of their keys. The sort is stable, as Python's is.
List sort_by_key(Interpreter *vm, const Dict *entries, bool is_descending);
