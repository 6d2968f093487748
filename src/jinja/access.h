// object.name, object[key] and object[start:stop:step].
//
// In Jinja the first two fall back on each other: object.name tries Python's attribute and then the item, and
// object[key] tries them the other way around. So `schema.items` is the dict's method even if it has a key "items".
#pragma once

#include "jinja/object.h"

Object object_attribute(Interpreter *vm, Object object, Str name);
Object object_item(Interpreter *vm, Object object, Object key);
Object object_slice(Interpreter *vm, Object object, Object start, Object stop, Object step); // a bound may be none
